"""Choose key frames by greedy salient dictionary learning, after Mademlis, Tefas and Pitas."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d, median_filter

from stillery.video.sequence import Floats, Glimpses, is_blank, light

Descriptors = NDArray[np.float32]

_SECONDS_PER_KEY_FRAME = 10
# Colours survive a turn of the head. Layout does not, so it only tells apart frames of like colour.
_LAYOUT_WEIGHT = 0.15 / 64
# A frame shows something new if the key frames miss it by more than noise would, which is this
# many times the usual step from frame to frame. Under the limits all is noise, over them nothing.
_NOISE_PEAK, _LEAST_NOISE, _MOST_NOISE = 1.2, 0.02, 0.1
# A frame is blurred below these shares of its sharpest neighbour and of the shot's median.
_NEIGHBOURS, _SHARP_NEARBY, _SHARP_OVERALL = 5, 0.5, 0.1
# A flash, or a hand before the lens, is this many times further from its neighbours than is usual.
_PASSING = 3


def _soft_bins(low: int, high: int, count: int) -> NDArray[np.float32]:
    """Each level's share in each bin. Hard bins would turn a flicker into a change of colour."""
    places = np.interp(np.arange(256), (low, high), (0, count - 1))
    shares = np.exp(-2 * np.square(places[:, None] - np.arange(count)))
    return np.asarray(shares / shares.sum(1, keepdims=True), np.float32)


_LUMA_BINS, _CHROMA_BINS = _soft_bins(16, 240, 8), _soft_bins(72, 184, 15)


def describe(glimpses: Glimpses) -> Descriptors:
    """For each (3, 36, 64) YUV frame, the root of its colour histogram and its coarse layout."""
    return np.array([_describe(glimpse) for glimpse in glimpses], np.float32)


def _describe(glimpse: Glimpses) -> NDArray[np.floating]:
    y, u, v = glimpse.reshape(3, -1)
    pairs = (_LUMA_BINS[y, :, None] * _CHROMA_BINS[u, None, :]).reshape(len(y), -1)
    colours = np.sqrt(pairs.T @ _CHROMA_BINS[v] / len(y))
    layout = glimpse.reshape(3, 9, 4, 16, 4).mean((2, 4))
    return np.concatenate([colours, _LAYOUT_WEIGHT / np.sqrt(layout[0].size) * layout], axis=None)


def salient_dictionary(descriptors: Descriptors, count: int, tolerance: float = 1e-4) -> list[int]:
    """Up to `count` frames, best first. Fewer if they rebuild the others to within `tolerance`.

    Greedy column subset selection: each pick removes the most error from the reconstruction of all
    frames. Errors are weighted by saliency, or long stretches would outvote brief ones.
    """
    centred = descriptors - descriptors.mean(0, dtype=np.float64)
    products = np.asarray(centred @ centred.T, np.float64)
    # A shared extra coordinate, without which two opposite frames would rebuild each other.
    products += products.diagonal().mean() + tolerance**2
    saliency = _saliency(products, rank=max(1, count // 2))
    # The inner products of what is still unexplained in each frame.
    residual = products.copy()
    chosen: list[int] = []
    for _ in range(count):
        # The error removed (the sum over the frame's own residual) times the share of the frame
        # that is new (its own residual over its energy), which keeps near-repeats out.
        gains = saliency @ np.square(residual) / products.diagonal()
        is_new = residual.diagonal() >= tolerance**2
        if not is_new.any():
            break
        chosen.append(best := int(np.where(is_new, gains, -1).argmax()))
        residual -= np.outer(residual[best], residual[best] / residual[best, best])
    return chosen


def _saliency(products: Floats, rank: int) -> Floats:
    """What the best approximation of this rank (the truncated SVD) misses of each frame."""
    energies, directions = np.linalg.eigh(products)
    missed: Floats = np.square(directions[:, :-rank]) @ energies[:-rank].clip(0)
    return missed


def choose_in_shot(
    glimpses: Glimpses, sharpness: NDArray[np.floating], duration_s: float
) -> list[int]:
    """The key frames, in order, among a shot's candidates (about one a second, at least one)."""
    descriptors = describe(glimpses)
    lasting = median_filter(descriptors, 3, axes=0, mode="mirror")
    usable = _usable(glimpses, sharpness, np.linalg.norm(descriptors - lasting, axis=1))
    count = round(duration_s / _SECONDS_PER_KEY_FRAME)
    chosen = salient_dictionary(lasting[usable], count, _noise(descriptors)) if count > 1 else []
    if len(chosen) < 2:
        chosen = [_sharp_and_typical(descriptors[usable], sharpness[usable])]
    return sorted(usable[chosen].tolist())


def _noise(descriptors: Descriptors) -> float:
    steps = np.linalg.norm(descriptors - np.roll(descriptors, 1, axis=0), axis=1)
    return float(np.clip(_NOISE_PEAK * np.median(steps), _LEAST_NOISE, _MOST_NOISE))


def _usable(
    glimpses: Glimpses, sharpness: NDArray[np.floating], oddness: NDArray[np.floating]
) -> NDArray[np.intp]:
    """The frames that are not blank, passing or blurred, as far as that leaves any."""
    usable = np.flatnonzero(~is_blank(*light(glimpses)))
    if not len(usable):
        usable = np.arange(len(glimpses))
    usual = np.median(oddness[usable]) + _LEAST_NOISE
    usable = usable[oddness[usable] <= _PASSING * usual]
    sharpness = sharpness[usable]
    nearby = _SHARP_NEARBY * maximum_filter1d(sharpness, _NEIGHBOURS)
    is_sharp = sharpness >= nearby.clip(_SHARP_OVERALL * np.median(sharpness))
    return np.asarray(usable[is_sharp], np.intp)


def _sharp_and_typical(descriptors: Descriptors, sharpness: NDArray[np.floating]) -> int:
    distances = np.linalg.norm(descriptors - np.median(descriptors, axis=0), axis=1)
    usual = np.median(distances) + _LEAST_NOISE
    return int((np.sqrt(sharpness) / (distances + usual)).argmax())
