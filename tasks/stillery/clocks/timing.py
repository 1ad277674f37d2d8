"""Tell a wrong clock from the same route at another time, by when each shot was taken.

Each shared place gives a distribution over the offset. On a later visit the places disagree as
much as people's pace varies. With a wrong clock they agree as closely as the shots allow.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import scipy

from stillery.clocks.codes import Codes, cosines
from stillery.clocks.evidence import ALIKE, HOUR, SAME_CLOCK_S, Links, Moments
from stillery.support.arrays import Floats, Indices, Mask

LONGEST_STAY_S = 1800

_GRID_S = np.arange(-LONGEST_STAY_S, LONGEST_STAY_S + 1, 5.0)
_LEAST_PLACES, _MOST_PLACES, _MOST_SHOTS = 4, 24, 32
# So many shots on each side of a pause show whether the place changed.
_VIEWS = 3
# After a shorter pause, shots that match the same pictures are of one place.
_WALK_S = 300
# People who photograph one thing together do so about this far apart, for most of their shots.
_TOGETHER_S, _SHARE_TOGETHER = 20, 0.85
# Of two views, one that is this much more alike is e times as likely to be the same shot.
_LIKENESS_STEP = 0.02
# On a later visit, even to a schedule, a pause differs by about this much.
_PACE_VARIES, _LEAST_VARIES_S, _LONGEST_PAUSE_S = 0.15, 30, 2 * HOUR
_STRAY_PLACES = 0.02
# In nats: that places agree, and that shots coincide at one offset rather than at none.
_LEAST_AGREEMENT, _LEAST_COINCIDENCE = 5.5, 8


@dataclass(frozen=True)
class Timing:
    offset_s: float
    evidence: float
    # Each place's best link, and the camera's first and last moments among all of them.
    places: Links
    first: int
    last: int


@dataclass(frozen=True)
class _Stay:
    """Both sides' shots at one place. Offsets are counted from the guess."""

    seconds: float
    length_s: float
    # How far the sides' mean times are apart, and its error if they shot independently.
    apart_s: float
    error_s: float
    # At each offset of the grid, the log odds that shots coincide.
    coincidence: Floats


def firm_timing(moments: Moments, links: Links, implied: Floats, guess_s: float) -> Timing | None:
    """The offset near the guess, if pictures prove it. Each link has `implied` some offset."""
    is_near = ~links.is_exact & (np.abs(implied - guess_s) <= LONGEST_STAY_S)
    links, implied = links.take(is_near), implied[is_near] - guess_s
    shots, shot = np.unique(links.one, return_inverse=True)
    # The shots of one film have the same pauses whenever it is shown.
    if min(len(np.unique(moments.file[end])) for end in (shots, links.other)) < _LEAST_PLACES:
        return None
    place = _places(
        moments.codes[moments.look[shots]], moments.seconds[shots], _bridged(links, shot)
    )[shot]
    numbers = np.unique(place)
    if len(numbers) < _LEAST_PLACES:
        return None
    # The first ones, so that a later day shifts no offset and has no earlier day redone.
    members = [np.flatnonzero(place == one) for one in numbers[:_MOST_PLACES]]
    stays = [_stay(moments, links.take(rows), implied[rows]) for rows in members]
    seconds, length_s, apart_s, error_s, coincidence = (
        np.array(values) for values in zip(*(vars(stay).values() for stay in stays), strict=True)
    )
    # Shots were taken together, or the cameras came and went together, or each shot at will.
    distances = _GRID_S - apart_s[:, None]
    errors_s = _TOGETHER_S, error_s[:, None]
    models = [coincidence, *(-0.5 * (distances / one) ** 2 for one in errors_s)]
    evidence, found_s = max(_agreement(model, seconds, guess_s) for model in models)
    offset_s, total = guess_s + found_s, coincidence.sum(0)
    if evidence < _LEAST_AGREEMENT or abs(offset_s) <= SAME_CLOCK_S:
        return None
    # Within the length of a stay, one of them may simply have been slower to shoot.
    if abs(offset_s) <= max(2 * SAME_CLOCK_S, np.median(length_s), 4 * (error_s**-2).sum() ** -0.5):
        as_recorded = total[np.abs(guess_s + _GRID_S) <= SAME_CLOCK_S].max(initial=0)
        if np.interp(found_s, _GRID_S, total) - as_recorded < _LEAST_COINCIDENCE:
            return None
    merit = links.weight - np.abs(implied - found_s) / LONGEST_STAY_S
    best = np.array([rows[merit[rows].argmax()] for rows in members])
    return Timing(offset_s, evidence, links.take(best), int(shots[0]), int(shots[-1]))


