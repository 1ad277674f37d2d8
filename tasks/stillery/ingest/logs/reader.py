"""Recognise a log by its first bytes, and read it."""

import re
from typing import Literal

import polars as pl

from stillery.ingest.logs import delimited, gpx, lifelog_xml
from stillery.ingest.logs.spans import spans_of_cells

EXTENSIONS = ("csv", "tsv", "gpx", "xml")
HEAD_BYTES = 64 << 10
MAX_LOG_BYTES = 512 << 20

Format = Literal["gpx", "xml", "csv"]


def log_format(head: bytes) -> Format | None:
    # Without its zero bytes, UTF-16 shows its tags too.
    markup = head.replace(b"\0", b"")
    if re.search(rb"(?i)<(?:\w+:)?gpx[\s>]", markup):
        return "gpx"
    if re.search(rb"(?i)<(?:\w+:)?(?:days|minutes)[\s>]|<day\s+date", markup):
        return "xml"
    return "csv" if delimited.is_delimited_log(head) else None


def may_place(head: bytes) -> bool:
    """Whether a log that could not be read may say where its owner was."""
    return log_format(head) != "csv" or delimited.has_places(head)


def read_log(data: bytes, kind: Format, date_order: str | None) -> pl.DataFrame:
    if kind == "gpx":
        return gpx.read_track(data)
    reader = lifelog_xml if kind == "xml" else delimited
    return spans_of_cells(reader.read_cells(data), date_order, is_diary=kind == "csv")
