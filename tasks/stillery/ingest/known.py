"""What a worker is told of the store, so that it embeds no picture twice and changes no id."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import lru_cache

import polars as pl

from stillery.engine.store import as_frame
from stillery.ingest.kinds import STEM
from stillery.ingest.staging import Extraction, Row
from stillery.storage.files import read_parquet, read_thumbnails
from stillery.storage.location import Location

_PREFIX_DIGITS = 15
_MOST_COMPARED = 8


def as_numbers(ids: pl.Series) -> pl.Series:
    """Every worker reads the ids of the whole store, so they are cut to eight bytes and sorted."""
    return ids.drop_nulls().str.head(_PREFIX_DIGITS).str.to_integer(base=16).unique().sort()


@lru_cache(maxsize=1)
def _lists(store: Location, path: str, _: str) -> tuple[set[str], memoryview, pl.DataFrame]:
    whole = read_parquet(store, path)
    rows = as_frame(whole.filter(whole["held"].is_null()))
    old = rows.drop_nulls("key").with_columns(stem=STEM)
    return set(rows["content_id"].drop_nulls()), whole["held"].drop_null().to_numpy().data, old


class Known:
    """The `KNOWN_CONTENTS`, as far as they bear on these files."""

    def __init__(self, job: Extraction, files: Sequence[Row]) -> None:
        self._store = job.store
        self.contents, self._held, rows = _lists(job.store, job.known_contents, job.planned)
        keys = pl.DataFrame({"key": [file["key"] for file in files]}).with_columns(stem=STEM)
        self._stems: dict[str, str] = dict(keys.iter_rows())
        self._old: dict[object, list[Row]] = defaultdict(list)
        near = rows.filter(pl.col("is_missing") | pl.col("stem").is_in(keys["stem"].implode()))
        for old in near.iter_rows(named=True):
            for clue in filter(None, map(old.get, ("old_content_id", "key", "exif_time", "stem"))):
                self._old[clue].append(old)

    def holds(self, one_id: str) -> bool:
        """Whether what has this id needs no features, since it is stored or withheld."""
        number = int(one_id[:_PREFIX_DIGITS], 16)
        at = bisect_left(self._held, number)
        return at < len(self._held) and self._held[at] == number

    def picture_id(self, row: Row, thumbnail: Callable[[], bytes | None]) -> str:
        """A picture of format 3 keeps its id. Its thumbnail stands in for a `pixel_id` it lacks."""
        clues = (row["content_id"], row["key"], row["exif_time"], self._stems[row["key"]])
        for old in [old for clue in clues for old in self._old.get(clue, [])[:_MOST_COMPARED]]:
            name: str = old["picture_id"]
            if row["content_id"] == old["old_content_id"] or row["pixel_id"] == old["pixel_id"]:
                return name
            is_alike = (row["width"], row["height"]) == (old["width"], old["height"])
            own = is_alike and not old["pixel_id"] and old["source"] and thumbnail()
            if (
                own
                and read_thumbnails(self._store, {tuple(old["source"]): [name]}).get(name) == own
            ):
                return name
        return str(row["pixel_id"])
