"""The tasks that fit and apply the sound and motion parts. Features never leave the workers."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stillery.classifiers.classifier import Fitted, Trial, balanced
from stillery.classifiers.clip_features import Description, WindowGroup, describe_piece
from stillery.classifiers.parts import Tensors
from stillery.errors import BadFileError
from stillery.ingest.staging import Row
from stillery.runtime import worker
from stillery.storage.location import Location
from stillery.support.arrays import Floats, Indices

# Among a part's tensors: which classes it had examples of.
_KNOWN = "known_classes"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Options:
    ivector_size: int
    # A motion network to start from, and whether only its last layers are trained.
    start: Tensors | None
    freeze: bool


@dataclass(frozen=True)
class Scorer:
    id: str
    part: str
    tensors: Tensors


@dataclass(frozen=True)
class Clips:
    store: Location
    source: Location
    device: str

    def describe(self, pieces: Sequence[WindowGroup], part: str) -> dict[WindowGroup, bool]:
        """Whether the store now has each piece's features."""
        has_features = {piece: self.store.exists(piece.path(part)) for piece in pieces}
        due = [piece for piece in pieces if not has_features[piece]]
        with worker.decoding(piece.path(part) for piece in due) as guard:
            for piece in due:
                try:
                    arguments = self.store, self.source, piece, part
                    has_features[piece] = guard.call(describe_piece, *arguments)
                except (BadFileError, ChildProcessError) as error:
                    log.warning("The %s of %s is left out: %s", part, piece.keys[0], error)
        return has_features

    def score(self, pieces: Sequence[WindowGroup], scorer: Scorer) -> list[Row]:
        """Rows of `clip_scores`, for the pieces that can be read."""
        rows = []
        for piece, has_features in self.describe(pieces, scorer.part).items():
            if has_features:
                odds = self._odds(scorer.part, scorer.tensors, piece.read(self.store, scorer.part))
                names = {"scorer": scorer.id, "content_id": piece.content_id}
                rows += [
                    names | {"start_s": start_s, "end_s": end_s, "odds": values}
                    for (start_s, end_s), values in zip(piece.spans, odds.tolist(), strict=True)
                ]
        return rows

    def fit(
        self,
        part: str,
        places: Mapping[WindowGroup, Mapping[int, int]],
        options: Options,
        trial: Trial,
    ) -> Fitted:
        """`places` has, for each piece, the rows that it holds and their windows' numbers."""
        windows = dict(self._windows(part, places))
        rows = trial.kept[[row in windows for row in trial.kept]]
        known, labels = np.unique(trial.labels[rows], return_inverse=True)
        if len(known) < 2:
            return trial.without_answers()
        weights = balanced(trial.files[rows], labels)
        tensors = self._fit(part, [windows[row] for row in rows], labels, weights, options)
        tensors = {**tensors, _KNOWN: np.isin(np.arange(trial.classes), known)}
        return Fitted(tensors, self._odds(part, tensors, [windows.get(row) for row in trial.held]))

    def _windows(
        self, part: str, places: Mapping[WindowGroup, Mapping[int, int]]
    ) -> Iterator[tuple[int, NDArray[Any]]]:
        for piece, numbers in places.items():
            descriptions = piece.read(self.store, part)
            for row, number in numbers.items():
                if (description := descriptions[number]) is not None:
                    yield row, description

    def _fit(
        self,
        part: str,
        windows: list[NDArray[Any]],
        labels: Indices,
        weights: Floats,
        options: Options,
    ) -> Tensors:
        examples = (windows, labels, weights, int(labels.max()) + 1)
        if part == "sound":
            from stillery.classifiers.ivectors import fit_sound

            return fit_sound(*examples, options.ivector_size)
        device = self._torch_device()
        from stillery.classifiers.motion_net import fit_motion

        start = _own(options.start) if options.start else None
        return fit_motion(*examples, start=start, freeze=options.freeze, device=device)

    def _odds(self, part: str, tensors: Tensors, windows: Sequence[Description]) -> Floats:
        """NaN for a window without features, and for a class that the part knows nothing of."""
        odds = np.full((len(windows), len(tensors[_KNOWN])), np.nan)
        described = {row: window for row, window in enumerate(windows) if window is not None}
        if described:
            cells = np.ix_(np.array([*described]), np.flatnonzero(tensors[_KNOWN]))
            odds[cells] = self._score(part, _own(tensors), list(described.values()))
        return odds

    def _score(self, part: str, tensors: Tensors, windows: list[NDArray[Any]]) -> Floats:
        if part == "sound":
            from stillery.classifiers.ivectors import score_sound

            return score_sound(tensors, windows)
        device = self._torch_device()
        from stillery.classifiers.motion_net import score_motion

        return score_motion(tensors, windows, device=device)

    def _torch_device(self) -> str:
        worker.start_torch(worker.cores())
        from stillery.models.hardware import choose_device

        return str(choose_device(self.device))


def _own(tensors: Tensors) -> Tensors:
    return {name: values for name, values in tensors.items() if name != _KNOWN}
