"""The recipe: all that decides whether two embeddings may be compared."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stillery.errors import StilleryError, UsageError

# Raise this when a change to decoding or resizing makes new features differ from stored ones.
PREPROCESSING = 1
FAMILIES = ("siglip", "clip")
WHISPER = ("whisper",)
_NEEDED = {FAMILIES: "a fixed-resolution SigLIP, SigLIP 2 or CLIP", WHISPER: "a Whisper"}

_MODEL_FILES = ("*.json", "*.safetensors")
# A download that has all of these has all that is read.
_WHOLE_MODEL = (
    *("config.json", "preprocessor_config.json", "model.safetensors"),
    *("tokenizer.json", "tokenizer_config.json"),
)


@dataclass(frozen=True)
class Recipe:
    model: str
    revision: str
    preprocessing: int = PREPROCESSING

    @property
    def id(self) -> str:
        return hashlib.sha256(f"{self.revision}/{self.preprocessing}".encode()).hexdigest()[:16]

    def folder(self) -> Path:
        """The model's files on this host, downloaded on first use."""
        if Path(self.model).is_absolute():
            if not Path(self.model).is_dir():
                raise UsageError(f"The model folder {self.model} must exist on every worker.")
            return Path(self.model)
        return _download(self.model, self.revision, _MODEL_FILES)


def resolve(
    model: str, revision: str | None, published: Recipe | None, families: tuple[str, ...] = FAMILIES
) -> Recipe:
    """Pin a model setting. A store keeps its revision when the hub's default branch moves."""
    if (folder := Path(model).expanduser()).is_dir():
        _check_family(model, folder, families)
        if not (folder / "tokenizer.json").exists():
            raise UsageError(f"The model folder {model} lacks tokenizer.json.")
        return Recipe(str(folder.resolve()), _digest(folder))
    if published and published.model == model and revision in (None, published.revision):
        return Recipe(model, published.revision)
    if model.startswith((".", "/", "~")):
        raise UsageError(f"The model folder {model} does not exist.")
    folder = _download(model, revision, ("config.json",))
    _check_family(model, folder, families)
    return Recipe(model, folder.name)


def detector_folder(model: str) -> Path:
    """A folder that holds at least the detector's configuration."""
    folder = Path(model).expanduser()
    return folder if folder.is_dir() else _download(model, None, ("config.json",))


def model_folder(model: str, patterns: tuple[str, ...]) -> Path:
    """A folder as it is, or those files of a hub model that match the patterns."""
    if (folder := Path(model).expanduser()).is_dir():
        return folder
    if model.startswith((".", "/", "~")):
        raise UsageError(f"The model folder {model} must exist on every worker.")
    return _download(model, None, patterns)


def read_config(folder: Path, name: str = "config.json") -> dict[str, Any]:
    try:
        return dict(json.loads((folder / name).read_bytes()))
    except (OSError, ValueError) as error:
        raise UsageError(f"The model in {folder} has no readable {name}: {error}") from error


def _check_family(model: str, folder: Path, families: tuple[str, ...]) -> None:
    if (family := read_config(folder).get("model_type")) not in families:
        raise UsageError(
            f"{model} is a {family!r} model. Stillery needs {_NEEDED[families]} model."
        )


def _digest(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for pattern in _MODEL_FILES for path in folder.glob(pattern)):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


def _downloaded(model: str, revision: str) -> Path | None:
    """A commit's files never change, so the hub need not be asked, nor its client imported."""
    from huggingface_hub.constants import HF_HUB_CACHE

    folder = Path(HF_HUB_CACHE, f"models--{model.replace('/', '--')}", "snapshots", revision)
    return folder if all((folder / name).exists() for name in _WHOLE_MODEL) else None


def _download(model: str, revision: str | None, patterns: tuple[str, ...]) -> Path:
    if revision and (folder := _downloaded(model, revision)):
        return folder
    from huggingface_hub import errors, snapshot_download
    from huggingface_hub.utils.tqdm import disable_progress_bars

    disable_progress_bars()
    try:
        return Path(snapshot_download(model, revision=revision, allow_patterns=list(patterns)))
    except (errors.HFValidationError, errors.RepositoryNotFoundError) as error:
        raise UsageError(f"The model {model} is neither a folder nor a name on the hub.") from error
    except (OSError, errors.HfHubHTTPError) as error:
        raise StilleryError(
            f"Could not download the model {model}: {error}\n"
            "On a closed network, name a folder that holds it instead."
        ) from error
