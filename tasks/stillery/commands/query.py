"""What the API's questions have in common: one snapshot, its models, and the topics asked."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any, cast

from stillery.commands.store import open_store
from stillery.config.filters import Filters
from stillery.config.settings import QUESTION_SETTINGS, load_settings
from stillery.config.validation import validated
from stillery.engine.owners import may_show
from stillery.engine.store import Snapshot
from stillery.errors import UsageError
from stillery.evaluation.benchmark_files import topic_id
from stillery.exports.formats import Result
from stillery.models.recipe import Recipe
from stillery.privacy.kept_settings import KeptSettings
from stillery.recognition.models import Models, text_encoder
from stillery.runtime.cluster import Cluster
from stillery.search.library import open_library
from stillery.sentences.known import known_in
from stillery.sentences.reading import Reading, has_subject, read_question
from stillery.storage.failures import storage_errors
from stillery.storage.location import Location
from stillery.summaries.corrected import summary_frames
from stillery.summaries.pools import Sources
from stillery.summaries.summarize import METHODS, Method
from stillery.summaries.topics import Topic, read_topics
from stillery.support.wording import near_matches

Place = str | PathLike[str]

MOST_RESULTS = 100_000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Query(Sources):
    filters: Filters

    def read(self, text: str | None) -> tuple["Query", Reading]:
        """This query with the filters that a sentence names, and what was understood."""
        if not text or not text.strip():
            return self, Reading(None, self.filters)
        known = known_in(self.library, self.models.settings.timezone)
        reading = read_question(text, self.filters, known)
        return replace(self, filters=reading.filters), reading

    def topics(self, text: str | None, file: Place | None, wanted_id: str | None) -> list[Topic]:
        topics = read_topics(file) if file else [Topic()]
        if wanted_id is not None and not str(file).lower().endswith(".xml"):
            topics = [topics[0].model_copy(update={"id": str(wanted_id)})]
        elif wanted_id is not None:
            ids = [topic.id for topic in topics]
            topics = [topic for topic in topics if topic_id(topic.id) == topic_id(str(wanted_id))]
            if not topics:
                raise UsageError(
                    f"There is no topic {wanted_id}. There are: {', '.join(ids[:20])}."
                )
        given = self.filters.model_dump(exclude_defaults=True)
        # Dates that the caller gives replace all of the topic's own.
        dates = Filters().model_dump(include={"day", "since", "until", "dates", "last_days"})
        if given.keys() & dates:
            given = dates | given
        texts = [text] if text and text.strip() else []
        return [
            topic.model_copy(
                update={
                    "text": topic.text + texts,
                    "filters": topic.filters.model_copy(update=given),
                }
            )
            for topic in topics
        ]

    def summary(self, topic: Topic, count: int, method: str) -> list[Result]:
        return summary_frames(self, topic, count, checked_method(method))


@contextmanager
def querying(
    store: Place,
    count: int,
    config: Place | None,
    options: Mapping[str, Any],
    *,
    has_text: bool,
    owners: Sequence[str] = (),
    blur: str | Sequence[str] | None = None,
) -> Iterator[Query]:
    """With `owners`, the store seems to hold nothing but what is theirs."""
    if not 1 <= count <= MOST_RESULTS:
        raise UsageError(f"The number of results must be from 1 to {MOST_RESULTS:,}.")
    given = {name: value for name, value in options.items() if value is not None}
    overrides = {
        name: given.pop(name, None) for name in (*QUESTION_SETTINGS, "show_words", "reset")
    }
    settings = load_settings(config, overrides | {"blur": blur})
    # Corrections are saved by question, so this keeps each owner's apart.
    filters = validated(Filters, given | {"owner": given.get("owner") or list(owners)}, "filter")
    with storage_errors():
        tables, recipe = published(store)
        settings = KeptSettings.read(tables).filling(settings)
        # The frames and their words are read while the model loads.
        with ThreadPoolExecutor(1) as pool:
            library = pool.submit(open_library, tables, owners)
            if has_text:
                pool.submit(lambda: library.result().words)
                text_encoder(recipe)
        with closing(Cluster(settings, tables.location)) as cluster:
            tables = library.result().tables
            if not may_show(tables, filters.owner):
                raise UsageError(f"The store has no owner {' or '.join(map(repr, filters.owner))}.")
            yield Query(library.result(), Models(tables, recipe, settings, cluster), filters)


@contextmanager
def asking(
    store: Place,
    text: str | None,
    literal: bool,
    count: int,
    config: Place | None,
    options: Mapping[str, Any],
    **more: Any,
) -> Iterator[tuple[Query, str | None]]:
    """The query for a sentence, and the words left to look for. What was understood is logged."""
    has_text = bool(text) if literal else has_subject(text)
    with querying(store, count, config, options, has_text=has_text, **more) as ask:
        if not literal:
            ask, reading = ask.read(text)
            text = reading.text
            if reading.parts:
                log.info("%s", reading.line)
            for note in reading.notes:
                log.warning("%s", note)
        yield ask, text


@contextmanager
def training(store: Place, config: Place | None, options: Mapping[str, Any]) -> Iterator[Models]:
    settings = load_settings(config, options)
    with storage_errors():
        tables, recipe = published(store)
        settings = KeptSettings.read(tables).filling(settings)
        with closing(Cluster(settings, tables.location)) as cluster:
            yield Models(tables, recipe, settings, cluster)


def archive(tables: Snapshot, source: Place | None) -> Location:
    """Where the originals are: as given, or else where the last run found them."""
    assert tables.run
    return Location.parse(source or tables.run["source"])


def published(store: Place) -> tuple[Snapshot, Recipe]:
    tables = open_store(store).published()
    if tables.recipe is None:
        raise UsageError(f"No run has been published in {tables.location} yet.")
    return tables, tables.recipe


def checked_method(method: str) -> Method:
    if method not in METHODS:
        hint = near_matches(method, METHODS) or f" There are: {', '.join(METHODS)}."
        raise UsageError(f"There is no method {method!r}.{hint}")
    return cast(Method, method)
