"""Decide which of a camera's fits to believe, and how far each one reaches."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from stillery.clocks.consensus import Fit
from stillery.clocks.evidence import DAY, HOUR, SAME_CLOCK_S, Moments, Rank
from stillery.support.arrays import Mask

# How long a clock is taken to keep its error, without evidence.
REACH_S = 30 * DAY

# An error of whole hours comes with a journey or with summer time, and may end with it.
_ZONE_REACH_S = 2 * DAY
# One match says nothing of other days, and files that name no device may be from several.
_OUTING_REACH_S = HOUR
_NIGHT_S = 8 * HOUR
# People come back to places on other days, most often at the same time of day.
_OTHER_DAYS_S = 20 * HOUR, 300 * DAY
_SAME_TIME_OF_DAY_S = 45 * 60
_PLACES_FOR_DAYS, _PLACES_FOR_HABITS = 4, 7
_CLEAR_LEAD = 2


@dataclass(frozen=True)
class Period:
    rows: slice
    fit: Fit


def find_periods(
    moments: Moments, camera: int, fits: Iterable[Fit], *, is_strict: bool
) -> list[Period]:
    """If strict, only those that may be applied. Otherwise all that are worth suggesting."""
    credible = [fit for fit in fits if _is_credible(fit)]
    accepted: list[Fit] = []
    doubted: list[Fit] = []
    # A sign that the clock is right outranks any that it is wrong.
    for fit in sorted(credible, key=lambda fit: (not _agrees(fit), -fit.evidence)):
        rivals = [other for other in accepted if _conflict(moments, fit, other)]
        if not rivals:
            accepted.append(fit)
        for rival in rivals:
            is_open = not _agrees(rival) and rival.evidence < _CLEAR_LEAD * fit.evidence
            doubted += [rival] if is_open and _overlap(moments, fit, rival) else []
    kept = sorted((fit for fit in accepted if fit not in doubted), key=lambda fit: fit.first)
    kept = [fit for fit in _joined(moments, kept) if not is_strict or _may_apply(moments, fit)]
    return _extended(moments, moments.of_camera(camera), kept, is_strict)


def freed(period: Period, is_free: Mask) -> Period:
    """A period ends where moments that are already decided begin."""
    taken = period.rows.start + np.flatnonzero(~is_free[period.rows])
    start = taken[taken < period.fit.first].max(initial=period.rows.start - 1) + 1
    stop = taken[taken > period.fit.first].min(initial=period.rows.stop)
    return Period(slice(start, stop), period.fit)


def _may_apply(moments: Moments, fit: Fit) -> bool:
    """One aligned pair only refines a clock, unless the user has named the other as right."""
    is_slight = abs(fit.offset_s) <= SAME_CLOCK_S
    is_named = moments.rank[fit.witness] == Rank.NAMED
    return fit.is_firm or fit.is_zero or (fit.is_exact and (is_slight or is_named))


def _agrees(fit: Fit) -> bool:
    return fit.is_zero or abs(fit.offset_s) <= 2 * SAME_CLOCK_S


def _is_near_multiple(seconds: float, unit_s: float, slack_s: float) -> bool:
    return abs((seconds + unit_s / 2) % unit_s - unit_s / 2) <= slack_s


def is_zone_change(seconds: float) -> bool:
    return 0.9 * HOUR < abs(seconds) < 14.1 * HOUR and _is_near_multiple(seconds, HOUR / 2, 180)


def _is_credible(fit: Fit) -> bool:
    if not _OTHER_DAYS_S[0] < abs(fit.offset_s) < _OTHER_DAYS_S[1]:
        return True
    if fit.is_exact:  # A song or a film may be played again.
        return fit.is_firm
    is_habit = _is_near_multiple(fit.offset_s, DAY, _SAME_TIME_OF_DAY_S)
    return fit.places >= (_PLACES_FOR_HABITS if is_habit else _PLACES_FOR_DAYS)


def _overlap(moments: Moments, one: Fit, other: Fit) -> bool:
    """Whether two fits claim the same moments, or the same stretch of true time."""
    if one.first <= other.last and other.first <= one.last:
        return True
    (start, end), (other_start, other_end) = (
        moments.seconds[[fit.first, fit.last]] + fit.offset_s for fit in (one, other)
    )
    return bool(start <= other_end and other_start <= end)


def _conflict(moments: Moments, new: Fit, held: Fit) -> bool:
    early, late = sorted((new, held), key=lambda fit: fit.first)
    jump_s = early.offset_s - late.offset_s
    if abs(jump_s) <= 2 * SAME_CLOCK_S or (new.is_zero and held.is_zero):
        return early.last >= late.first
    if _overlap(moments, new, held):
        return True
    pause_s = moments.seconds[late.first] - moments.seconds[early.last]
    if moments.epoch[early.last] != moments.epoch[late.first] or pause_s > REACH_S:
        return False
    # With no sign of a reset, a later visit is a likelier cause than a change of the clock.
    is_possible = 0 < jump_s <= pause_s or (jump_s < 0 and pause_s > _NIGHT_S)
    is_usual = is_zone_change(jump_s) and pause_s > _NIGHT_S and new.places >= _PLACES_FOR_DAYS
    is_strong = new.places >= _PLACES_FOR_HABITS or (new.is_exact and new.is_firm)
    return not (is_possible and (is_usual or is_strong))


def _joined(moments: Moments, fits: list[Fit]) -> list[Fit]:
    """Join neighbouring fits of one clock. Its drift over months starts another period."""
    joined = fits[:1]
    for fit in fits[1:]:
        last = joined[-1]
        is_near = moments.seconds[fit.first] - moments.seconds[last.last] <= 2 * REACH_S
        is_near &= moments.epoch[fit.first] == moments.epoch[last.last]
        slack_s = 1 if fit.is_exact and last.is_exact else SAME_CLOCK_S
        if is_near and (abs(fit.offset_s - last.offset_s) <= slack_s or fit.is_zero & last.is_zero):
            # The firmer fit speaks for both, so that new days seldom move old ones.
            best = max(last, fit, key=lambda one: (one.is_firm, one.is_exact, one.evidence))
            is_firm = best.is_firm or (fit.is_exact and last.is_exact)
            joined[-1] = replace(best, first=last.first, last=fit.last, is_firm=is_firm)
        else:
            joined.append(fit)
    return joined


def _extended(moments: Moments, rows: slice, fits: list[Fit], is_strict: bool) -> list[Period]:
    """Between two fits, the clock is taken to have changed in the longest pause."""
    seconds, epochs = moments.seconds, moments.epoch
    borders = [rows.start, rows.stop]
    for early, late in pairwise(fits):
        between = slice(early.last, late.first + 1)
        pauses = np.where(np.diff(epochs[between]), np.inf, np.diff(seconds[between]))
        borders.insert(-1, early.last + 1 + int(pauses.argmax()))
    periods = []
    for fit, (start, stop) in zip(fits, pairwise(borders), strict=False):
        reach_s = _ZONE_REACH_S if is_zone_change(fit.offset_s) else REACH_S
        is_nameless = moments.rank[fit.first] == Rank.NO_WITNESS and not fit.places
        if is_nameless or (is_strict and not fit.is_firm and not fit.is_zero):
            reach_s = _OUTING_REACH_S
        start, stop = start + np.searchsorted(epochs[start:stop], epochs[fit.first] + np.arange(2))
        ends = seconds[fit.first] - reach_s, seconds[fit.last] + reach_s
        periods.append(Period(slice(*start + np.searchsorted(seconds[start:stop], ends)), fit))
    return periods
