"""Put the pieces of videos together, and keep the tables of shots, key frames and subtitles."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from stillery.engine.build import Build
from stillery.engine.table import Table
from stillery.frames.staged import read_pieces, read_staged
from stillery.frames.tables import PICTURES
from stillery.ingest.shards import as_pieces
from stillery.ingest.subtitles import match_subtitles
from stillery.ingest.tables import ASSETS
from stillery.ingest.work import BEGUN, LISTED, NEW_CUES, REDONE
from stillery.privacy.rechecks import surely_withheld
from stillery.runtime.isolation import QUARANTINED
from stillery.video.tables import CUE, KEYFRAMES, SHOTS, SUBTITLES

_SIZE = ("width", "height", "duration_s", "frame_rate")
_SHOT = [name for name in SHOTS.columns if name != "key"]
_KEYFRAME = ["content_id", "shot", "position_s", "picture_id"]


def are_outdated(build: Build) -> bool:
    """Whether every video has to be gone through again."""
    return any(map(build.is_outdated, (PICTURES, KEYFRAMES, SUBTITLES)))


def planned_pieces(build: Build, columns: Sequence[str]) -> pl.DataFrame:
    """The pieces of the probed videos that the store lacks, with `columns` of the staged ones."""
    due = build.work.load(LISTED).filter("due", "is_recording").select("key", "token", "cold")
    if build.settings.has_budget:
        due = due.join(build.work.load(BEGUN), on="key", how="semi")
    if due.is_empty():
        probed = due.join(build.published.read(ASSETS, ["key", "content_id", *_SIZE], []), on="key")
    else:
        probed = read_staged(build, ["content_id", "kind", *_SIZE]).filter(kind="video")
        known = build.published.read(SHOTS, ["content_id"], () if are_outdated(build) else None)
        known = known.unique().join(build.work.load(REDONE), "content_id", "anti")
        probed = probed.join(due, on=["key", "token"]).join(known, on="content_id", how="anti")
        probed = probed.join(surely_withheld(build), on="content_id", how="anti")
    videos = probed.sort("cold", "key").unique("content_id", keep="first", maintain_order=True)
    pieces = as_pieces(videos.select("key", "content_id", *_SIZE))
    staged = read_pieces(build, columns)
    return pieces.join(staged, on=["content_id", "piece"], how="left", maintain_order="left")


@dataclass(frozen=True)
class Videos:
    """What is known of each video's content, whatever its keys."""

    outcomes: pl.DataFrame
    shots: pl.DataFrame
    # With the `source` file of those that this run has embedded.
    keyframes: pl.DataFrame
    cues: pl.DataFrame

    @classmethod
    def gather(cls, build: Build) -> Self:
        columns = ["error", "retry", "is_damaged", "stretches", "cues", "pictures_file"]
        pieces = planned_pieces(build, columns)
        outcomes = _outcomes(pieces)
        pieces = pieces.join(outcomes.filter(pl.col("error").is_null()), "content_id", "semi")
        pieces = pieces.sort("content_id", "piece")
        stretches = _unpacked(pieces.select("content_id", "stretches", source="pictures_file"))
        starts_shot = pl.col("transition").is_not_null() | pl.col("content_id").is_first_distinct()
        stretches = stretches.with_columns(
            number=starts_shot.cum_sum().over("content_id").cast(pl.Int32),
            frames_so_far=pl.col("frames").cum_sum().over("content_id"),
        )
        keyframes = _unpacked(stretches.select("content_id", "keyframes", "source", shot="number"))
        cues = _unpacked(pieces.select("content_id", "cues"))

        def kept(table: Table, columns: Sequence[str]) -> pl.DataFrame:
            return _published(build, table, columns).join(pieces, on="content_id", how="anti")

        in_tracks = kept(SUBTITLES, [*cues.columns, "sidecar"])
        in_tracks = in_tracks.filter(pl.col("sidecar").is_null()).drop("sidecar")
        return cls(
            outcomes,
            pl.concat([kept(SHOTS, _SHOT), _shots(stretches).select(_SHOT)]),
            pl.concat([kept(KEYFRAMES, _KEYFRAME), keyframes], how="diagonal"),
            pl.concat([in_tracks, cues]).unique(),
        )

    def amend(self, staged: pl.DataFrame) -> pl.DataFrame:
        """A probed video is usable only if its pieces are."""
        staged = staged.join(self.outcomes, on="content_id", how="left", suffix="_of_pieces")
        has_failed = pl.col("error_of_pieces").is_not_null() & pl.col("kind").is_not_null()
        return staged.with_columns(
            kind=pl.when(~has_failed).then("kind"),
            state=pl.when(has_failed).then(pl.lit("failed")).otherwise("state"),
            error=pl.when(has_failed).then("error_of_pieces").otherwise("error"),
            retry=pl.when(has_failed).then("retry_of_pieces").otherwise("retry"),
            readable_s="readable_s_of_pieces",
        ).drop("^.*_of_pieces$")

    def write(
        self, build: Build, assets: pl.DataFrame, members: pl.DataFrame, companions: pl.DataFrame
    ) -> None:
        videos = assets.filter(kind="video").select("key", "content_id", "month")
        keyframes = videos.join(self.keyframes, on="content_id")
        keyframes = keyframes.join(members.drop("position_s"), on=["key", "picture_id"])
        in_tracks = videos.join(self.cues, on="content_id")
        # A sidecar is read only once, so its cues are kept even while its video is missing.
        beside = _sidecar_cues(build, companions)
        matched = match_subtitles(
            assets.filter(pl.col("kind").ne_missing("picture")),
            beside.select(key=pl.col("sidecar").unique()),
        )
        beside = beside.join(matched.join(videos, on="key"), on="sidecar", how="left")
        subtitles = pl.concat([in_tracks, beside], how="diagonal")
        for table, rows, time in (
            (SHOTS, videos.join(self.shots, on="content_id"), "start_s"),
            (KEYFRAMES, keyframes, "position_s"),
            (SUBTITLES, subtitles.with_columns(pl.col("month").fill_null("none")), "start_s"),
        ):
            build.put(table, rows.sort("key", time))


