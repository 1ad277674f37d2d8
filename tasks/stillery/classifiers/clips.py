"""Have Dask fit and apply the sound and motion parts of classifiers."""

import hashlib
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import polars as pl
from safetensors.numpy import save

from stillery.classifiers.classifier import Fitted, Fitter, Trial
from stillery.classifiers.clip_features import WindowGroup
from stillery.classifiers.clip_tasks import Clips, Options, Scorer
from stillery.classifiers.parts import CLIP_PARTS, Tensors
from stillery.classifiers.saved import Model
from stillery.classifiers.scoring import odds_column
from stillery.classifiers.tables import CLIP_SCORES
from stillery.classifiers.windows import IS_CLIP, windows_of_files
from stillery.config.settings import Settings
from stillery.engine.caches import Cache
from stillery.engine.store import Snapshot
from stillery.ingest.recordings import Hashed, hashed_recordings
from stillery.runtime.cluster import Cluster
from stillery.storage.location import Location
from stillery.support.hashing import digest
from stillery.support.progress import progress

# The windows that each part may have something to say of.
SUITS = {
    "sound": IS_CLIP & pl.col("has_track"),
    "motion": IS_CLIP & pl.col("looks_id").is_not_null(),
}

_SPAN = ["content_id", "start_s", "end_s"]
_WINDOWS_PER_TASK = 15

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ClipParts:
    clips: Clips
    cluster: Cluster
    # Every window of the store, from which pieces are made.
    windows: pl.DataFrame
    tables: Snapshot

    @classmethod
    def of(cls, tables: Snapshot, source: Location, settings: Settings, cluster: Cluster) -> Self:
        clips = Clips(tables.location, source, settings.device)
        return cls(clips, cluster, windows_of_files(tables), tables)

    @cached_property
    def hashed(self) -> Mapping[str, Hashed]:
        return hashed_recordings(self.tables)

    def with_odds(self, windows: pl.DataFrame, models: Iterable[Model]) -> pl.DataFrame:
        """Add the raw odds of the models' clip parts, and `is_unread` where some are still due."""
        windows = windows.with_columns(is_unread=False)
        for model in models:
            for part in CLIP_PARTS:
                if tensors := model.classifier.parts.get(part):
                    odds = self._odds(windows.filter(SUITS[part]), _scorer(part, tensors))
                    is_unread = pl.col("is_unread") | (SUITS[part] & pl.col("odds").is_null())
                    windows = (
                        windows.join(odds, on=_SPAN, how="left", maintain_order="left")
                        .with_columns(is_unread=is_unread)
                        .rename({"odds": odds_column(model.name, part)})
                    )
        if unread := windows.filter("is_unread", ~pl.col("is_expired"))["key"].unique().to_list():
            log.warning(
                "%d originals, such as %r, have changed or could not be read from %s. Their sound "
                "and motion are left out until they can be.",
                *(len(unread), min(unread), self.clips.source),
            )
        return windows

    def fitter(self, part: str, rows: pl.DataFrame, options: Options) -> tuple[Fitter, set[str]]:
        """What fits a part to these rows, and the keys of those whose originals cannot be read."""
        suited = rows.with_row_index("row").filter(SUITS[part])
        pieces, is_read = self._pieces(suited), dict[WindowGroup, bool]()
        tasks = (partial(self.clips.describe, some, part) for some in _batches(pieces.values()))
        with progress(part, len(pieces), "pieces") as advance:
            for outcomes in self.cluster.run(tasks):
                is_read |= outcomes
                advance(len(outcomes))
        places: dict[WindowGroup, dict[int, int]] = {}
        unread = set()
        for row in suited.iter_rows(named=True):
            if is_read[piece := pieces[row["content_id"], row["piece"]]]:
                number = piece.spans.index((row["start_s"], row["end_s"]))
                places.setdefault(piece, {})[row["row"]] = number
            else:
                unread.add(row["key"])
        return partial(self._fit, part, partial(self.clips.fit, part, places, options)), unread

    def _fit(
        self, part: str, fit: Callable[[Trial], Fitted], trials: Sequence[Trial]
    ) -> list[Fitted]:
        tasks = (
            CLIP_SCORES.task(_numbered, number, fit, trial) for number, trial in enumerate(trials)
        )
        fits = {}
        with progress(part, len(trials), "fits") as advance:
            for number, fitted in self.cluster.run(tasks):
                fits[number] = fitted
                advance(1)
        return [fits[number] for number in range(len(trials))]

    def _odds(self, windows: pl.DataFrame, scorer: Scorer) -> pl.DataFrame:
        store, is_wanted = self.clips.store, pl.col("scorer") == scorer.id
        cached = Cache(CLIP_SCORES).read(store, is_wanted)
        if pieces := self._pieces(windows.join(cached, on=_SPAN, how="anti")):
            tasks = (
                CLIP_SCORES.task(self.clips.score, some, scorer)
                for some in _batches(pieces.values())
            )
            total = sum(len(piece.spans) for piece in pieces.values())
            with progress(scorer.part, total, "windows") as advance:
                Cache(CLIP_SCORES).add_all(store, self.cluster.run(tasks), advance)
            cached = Cache(CLIP_SCORES).read(store, is_wanted)
        return cached.drop("scorer").unique(_SPAN)

    def _pieces(self, wanted: pl.DataFrame) -> dict[tuple[str, int], WindowGroup]:
        names = ["content_id", "piece"]
        pieces = (
            self.windows.join(wanted, on=names, how="semi")
            .group_by(names)
            .agg(pl.col("key").unique().sort(), pl.concat_arr("start_s", "end_s"))
            .sort(names)
        )
        return {
            (content_id, number): WindowGroup(
                content_id,
                tuple(keys),
                tuple(sorted({*map(tuple, spans)})),
                {key: self.hashed[key] for key in keys if key in self.hashed},
            )
            for content_id, number, keys, spans in pieces.iter_rows()
        }


def _scorer(part: str, tensors: Tensors) -> Scorer:
    weights = hashlib.sha256(save(dict(tensors))).hexdigest()
    return Scorer(digest(part, CLIP_PARTS[part], weights), part, tensors)


def _batches(pieces: Iterable[WindowGroup]) -> Iterator[list[WindowGroup]]:
    """Short clips share a task."""
    batch: list[WindowGroup] = []
    for piece in pieces:
        batch.append(piece)
        if sum(len(one.spans) for one in batch) >= _WINDOWS_PER_TASK:
            yield batch
            batch = []
    if batch:
        yield batch


def _numbered(number: int, fit: Callable[[Trial], Fitted], trial: Trial) -> tuple[int, Fitted]:
    return number, fit(trial)
