"""A summary, the decisions that correct it, and its downloads."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from fastapi import APIRouter, Depends
from fastapi.responses import FileResponse
from pydantic import Field

from stillery.commands.query import Query
from stillery.errors import UsageError
from stillery.exports.formats import FILE_NAMES
from stillery.exports.request import Request
from stillery.review.reviewed import Body, Count, FilterValues, Json, Reviewed, Served, Text
from stillery.sentences.reading import has_subject
from stillery.summaries.corrected import corrected_summary, decide, saved_summaries, undo
from stillery.summaries.topics import Topic

router = APIRouter(prefix="/api")


class Question(Body):
    """A text and filters, or else the id of a `saved` summary."""

    text: Text | None = None
    filters: FilterValues = Field(default_factory=dict)
    saved: Text | None = None
    count: Count = 10
    refill: Text | None = None


class Decision(Question):
    action: Text
    frame_id: Text


class Download(Question):
    format: Text


def _scratch() -> Iterator[Path]:
    """A private folder that lasts until the response is sent."""
    with TemporaryDirectory(prefix="stillery-") as folder:
        yield Path(folder)


@router.post("/summary")
def summary(reviewed: Served, body: Question) -> Json:
    with _asked(reviewed, body) as (ask, topic):
        return _shown(ask, topic, body)


@router.post("/summary/decide")
def add_decision(reviewed: Served, body: Decision) -> Json:
    with _asked(reviewed, body) as (ask, topic):
        decide(ask, topic, body.action, body.frame_id)
        return _shown(ask, topic, body)


@router.post("/summary/undo")
def undo_decision(reviewed: Served, body: Question) -> Json:
    with _asked(reviewed, body) as (ask, topic):
        undo(ask, topic)
        return _shown(ask, topic, body)


@router.post("/summary/export")
def export(
    reviewed: Served, body: Download, scratch: Annotated[Path, Depends(_scratch)]
) -> FileResponse:
    out = scratch / "out"
    out.mkdir()
    request = Request(body.format, out, reviewed.source, ids=None, length_s=None, has_topic=False)
    with _asked(reviewed, body) as (ask, topic):
        frames = corrected_summary(ask, topic, body.count, body.refill)["frames"]
        request.write(ask.library, ask.models.settings, topic.filters, [(topic, frames)])
    if name := FILE_NAMES.get(body.format):
        return FileResponse(out / name, filename=name)
    zipped = shutil.make_archive(str(scratch / body.format), "zip", out)
    return FileResponse(zipped, filename=Path(zipped).name)


@router.post("/summaries")
def saved(reviewed: Served) -> list[Json]:
    with reviewed.querying() as ask:
        return saved_summaries(ask.library.tables)


@contextmanager
def _asked(reviewed: Reviewed, question: Question) -> Iterator[tuple[Query, Topic]]:
    with reviewed.querying(question.filters, has_text=has_subject(question.text)) as ask:
        if question.saved is None:
            narrowed, reading = ask.read(question.text)
            yield ask, narrowed.topics(reading.text, None, None)[0]
            return
        topics = {one["summary_id"]: one["topic"] for one in saved_summaries(ask.library.tables)}
        if question.saved not in topics:
            raise UsageError("There is no such saved summary.")
        yield ask, Topic(**topics[question.saved])


def _shown(ask: Query, topic: Topic, question: Question) -> Json:
    return corrected_summary(ask, topic, question.count, question.refill) | {
        "title": topic.title or ", ".join(topic.wanted),
        "understood": ask.read(None if question.saved else question.text)[1].shown(),
        "has_videos": ask.library.frames["position_s"].is_not_null().any(),
    }
