"""What a window sounds like: mel-frequency cepstral coefficients, and how they change."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stillery.media.sound import Samples

RATE = 24_000

_FRAME, _HOP = 768, 480  # 32 ms of every 20 ms.
_BANDS, _COEFFICIENTS = 48, 20
_LOWEST_HZ = 30
_SLOPE_FRAMES = 5
# Powers, as shares of full scale. Dither and a codec's rounding stay below -75 dB.
_SILENCE = 10**-7.5
_BAND_FLOOR = 1e-10


def describe_sound(samples: Samples) -> NDArray[np.float16] | None:
    """A row for each audible frame: 20 MFCCs with their first and second derivatives.

    Silence gives None, so that it cannot be told from having no sound track.
    """
    from scipy.fft import dct, rfft

    if len(samples) < _FRAME:
        return None
    frames = sliding_window_view(samples, _FRAME)[::_HOP]
    frames = frames - frames.mean(axis=1, keepdims=True)
    if not (is_audible := np.square(frames).mean(axis=1) > _SILENCE).any():
        return None
    spectra = rfft(frames * np.hanning(_FRAME).astype(np.float32), norm="forward")
    cepstra = dct(np.log(np.abs(spectra) ** 2 @ _mel_filters() + _BAND_FLOOR), norm="ortho")
    slopes = _derivative(mfccs := cepstra[:, :_COEFFICIENTS])
    rows: NDArray[np.float16] = np.hstack([mfccs, slopes, _derivative(slopes)], dtype=np.float16)
    return rows.compress(is_audible, axis=0)


def _derivative(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    from scipy.ndimage import correlate1d

    steps = np.arange(_SLOPE_FRAMES) - _SLOPE_FRAMES // 2
    slopes: NDArray[np.float32] = correlate1d(rows, steps / (steps @ steps), 0, mode="nearest")
    return slopes


@cache
def _mel_filters() -> NDArray[np.float32]:
    """Triangles, evenly spaced in mels, which are the logarithm of 700 Hz more."""
    edges = np.geomspace(_LOWEST_HZ + 700, RATE / 2 + 700, _BANDS + 2) - 700
    hertz = np.fft.rfftfreq(_FRAME, 1 / RATE)
    filters = [np.interp(hertz, corners, [0, 1, 0]) for corners in sliding_window_view(edges, 3)]
    return np.column_stack(filters).astype(np.float32)
