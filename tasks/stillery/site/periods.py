"""A page for each year, month and trip, and the overview that leads to them."""

import calendar
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import polars as pl

from stillery.engine.fingerprints import fingerprints
from stillery.engine.store import Snapshot
from stillery.events.tables import EVENTS, TRIPS
from stillery.pages.render import render
from stillery.site.highlights import choose_highlights
from stillery.support.hashing import digest
from stillery.support.threads import ahead

_HIGHLIGHTS = {"year": 16, "month": 8, "trip": 12}
_IN_A_ROW = 6
_TILE = ("page", "tile", "event_id", "label", "day", "town", "owner", "start", "time_known")
_OF_EVENTS = (*_TILE, "merit", "frame_count", "has_video", "month", "inputs", "trip_id")
_OF_TRIPS = ("trip_id", "owner", "title", "days", "home", "towns", "countries")
_WEIGHT = (pl.col("merit") + 0.01) * pl.col("frame_count").log1p()
_FIGURES = {
    "cover": pl.struct(_TILE).sort_by(_WEIGHT, "event_id").last(),
    "days": pl.col("day").n_unique(),
    "events": pl.len(),
    "frames": pl.col("frame_count").sum(),
    "has_video": pl.col("has_video").any(),
}
_KEYS = {
    "year": pl.col("day").str.head(4),
    "month": pl.col("day").str.head(7),
    "trip": pl.col("trip_id"),
    "day": pl.col("day"),
}

Card = dict[str, Any]


def with_trips(tables: Snapshot, events: pl.DataFrame) -> pl.DataFrame:
    trips = tables.read(TRIPS, ["trip_id", "title", "event_ids"]).explode("event_ids")
    trips = trips.rename({"title": "trip", "event_ids": "event_id"})
    return events.join(trips, on="event_id", how="left", maintain_order="left")


@dataclass(frozen=True)
class PeriodPages:
    tables: Snapshot
    events: pl.DataFrame

    def index(self) -> bytes:
        undated = self.events.filter(~pl.col("is_dated"))
        years = [year | self._within("year", year) for year in self._cards["year"]]
        return render(
            "index.html",
            root="",
            years=years,
            trips=self._cards["trip"],
            days=self._cards["day"],
            in_a_row=_IN_A_ROW,
            undated=undated.head(_IN_A_ROW).select(_TILE).to_dicts(),
            undated_frames=undated["frame_count"].sum(),
            undated_has_video=undated["has_video"].any(),
        )

    def fingerprints(self) -> dict[str, str]:
        """An event's `inputs` stand in for its embedding, which only stale pages need."""
        marks = {kind: fingerprints(self._keyed(kind), "key") for kind in _HIGHLIGHTS}
        return {
            card["file"]: digest(marks[kind][card["key"]], card, around)
            for kind, card, around in self._pages
        }

    def write(self, stale: Collection[str]) -> None:
        def pages() -> Iterator[tuple[str, bytes]]:
            for kind, card, around in self._pages:
                if card["file"] in stale:
                    yield card["file"], self._page(kind, card, around)

        list(ahead(lambda page: (self.tables.location / "site").write(*page), pages()))

    def _page(self, kind: str, card: Card, around: Card) -> bytes:
        events = self._dated.filter(_KEYS[kind] == card["key"])
        days = events.group_by("day", maintain_order=True).agg(
            **_FIGURES,
            towns=pl.col("town").drop_nulls().unique(maintain_order=True),
            tiles=pl.struct(_TILE).top_k_by([_WEIGHT, "event_id"], _IN_A_ROW),
        )
        first = date.fromisoformat(days["day"][0])
        return render(
            f"{kind}.html",
            root="../",
            period=card,
            highlights=self._highlights(kind, events),
            days=days.to_dicts(),
            weeks=calendar.monthcalendar(first.year, first.month),
            towns=_towns(events),
            **around,
        )

    def _highlights(self, kind: str, events: pl.DataFrame) -> list[Card]:
        stored = self.tables.read(EVENTS, ["event_id", "embedding"], set(events["month"]))
        embeddings = events.join(stored, on="event_id", maintain_order="left")["embedding"]
        parts = events.select(_KEYS["month" if kind == "year" else "day"].rle_id()).to_series()
        chosen = choose_highlights(
            embeddings.explode().to_numpy().reshape(events.height, -1),
            events["merit"].to_numpy(),
            events.select(_WEIGHT).to_series().to_numpy(),
            parts.to_numpy(),
            _HIGHLIGHTS[kind],
        )
        return events[chosen].select(_TILE).to_dicts()

    @cached_property
    def _pages(self) -> list[tuple[str, Card, Card]]:
        """Each page's kind and card, and what it shows of other periods."""
        pages = []
        for kind in _HIGHLIGHTS:
            links = [
                None,
                *({"file": c["file"], "title": c["title"]} for c in self._cards[kind]),
                None,
            ]
            for number, card in enumerate(self._cards[kind]):
                pager = {"previous": links[number], "next": links[number + 2]}
                pages.append((kind, card, pager | self._within(kind, card)))
        return pages

    def _within(self, kind: str, card: Card) -> Card:
        if kind == "trip":
            return {}
        key = card["key"]
        return {
            "months": [one for one in self._cards["month"] if one["key"][:4] == key],
            "trips": [
                trip
                for trip in self._cards["trip"]
                if any(month.startswith(key) for month in trip["months"])
            ],
        }

    @cached_property
    def _cards(self) -> dict[str, list[Card]]:
        """Each year's, month's, trip's and day's cover and figures, in time order."""
        trips = {trip["trip_id"]: trip for trip in self.tables.read(TRIPS, _OF_TRIPS).to_dicts()}
        names_owner = self.events["owner"].n_unique() > 1
        cards = {}
        for kind in _KEYS:
            rows = self._keyed(kind).group_by("key", maintain_order=True)
            months = _KEYS["month"].unique(maintain_order=True)
            cards[kind] = rows.agg(**_FIGURES, months=months).to_dicts()
            for card in cards[kind]:
                card |= {"file": f"{kind}s/{card['key']}.html", "title": card["key"]}
        for card in cards["month"]:
            card["title"] = f"{date.fromisoformat(card['key'] + '-01'):%B %Y}"
        for card in cards["trip"]:
            card |= trips[card["key"]] | {"names_owner": names_owner}
        return cards

    @cached_property
    def _dated(self) -> pl.DataFrame:
        events = self.events.filter("is_dated").select(_OF_EVENTS).sort("day", "start", "event_id")
        return events.with_columns(pl.col("merit").fill_null(1))

    def _keyed(self, kind: str) -> pl.DataFrame:
        return self._dated.with_columns(key=_KEYS[kind]).drop_nulls("key")


def _towns(events: pl.DataFrame) -> list[str]:
    """Those of the most days come first. A single frame's position may be a stray one."""
    towns = events.drop_nulls("town").group_by("town")
    counts = towns.agg(pl.col("day").n_unique(), pl.sum("frame_count"))
    counts = counts.filter(pl.col("frame_count") > 1)
    return counts.sort("day", "frame_count", "town", descending=[True, True, False])[
        "town"
    ].to_list()
