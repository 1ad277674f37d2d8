"""JSON logs, metrics and the doctor."""

import json
import os

import pytest
from prometheus_client.parser import text_string_to_metric_families

import stillery
from archives import MORNING, cli, files_in
from stillery import StilleryError, UsageError
from stillery.storage.location import Location

LAST_SUCCESS = "stillery_last_success_timestamp_seconds"


def metrics(file):
    return {
        sample.labels.get("kind") or sample.labels.get("stage") or sample.name: sample.value
        for family in text_string_to_metric_families(file.read_text())
        for sample in family.samples
    }


def failed(report):
    assert all(bool(check["remedy"]) != check["ok"] for check in report["checks"])
    return [check["name"] for check in report["checks"] if not check["ok"]]


def test_metrics_follow_success_and_failure(archive, store, run, tmp_path, caplog):
    archive.clip(MORNING, 3)
    report = run(metrics_file=(file := tmp_path / "node/stillery.prom"))
    good = metrics(file)
    assert (good["stillery_run_success"], good["extracted"], good["backlog"]) == (1, 3, 0)
    assert good["extract"] == report["seconds"]["extract"]

    run(metrics_file=file / "below-a-file")
    assert "Could not write the metrics" in caplog.text
    assert metrics(store / "metrics.prom")["unchanged"] == 3

    with pytest.raises(StilleryError):
        run(source=tmp_path / "missing", metrics_file=file)
    assert metrics(file)[LAST_SUCCESS] == good[LAST_SUCCESS] > 0
    for bad in (file, store / "metrics.prom"):
        assert metrics(bad)["stillery_run_success"] == 0
    with pytest.raises(UsageError, match="never written"):
        run(metrics_file=archive.root / "a.prom")


def test_a_run_that_finds_the_store_taken_leaves_it_alone(archive, store, run, options, tmp_path):
    archive.clip(MORNING, 1)
    stillery.run_stage("plan", "night", archive.root, store, **options)
    before = files_in(store)
    with pytest.raises(StilleryError, match="is using this store"):
        run(metrics_file=tmp_path / "a.prom")
    assert files_in(store) == before
    assert metrics(tmp_path / "a.prom")["stillery_run_success"] == 0


def test_json_logs_name_the_run_and_stage_of_an_error(archive, store, model):
    archive.clip(MORNING, 1)
    flags = ("--store", store, "--model", model, "--device", "cuda", "--log-format", "json")
    result = cli("run", archive.root, *flags, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
    lines = [json.loads(line) for line in result.stderr.splitlines()]
    assert {line["run_id"] for line in lines} == {lines[0]["run_id"]}
    assert (result.returncode, lines[-1]["level"], lines[-1]["stage"]) == (2, "error", "extract")
    assert "no usable GPU" in lines[-1]["message"]


@pytest.mark.parametrize(
    ("flags", "env"), [(["--log-format=json"], {}), ([], {"STILLERY_LOG_FORMAT": "json"})]
)
def test_a_wrong_flag_is_logged_as_json(flags, env):
    result = cli("status", "--wrong", *flags, env=os.environ | env)
    assert (result.returncode, json.loads(result.stderr)["level"]) == (2, "error")


def test_the_doctor_passes_a_sound_setup_and_leaves_nothing(archive, tmp_path, options):
    archive.clip(MORNING, 1)
    before = set(tmp_path.rglob("*"))
    report = stillery.doctor(archive.root, tmp_path / "new/store", **options)
    assert (report["ok"], failed(report), len(report["checks"])) == (True, [], 7)
    assert set(tmp_path.rglob("*")) == before
    assert failed(stillery.doctor(archive.root, archive.root / "store", **options)) == ["store"]


def test_the_doctor_notices_ignored_conditions(bucket, s3, options, monkeypatch):
    assert failed(stillery.doctor(store=bucket, **options)) == []
    monkeypatch.setattr(Location, "create", lambda self, *file: self.write(*file) or True)
    assert failed(stillery.doctor(store=bucket, **options)) == ["conditional writes"]
    assert not s3.find(bucket)


def test_the_doctor_reports_every_fault_and_exits_with_1(store, tmp_path):
    store.mkdir()
    (store / "stillery.json").write_text('{"format": 99}')
    flags = ("--store", store, "--model", tmp_path / "no", "--scheduler", "tls://127.0.0.1:1")
    result = cli("doctor", tmp_path / "missing", *flags, "--json")
    assert result.returncode == 1
    assert failed(json.loads(result.stdout)) == ["source", "store", "model", "cluster"]
