"""Which tasks run a model on the device. The rest is table work, which any worker can do."""

from collections.abc import Callable
from functools import partial
from typing import Any

from stillery.classifiers.clip_tasks import Clips
from stillery.ingest.extract import extract_shard
from stillery.recognition.detect import detect_objects
from stillery.video.extract import extract_pieces

_MODEL_TASKS = (extract_shard, extract_pieces, detect_objects, Clips.fit, Clips.score)


def runs_model(task: Callable[..., Any]) -> bool:
    if isinstance(task, partial):
        return any(runs_model(part) for part in (task.func, *task.args) if callable(part))
    return getattr(task, "__func__", task) in _MODEL_TASKS
