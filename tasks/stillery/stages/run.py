"""What the stages of one run share. All of it is kept in the store between stages."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from typing import Any, Self

import polars as pl
import pyarrow as pa

from stillery.config.settings import Settings
from stillery.engine.store import Snapshot, Store
from stillery.engine.writer import Writer, digest
from stillery.errors import StilleryError
from stillery.ingest.tables import FRAMES
from stillery.models.recipe import Recipe
from stillery.privacy.departed import with_departed
from stillery.privacy.filtering import PrivacyFilter
from stillery.privacy.remembered import read_privacy_filter
from stillery.recognition.prompts import embed_prompts, prompts_path
from stillery.recognition.vocabulary import Vocabulary
from stillery.runtime.cluster import Cluster
from stillery.storage.files import parquet_writer
from stillery.storage.location import Location
from stillery.summaries.topics import Topic, read_topics

_FRAMES_PER_TASK = 4096
_DAYS_PER_TASK = 32
_ROWS_AT_ONCE = 250_000


@dataclass
class State:
    started: str
    recipe: dict[str, Any]
    # A fingerprint of the listing and the settings, and whether the published run had another.
    inputs: str
    changed: bool
    versions: dict[str, int]
    counts: dict[str, int]
    skipped: dict[str, int]
    # The ids of the private zones, and of the erasures that this run will finish.
    zones: list[str]
    erasures: list[str]
    # Whether it takes something private out of the published tables.
    erases: bool = False
    changed_settings: list[str] = field(default_factory=list)
    seconds: dict[str, float] = field(default_factory=dict)

    @classmethod
    def load(cls, store: Location, run_id: str) -> Self:
        try:
            return cls(**json.loads(store.read(_work_path(run_id, "state.json"))))
        except FileNotFoundError as error:
            raise StilleryError(f"The run {run_id} has no plan. Run the plan stage.") from error


@dataclass
class Run:
    id: str
    source: Location
    store: Store
    settings: Settings
    writer: Writer
    cluster: Cluster

    @property
    def published(self) -> Snapshot:
        return self.writer.published

    @cached_property
    def state(self) -> State:
        return State.load(self.store.location, self.id)

    @property
    def recipe(self) -> Recipe:
        return Recipe(**self.state.recipe)

    @property
    def keeps_recipe(self) -> bool:
        return self.published.recipe is not None and self.published.recipe.id == self.recipe.id

    @cached_property
    def vocabulary(self) -> Vocabulary:
        settings = self.settings
        return Vocabulary.of(settings.places, settings.activities, settings.event_types)

    @cached_property
    def topics(self) -> list[Topic]:
        return [topic for file in self.settings.topics for topic in read_topics(file)]

    @cached_property
    def privacy(self) -> PrivacyFilter:
        return with_departed(read_privacy_filter(self.published, self.settings), self.published)

    def prompt_tasks(self) -> list[Callable[[], int]]:
        """The tasks that embed the vocabulary, unless the store has their results."""
        store, built_in = self.store.location, Vocabulary.of([], [])
        lists = [self.vocabulary.prompts]
        # Summaries use the built-in labels, and should not have to embed them each time.
        if built_in.prompts not in lists:
            lists.append(built_in.label_prompts)
        return [
            partial(embed_prompts, store, self.recipe, prompts)
            for prompts in lists
            if not store.exists(prompts_path(self.recipe, prompts))
        ]

    def unpublished(self) -> Snapshot:
        """The tables as this run's stages have left them so far."""
        return self.writer.snapshot(self.state.versions)

    def day_contents(self) -> pl.Expr:
        """For each row's `day`, the fingerprint of the frames that this run has given it."""
        days = {day: file.fingerprint for day, file in self.unpublished().files(FRAMES).items()}
        return pl.col("day").replace_strict(days, default=None, return_dtype=pl.String)

    def path(self, name: str) -> str:
        return _work_path(self.id, name)

    def save_state(self) -> None:
        self.store.location.write(self.path("state.json"), json.dumps(asdict(self.state)).encode())

    def save(self, name: str, rows: pl.DataFrame) -> None:
        """In slices, since Arrow's copy of ten million keys would not fit beside them."""
        with (
            self.store.location.writing(self.path(f"{name}.parquet")) as file,
            parquet_writer(file, rows.clear().to_arrow().schema) as writer,
        ):
            for part in rows.iter_slices(_ROWS_AT_ONCE):
                writer.write_table(part.to_arrow())
        pa.default_memory_pool().release_unused()

    def load(self, name: str) -> pl.DataFrame:
        return pl.read_parquet(self.store.location.read(self.path(f"{name}.parquet")))


def _work_path(run_id: str, name: str) -> str:
    return f"work/{digest(run_id)}/{name}"


def day_groups(frames_per_day: Mapping[str, int]) -> Iterator[list[str]]:
    """Neighbouring days, gathered into tasks that are neither tiny nor large."""
    group: list[str] = []
    frames = 0
    for day, count in sorted(frames_per_day.items()):
        if group and (frames + count > _FRAMES_PER_TASK or len(group) == _DAYS_PER_TASK):
            yield group
            group, frames = [], 0
        group.append(day)
        frames += count
    if group:
        yield group


def stale_periods(wanted: Mapping[str, str], held: pl.DataFrame) -> tuple[set[str], set[str]]:
    """The periods whose fingerprint is not the `inputs` that is held, and their months."""
    before = dict(held.unique().iter_rows())
    stale = {period for period in {*wanted, *before} if wanted.get(period) != before.get(period)}
    return stale, {period[: len("2015-04")] for period in stale}
