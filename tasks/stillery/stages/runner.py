"""Run stages in order under the lease, and publish after the last."""

import logging
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from typing import Any

from stillery.config.settings import Settings
from stillery.engine.build import Build
from stillery.engine.store import Store
from stillery.engine.work import Work
from stillery.engine.writer import Writer
from stillery.errors import StilleryError, UsageError
from stillery.privacy.forgotten import unfinished
from stillery.privacy.kept_settings import KeptSettings
from stillery.runtime.cluster import Cluster
from stillery.runtime.local_workers import LocalWorkers
from stillery.stages.analyze import analyze
from stillery.stages.catalog import CATALOG
from stillery.stages.export import export
from stillery.stages.extract import extract
from stillery.stages.folders import NOTES
from stillery.stages.forget import finish_forgetting
from stillery.stages.idle import ALWAYS_OPENED
from stillery.stages.merge import merge
from stillery.stages.metrics import measured
from stillery.stages.plan import plan
from stillery.stages.publish import publish
from stillery.storage.failures import storage_errors
from stillery.storage.lease import Lease
from stillery.storage.location import Location

STAGES: dict[str, Callable[[Build], None]] = {
    stage.__name__: stage for stage in (plan, extract, merge, analyze, export)
}
# Below this many, failures count as a few bad files whatever their share.
_FEW_FAILURES = 20

log = logging.getLogger(__name__)


@storage_errors()
def run_stages(
    stages: Sequence[str],
    run_id: str | None,
    archive: Location,
    location: Location,
    settings: Settings,
    workers: LocalWorkers,
) -> dict[str, Any]:
    if unknown := set(stages) - STAGES.keys():
        raise UsageError(f"There is no stage {unknown.pop()!r}. They are: {', '.join(STAGES)}.")
    check_places(archive, location)
    metrics_file = Location.parse(settings.metrics_file) if settings.metrics_file else None
    if metrics_file and archive.contains(metrics_file):
        raise UsageError("The source is never written to, so choose a `metrics_file` outside it.")
    run_id = run_id or f"{datetime.now(UTC):%Y%m%dT%H%M%S}-{uuid.uuid4().hex[:6]}"
    log.info("run %s: %s", run_id, ", ".join(stages), extra={"run_id": run_id, "stage": None})
    starts_run, ends_run = "plan" in stages, "export" in stages
    with measured(location, metrics_file, ends_run=ends_run) as attempt:
        opened = Store.open_or_create(location) if starts_run else Store.open(str(location))
        if starts_run and unfinished(location) and not Lease.is_held(location):
            try:
                finish_forgetting(opened, settings)
            except StilleryError as error:  # This run may be what mends the cause.
                log.warning("An erasure is unfinished, and is left to this run: %s", error)
        last = None if starts_run else opened.published().run
        # A stage that is repeated after its run was published has nothing left to do.
        if last and last["run_id"] == run_id and not (location / "work").names():
            attempt.is_repeat = True
            if ends_run:
                _fail_if_mostly_unread(last["counts"])
            folders = KeptSettings.read(opened.published()).value("folders")
            return _report(location, run_id, last, folders)

        lease = Lease(location, run_id)
        with lease.held(starts_run=starts_run, ends_run=ends_run), ExitStack() as stack:
            writer, work = Writer(opened, lease), Work(location, run_id, starts_run and ends_run)
            writer.open_all(ALWAYS_OPENED)
            if starts_run:
                kept = KeptSettings.for_next_run(writer.published)
            else:
                if (state := work.load_state()).changed:
                    writer.open_all(CATALOG.versioned)
                kept = KeptSettings.read(writer.snapshot(state.versions))
            settings = kept.for_run(settings)
            cluster = stack.enter_context(closing(Cluster(settings, location, workers)))
            attempt.build = build = Build(archive, settings, cluster, work, writer)
            if "extract" in stages and not build.published.run:
                workers.start(for_model=True)
            for stage in stages:
                _run_stage(build, writer, stage)
            if ends_run:
                publish(build, writer)
                _fail_if_mostly_unread(build.state.counts)
    report = _report(location, run_id, vars(build.state), build.settings.folders)
    for note in report["notes"] if ends_run and not starts_run else ():
        log.info("%s", note)  # A scheduler prints no summary.
    return report


def check_places(source: Location | None, store: Location) -> None:
    if source and (source.contains(store) or store.contains(source)):
        raise UsageError(
            f"The store {store} and the source {source} overlap. The source is never written "
            "to, so choose a store outside it."
        )
    if not store.is_local and set(store.root) & set("#?*[%"):
        raise UsageError(f"A store's URL cannot hold any of # ? * [ %, as {store} does.")


def _run_stage(build: Build, writer: Writer, stage: str) -> None:
    earlier = list(STAGES)[: list(STAGES).index(stage)]
    if missing := [name for name in earlier if name not in build.state.seconds]:
        raise UsageError(
            f"The {missing[0]} stage of run {build.work.run_id} must finish before {stage}."
        )
    log.info("%s: started", stage, extra={"stage": stage})
    started = time.monotonic()
    with writer.overlapping():
        STAGES[stage](build)
    # Later stages have to follow again.
    build.state.seconds = {name: build.state.seconds[name] for name in earlier}
    build.state.seconds[stage] = round(time.monotonic() - started, 2)
    build.work.save_state(build.state)


def _fail_if_mostly_unread(counts: Mapping[str, int]) -> None:
    """A scheduler should hear of it when access to the source is lost."""
    unread = counts["unread"]
    if unread > counts["extracted"] and (unread >= _FEW_FAILURES or not counts["frames"]):
        raise StilleryError(
            f"{unread:,} files could not be read, and will be tried again by the next run. "
            "The rest is published. `stillery status` gives the reasons."
        )


def _report(
    store: Location, run_id: str, run: Mapping[str, Any], folders: str | None
) -> dict[str, Any]:
    changed = run["changed_settings"] or []
    return {
        "run_id": run_id,
        **run["counts"],
        "changed_settings": changed,
        "folders": folders,
        "notes": [NOTES[folders]] if folders and "folders" in changed else [],
        "features": run["features"],
        "seconds": run["seconds"],
        "site": str(store / "site/index.html"),
    }
