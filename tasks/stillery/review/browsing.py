"""Requests that only read: searches, one frame's facts, and the runs."""

from typing import Annotated

from fastapi import APIRouter
from pydantic import Field

from stillery.commands.operations import read_operations
from stillery.engine.store import Store
from stillery.exports.viewing import playable
from stillery.review.reviewed import Body, Count, FilterValues, Json, OneFrame, Served, Text
from stillery.search.explore import explore, frame_details
from stillery.sentences.reading import has_subject
from stillery.storage.failures import storage_errors

router = APIRouter(prefix="/api")

_LONGEST_SPAN_S = 7 * 86_400


class Search(Body):
    text: Text | None = None
    like: Text | None = None
    then: Text | None = None
    within_s: Annotated[int, Field(ge=1, le=_LONGEST_SPAN_S)] = 3600
    offset: Annotated[int, Field(ge=0, lt=2**31)] = 0
    count: Count = 60
    filters: FilterValues = Field(default_factory=dict)


@router.post("/explore")
def search(reviewed: Served, body: Search) -> Json:
    with reviewed.querying(body.filters, has_text=has_subject(body.text)) as ask:
        _, reading = ask.read(body.text)
        query = body.model_dump(exclude={"filters", "text"})
        found = explore(
            ask.library, ask.models, reading.filters, text=reading.text, chosen=ask.filters, **query
        )
    return found | {"understood": reading.shown()}


@router.post("/frame")
def frame(reviewed: Served, body: OneFrame) -> Json:
    with reviewed.querying() as ask:
        details = frame_details(ask.library, body.frame_id)
        original = playable(ask.library, reviewed.archive(ask.library), body.frame_id)
    return details | {"is_playable": original is not None}


@router.post("/operations")
def operations(reviewed: Served) -> Json:
    with storage_errors():
        return read_operations(Store.open(reviewed.store), reviewed.owners)
