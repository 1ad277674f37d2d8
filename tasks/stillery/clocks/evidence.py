"""What is known of the cameras: their moments, and the links between those."""

from dataclasses import dataclass, fields
from enum import IntEnum
from functools import cached_property
from typing import Self

import numpy as np

from stillery.clocks.codes import Codes, cosines
from stillery.support.arrays import Floats, Indices, Mask

HOUR, DAY = 3600, 86400
# Pictures cannot tell clocks apart that differ by less.
SAME_CLOCK_S = 60
# Files give their times to the second.
TAG_SLACK_S = 2
LEAST_INLIERS = 12
# From this cosine up two frames may show one place, and from the second they likely do.
ALIKE, VERY_ALIKE = 0.76, 0.92

_UNCONFIRMED_WEIGHT = 0.8
_VISIT_PAUSE_S, _LONGEST_VISIT_S = 300, 900
_NEAR_M = 100, 5000
_MOST_FITTED = 5000


class Rank(IntEnum):
    """How good a clock's claim is to be right."""

    # The file names no device and no time of capture, so its time may be when it was saved.
    NO_WITNESS = 0
    SET_BY_HAND = 1
    # The device writes its zone or position.
    SETS_ITSELF = 2
    # It is pinned, or GPS times confirm it.
    SURE = 3
    # It is the `reference_camera`.
    NAMED = 4


@dataclass(frozen=True)
class Moments:
    """Frames and recordings, by camera, then epoch, then recorded time.

    A new epoch begins where the order of a camera's files shows that its clock was put back.
    """

    camera: Indices
    epoch: Indices
    seconds: Floats
    # The key frames of a video share a number.
    file: Indices
    # A row of `codes`, or -1 for a moment that has none.
    look: Indices
    codes: Codes
    rank: Indices
    # Whether it may have set itself, and so is not to be moved, whatever its rank.
    is_held: Mask
    # The offset that a user has given, or NaN.
    pinned: Floats

    @cached_property
    def visit(self) -> Indices:
        """Number the short stretches in which a camera stayed with one view."""
        rows = np.flatnonzero(self.look >= 0)
        codes, seconds = self.codes[self.look[rows]], self.seconds[rows]
        goes_on = (np.diff(seconds) < _VISIT_PAUSE_S) & (cosines(codes[1:], codes[:-1]) > ALIKE)
        goes_on &= (np.diff(self.camera[rows]) == 0) & (np.diff(self.epoch[rows]) == 0)
        starts = np.concatenate([[True], ~goes_on])[: len(rows)]
        parts = (seconds - seconds[starts][starts.cumsum() - 1]) // _LONGEST_VISIT_S
        starts[1:] |= np.diff(parts) != 0
        visits = np.arange(len(self.seconds))
        visits[rows] = rows[starts][starts.cumsum() - 1]
        return visits

    def of_camera(self, camera: int) -> slice:
        return slice(*np.searchsorted(self.camera, [camera, camera + 1]))


@dataclass(frozen=True)
class Links:
    """If two moments were one, the first's offset is the other's plus `delta_s`."""

    one: Indices
    other: Indices
    delta_s: Floats
    weight: Floats
    # Aligned recordings share an instant. Pictures share only a place.
    is_exact: Mask
    number: Indices

    def take(self, rows: Indices | Mask | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[rows] for field in fields(self)))

    def leaving(self, rows: slice) -> Self:
        """Those from these moments. The links must be in the order of `one`."""
        return self.take(slice(*np.searchsorted(self.one, [rows.start, rows.stop])))

    def both_ways(self) -> Self:
        """Each link from both of its ends, in the order of `one`."""
        twice = self.take(np.tile(np.arange(len(self.one)), 2))
        back = slice(len(self.one), None)
        twice.one[back], twice.other[back] = self.other, self.one
        twice.delta_s[back] *= -1
        return twice.take(np.argsort(twice.one, kind="stable"))


def link_weights(similarity: Floats, is_confirmed: Mask, metres: Floats) -> Floats:
    """From 0 to 1: how surely two frames show one place. `metres` apart may be NaN."""
    looks = np.interp(similarity, (ALIKE, VERY_ALIKE), (0, _UNCONFIRMED_WEIGHT))
    near_m = _together_m(metres[~np.isnan(metres)])
    by_position = np.interp(metres, (near_m, 2 * near_m), (1 / _UNCONFIRMED_WEIGHT, 0))
    weights: Floats = np.where(is_confirmed, 1, looks) * np.nan_to_num(by_position, nan=1)
    return weights.clip(max=1)


def _together_m(metres: Floats) -> float:
    """How far apart cameras are when together: the nearer part of a two-part Gaussian mixture."""
    logs = np.log(metres[:: len(metres) // _MOST_FITTED + 1] + 1)[:, None]
    if len(np.unique(logs)) < 3:
        return _NEAR_M[0]
    from sklearn.mixture import GaussianMixture

    mixture = GaussianMixture(2, covariance_type="spherical", random_state=0).fit(logs)
    near = mixture.means_.argmin()
    edge = mixture.means_[near, 0] + 2 * np.sqrt(mixture.covariances_[near])
    return float(np.clip(np.exp(edge), *_NEAR_M))
