"""Cuts: sudden changes that neither motion nor light explains."""

from statistics import median

import numpy as np

from stillery.video.sequence import FrameSequence, Transition

# No frame further than this from a cut has a say in it.
_CONTEXT_S = 2.4
# A cut moves the mean pixel by some grey levels, and by a share of the picture's contrast.
_LEAST_STEP, _LEAST_STEP_SHARE = 2.0, 0.25
# Its mismatch exceeds a floor plus a multiple of the mismatch within the shots on either side.
_LEAST_MISMATCH, _STANDS_OUT = 0.15, 1.8
# Amid wild motion it is enough that the pictures are unrelated and the step stands out.
_UNRELATED = 0.32
# The floor rises from the one to the other as the two frames lie further apart.
_GAPS_S = 0.1, 1.0
_NEIGHBOURS = 3
# Telecine and animation repeat a picture for up to this long. Any longer, the scene stands still.
_REPEAT_S = 0.15
_REPEAT_SHARE = 0.1
_FLASH_S = 0.5
# A frame is a mix of two others if going through it is hardly a detour.
_DIRECT = 0.85


def find_cuts(footage: FrameSequence) -> list[Transition]:
    contrast = np.minimum(footage.contrast, np.roll(footage.contrast, 1))
    is_large = footage.steps > np.maximum(_LEAST_STEP, _LEAST_STEP_SHARE * contrast)
    times = footage.times.tolist()
    return [
        Transition(times[frame], times[frame], "cut")
        for frame in np.flatnonzero(is_large).tolist()
        if _is_cut(footage, frame)
    ]


def _is_cut(footage: FrameSequence, frame: int) -> bool:
    context = footage.between(footage.times[frame] - _CONTEXT_S, footage.times[frame] + _CONTEXT_S)
    if frame == context.start:
        return False
    gap_s = footage.times[frame] - footage.times[frame - 1]
    # A step is named by the frame that it leads to.
    sides = range(frame - 1, context.start, -1), range(frame + 1, context.stop)
    return (
        footage.mismatch(frame - 1, frame)
        > np.interp(gap_s, _GAPS_S, (_LEAST_MISMATCH, _UNRELATED))
        and all(_stands_out(footage, frame, side) for side in sides)
        and not any(_is_lesser_half(footage, frame, side[0]) for side in sides if side)
        and not _is_flash(footage, frame, context)
    )


def _stands_out(footage: FrameSequence, frame: int, side: range) -> bool:
    """Whether a step is far larger than the usual ones on one side of it."""
    times = footage.times
    usual = [(0.0, 0.0)] * _NEIGHBOURS
    moves = _moves(footage, frame, side)
    for place, step in enumerate(moves):
        # Where frames were skipped, more has moved.
        longer = max(1, (times[frame] - times[frame - 1]) / (times[step] - times[step - 1])) ** 0.5
        usual[place] = footage.mismatch(step - 1, step) * longer, footage.steps[step] * longer
    usual_mismatch, usual_step = map(median, zip(*usual, strict=True))
    mismatch = footage.mismatch(frame - 1, frame)
    return bool(
        mismatch > _LEAST_MISMATCH + _STANDS_OUT * usual_mismatch
        or (mismatch > _UNRELATED and footage.steps[frame] > _STANDS_OUT * usual_step)
    )


def _moves(footage: FrameSequence, frame: int, side: range) -> list[int]:
    """The nearest steps that are no repeats, up to where the scene stands still."""
    moves = [frame]
    for step in side:
        if footage.steps[step] > _REPEAT_SHARE * footage.steps[frame]:
            moves.append(step)
        elif abs(footage.times[step] - footage.times[moves[-1]]) > _REPEAT_S:
            return moves[1:]
        if len(moves) > _NEIGHBOURS:
            break
    # At low frame rates the context may hold too few steps. The last one speaks for the rest.
    return (moves[1:] + moves[1:][-1:] * _NEIGHBOURS)[:_NEIGHBOURS]


def _is_lesser_half(footage: FrameSequence, frame: int, neighbour: int) -> bool:
    """Interlacing and frame rate conversion spread a cut over two steps, around a mixed frame."""
    own, other = footage.steps[frame], footage.steps[neighbour]
    across = footage.distance(min(frame, neighbour) - 1, max(frame, neighbour))
    return bool((own, frame) < (other, neighbour) and across > _DIRECT * (own + other))


def _is_flash(footage: FrameSequence, frame: int, context: range) -> bool:
    """Whether the scene is soon back, or was there just before: a flash, or something passing."""
    soon = footage.between(footage.times[frame - 1] - _FLASH_S, footage.times[frame] + _FLASH_S)
    first = max(min(soon.start, frame - 2), context.start)
    stop = min(max(soon.stop, frame + 2), context.stop)
    step = footage.steps[frame]
    sides = (frame - 1, range(frame + 1, stop)), (frame, range(frame - 2, first - 1, -1))
    pairs = [(one, other) for one, others in sides for other in _nearer(footage, one, others, step)]
    return any(
        footage.distance(*pair) < _REPEAT_SHARE * step
        or footage.mismatch(*pair) < footage.mismatch(frame - 1, frame) / 2
        for pair in [*pairs, (first, stop - 1)]
    )


def _nearer(footage: FrameSequence, known: int, others: range, distance: float) -> list[int]:
    """Of the frames clearly nearer than `distance`, the first (least moved) and the nearest."""
    distances = {other: footage.distance(known, other) for other in others}
    nearer = [other for other in others if distances[other] < _DIRECT * distance]
    return [nearer[0], min(nearer, key=distances.__getitem__)] if nearer else []
