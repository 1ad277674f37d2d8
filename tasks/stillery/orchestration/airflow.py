"""Airflow DAGs for archives, and the task group inside them for use in other DAGs."""

from collections.abc import Callable
from datetime import timedelta
from os import PathLike
from typing import Any

from airflow.sdk import (
    DAG,
    Asset,
    AssetAny,
    AssetOrTimeSchedule,
    CronTriggerTimetable,
    Param,
    TaskGroup,
    Variable,
    chain,
    get_current_context,
    task,
)

from stillery import api
from stillery.config.settings import Settings, load_settings
from stillery.config.validation import read_toml
from stillery.errors import StilleryError, UsageError
from stillery.orchestration.airflow_task import working
from stillery.orchestration.archives import NIGHTLY, Archive, read_archives

_WEEKLY = "0 14 * * 0"
# Together the retries outlast the 10-minute lease of a run that died.
_RETRIES: dict[str, Any] = {"retries": 6, "retry_delay": timedelta(minutes=2)}
_MAINTENANCE_RETRIES: dict[str, Any] = {"retries": 24, "retry_delay": timedelta(hours=1)}
_MANUAL_SETTINGS: dict[str, dict[str, Any]] = {
    "reextract_since": {"type": ["null", "string"], "format": "date"},
    "reextract_until": {"type": ["null", "string"], "format": "date"},
    "budget_minutes": {"type": ["null", "number"], "exclusiveMinimum": 0},
    "manifest": {"type": ["null", "string"]},
    "retry_failed": {"type": "boolean"},
    "confirm_removals": {"type": "boolean"},
}


def archive_dags(default_file: str | PathLike[str]) -> list[DAG]:
    """Two DAGs for each archive in the settings file, or for the one that Variables describe."""
    dags = []
    for name, archive in read_archives(default_file).items():
        dags += _dags(name, _schedule(archive), archive.model_copy, archive.cluster)
    if len({dag.dag_id for dag in dags}) < len(dags):
        raise UsageError("An archive cannot be named after another one with _maintenance added.")
    return dags or _dags("nightly", NIGHTLY, _archive_of_variables, None)


def archive_tasks(archive: Archive, group_id: str | None = None, **task_options: Any) -> TaskGroup:
    """A run as a task group in the current DAG. Options such as `pool` go to every task."""
    with TaskGroup(group_id or f"stillery_{archive.name}") as group:
        _add_run(archive.name, archive.model_copy, archive.cluster, task_options)
    return group


def published(name: str) -> Asset:
    """The asset that is updated whenever a run of this archive is published."""
    return Asset(f"stillery://{name}")


def run_parameters() -> dict[str, Param]:
    """The form of a manual run, for a DAG's `params`."""
    fields = Settings.model_fields
    return {
        name: Param(fields[name].default, description=fields[name].description, **schema)
        for name, schema in _MANUAL_SETTINGS.items()
    }


def _archive_of_variables() -> Archive:
    config = Variable.get("stillery_config", default=None)
    values = read_toml(config) if config else {}
    values |= {name: Variable.get(f"stillery_{name}") for name in ("source", "store")}
    for name in ("scheduler", "connection", "keep_days"):
        if value := Variable.get(f"stillery_{name}", default=None):
            values[name] = value
    return Archive.of("nightly", values)


def _schedule(archive: Archive) -> Any:
    if not archive.assets:
        return archive.cron or None
    assets = AssetAny(*map(Asset, archive.assets))
    if not archive.cron:
        return assets
    timetable = CronTriggerTimetable(archive.cron, timezone="UTC")
    return AssetOrTimeSchedule(timetable=timetable, assets=assets)


def _dags(name: str, schedule: Any, load: Callable[[], Archive], cluster: str | None) -> list[DAG]:
    common: dict[str, Any] = {"catchup": False, "max_active_runs": 1, "tags": {"stillery"}}
    with DAG(
        f"stillery_{name}",
        description="Brings the store up to date with the archive.",
        schedule=schedule,
        params=run_parameters(),
        **common,
    ) as nightly:
        _add_run(name, load, cluster, {})
    with DAG(
        f"stillery_{name}_maintenance",
        description="Removes the table files that only old runs need.",
        schedule=_WEEKLY,
        **common,
    ) as maintenance:
        _add_clean(nightly.dag_id, load)
    return [nightly, maintenance]


def _add_run(
    name: str, load: Callable[[], Archive], cluster: str | None, options: dict[str, Any]
) -> None:
    options = _RETRIES | options

    @task(multiple_outputs=False, **options)
    def stage(stage_name: str, scheduler: Any) -> dict[str, Any]:
        context = get_current_context()
        asked = {key: context["params"].get(key) for key in _MANUAL_SETTINGS}
        given = {key: value for key, value in (asked | {"scheduler": scheduler}).items() if value}
        with working():
            archive = load()
        with working(archive.connection):
            place = archive.source, archive.store
            settings = archive.arguments() | given
            report = api.run_stage(stage_name, context["run_id"], *place, **settings)
        counts = {key: value for key, value in report.items() if isinstance(value, int)}
        summary = {"run_id": report["run_id"], **counts}
        if report["notes"]:
            summary["folders_are_albums"] = report["folders"] == "albums"
        if stage_name == api.STAGES[-1]:
            context["outlet_events"][published(name)].extra = summary
        return summary

    address, removal = _add_cluster(name, cluster, options) if cluster else (None, None)
    outlets = {api.STAGES[-1]: [published(name)]}
    stages = [
        stage.override(task_id=one, outlets=outlets.get(one, []))(one, address)
        for one in api.STAGES
    ]
    chain(*stages, *([] if removal is None else [removal]))


def _add_cluster(name: str, manifest: str, options: dict[str, Any]) -> tuple[Any, Any]:
    def run() -> str:
        context = get_current_context()
        return f"{context['dag'].dag_id}/{context['run_id']}/{name}"

    @task(multiple_outputs=False, **options)
    def create_cluster() -> str:
        from stillery.orchestration import kubernetes

        with working():
            return kubernetes.create_cluster(manifest, run())

    @task(multiple_outputs=False, **options)
    def remove_cluster() -> None:
        from stillery.orchestration import kubernetes

        kubernetes.remove_cluster(manifest, run())

    address: Any = create_cluster()
    return address, remove_cluster().as_teardown(setups=address)


def _add_clean(nightly_id: str, load: Callable[[], Archive]) -> None:
    @task(multiple_outputs=False, **_MAINTENANCE_RETRIES)
    def clean() -> dict[str, Any]:
        # A run that waits for a retry holds no lease, and would lose the store to this task.
        if get_current_context()["ti"].get_dr_count(nightly_id, states=["running"]):
            raise StilleryError(f"{nightly_id} is running, so the clean-up will be tried later.")
        with working():
            archive = load()
        with working(archive.connection):
            given = load_settings(None, archive.arguments()).model_dump(exclude_unset=True)
            return api.clean(archive.store, given.get("keep_days"))

    clean()
