"""Tell a night with nothing to do, with a number of requests that does not grow with the store."""

from stillery.classifiers.saved import read_models
from stillery.config.settings import Settings
from stillery.engine.build import Build
from stillery.engine.store import Snapshot
from stillery.events.editing import edits_mark
from stillery.events.tables import EVENTS
from stillery.frames.changes import rereads_mark
from stillery.frames.companions import named_logs
from stillery.models.recipe import Recipe
from stillery.privacy.forgotten import rule_ids
from stillery.privacy.remembered import zone_ids
from stillery.privacy.tables import SETTINGS
from stillery.stages.catalog import CATALOG
from stillery.summaries.topics import read_all_topics
from stillery.support.hashing import digest

# The tables whose logs even an idle night opens.
ALWAYS_OPENED = (SETTINGS, EVENTS)


def inputs_mark(build: Build, recipe: Recipe) -> str:
    """A fingerprint of all that a run depends on, apart from the listing."""
    settings = build.settings
    rules = [*rule_ids(build.store), *zone_ids(settings)]
    return digest(
        *(CATALOG.revisions, recipe.id, str(build.source)),
        settings.model_dump(include={*Settings.kept(), "include"}),
        named_logs(build).rows(),
        [topic.model_dump() for topic in read_all_topics(settings.topics)],
        [model.id for model in read_models(build.store)],
        edits_mark(build.store),
        rules,
        rereads_mark(build.published, settings) if rules else None,
    )


def is_finished(tables: Snapshot, settings: Settings) -> bool:
    """Whether the last run found files and left none to be read, and none is asked for again."""
    assert tables.run is not None
    counts = tables.run["counts"]
    if counts["backlog"] or counts["to_retry"] or not counts["extracted"] + counts["unchanged"]:
        return False
    return not (settings.retry_failed or settings.reextract_since or settings.reextract_until)
