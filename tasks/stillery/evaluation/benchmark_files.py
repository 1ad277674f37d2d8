"""Runs, ground truth and image ids, as the lifelog benchmarks write them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePosixPath

from stillery.errors import BadFileError, UsageError
from stillery.ingest.records import File, read_file, read_records
from stillery.media import xml
from stillery.media.formats import PICTURE_EXTENSIONS, extension

Truth = dict[str, dict[str, set[str]]]


def topic_id(text: str) -> str:
    """001 and 1 are one topic."""
    return text.lstrip("0") or "0" if text.isdigit() else text.casefold()


class ImageNames:
    """Finds an image by an id, a file name or a path, with or without its extension."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_stem: dict[str, list[str]] = defaultdict(list)
        for name in dict.fromkeys(names):
            self._by_stem[_plain(name).rpartition("/")[2]].append(name)

    def find(self, name: str, *, in_any_folder: bool = False) -> str | None:
        """The name whose path ends as this one's does, as far as both go."""
        path = _plain(name)
        namesakes = {one: _plain(one) for one in self._by_stem.get(path.rpartition("/")[2], [])}
        found = [one for one, other in namesakes.items() if other == path] or [
            one for one, other in namesakes.items() if other.endswith(path) or path.endswith(other)
        ]
        found = found or (list(namesakes) if in_any_folder else [])
        if len(found) > 1:
            raise UsageError(f"{name!r} may be {found[0]!r} or {found[1]!r}. Give its folders too.")
        return found[0] if found else None

    def shortest(self, name: str) -> str:
        """The bare file name, as collections use it, unless another image shares that."""
        is_unique = len(self._by_stem[_plain(name).rpartition("/")[2]]) == 1
        return PurePosixPath(name).stem if is_unique else name


def read_run(file: File) -> dict[str, list[str]]:
    """Each topic's images, in the file's order."""
    ranked = defaultdict(list)
    for topic, image, *rest in read_records(file, ("topic", "image"), least=2):
        ranked[topic_id(topic)].append(rest[0] if image == "Q0" and rest else image)
    return ranked


def read_truth(file: File) -> Truth:
    """For each topic, the clusters of each relevant image. Graded qrels have one cluster."""
    truth: Truth = defaultdict(lambda: defaultdict(set))
    for topic, image, cluster, *rest in read_records(file, ("topic", "image", "cluster"), least=3):
        grade = cluster if re.fullmatch(r"L\d", cluster) else None
        if rest and image in {"0", "Q0"}:
            image, grade = cluster, rest[0]
        if grade is None or not re.fullmatch(r"L?0+|-\d+", grade):
            truth[topic_id(topic)][image].add("all" if grade else cluster)
    if not truth:
        raise UsageError(f"{file} names no relevant image.")
    return truth


def read_labels(file: File) -> list[tuple[str, str]]:
    return [(path, label) for path, label, *_ in read_records(file, ("path", "label"), least=2)]


def read_grouped_labels(file: File) -> list[tuple[str, str, str]]:
    """Each row's path, label and group, which may be empty."""
    rows = read_records(file, ("path", "label"), least=2, optional=("group",))
    return [(path, label, rest[0] if rest else "") for path, label, *rest in rows]


def read_image_ids(file: File) -> dict[str, str]:
    """The collection's id for each path, from its concepts CSV or its XML."""
    if not str(file).lower().endswith(".xml"):
        rows = read_records(file, ("image_id", "image_path"), least=2)
        return {path: own_id for own_id, path, *_ in rows}
    ids = {}
    try:
        for event, tag, element in xml.walk(read_file(file)):
            if event == "end" and tag == "image":
                texts = {xml.local_name(child.tag): (child.text or "").strip() for child in element}
                if texts.get("image-id") and texts.get("image-path"):
                    ids[texts["image-path"]] = texts["image-id"]
            elif event == "end" and tag == "day":
                element.clear()
    except BadFileError as error:
        raise UsageError(f"Cannot read {file}: {error}") from error
    return ids


def folded(text: str) -> str:
    """The same in any letter case, and however accents are encoded."""
    return unicodedata.normalize("NFKC", text).casefold()


def _plain(name: str) -> str:
    path = folded(name).replace("\\", "/").removeprefix("./").lstrip("/")
    return "/" + (path.rpartition(".")[0] if extension(path) in PICTURE_EXTENSIONS else path)
