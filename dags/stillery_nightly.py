"""### Stillery, nightly

Brings a store up to date with an archive, one task per stage. It reads these Airflow Variables:

| Variable | Value |
|---|---|
| `stillery_source` | the archive: a folder or an `s3://` URL |
| `stillery_store` | where the tables and pages go |
| `stillery_scheduler` | a Dask scheduler's address; without it, tasks start a local cluster |
| `stillery_config` | a TOML file of settings (optional) |
"""

from datetime import timedelta
from typing import Any

from airflow.sdk import Variable, chain, dag, get_current_context, task
from airflow.sdk.exceptions import AirflowFailException

import stillery
from stillery.api import STAGES


@task(retries=2, retry_delay=timedelta(minutes=2))
def stage(name: str) -> dict[str, Any]:
    try:
        report = stillery.run_stage(
            name,
            get_current_context()["run_id"],
            Variable.get("stillery_source"),
            Variable.get("stillery_store"),
            Variable.get("stillery_config", default=None),
            scheduler=Variable.get("stillery_scheduler", default=None),
        )
    except stillery.UsageError as error:
        raise AirflowFailException(str(error)) from error  # A retry would not help.
    return {
        key: value for key, value in report.items() if key == "run_id" or isinstance(value, int)
    }


@dag(schedule="0 2 * * *", catchup=False, max_active_runs=1, doc_md=__doc__, tags=["stillery"])
def stillery_nightly() -> None:
    chain(*(stage.override(task_id=name)(name) for name in STAGES))


stillery_nightly()
