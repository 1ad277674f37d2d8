"""Whisper's network: in int8 with CTranslate2 on a CPU, and with torch on a GPU.

CTranslate2 needs an older CUDA than the one that comes with torch, so it gets no GPU.
"""

import os
from inspect import signature
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from stillery.models.hardware import fastest_float, return_freed_memory


class Decoded(NamedTuple):
    tokens: list[int]
    mean_log_probability: float
    no_speech: float


class Int8Engine:
    def __init__(self, folder: Path, threads: int) -> None:
        import ctranslate2

        # Converting takes seconds, so no converted copy is kept.
        with TemporaryDirectory() as converted:
            converter = ctranslate2.converters.TransformersConverter(str(folder))
            converter.convert(converted, quantization="int8", force=True)
            self._model = ctranslate2.models.Whisper(
                converted,
                compute_type="auto",
                intra_threads=threads,
                inter_threads=max((os.cpu_count() or 1) // threads, 1),
            )
        return_freed_memory()

    def encode(self, spectrogram: NDArray[np.float32], columns: int) -> Any:
        """Past those `columns` there is only silence, which costs as much as speech does."""
        from ctranslate2 import StorageView

        return self._model.encode(StorageView.from_array(spectrogram[..., :columns].copy()))

    def languages(self, encoded: Any) -> dict[str, float]:
        return dict(self._model.detect_language(encoded)[0])

    def decode(self, encoded: Any, prompt: list[int], most: int, no_repeats_of: int) -> Decoded:
        (result,) = self._model.generate(
            encoded,
            [prompt],
            beam_size=1,
            max_length=2 * most,  # It generates half of this at most.
            no_repeat_ngram_size=no_repeats_of,
            return_scores=True,
            return_no_speech_prob=True,
        )
        return Decoded(result.sequences_ids[0], result.scores[0], result.no_speech_prob)


class TorchEngine:
    def __init__(self, folder: Path, device: torch.device) -> None:
        from transformers import WhisperForConditionalGeneration

        model: Any = WhisperForConditionalGeneration.from_pretrained(
            folder, dtype=fastest_float(device)
        )
        self._model, self._config = model.to(device).eval(), model.generation_config
        # Transformers is renaming this argument.
        self._past = (
            "cache" if "cache" in signature(model.forward).parameters else "past_key_values"
        )

    @torch.inference_mode()
    def encode(self, spectrogram: NDArray[np.float32], columns: int) -> Any:
        """Transformers takes only whole windows."""
        model = self._model
        return model.get_encoder()(torch.from_numpy(spectrogram).to(model.device, model.dtype))

    @torch.inference_mode()
    def languages(self, encoded: Any) -> dict[str, float]:
        tokens = self._config.lang_to_id
        start = torch.tensor([[self._config.decoder_start_token_id]], device=self._model.device)
        logits = self._model(encoder_outputs=encoded, decoder_input_ids=start).logits[0, 0].float()
        return dict(zip(tokens, logits[list(tokens.values())].softmax(0).tolist(), strict=True))

    @torch.inference_mode()
    def decode(self, encoded: Any, prompt: list[int], most: int, no_repeats_of: int) -> Decoded:
        from transformers import NoRepeatNGramLogitsProcessor, WhisperTimeStampLogitsProcessor

        config = self._config
        rules: list[Any] = [NoRepeatNGramLogitsProcessor(no_repeats_of)] if no_repeats_of else []
        rules.append(WhisperTimeStampLogitsProcessor(config, begin_index=len(prompt)))
        tokens = new = torch.tensor([prompt], device=self._model.device)
        past: dict[str, Any] = {}
        scores, no_speech = [], 0.0
        for step in range(most):
            out = self._model(encoder_outputs=encoded, decoder_input_ids=new, **past)
            if not step:  # The token for no speech comes just before the one for no times.
                no_speech = out.logits[0, 0].float().softmax(0)[config.no_timestamps_token_id - 1]
            past, logits = {self._past: out.past_key_values}, out.logits[:, -1].float()
            logits[:, config.suppress_tokens or []] = -torch.inf
            for rule in rules:
                logits = rule(tokens, logits)
            score, new = logits.log_softmax(1).max(1, keepdim=True)
            scores.append(score.item())
            if new.item() == config.eos_token_id:
                break
            tokens = torch.cat([tokens, new], 1)
        return Decoded(tokens[0, len(prompt) :].tolist(), float(np.mean(scores)), float(no_speech))
