"""The Kubeflow pipeline: what it compiles to, and a run by the local runner."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from kfp import local

from archives import MORNING, comparable, table
from colours import REDNESS
from stillery.api import STAGES
from stillery.orchestration.kubeflow import pipeline

COMPILE = Path(__file__).parents[2] / "dags/kubeflow/compile_pipeline.py"


def test_steps_follow_each_other_retry_and_are_never_cached(tmp_path):
    output = tmp_path / "pipeline.yaml"
    subprocess.run([sys.executable, COMPILE, output, "--image", "ours", "--gpus", "2"], check=True)
    spec = yaml.safe_load(output.read_text())
    steps = spec["root"]["dag"]["tasks"]
    assert tuple(step["taskInfo"]["name"] for step in steps.values()) == STAGES
    earlier = []
    for key, step in steps.items():
        assert step.get("dependentTasks", []) == earlier
        assert step["retryPolicy"]["maxRetryCount"] == 2
        assert not step["cachingOptions"].get("enableCache")
        executor = spec["components"][step["componentRef"]["name"]]["executorLabel"]
        container = spec["deploymentSpec"]["executors"][executor]["container"]
        gpus = container.get("resources", {}).get("accelerator", {}).get("resourceCount")
        expected = (
            ("ours:cuda", "2") if step["taskInfo"]["name"] == "extract" else ("ours:cpu", None)
        )
        assert (container["image"], gpus) == expected
        earlier = [key]


@pytest.mark.filterwarnings("ignore:.*(local runner|base image)")
def test_the_pipeline_gives_the_same_tables_as_the_api(archive, store, run, options, tmp_path):
    archive.clip(MORNING, 5)
    run(features=REDNESS)
    local.init(local.SubprocessRunner(use_venv=False), pipeline_root=str(tmp_path / "steps"))
    nightly = tmp_path / "nightly"
    settings = {name: str(value) for name, value in options.items()} | {"keyframes": 5}
    settings["features"] = [REDNESS]
    pipeline("cpu", "cuda")(source=str(archive.root), store=str(nightly), settings=settings)
    assert comparable(nightly) == comparable(store)
    assert len(rows := table(nightly, "redness")) == 5 and rows == table(store, "redness")
    assert "{{" not in table(nightly, "runs")[0]["run_id"]
