"""Tell where someone speaks, with Silero's voice detector."""

import os
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

RATE = 16_000
# The detector gives one probability for each such step.
_STEP_S = 512 / RATE
_CLEAR = 0.9
_PAUSE_STEPS = 10
# Shorter pauses stay inside a span, so that Whisper hears whole sentences.
_LEAST_PAUSE_MS = 1000
_MARGIN_MS = 400

Samples = NDArray[np.float32]
Span = tuple[float, float]


class Voice:
    def __init__(self, samples: Samples) -> None:
        self.samples, self._odds = samples, _detector().audio_forward(samples)

    def spans(self, longest_s: float) -> list[Span]:
        """Where it may be speaking. Longer speech is cut at its pauses."""
        from silero_vad import get_speech_timestamps_from_probs

        spans = get_speech_timestamps_from_probs(
            self._odds.tolist(),
            max_speech_duration_s=longest_s,
            min_silence_duration_ms=_LEAST_PAUSE_MS,
            speech_pad_ms=_MARGIN_MS,
            audio_length_samples=len(self.samples),
        )
        return [(span["start"] / RATE, span["end"] / RATE) for span in spans]

    def clear_s(self, start_s: float, end_s: float) -> float:
        """For how long it surely speaks in this range."""
        odds = self._odds[round(start_s / _STEP_S) : round(end_s / _STEP_S)]
        return float((odds > _CLEAR).sum() * _STEP_S)

    def best_pause_s(self) -> float:
        """Where a cut is least likely to split a word."""
        odds = np.convolve(self._odds, np.ones(_PAUSE_STEPS), "valid")
        return float(odds.argmin() + _PAUSE_STEPS / 2) * _STEP_S


@cache
def _detector() -> Any:
    # ONNX Runtime reports its use unless this is set before it starts.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    import torch

    onnxruntime.disable_telemetry_events()
    threads = torch.get_num_threads()
    from silero_vad import load_silero_vad

    torch.set_num_threads(threads)  # That import sets it to one.
    return load_silero_vad(sequence=True)
