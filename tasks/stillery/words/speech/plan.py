"""What a run records of `speech`: its model, and how many recordings are behind or failed."""

from collections.abc import Mapping
from typing import Any

from stillery.config.settings import Settings
from stillery.models.recipe import WHISPER, Recipe, resolve
from stillery.support.hashing import digest
from stillery.words.speech.tables import SPEECH

# Raise it when the same model gives other words. Every recording is then heard again.
_VERSION = 1


def plan_speech(settings: Settings, records: dict[str, Any]) -> bool:
    """Add to the run's `records` of features, and say whether there is work left from before."""
    if SPEECH.name not in settings.features:
        return False
    before = records.get(SPEECH.name)
    chosen = resolve(settings.speech_model, None, before and recipe_of(before), WHISPER)
    record = {"version": _VERSION, "model": chosen.model, "revision": chosen.revision}
    records[SPEECH.name] = {"behind": 0, "failed": 0} | (before or {}) | record
    if not before or method_of(before) != method_of(record):
        return True
    return bool(before["behind"] or (before["failed"] and settings.retry_failed))


def recipe_of(record: Mapping[str, Any]) -> Recipe:
    return Recipe(record["model"], record["revision"])


def method_of(record: Mapping[str, Any]) -> str:
    return digest(record["version"], record["revision"])
