"""Export: apply trained models, summarize standing topics, and rewrite the pages that changed."""

import logging
from datetime import date, timedelta
from functools import partial

from stillery.engine.build import Build
from stillery.errors import UsageError
from stillery.exports.formats import Result, as_sheet
from stillery.frames.tables import FRAMES
from stillery.privacy.blur import Blur
from stillery.privacy.pictures import by_file, outgoing_thumbnails
from stillery.recognition.models import Models
from stillery.search.library import Library
from stillery.site.update import update_site
from stillery.stages.catalog import BY_STAGE, speech_tables
from stillery.summaries.corrected import summary_frames
from stillery.summaries.pools import Sources
from stillery.summaries.topics import Topic, read_all_topics
from stillery.words.saved import save_segments

_SUMMARY_LENGTH = 10

log = logging.getLogger(__name__)


def export(build: Build) -> None:
    if build.state.changed:
        build.update([*speech_tables(build.state.features), *BY_STAGE["export"]])
    build.state.counts["behind"] = sum(one["behind"] for one in build.state.features.values())
    tables = build.tables
    if build.state.changed:
        save_segments(tables)
    models = Models(tables, build.recipe, build.settings, build.cluster, embeds_on_cluster=True)
    blur = Blur.of(build.settings)
    update_site(
        tables,
        build.cluster,
        build.state.inputs,
        build.settings.flags,
        blur,
        topics_page=partial(_topics_page, build, models, blur),
    )


def _topics_page(build: Build, models: Models, blur: Blur) -> bytes:
    tables, summaries = models.tables, _standing_summaries(build, models)
    wanted = by_file(tables, (result for _, some in summaries for result in some))
    read = partial(outgoing_thumbnails, tables.location, wanted, blur)
    # Only the workers are sure to have the models.
    (jpegs,) = build.cluster.run([read]) if blur else [read()]
    return as_sheet(tables, summaries, jpegs, "topics.html")


def _standing_summaries(build: Build, models: Models) -> list[tuple[Topic, list[Result]]]:
    """Over recent days only, so that a night never reads all embeddings."""
    if not (topics := read_all_topics(build.settings.topics)):
        return []
    days = list(models.tables.files(FRAMES))
    if dated := [day for day in days if day[0].isdigit()]:
        first = date.fromisoformat(max(dated)) - timedelta(build.settings.topic_days - 1)
        days = [day for day in dated if day >= first.isoformat()]
    sources = Sources(Library(models.tables, days), models)
    summaries = []
    for topic in topics:
        try:
            summaries.append((topic, summary_frames(sources, topic, _SUMMARY_LENGTH)))
        except UsageError as error:
            # A place that no log has named yet must not hold back the night's tables.
            log.warning("The topic %r is not summarized: %s", topic.id, error)
            title = f"{topic.title or topic.id} (not summarized. {error})"
            summaries.append((topic.model_copy(update={"title": title}), []))
    return summaries
