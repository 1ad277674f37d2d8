"""A run's outcome in Prometheus's text format."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from prometheus_client import CollectorRegistry, Gauge, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from stillery.engine.build import Build
from stillery.storage.location import Location

_FILE = "metrics.prom"
_LAST_SUCCESS = "stillery_last_success_timestamp_seconds"

log = logging.getLogger(__name__)


@dataclass
class Attempt:
    # Set once the lease is held. Until then the store, and its metrics, are another run's.
    build: Build | None = None
    succeeded: bool = False
    # The run was published before, and its metrics stand.
    is_repeat: bool = False


@contextmanager
def measured(store: Location, file: Location | None, *, ends_run: bool) -> Iterator[Attempt]:
    """Write the metrics when a run ends or fails."""
    attempt = Attempt()
    try:
        yield attempt
        attempt.succeeded = True
    finally:
        if not attempt.is_repeat and (ends_run or not attempt.succeeded):
            for target in filter(None, [store / _FILE if attempt.build else None, file]):
                _write(target, store, attempt)


def _write(target: Location, store: Location, attempt: Attempt) -> None:
    folder, name = target.split()
    try:
        last_success = time.time() if attempt.succeeded else _last_success(folder, name)
        folder.write(name, _text(store, attempt, last_success))
    except Exception as error:  # Whatever it is, it must not change the run's outcome.
        log.warning("Could not write the metrics to %s: %s", target, error)


def _last_success(folder: Location, name: str) -> float:
    with suppress(FileNotFoundError, ValueError):
        for family in text_string_to_metric_families(folder.read(name).decode()):
            if family.name == _LAST_SUCCESS and family.samples:
                return family.samples[0].value
    return 0


def _text(store: Location, attempt: Attempt, last_success: float) -> bytes:
    registry, label = CollectorRegistry(), str(store)

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(name, meaning, ["store", *labels], registry=registry)

    for name, meaning, value in (
        ("stillery_run_success", "Whether the last run succeeded.", attempt.succeeded),
        ("stillery_last_run_timestamp_seconds", "When the last run ended.", time.time()),
        (_LAST_SUCCESS, "When a run last succeeded, or 0.", last_success),
    ):
        gauge(name, meaning).labels(label).set(value)
    # A run that failed before it had a plan has no state.
    if attempt.build and (state := vars(attempt.build).get("state")):
        counts = gauge("stillery_run_items", "The last run's counts.", "kind")
        for kind, count in state.counts.items():
            counts.labels(label, kind).set(count)
        times = gauge("stillery_stage_seconds", "How long each finished stage took.", "stage")
        for stage, seconds in state.seconds.items():
            times.labels(label, stage).set(seconds)
    return generate_latest(registry)