def _thinned(rows: Indices, most: int) -> Indices:
    return rows[:: -(-len(rows) // most)]


def _bridged(links: Links, shot: Indices) -> Mask:
    """Whether each shot, or a later one, matches a picture that an earlier shot matches too."""
    _, first, other = np.unique(links.other, return_index=True, return_inverse=True)
    earliest = np.arange(shot[-1] + 1)
    np.minimum.at(earliest, shot, shot[first][other])
    return np.minimum.accumulate(earliest[::-1])[::-1] < np.arange(len(earliest))


def _places(codes: Codes, seconds: Floats, is_bridged: Mask) -> Indices:
    """Number the runs of shots of one place. One that is too long for a stay has a walk in it."""
    starts, pauses = [0], np.diff(seconds, prepend=seconds[0])
    for row in np.flatnonzero(pauses > np.where(is_bridged, _WALK_S, _TOGETHER_S)):
        before = codes[max(starts[-1], row - _VIEWS) : row]
        if cosines(before, codes[row : row + _VIEWS, None]).mean(1).max() <= ALIKE:
            starts.append(int(row))
    is_start, runs = np.zeros(len(codes), bool), list(pairwise([*starts, len(codes)]))
    while runs:
        start, stop = runs.pop()
        is_start[start] = True
        if seconds[stop - 1] - seconds[start] > LONGEST_STAY_S + SAME_CLOCK_S:
            cut = start + 1 + int(pauses[start + 1 : stop].argmax())
            runs += [(start, cut), (cut, stop)]
    return is_start.cumsum()


def _stay(moments: Moments, links: Links, implied: Floats) -> _Stay:
    own = np.unique(links.one)
    others, first = np.unique(links.other, return_index=True)
    times, other_times = moments.seconds[own], (moments.seconds[links.one] + implied)[first]
    length_s = float(max(np.ptp(times), np.ptp(other_times)))
    # A few shots span less than the stay that they were taken in.
    stay_s = length_s * (1 + 2 / max(len(own), len(others))) + 2 * _TOGETHER_S
    error_s = stay_s * np.sqrt((1 / len(own) + 1 / len(others)) / 12)

    some = _thinned(own, _MOST_SHOTS)
    codes, other_codes = (moments.codes[moments.look[rows]] for rows in (some, others))
    likeness = np.exp(cosines(codes[:, None], other_codes) / _LIKENESS_STEP)
    shares = (likeness / likeness.sum(1, keepdims=True) + 1 / len(others)) / 2
    # Binned on the grid and then smoothed, which costs the same however many shots there are.
    step_s, size = _GRID_S[1] - _GRID_S[0], len(_GRID_S)
    bins = np.rint((other_times - moments.seconds[some, None] - _GRID_S[0]) / step_s).astype(int)
    density = np.zeros((len(some), size + 2))
    np.add.at(density, (np.arange(len(some))[:, None], bins.clip(-1, size) + 1), shares / step_s)
    density = scipy.ndimage.gaussian_filter1d(density[:, 1:-1], _TOGETHER_S / step_s)
    odds = np.log(_SHARE_TOGETHER * density * stay_s + 1 - _SHARE_TOGETHER).sum(0)
    mean_s = float(times.mean())
    return _Stay(mean_s, length_s, float(other_times.mean()) - mean_s, error_s, odds)


def _agreement(likelihoods: Floats, seconds: Floats, guess_s: float) -> tuple[float, float]:
    """The log odds of one offset for all places against a later visit, and that offset."""
    step_s = _GRID_S[1] - _GRID_S[0]
    densities = scipy.special.softmax(likelihoods, axis=1) / step_s
    pauses_s = np.diff(seconds).clip(max=_LONGEST_PAUSE_S)
    widths_s = np.sqrt(2 * np.pi) * (_PACE_VARIES * pauses_s + _LEAST_VARIES_S)
    # Right clocks differ from place to place too, when people shoot at other moments of a stay.
    widths_s = widths_s.clip(max=2 * max(abs(guess_s), SAME_CLOCK_S))
    joint = np.log(densities + _STRAY_PLACES / widths_s.mean()).sum(0)
    evidence = scipy.special.logsumexp(joint) + np.log(step_s) + np.log(widths_s).sum()
    is_peak = np.abs(_GRID_S - _GRID_S[joint.argmax()]) <= SAME_CLOCK_S
    return float(evidence), float(scipy.special.softmax(joint[is_peak]) @ _GRID_S[is_peak])
