"""The DAGs, under a real scheduler, against S3 and with a separate Dask cluster."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import tomli_w

from archives import MORNING, comparable, table
from colours import REDNESS
from services import SECRET, Airflow, s3_connection
from stillery import UsageError
from stillery.api import STAGES
from stillery.orchestration.archives import read_archives

DAGS = Path(__file__).parents[2] / "dags"
PREFIX = "s3://tests/airflow"
OWN_DAG = """
from datetime import timedelta
from pathlib import Path

from airflow.sdk import DAG

from stillery.orchestration.airflow import archive_tasks
from stillery.orchestration.archives import read_archives

def fail_once(context, result):
    if context["ti"].task_id.endswith("extract") and context["ti"].try_number == 1:
        raise OSError("The task is lost before it can report.")

with DAG("own"):
    archive = read_archives(Path(__file__).with_name("stillery.toml"))["small"]
    archive_tasks(archive, retry_delay=timedelta(0), post_execute=fail_once)
"""
MANIFEST = """
kind: DaskCluster
metadata: {name: gpu, namespace: lifelog}
spec:
  worker: {spec: {containers: [{args: [dask, worker, "tls://gpu-scheduler:8786"]}]}}
  scheduler: {service: {selector: {dask.org/cluster-name: gpu}}}
"""


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, s3, scheduler, model):
    """The DAG file twice: as it is shipped, and beside a file that names archives."""
    dags = tmp_path_factory.mktemp("dags")
    (named := dags / "named").mkdir()
    shutil.copy(DAGS / "stillery.toml", dags)
    for folder in (dags, named):
        shutil.copy(DAGS / "stillery_nightly.py", folder)
    (named / "own.py").write_text(OWN_DAG)
    archives = {
        "small": {"model": str(model), "assets": ["x://a", "x://b"], "schedule": "0 3 * * *"},
        "real": {},
        "pods": {"cluster": "cluster.yaml", "assets": "stillery://small"},
    }
    archives["small"]["features"] = [REDNESS]
    for name, values in archives.items():
        values.update(source=f"{PREFIX}/{name}/archive", store=f"{PREFIX}/{name}/store")
    settings = {"scheduler": scheduler, "connection": "s3", "archives": archives}
    (named / "stillery.toml").write_text(tomli_w.dumps(settings))
    # Airflow's own keys are wrong, so only those of the connection can work.
    wrong = {"AWS_ACCESS_KEY_ID": "wrong", "AWS_SECRET_ACCESS_KEY": "wrong"}
    with Airflow(tmp_path_factory.mktemp("airflow"), dags, **wrong).started() as airflow:
        port = urlsplit(os.environ["AWS_ENDPOINT_URL"]).port
        airflow.call("connections", {"connection_id": "s3", **s3_connection(port)})
        airflow.wait_for_dags("stillery_nightly", "stillery_real", "own")
        yield airflow


def run_dag(airflow, dag, tasks=STAGES, **conf):
    """Run the DAG to success, and return what its last task put in XCom."""
    assert airflow.run_dag(dag, "first", **conf) == "success"
    entry = "dags/{}/dagRuns/first/taskInstances/{}/xcomEntries/return_value?stringify=false"
    xcom = [airflow.call(entry.format(dag, task))["value"] for task in tasks]
    assert all(value == "first" or isinstance(value, int) for one in xcom for value in one.values())
    logs = list(airflow.home.rglob("*.log"))
    assert any(f"dag_id={dag}" in log.parts for log in logs)
    assert not [log for log in logs if SECRET.encode() in log.read_bytes()]
    return xcom[-1]


def test_a_task_group_resumes_and_publishes_and_is_cleaned(airflow, archive, store, run, s3):
    archive.clip(MORNING, 5)
    run(features=REDNESS)
    archive.upload(s3, f"{PREFIX}/small/archive")
    report = run_dag(airflow, "own", [f"stillery_small.{stage}" for stage in STAGES])
    assert comparable(f"{PREFIX}/small/store") == comparable(store)
    assert len(rows := table(f"{PREFIX}/small/store", "redness")) == 5
    assert rows == table(store, "redness")
    extract = airflow.call("dags/own/dagRuns/first/taskInstances/stillery_small.extract")
    # The second try found all five done, and so embedded none again.
    assert (extract["try_number"], report["extracted"], report["embedded"]) == (2, 5, 5)
    (event,) = airflow.call("assets/events?source_dag_id=own")["asset_events"]
    assert (event["name"], event["extra"]) == ("stillery://small", report)
    assert run_dag(airflow, "stillery_small_maintenance", ["clean"])["oldest_run"] == 1


def test_variables_and_an_embedded_cluster_and_manual_parameters(
    airflow, archive, store, run, model, s3, bucket, tmp_path
):
    archive.clip(MORNING, 5)
    source = archive.upload(s3, f"{bucket}/archive")
    run()
    run(reextract_since="2000-01-01")
    run(source, f"{bucket}/store")
    (config := tmp_path / "settings.toml").write_text(f"model = '{model}'")
    variables = {"source": source, "store": f"{bucket}/store", "config": config, "connection": "s3"}
    for name, value in variables.items():
        airflow.call("variables", {"key": f"stillery_{name}", "value": str(value)})
    assert run_dag(airflow, "stillery_nightly", reextract_since="2000-01-01")["extracted"] == 5
    assert comparable(f"{bucket}/store") == comparable(store)


def test_the_dag_on_a_real_day_in_s3(airflow, real_day, s3):
    archive, store = real_day
    archive.upload(s3, f"{PREFIX}/real/archive")
    run_dag(airflow, "stillery_real")
    assert comparable(f"{PREFIX}/real/store") == comparable(store)


def test_schedules_and_the_tasks_around_a_cluster(airflow):
    dags = {dag["dag_id"]: dag for dag in airflow.call("dags")["dags"]}
    summaries = [
        dags[f"stillery_{name}"]["timetable_summary"] for name in ("real", "small", "pods")
    ]
    assert summaries == ["0 2 * * *", "Asset or 0 3 * * *", "Asset"]
    assert dags["stillery_real"]["max_active_runs"] == 1
    tasks = {task["task_id"]: task for task in airflow.call("dags/stillery_pods/tasks")["tasks"]}
    assert set(tasks["create_cluster"]["downstream_task_ids"]) == {*STAGES, "remove_cluster"}
    assert tasks["export"]["downstream_task_ids"] == ["remove_cluster"]
    assert tasks["remove_cluster"]["trigger_rule"] == "all_done_setup_success"


def test_the_dag_file_imports_nothing_heavy(airflow):
    file = Path(airflow.env["AIRFLOW__CORE__DAGS_FOLDER"], "named/stillery_nightly.py")
    command = [sys.executable, "-X", "importtime", file]
    result = subprocess.run(command, capture_output=True, text=True, env=airflow.env, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "stillery" in imported
    assert not imported & {"torch", "distributed", "deltalake", "polars"}


def test_a_cancelled_task_stops_its_embedded_workers(tmp_path):
    script = """
