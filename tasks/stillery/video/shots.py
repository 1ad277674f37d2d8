"""Find where one shot of a video ends and the next begins.

Every verdict rests on nearby frames and absolute times alone, so a video scanned in pieces that
overlap by `REACH_S` gives the same shots as in one piece.
"""

import numpy as np
from numpy.typing import NDArray

from stillery.video.cuts import find_cuts
from stillery.video.dissolves import find_dissolves
from stillery.video.fades import Fades
from stillery.video.sequence import FrameSequence, Transition

# No frame further than this from a transition's `at_s` has a say in it.
REACH_S = 4.0


def find_transitions(glimpses: NDArray[np.uint8], times: NDArray[np.float64]) -> list[Transition]:
    """The transitions in order, from (n, 3, 36, 64) YUV frames and their times in seconds."""
    footage = FrameSequence(glimpses, times)
    cuts, fades = find_cuts(footage), Fades(footage)
    dissolves = [
        dissolve
        for dissolve in find_dissolves(footage)
        if not any(dissolve.start_s < cut.at_s <= dissolve.end_s for cut in cuts)
    ]
    others = [transition for transition in cuts + dissolves if not fades.explain(transition)]
    return sorted(fades.transitions + others, key=lambda transition: transition.at_s)
