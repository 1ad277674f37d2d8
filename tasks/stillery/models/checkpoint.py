"""One half of a SigLIP or CLIP model, as its files have it."""

from pathlib import Path
from typing import Any, Literal

from safetensors import SafetensorError, safe_open
from torch import Tensor

from stillery.errors import UsageError
from stillery.models.recipe import read_config

# A configuration file leaves out whatever has its default value.
_DEFAULTS: dict[str, dict[str, Any]] = {
    "siglip": {"hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6},
    "clip": {"hidden_act": "quick_gelu", "layer_norm_eps": 1e-5},
}


class Checkpoint:
    """Weights are mapped from their files, and read only when they are used."""

    def __init__(self, folder: Path, half: Literal["vision", "text"]) -> None:
        config = read_config(folder)
        self.folder, self.half, self.is_clip = folder, half, config["model_type"] == "clip"
        sizes = {
            "num_attention_heads": 8 if self.is_clip and half == "text" else 12,
            "num_hidden_layers": 12,
        }
        self.config = _DEFAULTS[config["model_type"]] | sizes | config.get(f"{half}_config", {})
        try:
            files: list[Any] = [
                safe_open(path, "pt") for path in sorted(folder.glob("*.safetensors"))
            ]
        except (OSError, SafetensorError) as error:
            raise UsageError(f"Could not load the model in {folder}: {error}") from error
        self._files = {name: file for file in files for name in file.keys()}  # noqa: SIM118

    def __getitem__(self, name: str) -> Tensor:
        if (found := self.get(name)) is None:
            raise UsageError(
                f"The model in {self.folder} lacks weights of its {self.half} half, such as "
                f"{name}. They must be in safetensors files."
            )
        return found

    def get(self, name: str) -> Tensor | None:
        names = (one for one in (f"{self.half}_model.{name}", name) if one in self._files)
        return next((self._files[one].get_tensor(one) for one in names), None)
