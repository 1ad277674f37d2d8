"""Plan the site's video pages: which storyboards there are, and what leads to them."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import polars as pl

from stillery.classifiers.tables import SCORES
from stillery.classifiers.verdicts import has_label
from stillery.clocks.tables import CORRECTIONS
from stillery.engine.fingerprints import fingerprints
from stillery.engine.store import Snapshot, as_arrow
from stillery.events.tables import EVENTS
from stillery.frames.tables import FRAMES, PICTURES
from stillery.ingest.streams import corrected
from stillery.ingest.timeline import IS_DATED
from stillery.pages.render import page_name, render
from stillery.privacy.blur import Blur
from stillery.runtime.cluster import Cluster
from stillery.site.storyboards import CARDS_PER_PAGE, Storyboard, write_storyboards
from stillery.support.hashing import digest
from stillery.video.index import VideoIndex
from stillery.video.tables import KEYFRAMES, SUBTITLES
from stillery.words.speech.tables import SPEECH

_VIDEOS_PER_PAGE = 60
_CARDS_PER_TASK = 4 * CARDS_PER_PAGE
_FRAME_COLUMNS = ("frame_id", "key", "position_s", "local_time", "time_known", "day")


def storyboard_links(tables: Snapshot, keys: Collection[str]) -> pl.DataFrame:
    """The `key`, `position_s` and storyboard `link` of each key frame of some videos."""
    keyframes = tables.read(KEYFRAMES, ["key", "position_s"], None if keys else ())
    return _links(keyframes.filter(pl.col("key").is_in(list(keys))).sort("key", "position_s"))


@dataclass(frozen=True)
class VideoPages:
    tables: Snapshot
    footage: VideoIndex
    cues: pl.DataFrame
    flags: pl.DataFrame

    @classmethod
    def of(
        cls, tables: Snapshot, flagged: Sequence[str], captions: pl.DataFrame, blur: Blur
    ) -> Self:
        keyframes = tables.read(KEYFRAMES, ["frame_id", "day"]).drop_nulls("frame_id")
        frames = tables.read(FRAMES, _FRAME_COLUMNS, set(keyframes["day"]))
        moved = tables.read(CORRECTIONS, partitions=None if frames.height else ())
        footage = VideoIndex.of(tables, corrected(frames, moved))
        captioned = footage.keyframes.join(captions, "picture_id", "left", maintain_order="left")
        footage = replace(footage, keyframes=captioned)
        columns = ["key", "start_s", "end_s", "classifier", "label"]
        flags = tables.read(SCORES, columns, None if flagged and frames.height else ())
        track = ["key", "sidecar", "track"]
        cues = tables.read(SUBTITLES, [*track, "start_s", "end_s", "text"])
        # Of several languages, a storyboard shows the fullest.
        tracks = cues.group_by(track).len().sort(-pl.col("len").cast(int), *track)
        fullest = tracks.drop_nulls("key").unique("key", keep="first")
        cues = cues.join(fullest, track, "semi", nulls_equal=True)
        # Subtitles were written with more care than a transcript.
        months = None if frames.height and not blur.hides_words else ()
        heard = tables.read(SPEECH, ["key", "start_s", "end_s", "text"], months)
        heard = heard.join(footage.videos, "key", "semi").join(cues, "key", "anti")
        cues = pl.concat([cues, heard], how="diagonal")
        return cls(tables, footage, cues, flags.filter(has_label(flagged)).drop_nulls("start_s"))

    def marked(self, events: pl.DataFrame) -> pl.DataFrame:
        """Say whether each event `has_video`, and give its stills' `storyboards`."""
        if self.footage.videos.is_empty():
            return events.with_columns(has_video=False, storyboards=pl.lit(None, pl.List(str)))
        members = self.tables.read(EVENTS, ["event_id", "keys"]).explode("keys")
        filmed = members.join(self.footage.videos, left_on="keys", right_on="key", how="semi")
        events = events.with_columns(
            has_video=pl.col("event_id").is_in(filmed["event_id"].implode())
        )
        stills = events.filter("has_video").select("event_id", "stills").explode("stills")
        links = (
            stills.unnest("stills")
            .join(
                _links(self.footage.keyframes), ["key", "position_s"], "left", maintain_order="left"
            )
            .group_by("event_id")
            .agg(storyboards="link")
        )
        return events.join(links, "event_id", "left", maintain_order="left")

    def index_pages(self) -> Iterator[tuple[str, bytes]]:
        counts = self.footage.shots.group_by("key").len("shots")
        counts = counts.with_columns(is_flagged=pl.col("key").is_in(self.flags["key"].implode()))
        videos = self.footage.videos.join(counts, on="key").sort(
            pl.when(IS_DATED).then("start"), "key", descending=[True, False], nulls_last=True
        )
        parts = list(videos.iter_slices(_VIDEOS_PER_PAGE)) or [videos]
        names = [page_name("index", part) for part in range(len(parts))]
        for part, some in enumerate(parts):
            shown = [video | {"id": digest(video["key"])} for video in some.to_dicts()]
            page = render("videos.html", videos=shown, total=len(videos), pages=names, part=part)
            yield f"videos/{names[part]}", page

    def fingerprints(self) -> dict[str, str]:
        """Every file of a video carries the hash of all that the video's pages show."""
        parts = (
            self.footage.videos,
            self.footage.shots,
            self.footage.keyframes,
            self.cues,
            self.flags,
        )
        marks = [fingerprints(rows, "key") for rows in parts]
        return {
            name: digest([mark.get(key) for mark in marks])
            for key, names in self._files.items()
            for name in names
        }

    def write(self, stale: set[str], cluster: Cluster, blur: Blur) -> None:
        keys = {key for key, names in self._files.items() if not stale.isdisjoint(names)}
        if not keys:
            return
        files = self.tables.files(PICTURES)
        cues = self.cues.sort("start_s", "text").partition_by("key", as_dict=True)
        flags = self.flags.sort("start_s", "classifier").partition_by("key", as_dict=True)

        def tasks() -> Iterator[Callable[[], int]]:
            group: list[Storyboard] = []
            for video, shots, keyframes in self.footage:
                if video["key"] not in keys:
                    continue
                paths = {day: files[day].paths for day in keyframes["day"].unique()}
                words, marks = (
                    parts.get((video["key"],), whole.clear())
                    for parts, whole in ((cues, self.cues), (flags, self.flags))
                )
                own = (as_arrow(rows) for rows in (shots, keyframes, words, marks))
                group.append(Storyboard(video, paths, *own))
                if sum(len(board.keyframes) for board in group) >= _CARDS_PER_TASK:
                    yield partial(write_storyboards, self.tables.location, group, blur)
                    group = []
            if group:
                yield partial(write_storyboards, self.tables.location, group, blur)

        cluster.finish(tasks(), "export", len(keys), "storyboards")

    @cached_property
    def _files(self) -> dict[str, list[str]]:
        files = {}
        for key, cards in self.footage.keyframes.group_by("key").len().iter_rows():
            stem = f"videos/{digest(key)}"
            pages = (page_name(stem, part) for part in range(-(-cards // CARDS_PER_PAGE)))
            files[key] = [f"{stem}.jpg", f"{stem}.png", *pages]
        return files


def _links(keyframes: pl.DataFrame) -> pl.DataFrame:
    links = [
        f"videos/{page_name(stem, card // CARDS_PER_PAGE)}#k{card}"
        for key, cards in keyframes.group_by("key", maintain_order=True).len().iter_rows()
        for stem in [digest(key)]
        for card in range(cards)
    ]
    return keyframes.select("key", "position_s").with_columns(pl.Series("link", links, pl.String))
