"""What `train` is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass

from stillery.classifiers.parts import CLIP_PARTS, PARTS
from stillery.classifiers.saved import check_name
from stillery.errors import UsageError
from stillery.ingest.records import File

MOST_IVECTOR_SIZE = 400

_ALL_PARTS = (*PARTS, *CLIP_PARTS)


@dataclass(frozen=True)
class TrainingSpec:
    name: str
    labels: File | None
    # Pairs of a label and a description.
    texts: list[tuple[str, str]]
    # If empty, whichever the examples allow.
    parts: list[str]
    start_from: str | None
    freeze: bool
    ivector_size: int

    def __post_init__(self) -> None:
        check_name(self.name)
        if unknown := [part for part in self.parts if part not in _ALL_PARTS]:
            raise UsageError(
                f"There is no part {unknown[0]!r}. There are: {', '.join(_ALL_PARTS)}."
            )
        if not 1 <= self.ivector_size <= MOST_IVECTOR_SIZE:
            raise UsageError(f"The i-vector size must be from 1 to {MOST_IVECTOR_SIZE}.")
        if self.freeze and not self.start_from:
            raise UsageError("Only a trained network can be frozen: name it with --start-from.")
        if self.texts and not self.uses("looks"):
            raise UsageError("Descriptions are of looks, which are not among the parts.")
        if not self.labels and (self.start_from or set(self.parts) - {"looks"}):
            raise UsageError("Only looks can do without examples. Give a labels file.")

    def uses(self, part: str) -> bool:
        return not self.parts or part in self.parts


def part_names(parts: str | Sequence[str]) -> list[str]:
    listed = parts if isinstance(parts, str) else ",".join(parts)
    return list(dict.fromkeys(listed.casefold().replace(",", " ").split()))