def _published(build: Build, table: Table, columns: Sequence[str]) -> pl.DataFrame:
    """Copies of a video repeat its rows. Rows made for another model count for nothing."""
    return build.published.read(
        table, columns, [] if build.is_outdated(PICTURES) else None
    ).unique()


def _unpacked(rows: pl.DataFrame) -> pl.DataFrame:
    """A row for each item of the second column's lists."""
    name = rows.columns[1]
    return rows.filter(pl.col(name).list.len() > 0).explode(name).unnest(name)


def _outcomes(pieces: pl.DataFrame) -> pl.DataFrame:
    retry, error = pl.col("retry").fill_null(True), pl.col("error")
    condemned = error.filter(error.str.starts_with(QUARANTINED)).first()
    last_s = pl.col("stretches").list.last().struct["end_s"].max()
    return pieces.group_by("content_id").agg(
        error=pl.when(retry.any())
        .then(error.filter(retry).first().fill_null("a piece of it was not stored"))
        .when(condemned.is_not_null())
        .then(condemned)
        .when(last_s.is_null())
        .then(error.drop_nulls().first().fill_null("damaged video: no frame can be decoded")),
        retry=retry.any(),
        readable_s=pl.when(pl.col("is_damaged").any()).then(last_s),
    )


def _shots(stretches: pl.DataFrame) -> pl.DataFrame:
    shots = stretches.group_by("content_id", "number", maintain_order=True).agg(
        pl.col("start_s", "transition").first(),
        pl.col("end_s").last(),
        pl.col("colours", "signature").bin.encode("hex").str.join().str.decode("hex"),
        start_frame=(pl.col("frames_so_far") - pl.col("frames")).first(),
        end_frame=pl.col("frames_so_far").last() - 1,
    )
    following = pl.col("start_s").shift(-1).over("content_id")
    return shots.with_columns(
        end_s=following.fill_null(pl.col("end_s")),
        transition=pl.when(pl.col("number") > 1).then("transition"),
    )


def _sidecar_cues(build: Build, companions: pl.DataFrame) -> pl.DataFrame:
    """From this run where it read the sidecar, or else as stored."""
    unread = companions.filter(~pl.col("reread"), kind="subtitles")
    stored = build.published.read(SUBTITLES, [*CUE, "sidecar"])
    stored = stored.join(unread, left_on="sidecar", right_on="key", how="semi")
    fresh = (
        build.work.load(NEW_CUES).join(companions, on="key", how="semi").rename({"key": "sidecar"})
    )
    return pl.concat([stored, fresh]).unique()
