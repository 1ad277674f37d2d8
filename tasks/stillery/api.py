"""One function per command. Each returns what the command prints with `--json`.

Imports are inside the functions, so that `import stillery` costs nothing in a DAG file.
"""

from collections.abc import Callable, Mapping, Sequence
from datetime import date
from os import PathLike
from typing import TYPE_CHECKING, Any

# Loaded later, these empty packages would take the places of the functions with their names.
import stillery.events
import stillery.review
import stillery.search  # noqa: F401

if TYPE_CHECKING:
    import polars as pl

Place = str | PathLike[str]
Names = str | Sequence[str]

STAGES = ("plan", "extract", "merge", "analyze", "export")


def run(
    source: Place,
    store: Place,
    config: Place | None = None,
    *,
    dry_run: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Bring `store` up to date with the archive at `source`, and report what was done.

    Keyword arguments are settings. They override the environment, the TOML file `config` and the
    values that the store keeps, in that order.
    A `dry_run` writes nothing, and reports what a run would read and how long that may take.
    """
    from stillery.config.settings import load_settings
    from stillery.stages.launch import launch

    if dry_run:
        from stillery.commands.dry_run import estimate

        return estimate(source, store, load_settings(config, settings))
    return launch(STAGES, None, source, store, load_settings(config, settings))


def run_stage(
    stage: str,
    run_id: str,
    source: Place,
    store: Place,
    config: Place | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Run one of the five stages, as an orchestrator does. A stage may be repeated."""
    from stillery.config.settings import load_settings
    from stillery.stages.launch import launch

    return launch([stage], run_id, source, store, load_settings(config, settings))


def settings(store: Place) -> dict[str, Any]:
    """The value of each setting that the store keeps. Commands use it unless they give another."""
    from stillery.commands.store import open_store
    from stillery.privacy.kept_settings import KeptSettings

    return KeptSettings.for_next_run(open_store(store).published()).shown()


def clean(store: Place, keep_days: float | None = None) -> dict[str, Any]:
    """Remove the history that no run published in the last `keep_days` needs."""
    from stillery.commands.store import open_store
    from stillery.engine.cleaning import clean_store
    from stillery.features.tables import stored_features
    from stillery.privacy.kept_settings import KeptSettings
    from stillery.stages.catalog import catalog_of

    opened = open_store(store)
    tables = opened.published()
    if keep_days is None:
        keep_days = KeptSettings.read(tables).value("keep_days")
    return clean_store(opened, catalog_of(stored_features(tables)), keep_days)


def forget(
    store: Place,
    *,
    key: Names = (),
    owner: Names = (),
    place: Names = (),
    day: date | str | None = None,
    since: date | str | None = None,
    until: date | str | None = None,
    yes: bool = False,
    config: Place | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Erase files by key, or else whatever is of that time, place and owner, and keep it out.

    Without `yes`, it changes nothing and only reports what it would remove.
    """
    from stillery.commands.preview import preview, rule_of
    from stillery.commands.store import open_store
    from stillery.config.settings import load_settings
    from stillery.stages.forget import forget_by

    given = load_settings(config, settings)
    opened = open_store(store, given)
    tables = opened.published()
    rule = rule_of(tables, key, day, owner=owner, place=place, since=since, until=until)
    report = preview(tables, rule, given)
    if yes:
        forget_by(rule, opened, given)
    return {"forgotten": yes, **report}


def verify(store: Place) -> dict[str, Any]:
    """Read all of the published run: `ok`, and the `problems` found, each with a `remedy`."""
    from stillery.commands.verify import verify_store
    from stillery.engine.store import Store

    return verify_store(Store.open(store))


def doctor(
    source: Place | None = None,
    store: Place | None = None,
    config: Place | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Check storage, model, cluster and GPU: `ok`, and `checks` with `found` and `remedy`."""
    from stillery.commands.doctor import examine
    from stillery.config.settings import load_settings
    from stillery.storage.location import Location

    archive, location = (None if one is None else Location.parse(one) for one in (source, store))
    return examine(archive, location, load_settings(config, settings))


def status(store: Place) -> dict[str, Any]:
    """The last published run, what the store holds, and the files that could not be used."""
    from stillery.commands.status import read_status
    from stillery.commands.store import open_store

    return read_status(open_store(store).published())


def table(store: Place, name: str) -> "pl.LazyFrame":
    """A table as the last published run left it: a built-in one, or that of a feature."""
    from stillery.commands.store import open_store
    from stillery.commands.table import scan_table

    return scan_table(open_store(store), name)


def events(
    store: Place, day: date | str | None = None, *, owner: Names | None = None
) -> list[dict[str, Any]]:
    """Events in time order: all of them, or those of an `owner` or of one local day."""
    from stillery.commands.store import open_store
    from stillery.engine.owners import narrowed, owner_names
    from stillery.events.listing import list_events

    return list_events(narrowed(open_store(store).published(), owner_names(owner)), day)


def trips(store: Place, *, owner: Names | None = None) -> list[dict[str, Any]]:
    """Trips away from home, in time order: everyone's, or those of an `owner`."""
    from stillery.commands.store import open_store
    from stillery.engine.owners import narrowed, owner_names
    from stillery.events.trips import list_trips

    return list_trips(narrowed(open_store(store).published(), owner_names(owner)))


def search(
    store: Place,
    text: str | None = None,
    *,
    like: Place | None = None,
    then: str | None = None,
    within: float = 3600,
    n: int = 10,
    literal: bool = False,
    **filters: Any,
) -> list[dict[str, Any]]:
    """The `n` frames nearest to a text, to a key or picture file, or to both; best first.

    With `then`, only those that a match for that text follows `within` so many seconds.
    A time, place or owner in the text is a filter, unless it is `literal`. Filters alone give the
    first frames that pass.
    """
    from stillery.commands.query import asking
    from stillery.search.search import search_frames

    with asking(store, text, literal, n, None, filters) as (ask, text):
        example = str(like) if like else None
        return search_frames(ask.library, ask.models, text, example, ask.filters, n, then, within)


def summarize(
    store: Place,
    text: str | None = None,
    *,
    topic: Place | None = None,
    topic_id: str | None = None,
    n: int = 10,
    method: str = "occasions",
    literal: bool = False,
    config: Place | None = None,
    **filters: Any,
) -> list[dict[str, Any]]:
    """Up to `n` frames per topic that fit it and differ from each other, in summary order."""
    from stillery.commands.query import asking

    with asking(store, text, literal, n, config, filters) as (ask, text):
        topics = ask.topics(text, topic, topic_id)
        return [result for one in topics for result in ask.summary(one, n, method)]


def occasions(
    store: Place, text: str | None = None, *, literal: bool = False, **filters: Any
) -> list[dict[str, Any]]:
    """Each time that frames match, in time order: `start`, `end`, `minutes` and its best `key`."""
    from stillery.commands.query import asking
    from stillery.summaries.occasions import list_occasions

    with asking(store, text, literal, 1, None, filters) as (ask, text):
        return list_occasions(ask.evidence(*ask.topics(text, None, None)))


def understand(store: Place, text: str, **filters: Any) -> dict[str, Any]:
    """How a question is read: the `text` that is left, all `filters`, its `parts` and `notes`."""
    from stillery.commands.query import querying

    with querying(store, 1, None, filters, has_text=False) as ask:
        return ask.read(text)[1].shown()


def train(
    store: Place,
    *,
    name: str,
    labels: Place | None = None,
    describe: Mapping[str, str | Sequence[str]] | None = None,
    parts: str | Sequence[str] = (),
    start_from: Place | None = None,
    freeze: bool = False,
    ivector_size: int = 100,
    source: Place | None = None,
    config: Place | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Learn a classifier from rows of `path,label[,group]`, and report cross-validated scores.

    `describe` says in words what each label looks like, and is enough without any `labels`.
    """
    from stillery.classifiers.descriptions import given_texts
    from stillery.classifiers.options import TrainingSpec, part_names
    from stillery.classifiers.train import train_model
    from stillery.commands.query import archive, training

    texts, start = given_texts(describe or {}), str(start_from) if start_from else None
    spec = TrainingSpec(name, labels, texts, part_names(parts), start, freeze, ivector_size)
    with training(store, config, settings) as models:
        return train_model(models, archive(models.tables, source), spec)


def classify(
    store: Place,
    *,
    name: str,
    source: Place | None = None,
    config: Place | None = None,
    **filters: Any,
) -> list[dict[str, Any]]:
    """Each file's `label` and `scores` by a classifier, and a recording's timed `segments`."""
    from stillery.commands.classify import classify_files
    from stillery.commands.query import archive, querying

    with querying(store, 1, config, filters, has_text=False) as ask:
        originals = archive(ask.library.tables, source)
        return classify_files(ask.library, ask.models, ask.filters, name, originals)


def export(
    store: Place,
    text: str | None = None,
    *,
    format: str,
    out: Place,
    topic: Place | None = None,
    topic_id: str | None = None,
    n: int = 10,
    method: str = "occasions",
    literal: bool = False,
    ids: Place | None = None,
    length: float | None = None,
    owner: Names | None = None,
    blur: Names | None = None,
    coordinates: bool = False,
    source: Place | None = None,
    config: Place | None = None,
    **filters: Any,
) -> dict[str, Any]:
    """Write a summary, a skim of `length` seconds, videos' shots or time use into the folder `out`.

    With `owner`, it holds nothing of anyone else. `blur` is "faces", "people" or both, and is the
    store's unless given. `reset="blur"` leaves this one export unblurred.
    `source` says where the archive is, if it has moved since the last run.
    """
    from stillery.commands.query import asking
    from stillery.engine.owners import owner_names
    from stillery.exports.request import Request

    request = Request(format, out, source, ids, length, bool(text or topic), coordinates)
    owners = owner_names(owner)
    with asking(store, text, literal, n, config, filters, owners=owners, blur=blur) as (ask, text):
        topics = ask.topics(text, topic, topic_id)
        summaries = ((one, ask.summary(one, n, method)) for one in topics)
        return request.write(ask.library, ask.models.settings, ask.filters, summaries)


def review(
    store: Place,
    *,
    port: int = 0,
    owner: Names | None = None,
    source: Place | None = None,
    config: Place | None = None,
    on_ready: Callable[[dict[str, str]], object] = print,
) -> None:
    """Serve the review app until interrupted. `on_ready` is given its `url`, with the token.

    With `owner`, it shows and changes nothing of anyone else.
    """
    from stillery.engine.owners import owner_names
    from stillery.review.reviewed import Reviewed
    from stillery.review.server import serve

    reviewed = Reviewed(store, source, config, owner_names(owner))
    serve(reviewed, port, lambda url: on_ready({"url": url}))


def evaluate(
    run: Place, truth: Place, *, plot: Place | None = None, day: date | str | None = None
) -> dict[str, Any]:
    """Score a run file's summaries, or a store's events, clocks or sub-events."""
    from stillery.engine.store import Store
    from stillery.evaluation import benchmark_files
    from stillery.evaluation.scores import score_events, score_run
    from stillery.evaluation.synchronization import score_synchronization
    from stillery.exports import formats
    from stillery.site import charts

    if (scores := score_synchronization(run, truth)) is not None:
        return scores
    if Store.is_at(run):
        return score_events(events(run, day), benchmark_files.read_labels(truth))
    scores = score_run(benchmark_files.read_run(run), benchmark_files.read_truth(truth))
    if plot:
        formats.write_file(plot, charts.scores_plot(scores), suffix=".svg")
    return scores


def tune(
    store: Place,
    text: str | None = None,
    *,
    truth: Place,
    out: Place,
    topic: Place | None = None,
    topic_id: str | None = None,
    n: int = 10,
    method: str = "occasions",
    literal: bool = False,
    ids: Place | None = None,
    config: Place | None = None,
    **filters: Any,
) -> dict[str, Any]:
    """Fit one topic to labelled days, write it to `out`, and report scores on held-out days."""
    from stillery.commands.query import asking, checked_method
    from stillery.exports.formats import write_file
    from stillery.summaries.topics import as_toml
    from stillery.summaries.tune import relevant_keys, tune_topic

    with asking(store, text, literal, n, config, filters) as (ask, text):
        topics = ask.topics(text, topic, topic_id)
        chosen, clusters_of = relevant_keys(ask.library, topics, topic_id, truth, ids)
        tuned, report = tune_topic(ask.evidence(chosen), clusters_of, n, checked_method(method))
    return report | {"file": write_file(out, as_toml(tuned), suffix=".toml")}