import functools, os, signal, threading, time, contextlib, psutil
from stillery.runtime.cluster import Cluster
from stillery.storage.location import Location
from stillery.orchestration.airflow_task import working
from stillery.config.settings import Settings

def tasks():
    yield functools.partial(time.sleep, 600)
    assert psutil.Process().children()
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGTERM]).start()

try:
    with working(), contextlib.closing(Cluster(Settings(), Location.parse("."))) as cluster:
        list(cluster.run(tasks()))
finally:
    print([one for one in psutil.Process().children() if "local_worker" in str(one.cmdline())])
"""
    (tmp_path / "lease").mkdir()  # Workers look for this before they start a task.
    env = os.environ | {"AIRFLOW_HOME": str(tmp_path)}
    command = [sys.executable, "-c", script]
    result = subprocess.run(command, capture_output=True, cwd=tmp_path, env=env, timeout=120)
    assert (result.returncode, result.stdout.split()[-1:]) == (143, [b"[]"]), result.stderr


def test_a_run_has_its_own_cluster_and_leaves_none(tmp_path, monkeypatch):
    """Against a stand-in for Kubernetes."""
    kubernetes = pytest.importorskip("stillery.orchestration.kubernetes")
    clusters = {}

    class DaskCluster:
        def __init__(self, manifest):
            self.manifest = manifest
            vars(self).update(manifest["metadata"])

        def exists(self):
            return self.name in clusters

        def create(self):
            clusters[self.name] = self.manifest

        def delete(self):
            del clusters[self.name]

    async def wait_for_scheduler(name, namespace):
        if len(clusters) > 1:
            raise TimeoutError

    monkeypatch.setattr(kubernetes, "_DaskCluster", DaskCluster)
    monkeypatch.setattr(kubernetes, "wait_for_scheduler", wait_for_scheduler)
    (file := tmp_path / "cluster.yaml").write_text(MANIFEST)
    address = kubernetes.create_cluster(file, "monday")
    assert kubernetes.create_cluster(file, "monday") == address
    with pytest.raises(kubernetes.StilleryError, match="did not start"):
        kubernetes.create_cluster(file, "tuesday")
    (name,) = clusters
    assert address == f"tls://{name}-scheduler.lifelog:8786"
    assert json.dumps(clusters[name]).count(name) == 3
    kubernetes.remove_cluster(file, "monday")
    assert not clusters


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[archives.a]\nsource = 'x'", "needs a store"),
        ("[archives.a]\nsource = 'x'\nstore = 'y'\ntimezon = 'UTC'", "Did you mean timezone"),
        ("source = 'x'\nstore = 'y'\n[archives.a]\n[archives.b]", "same store"),
        ("[archives]\nsource = 'x'", "must be a table"),
    ],
)
def test_a_wrong_settings_file_is_explained(tmp_path, monkeypatch, text, message):
    (file := tmp_path / "archives.toml").write_text(text)
    monkeypatch.setenv("STILLERY_ARCHIVES", str(file))
    with pytest.raises(UsageError, match=message):
        read_archives(DAGS / "stillery.toml")
