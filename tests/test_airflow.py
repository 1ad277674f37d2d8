"""The nightly DAG, under a real scheduler and with a separate Dask cluster."""

import subprocess
import sys
from pathlib import Path

import pytest

from archives import MORNING, comparable
from services import Airflow, wait_for
from stillery.api import STAGES

DAGS = Path(__file__).parents[1] / "dags"


@pytest.fixture(scope="module")
def airflow(tmp_path_factory):
    with Airflow(tmp_path_factory.mktemp("airflow"), DAGS).started() as airflow:
        wait_for(lambda: airflow.call("dags")["dags"], 120, pause=1)
        yield airflow


def run_dag(airflow, run_id, **variables):
    """Run the DAG to success, and return what each task put in XCom."""
    airflow.set_variables({f"stillery_{name}": str(value) for name, value in variables.items()})
    runs = "dags/stillery_nightly/dagRuns"
    airflow.call(runs, {"dag_run_id": run_id, "logical_date": None})
    wait_for(lambda: airflow.call(f"{runs}/{run_id}")["end_date"], 400, pause=1)
    assert airflow.call(f"{runs}/{run_id}")["state"] == "success"
    entry = runs + "/{}/taskInstances/{}/xcomEntries/return_value?stringify=false"
    return {stage: airflow.call(entry.format(run_id, stage))["value"] for stage in STAGES}


@pytest.mark.parametrize("cluster", ["separate", "embedded"])
def test_the_dag_gives_the_same_tables_as_the_api(
    airflow, archive, store, run, options, tmp_path, cluster
):
    archive.clip(MORNING, 5)
    run()
    (config := tmp_path / "settings.toml").write_text(f"model = '{options['model']}'")
    nightly = tmp_path / "nightly"
    xcom = run_dag(
        airflow,
        cluster,
        source=archive.root,
        store=nightly,
        scheduler=options["scheduler"] if cluster == "separate" else "",
        config=config,
    )
    assert comparable(nightly) == comparable(store)
    assert xcom["export"].pop("run_id") == cluster
    assert xcom["export"]["extracted"] == 5
    assert all(isinstance(value, int) for value in xcom["export"].values())


def test_the_dag_on_a_real_day_in_s3(airflow, real_day, s3, bucket, scheduler, tmp_path):
    archive, store = real_day
    (config := tmp_path / "defaults.toml").touch()
    source = archive.upload(s3, f"{bucket}/archive")
    run_dag(
        airflow, "real", source=source, store=f"{bucket}/store", scheduler=scheduler, config=config
    )
    assert comparable(f"{bucket}/store") == comparable(store)


def test_the_dag_file_imports_nothing_heavy(airflow):
    command = [sys.executable, "-X", "importtime", DAGS / "stillery_nightly.py"]
    result = subprocess.run(command, capture_output=True, text=True, env=airflow.env, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "stillery" in imported
    assert not imported & {"torch", "distributed", "deltalake", "polars"}
