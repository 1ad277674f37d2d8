"""Timed words from sound. Whisper invents words over noise, so it hears only what has a voice."""

import math
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from tokenizers import Tokenizer

from stillery.models.recipe import read_config
from stillery.models.voice import RATE, Samples, Span, Voice
from stillery.models.whisper_engines import Int8Engine, TorchEngine

_WINDOW_S = 30
_TICK_S = 0.02
_COLUMNS_PER_S = 100
# The encoder is first given only this much silence after the voice, and never less in all.
_SILENCE_S, _LEAST_WINDOW_S = 3, 15
# Whisper's own limits: for a window's tokens, and for a result that is unsure or repeats itself.
_MOST_TOKENS = 224
_LEAST_LOG_PROBABILITY = -1.0
_MOST_COMPRESSION = 2.4
_REPEAT_TOKENS = 4
# A word is clear for the first time at least. Sneezes and barks do not reach the second.
_WORD_S, _SPEECH_S = 0.2, 1.0
# A window's own language counts if it is likelier than all others together.
_SURE = 0.5
# Whisper may stop early. If this much voice is left, it goes on from there.
_LEAST_REST_S = 1.5


class Utterance(NamedTuple):
    start_s: float
    end_s: float
    text: str
    language: str


class Whisper:
    def __init__(self, folder: Path, device: torch.device, threads: int) -> None:
        from transformers import WhisperFeatureExtractor
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        is_cpu = device.type == "cpu"
        self.engine = Int8Engine(folder, threads) if is_cpu else TorchEngine(folder, device)
        self._spectrogram = WhisperFeatureExtractor.from_pretrained(folder)
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._config = read_config(folder, "generation_config.json")

    def transcribe(self, samples: Samples) -> list[Utterance]:
        """Some minutes of one channel at `RATE`."""
        voice, found = Voice(samples), []
        spans = voice.spans(_WINDOW_S)
        languages: Counter[str] = Counter()
        while spans:
            start_s = spans[0][0]
            own = [spans[0], *(span for span in spans[1:] if span[1] <= start_s + _WINDOW_S)]
            heard = list(self._window(voice, own, languages))
            found += heard
            rest = _after(own, heard[-1].end_s) if heard else []
            goes_on = sum(end - start for start, end in rest) >= _LEAST_REST_S
            spans = (rest if goes_on else []) + spans[len(own) :]
        return found

    def _window(
        self, voice: Voice, spans: Sequence[Span], languages: Counter[str]
    ) -> Iterator[Utterance]:
        zero_s = spans[0][0]
        tokens, language = self._heard(voice, spans, languages)
        for start_s, end_s, text in self._timed(tokens):
            # Times are kept to where the voice is.
            inside = [s for s in _after(spans, zero_s + start_s) if s[0] < zero_s + end_s]
            if inside and start_s < end_s and any(map(str.isalnum, text)):
                end_s = min(zero_s + end_s, inside[-1][1])
                yield Utterance(inside[0][0], end_s, text, language.strip("<|>"))

    def _heard(
        self, voice: Voice, spans: Sequence[Span], languages: Counter[str]
    ) -> tuple[list[int], str]:
        """The tokens and their language. There are none unless they are likely to be right."""
        start_s, end_s = spans[0][0], spans[-1][1]
        if (clear_s := voice.clear_s(start_s, end_s)) < _WORD_S:
            return [], ""
        window = _alone(voice.samples, spans)
        spectrogram = self._spectrogram(window, sampling_rate=RATE, return_tensors="np")
        short_s = min(max(math.ceil(end_s - start_s) + _SILENCE_S, _LEAST_WINDOW_S), _WINDOW_S)
        for length_s, no_repeats_of in ((short_s, 0), (_WINDOW_S, _REPEAT_TOKENS)):
            encoded = self.engine.encode(spectrogram.input_features, length_s * _COLUMNS_PER_S)
            prompt, language = self._prompt(encoded, languages)
            decoded = self.engine.decode(encoded, prompt, _MOST_TOKENS, no_repeats_of)
            text, odds = self._text(decoded.tokens).encode(), math.exp(decoded.mean_log_probability)
            if clear_s < _SPEECH_S:
                odds *= 1 - decoded.no_speech
            repeats = len(text) > _MOST_COMPRESSION * len(zlib.compress(text))
            if odds >= math.exp(_LEAST_LOG_PROBABILITY) and not repeats:
                return decoded.tokens, language
        return [], ""

    def _prompt(self, encoded: object, languages: Counter[str]) -> tuple[list[int], str]:
        """In doubt, the language is the likeliest of all `languages` heard so far."""
        config = self._config
        start = config["decoder_start_token_id"]
        if not config.get("is_multilingual"):
            return [start], "en"
        odds = self.engine.languages(encoded)
        languages.update(odds)
        among = odds if max(odds.values()) > _SURE else languages
        language = max(among, key=among.__getitem__)
        return [start, config["lang_to_id"][language], config["task_to_id"]["transcribe"]], language

    def _timed(self, tokens: Sequence[int]) -> Iterator[tuple[float, float, str]]:
        """Each run of words stands between two tokens for times. The last may lack its end."""
        zero = self._config["no_timestamps_token_id"] + 1
        start_s, text = 0.0, ""
        for is_time, run in groupby(tokens, lambda token: token >= zero):
            if is_time:
                times = [(token - zero) * _TICK_S for token in run]
                yield start_s, times[0], text
                start_s, text = times[-1], ""
            else:
                text = self._text(list(run))
        yield start_s, _WINDOW_S, text

    def _text(self, tokens: Sequence[int]) -> str:
        words = [token for token in tokens if token < self._config["eos_token_id"]]
        return " ".join(self._tokenizer.decode(words).split())


def _after(spans: Sequence[Span], at_s: float) -> list[Span]:
    return [(max(start_s, at_s), end_s) for start_s, end_s in spans if end_s > at_s]


def _alone(samples: Samples, spans: Sequence[Span]) -> Samples:
    """A window from the start of the first span, which is silent outside the spans."""
    window = np.zeros(_WINDOW_S * RATE, np.float32)
    for start_s, end_s in spans:
        at = round((start_s - spans[0][0]) * RATE)
        own = samples[round(start_s * RATE) : round(end_s * RATE)][: len(window) - at]
        window[at : at + len(own)] = own
    return window
