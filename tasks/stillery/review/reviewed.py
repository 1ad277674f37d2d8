"""The store under review, and what all requests about it have in common."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Depends, Request
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from stillery.commands.query import Place, Query, archive, published, querying
from stillery.config.filters import Filters
from stillery.config.settings import load_settings
from stillery.config.validation import validated
from stillery.engine.owners import narrowed
from stillery.errors import UsageError
from stillery.privacy.forgotten import unfinished
from stillery.search.library import Library
from stillery.storage.failures import storage_errors
from stillery.storage.location import Location

MOST_FRAMES = 200

Json = dict[str, Any]
Text = Annotated[str, Field(max_length=1000)]
Count = Annotated[int, Field(ge=1, le=MOST_FRAMES)]


def _only_filters(values: Json) -> Json:
    """`querying` takes settings among its filters, and those are not for a request to change."""
    validated(Filters, values, "filter")
    return values


FilterValues = Annotated[Json, AfterValidator(_only_filters)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class OneFrame(Body):
    frame_id: Text


@dataclass(frozen=True)
class Reviewed:
    store: Place
    source: Place | None
    config: Place | None
    owners: tuple[str, ...] = ()

    def check(self) -> None:
        load_settings(self.config, {})
        with storage_errors():
            archive(narrowed(published(self.store)[0], self.owners), self.source)

    @contextmanager
    def querying(
        self, filters: Mapping[str, Any] | None = None, *, has_text: bool = False
    ) -> Iterator[Query]:
        """Each request sees the last published run, so the app can stay open through the night."""
        with querying(
            self.store,
            MOST_FRAMES,
            self.config,
            filters or {},
            has_text=has_text,
            owners=self.owners,
        ) as ask:
            if unfinished(ask.library.tables.location):
                raise UsageError(
                    "Something is being forgotten, and nothing is shown until it is gone. Try "
                    "again when the command that holds the store has ended."
                )
            yield ask

    def archive(self, library: Library) -> Location:
        return archive(library.tables, self.source)


def _of_app(request: Request) -> Reviewed:
    reviewed: Reviewed = request.app.state.reviewed
    return reviewed


Served = Annotated[Reviewed, Depends(_of_app)]
