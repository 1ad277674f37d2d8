"""Load one half of an image-text model, and read its output."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import torch
import transformers
from safetensors import SafetensorError

from stillery.errors import UsageError
from stillery.features.recipe import read_config

_CLASSES = {
    ("siglip", "vision"): "SiglipVisionModel",
    ("siglip", "text"): "SiglipTextModel",
    ("clip", "vision"): "CLIPVisionModelWithProjection",
    ("clip", "text"): "CLIPTextModelWithProjection",
}
# transformers changes torch's default dtype while it loads, which affects every thread.
_loading = threading.Lock()


@contextmanager
def loading() -> Iterator[None]:
    with _loading:
        # Loading half of a checkpoint would report each weight of the other half.
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        yield


def load_tower(folder: Path, half: Literal["vision", "text"]) -> Any:
    """The tower in float32, mapped from its file and not yet read."""
    config = read_config(folder)
    sizes = {"projection_dim": config["projection_dim"]} if "projection_dim" in config else {}
    with loading():
        tower_class = getattr(transformers, _CLASSES[config["model_type"], half])
        try:
            tower, report = tower_class.from_pretrained(
                folder, dtype=torch.float32, use_safetensors=True, output_loading_info=True, **sizes
            )
        except (OSError, SafetensorError) as error:
            raise UsageError(f"Could not load the model in {folder}: {error}") from error
    if report["missing_keys"]:
        raise UsageError(f"The model in {folder} lacks weights of its {half} half.")
    for module in tower.modules():
        if isinstance(module, torch.nn.MultiheadAttention):
            module.register_forward_pre_hook(_tokens_first_in_memory)
    return tower.eval().requires_grad_(False)


def unit_embeddings(output: Any) -> torch.Tensor:
    name = next(name for name in ("image_embeds", "text_embeds", "pooler_output") if name in output)
    return torch.nn.functional.normalize(output[name].float(), dim=-1)


def _tokens_first_in_memory(_: Any, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
    """In any other layout, torch copies the pooling head's weights once for each token."""
    probe, tokens, _ = inputs
    tokens = tokens.transpose(0, 1).contiguous().transpose(0, 1)
    return probe, tokens, tokens
