"""Trained models, and the table of their scores.

A model is one safetensors file, so it is replaced whole or not at all. It is written without the
lease, and no run restores it.
"""

import hashlib
import json
import logging
import re
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from pydantic import BaseModel
from safetensors import SafetensorError
from safetensors.numpy import load, save

from stillery.classifiers.classifier import Classifier
from stillery.classifiers.fusion import Fusion
from stillery.classifiers.parts import CLIP_PARTS, Tensors
from stillery.config.validation import Text
from stillery.errors import UsageError
from stillery.models.recipe import Recipe
from stillery.storage.location import Location
from stillery.support.wording import near_matches

_FOLDER = "classifiers"
_NAME = re.compile(r"\w(?:[\w .-]{0,62}\w)?")
_HEADER_START = 8
_DAMAGE = (SafetensorError, ValueError, KeyError, TypeError, RecursionError)

log = logging.getLogger(__name__)


class _Facts(BaseModel):
    name: Text
    recipe: Recipe
    labels: list[Text]
    parts: list[str]
    content_ids: list[Text]
    report: dict[str, Any]
    versions: dict[str, int]


@dataclass(frozen=True)
class Model:
    name: str
    recipe: Recipe
    classifier: Classifier
    # What it was trained on, and its cross-validated scores.
    content_ids: list[str]
    report: dict[str, Any]
    versions: dict[str, int] = field(default_factory=CLIP_PARTS.copy)

    @property
    def id(self) -> str:
        return hashlib.sha256(self.as_bytes()).hexdigest()[:16]

    def as_bytes(self) -> bytes:
        classifier = self.classifier
        groups: dict[str, Tensors] = {**classifier.parts, "fusion": vars(classifier.fusion)}
        tensors = {
            f"{group}.{name}": np.asarray(values, order="C")
            for group, members in groups.items()
            for name, values in members.items()
        }
        facts = {
            "name": self.name,
            "recipe": asdict(self.recipe),
            "labels": classifier.labels,
            "parts": list(classifier.parts),
            "content_ids": self.content_ids,
            "report": self.report,
            "versions": self.versions,
        }
        return save(tensors, {"stillery": json.dumps(facts)})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Model":
        groups: dict[str, Any] = {}
        for path, values in load(data).items():
            group, _, name = path.partition(".")
            groups.setdefault(group, {})[name] = values
        # The library reads metadata from local files only.
        header = data[_HEADER_START:][: int.from_bytes(data[:_HEADER_START], "little")]
        facts = _Facts.model_validate(json.loads(json.loads(header)["__metadata__"]["stillery"]))
        parts = {name: groups[name] for name in facts.parts}
        fusion = Fusion(groups["fusion"]["scales"], groups["fusion"]["weights"])
        classifier = Classifier(facts.labels, parts, fusion)
        history = (facts.content_ids, facts.report, facts.versions)
        return cls(facts.name, facts.recipe, classifier, *history)

    def misfit(self, recipe: Recipe) -> str | None:
        """Why it cannot be applied to embeddings of this recipe, if it cannot."""
        if any(self.versions.get(part) != CLIP_PARTS.get(part) for part in self.classifier.parts):
            return f"The classifier {self.name!r} is from another Stillery version. Train it again."
        if recipe.id == self.recipe.id:
            return None
        return (
            f"The classifier {self.name!r} was trained on embeddings of {self.recipe.model} "
            f"(revision {self.recipe.revision[:8]}), which cannot be compared with the store's, of "
            f"{recipe.model} (revision {recipe.revision[:8]}). Train it again."
        )


def check_name(name: str) -> None:
    if not _NAME.fullmatch(name):
        raise UsageError(
            f"{name!r} cannot name a classifier. Use up to 64 letters, digits and underscores, "
            "with spaces, dots or hyphens between them."
        )


def write_model(store: Location, model: Model) -> None:
    store.write(model_path(model.name), model.as_bytes())


def model_path(name: str) -> str:
    # A name may well be one of the labels.
    return f"{_FOLDER}/{hashlib.sha256(name.casefold().encode()).hexdigest()[:16]}.safetensors"


def read_models(store: Location) -> list[Model]:
    folder, models = store / _FOLDER, []
    for file in folder.names():
        try:
            if file.endswith(".safetensors"):
                models.append(Model.from_bytes(folder.read(file)))
        except _DAMAGE as error:
            log.warning("The classifier in %s is damaged, and is skipped: %s", folder / file, error)
    return sorted(models, key=lambda model: model.name)


def read_network(store: Location, name: str) -> Tensors:
    """The motion network of a model in this store, or of a model file."""
    if name.endswith(".safetensors"):
        folder, file = Location.parse(name).split()
        try:
            model = Model.from_bytes(folder.read(file))
        except (OSError, *_DAMAGE) as error:
            raise UsageError(f"Cannot read {name} as a classifier: {error}") from error
    else:
        model = read_model(store, name)
    if "motion" not in model.classifier.parts:
        raise UsageError(f"The classifier {model.name!r} has no motion network to start from.")
    if model.versions["motion"] != CLIP_PARTS["motion"]:
        raise UsageError(f"The motion network of {model.name!r} is from another Stillery version.")
    return model.classifier.parts["motion"]


def read_model(store: Location, name: str) -> Model:
    check_name(name)
    models = {model.name.casefold(): model for model in read_models(store)}
    if name.casefold() not in models:
        names = [model.name for model in models.values()]
        some = f" It has: {', '.join(names)}." if names else " `stillery train` makes one."
        raise UsageError(
            f"The store has no classifier {name!r}.{near_matches(name, names) or some}"
        )
    return models[name.casefold()]
