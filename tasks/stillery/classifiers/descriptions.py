"""What classes look like in words: the user's descriptions, or else the labels' own names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from stillery.errors import UsageError
from stillery.evaluation.benchmark_files import folded, read_grouped_labels
from stillery.ingest.records import File, read_records
from stillery.recognition.models import Models
from stillery.support.arrays import Floats
from stillery.support.wording import near_matches

Descriptions = Mapping[str, str | Sequence[str]]

# A text embeds what it names, even to deny it. So these stand for everyday scenes instead.
_THE_REST = re.compile(r"(?:not?|non\w*|without|others?|rest|normal|negative|background)\b")


def given_texts(describe: Descriptions) -> list[tuple[str, str]]:
    pairs = [
        (label.strip(), text.strip())
        for label, texts in describe.items()
        for text in ([texts] if isinstance(texts, str) else texts or [""])
    ]
    if not all(label and text for label, text in pairs):
        raise UsageError("A description needs a label and a text, as in fight='people fighting'.")
    return pairs


def listed_texts(file: File) -> list[tuple[str, str]]:
    """The `description` column. Without a header, the third column is the group."""
    rows = read_records(file, ("path", "label"), least=2, optional=("description",))
    return [
        (label, rest[0])
        for (_, label, *rest), (*_, group) in zip(rows, read_grouped_labels(file), strict=True)
        if rest and rest[0] not in {"", group}
    ]


def texts_by_label(pairs: Iterable[tuple[str, str]], labels: Sequence[str]) -> dict[str, list[str]]:
    spellings = {folded(label): label for label in labels}
    texts = defaultdict(list)
    for label, text in dict.fromkeys(pairs):
        if folded(label) not in spellings:
            raise UsageError(
                f"{label!r} is described, but no usable file has that label."
                + near_matches(label, labels)
            )
        texts[spellings[folded(label)]].append(text)
    return dict(texts)


def embedded(models: Models, labels: Sequence[str], texts: Mapping[str, list[str]]) -> Floats:
    """A row for each label: the mean of its texts."""

    def of_label(label: str) -> Floats:
        name = re.sub(r"[\W_]+", " ", label).strip().casefold() or label
        if label not in texts and _THE_REST.match(name):
            return models.rivals()
        return models.texts(texts.get(label, [name]))

    return np.stack([of_label(label).mean(axis=0) for label in labels])
