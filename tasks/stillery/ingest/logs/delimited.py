"""Split delimited text into rows, and read a CSV log into text cells."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator
from itertools import islice

import polars as pl

from stillery.errors import BadFileError
from stillery.ingest.logs import columns
from stillery.ingest.logs.totals import Totals
from stillery.media.text import decoded

MAX_COLUMNS = 1000
# Short rows are filled up with empty cells, which take memory but no room in the file.
MAX_CELLS_PER_BYTE = 10

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_CELLS_PER_CHUNK = 200_000
_MOST_BARE_SUMS = 3


def is_delimited_log(head: bytes) -> bool:
    return find_header(text_lines(head)) is not None


def has_places(head: bytes) -> bool:
    header = find_header(text_lines(head))
    return header is None or not columns.meanings(header[2]).keys().isdisjoint({"place", "lat"})


def read_cells(data: bytes) -> pl.DataFrame:
    """The columns that `columns.meanings` keeps, and each row's `line`."""
    lines = text_lines(data)
    if (header := find_header(lines)) is None:
        raise BadFileError("no header row with a time and a place, activity or position")
    header_line, separator, headings = header
    kept = columns.meanings(headings)
    if len(kept) > MAX_COLUMNS:
        raise BadFileError(f"more than the limit of {MAX_COLUMNS:,} columns")
    rows = _rows(lines, header_line, separator, headings, kept)
    schema = pl.Schema({"line": pl.Int64, **dict.fromkeys(kept, pl.String)})
    chunks = [pl.DataFrame(schema=schema)]
    room = max(MAX_CELLS_PER_BYTE * len(data), _CELLS_PER_CHUNK)
    while chunk := list(islice(rows, _CELLS_PER_CHUNK // len(kept))):
        if (room := room - len(chunk) * len(kept)) < 0:
            raise BadFileError(f"its rows are far too short for its {len(headings):,} headings")
        chunks.append(pl.DataFrame(chunk, schema, orient="row"))
    in_utc = "start" in kept and columns.plain_name(headings[kept["start"]]).endswith("_utc")
    return pl.concat(chunks).with_columns(*([pl.lit("UTC").alias("zone")] if in_utc else []))


def text_lines(data: bytes) -> Iterator[str]:
    text = decoded(data)
    # As UTF-8 again, because a StringIO takes four bytes for each character.
    return io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")


def split_rows(
    lines: Iterable[str], separator: str, first_line: int = 1, width: int = 2
) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds anything, with its line's number. A whole row has `width` cells."""
    reader, ended = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    try:
        for row in reader:
            line, spans, ended = first_line + ended, reader.line_num - ended, reader.line_num
            if spans > 1 and max(cell.count(separator) for cell in row) >= width - 1:
                raise BadFileError(f"line {line}: a quotation mark is never closed")
            if any(row):
                yield line, row
    except csv.Error as error:
        raise BadFileError(f"line {first_line + ended}: {error}") from error


def find_header(
    lines: Iterator[str], is_header: Callable[[list[str]], bool] = columns.is_log_header
) -> tuple[int, str, list[str]] | None:
    """Its line's number, the separator and the headings. `lines` are left just below it."""
    for number, line in enumerate(islice(lines, _LINES_ABOVE_HEADER), 1):
        splits = {
            separator: next(split_rows([line[:20_000]], separator), (0, []))[1]
            for separator in _SEPARATORS
        }
        separator = max(splits, key=lambda separator: len(splits[separator]))
        if is_header(splits[separator]):
            return number, separator, splits[separator]
    return None


def _rows(
    lines: Iterator[str],
    header_line: int,
    separator: str,
    headings: list[str],
    kept: dict[str, int],
) -> Iterator[list[int | str]]:
    width, positions, totals = len(headings), list(kept.values()), Totals(kept)
    times = {kept.get(name) for name in columns.TIMES}
    # Unlabelled sums are a footer only if no data follows them.
    waiting: list[list[int | str]] = []
    has_data = False
    for line, row in split_rows(lines, separator, header_line + 1, width):
        if totals.is_labelled(row):
            continue
        if len(row) > width and any(cell.strip() for cell in row[width:]):
            raise BadFileError(
                f"line {line}: {len(row)} cells under {width} headings. A cell that holds "
                f"{separator!r} needs quotation marks"
            )
        is_comment = row[0].startswith("#") and (0 in times or len(row) < width)
        if row != headings and not is_comment:
            filled = len(row)
            waiting.append([line, *[row[at] if at < filled else "" for at in positions]])
            if not (has_data and len(waiting) <= _MOST_BARE_SUMS and totals.is_bare_sum(row)):
                yield from waiting
                waiting, has_data = [], True
