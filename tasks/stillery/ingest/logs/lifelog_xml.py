"""Read the per-minute XML of NTCIR, ImageCLEF and LSC into text cells."""

import re
from typing import Any

import polars as pl

from stillery.errors import BadFileError
from stillery.ingest.logs import columns
from stillery.media import xml

_MOST_COLUMNS = 100
_DATE_IN_PATH = re.compile(r"\d{4}[-_]\d\d[-_]\d\d")


def read_cells(data: bytes) -> pl.DataFrame:
    """One row per minute, with the columns that a CSV log would have."""
    user = None
    days = [pl.DataFrame(schema={"line": pl.Int64, "date": pl.String, "start": pl.String})]
    for event, tag, element in xml.walk(data):
        if event == "start" and tag == "user":
            user = _attribute(element, "id")
        elif event == "end" and tag == "day":
            if minutes := _minutes(element):
                days.append(_day(element, minutes).with_columns(user=pl.lit(user, pl.String)))
            element.clear()
    if len({name for day in days for name in day.columns}) > _MOST_COLUMNS:
        raise _too_many_columns()
    return pl.concat(days, how="diagonal")


def _day(day: Any, minutes: list[dict[str, str]]) -> pl.DataFrame:
    headings = list({heading: None for minute in minutes for heading in minute})
    if len(headings) > _MOST_COLUMNS:
        raise _too_many_columns()
    kept = {meaning: headings[at] for meaning, at in columns.meanings(headings).items()}
    cells = {name: [minute.get(heading) for minute in minutes] for name, heading in kept.items()}
    table = pl.DataFrame(cells, dict.fromkeys(cells, pl.String))
    line = pl.col("extra:source_line").cast(pl.Int64)
    return table.with_columns(line=line, date=pl.lit(_date(day))).drop("extra:source_line")


def _date(day: Any) -> str:
    children = {xml.local_name(child.tag): (child.text or "").strip() for child in day}
    in_path = _DATE_IN_PATH.search(children.get("images-directory", ""))
    if date := _attribute(day, "date") or children.get("date") or (in_path and in_path[0]):
        return date
    raise BadFileError(f"line {day.sourceline}: a day has no date")


def _minutes(day: Any) -> list[dict[str, str]]:
    return [_minute(element) for element in day.iter() if xml.local_name(element.tag) == "minute"]


def _minute(minute: Any) -> dict[str, str]:
    number = (_attribute(minute, "id") or "").strip()
    if not re.fullmatch(r"[0-9]{1,4}", number) or int(number) > 1440:
        raise BadFileError(f"line {minute.sourceline}: {number[:20]!r} is not a minute of the day")
    cells = {
        "source_line": str(minute.sourceline),
        "local_time": "{}:{:02}".format(*divmod(int(number), 60)),
    }
    for child in xml.children(minute):
        if (tag := xml.local_name(child.tag)) == "images":
            continue
        for leaf in xml.children(child) if len(child) else [child]:
            name = xml.local_name(leaf.tag)
            if name in {"name", "location"}:
                name = "place" if tag == "location" else tag
            if leaf.text and not len(leaf):
                cells.setdefault(name, leaf.text)
    return cells


def _attribute(element: Any, name: str) -> str | None:
    return next((value for key, value in element.items() if xml.local_name(key) == name), None)


def _too_many_columns() -> BadFileError:
    return BadFileError(f"minutes have more than the limit of {_MOST_COLUMNS} kinds of value")
