"""Rows of small delimited files, as people and spreadsheets save them."""

import re
from collections.abc import Iterator
from itertools import dropwhile
from os import PathLike

from stillery.errors import BadFileError, UsageError
from stillery.ingest.logs.columns import plain_name
from stillery.ingest.logs.delimited import split_rows, text_lines
from stillery.storage.location import Location

File = str | PathLike[str]

SEPARATORS = ("\t", ";", ",", "|", " ")
_LINES_SAMPLED = 200


def read_records(
    file: File, names: tuple[str, ...], least: int, optional: tuple[str, ...] = ()
) -> Iterator[list[str]]:
    """Rows in the order of `names` if a header has them, and otherwise as they are."""
    lines = [line.strip() for line in text_lines(read_file(file) or b"\n")]
    sample = [line for line in lines if line][:_LINES_SAMPLED]
    shares = {mark: sum(line.count(mark) >= least - 1 for line in sample) for mark in SEPARATORS}
    separator = next((mark for mark in SEPARATORS if 2 * shares[mark] >= len(sample)), ",")
    try:
        split = split_rows(lines, separator, width=least)
        rows = [(line, [cell.strip() for cell in row]) for line, row in split]
    except BadFileError as error:
        raise UsageError(f"{file}, {error}.") from error
    rows = [(line, row) for line, row in rows if not re.match("#|sep=", row[0])]
    order = None
    for position, (_, row) in enumerate(rows[:20]):
        if order := find_columns(row, names + optional) or find_columns(row, names):
            rows = rows[position + 1 :]
            break
    # A row with one cell is a title.
    rows = list(dropwhile(lambda row: sum(map(bool, row[1])) == 1, rows)) or rows[-1:]
    # Above rows that start with a number, a row with no digit at all is a header in other words.
    if (
        not order
        and len(rows) > 1
        and rows[1][1][0].isdigit()
        and not re.search(r"\d", str(rows[0][1]))
    ):
        del rows[0]
    for line, row in rows:
        cells = [row[at] if at < len(row) else "" for at in order] if order else row
        if len(cells) < least or not all(cells[:least]):
            raise UsageError(f"{file}, line {line}: expected {', '.join(names)}.")
        yield cells


def find_columns(row: list[str], names: tuple[str, ...]) -> list[int] | None:
    headings = [plain_name(cell) for cell in row]
    found = []
    for name in names:
        pattern = (
            rf"(?:topic_)?{name}(?:_?id|_path)?" if name == "cluster" else rf"{name}(?:_?id|_path)?"
        )
        found += [at for at, text in enumerate(headings) if re.fullmatch(pattern, text)][:1]
    return found if len(found) == len(names) else None


def read_file(file: File) -> bytes:
    try:
        folder, name = Location.parse(file).split()
        return folder.read(name)
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror or error}.") from error
