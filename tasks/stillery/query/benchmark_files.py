"""Runs, ground truth and image ids, as the lifelog benchmarks write them."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterator
from os import PathLike
from pathlib import Path, PurePosixPath

from stillery.archive.logs.columns import plain_name
from stillery.archive.logs.delimited import text_lines
from stillery.errors import BadFileError, UsageError
from stillery.media import xml
from stillery.media.formats import PICTURE_EXTENSIONS, extension

File = str | PathLike[str]
Truth = dict[str, dict[str, set[str]]]

_SEPARATORS = ("\t", ";", ",", "|", " ")
_LINES_SAMPLED = 200


def topic_id(text: str) -> str:
    """001 and 1 are one topic."""
    return text.lstrip("0") or "0" if text.isdigit() else text.casefold()


def image_id(text: str) -> str:
    """An id as it is, or a path's file name without its extension."""
    is_path = extension(text) in PICTURE_EXTENSIONS
    return (PurePosixPath(text.replace("\\", "/")).stem if is_path else text).casefold()


def read_run(file: File) -> dict[str, list[str]]:
    """Each topic's images, in the file's order."""
    ranked = defaultdict(list)
    for topic, image, *_ in _records(file, ("topic", "image"), least=2):
        ranked[topic_id(topic)].append(image_id(image))
    return ranked


def read_truth(file: File) -> Truth:
    """For each topic, the clusters of each relevant image. NTCIR's qrels have one cluster."""
    truth: Truth = defaultdict(lambda: defaultdict(set))
    for topic, image, cluster, *rest in _records(file, ("topic", "image", "cluster"), least=3):
        if rest and image in {"0", "Q0"}:
            if rest[0] == "0":
                continue
            image, cluster = cluster, "all"
        truth[topic_id(topic)][image_id(image)].add(cluster)
    return truth


def read_labels(file: File) -> list[tuple[str, str]]:
    return [
        (image_id(path), label) for path, label, *_ in _records(file, ("path", "label"), least=2)
    ]


def read_image_ids(file: File) -> dict[str, str]:
    """The collection's id of each picture, by file name, from its concepts CSV or its XML."""
    if Path(file).suffix.lower() != ".xml":
        rows = _records(file, ("image_id", "image_path"), least=2)
        return {image_id(path): own_id for own_id, path, *_ in rows}
    ids = {}
    try:
        for event, tag, element in xml.walk(_read(file)):
            if event == "end" and tag == "image":
                texts = {xml.local_name(child.tag): (child.text or "").strip() for child in element}
                if texts.get("image-id") and texts.get("image-path"):
                    ids[image_id(texts["image-path"])] = texts["image-id"]
            elif event == "end" and tag == "day":
                element.clear()
    except BadFileError as error:
        raise UsageError(f"Cannot read {file}: {error}") from error
    return ids


def _records(file: File, names: tuple[str, ...], least: int) -> Iterator[list[str]]:
    """Rows in the order of `names` if a header has them, and otherwise as they are."""
    lines = [line.strip() for line in text_lines(_read(file))]
    sample = [line for line in lines if line][:_LINES_SAMPLED]
    shares = {mark: sum(line.count(mark) >= least - 1 for line in sample) for mark in _SEPARATORS}
    separator = next((mark for mark in _SEPARATORS if 2 * shares[mark] >= len(sample)), ",")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader if any(row)]
    rows = [(line, row) for line, row in rows if not re.match("#|sep=", row[0])]
    order = None
    for position, (_, row) in enumerate(rows[:20]):
        if order := _columns(row, names):
            rows = rows[position + 1 :]
            break
    while rows and sum(map(bool, rows[0][1])) == 1:  # A title.
        del rows[0]
    if not rows:
        raise UsageError(f"{file} has no rows of {', '.join(names)}.")
    for line, row in rows:
        cells = [row[at] if at < len(row) else "" for at in order] if order else row
        if len(cells) < least or not all(cells[:least]):
            raise UsageError(f"{file}, line {line}: expected {', '.join(names)}.")
        yield cells


def _columns(row: list[str], names: tuple[str, ...]) -> list[int] | None:
    headings = [plain_name(cell) for cell in row]
    found = []
    for name in names:
        pattern = (
            rf"(?:topic_)?{name}(?:_?id|_path)?" if name == "cluster" else rf"{name}(?:_?id|_path)?"
        )
        found += [at for at, text in enumerate(headings) if re.fullmatch(pattern, text)][:1]
    return found if len(found) == len(names) else None


def _read(file: File) -> bytes:
    try:
        return Path(file).expanduser().read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {file}: {error.strerror}.") from error
