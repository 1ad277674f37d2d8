"""The plan stage over a bucket that exists only as a generated listing. scale.py calls this.

A stand-in takes the place of the S3 file system, and answers with pages as S3 would. No request is
sent. Everything from there on is the real stage.
"""

import argparse
import json
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import polars as pl
from fsspec.asyn import get_loop

import stillery
from lifelog import FIRST_DAY, FRAMES_PER_DAY, keys_of
from stillery.engine.store import Store, as_frame
from stillery.engine.writer import Writer
from stillery.ingest.tables import ASSETS
from stillery.models.recipe import resolve
from stillery.storage.lease import Lease
from stillery.storage.location import Location

SOURCE, PREFIX = "s3://generated/archive", "archive/"
WEARERS = 15
KEYS_PER_DAY = WEARERS * FRAMES_PER_DAY
MODIFIED = datetime(2025, 6, 1, tzinfo=UTC)
SIDECAR = json.dumps({"geoData": {"latitude": 53.3, "longitude": -6.2}}).encode()


def photos_of(day, seed):
    owners = pl.DataFrame({"owner": [f"wearer{number}" for number in range(WEARERS)]})
    photos = owners.join(pl.DataFrame({"key": keys_of(day, owner="")}), how="cross")
    photos = photos.with_columns(key=pl.col("owner") + pl.col("key"))
    chance = pl.col("key").hash(seed)
    return photos.with_columns(
        size=(100_000 + chance % 400_000).cast(pl.Int64),
        etag=chance.cast(pl.String).str.zfill(32),
    )


class Bucket:
    def __init__(self, days, seed):
        self._days, self._seed, self.loop = days, seed, get_loop()

    def call_s3(self, method, **request):
        """A page for each day, on which each wearer has one sidecar."""
        day = int(request.get("ContinuationToken", 0))
        photos = photos_of(day, self._seed)
        sidecars = photos.gather_every(FRAMES_PER_DAY).with_columns(
            pl.col("key") + ".json", size=pl.lit(len(SIDECAR), pl.Int64), etag=pl.lit("0")
        )
        page = pl.concat([photos, sidecars]).select(PREFIX + pl.col("key"), "size", "etag")
        return {
            "Contents": [
                {"Key": key, "Size": size, "ETag": etag, "LastModified": MODIFIED}
                for key, size, etag in page.iter_rows()
            ],
            "IsTruncated": day + 1 < self._days,
            "NextContinuationToken": str(day + 1),
        }

    def split_path(self, path):
        return path.partition("/")

    async def _call_s3(self, method, **request):
        """Only sidecars are read."""
        return {"Body": self, "ContentLength": len(SIDECAR), "ETag": "0"}

    async def read(self):
        return SIDECAR


def remember(store, days, model, seed):
    """Publish an `assets` table that has these days, and nothing else."""
    opened = Store.open_or_create(Location.parse(store))
    dates = pl.date_range(FIRST_DAY, FIRST_DAY + timedelta(days - 1), eager=True).cast(pl.String)
    calendar = pl.DataFrame({"day": dates, "month": dates.str.head(7)}).with_row_index()
    lease = Lease(opened.location, "benchmark")
    with lease.held(starts_run=True, ends_run=True):
        writer = Writer(opened, lease)
        for (month,), some in calendar.group_by("month"):
            rows = pl.concat(
                photos_of(number, seed).with_columns(day=pl.lit(day), month=pl.lit(month))
                for number, day, _ in some.iter_rows()
            ).with_columns(
                token=pl.format("{}-{}", "size", "etag"),
                content_id="etag",
                frame_id=pl.col("etag").str.tail(24),
                state=pl.lit("ok"),
                retry=False,
            )
            rows = pl.concat([as_frame(ASSETS.schema.empty_table()), rows], how="diagonal")
            version = writer.replace(ASSETS, rows, [month])
        run = {"versions": {ASSETS.name: version}, "finished": MODIFIED, "source": SOURCE}
        run |= {"counts": {}, "skipped": {}, "seconds": {}}
        writer.publish(run | vars(resolve(model, None, None)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["plan", "remember"])
    for name, kind in (("store", str), ("days", int), ("model", str), ("seed", int)):
        parser.add_argument(name, type=kind)
    given = parser.parse_args()
    if given.action == "remember":
        remember(given.store, given.days, given.model, given.seed)
        return
    with patch("stillery.storage.s3.connect", return_value=Bucket(given.days, given.seed)):
        report = stillery.run_stage("plan", "benchmark", SOURCE, given.store, model=given.model)
    print(json.dumps(report))


if __name__ == "__main__":
    main()
