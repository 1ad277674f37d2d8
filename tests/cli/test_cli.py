import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import torch

from archives import MORNING, by_key, cli, counts


def test_run_status_and_events_on_the_embedded_cluster(archive, store, model):
    keys = archive.clip(MORNING, 4)
    archive.write("bad\x1b[31m.jpg", "text")
    result = cli("run", archive.root, "--store", store, "--model", model, "--json")
    assert result.returncode == 0, result.stderr
    assert counts(json.loads(result.stdout)) == (4, 0, 0, 1)
    assert "extract: 5/5 files" in result.stderr
    assert "\x1b" not in result.stderr

    assert json.loads(cli("status", store, "--json").stdout)["counts"]["frames"] == 4
    assert "bad\\x1b[31m.jpg: not a picture" in cli("status", store).stdout
    (event,) = json.loads(cli("events", store, "--day", "2015/4/1", "--json").stdout)
    assert event["keys"] == keys
    assert "2015-04-01  08:00-08:01" in cli("events", store).stdout
    assert cli("events", store, "--day", "01/04/2015").returncode == 2

    lines = cli("run", archive.root, "--store", store, "--model", model).stdout.splitlines()
    assert lines[0] == "0 extracted, 4 unchanged, 0 removed, 1 failed."
    assert lines[-1] == f"Open {store}/site/index.html"


def test_a_terminal_gets_a_progress_bar(archive, store, model, scheduler):
    archive.clip(MORNING, 4)
    command = [sys.executable, "-m", "stillery", "run", archive.root, "--store", store]
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [*command, "--model", model, "--scheduler", scheduler],
        stderr=theirs,
        env=os.environ | {"TERM": "xterm", "COLUMNS": "120"},
    )
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            shown += chunk
    assert process.wait() == 0
    assert "━" in shown.decode()
    assert "/s, 0:00:00 left" in shown.decode()


def test_flags_beat_the_environment_which_beats_the_file(
    archive, store, model, scheduler, tmp_path
):
    (key,) = archive.clip(MORNING, 1)
    config = tmp_path / "settings.toml"
    config.write_text(f"model = '{model}'\nowner = 'file'\ntimezone = 'UTC'\nscheduler = 'x'\n")
    env = os.environ | {"STILLERY_TIMEZONE": "asia/kolkata", "STILLERY_OWNER": "env"}
    flags = ("--config", config, "--owner", "flag", "--scheduler", scheduler)
    assert cli("run", archive.root, "--store", store, *flags, env=env).returncode == 0
    frame = by_key(store)[key]
    assert (frame["owner"], f"{frame['utc_time']:%H:%M}") == ("flag", "02:30")


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("timezon = 'UTC'", "Did you mean timezone"),
        ("timezone = 'Europe/Dublni'", "Europe/Dublin"),
        ("keyframes = 0", "keyframes"),
        ("device = 'tpu'", "device"),
        ("model = './nowhere'", "does not exist"),
        ("not toml", "line 1"),
    ],
)
def test_wrong_settings_exit_with_2(archive, store, tmp_path, config, message):
    archive.clip(MORNING, 1)
    (path := tmp_path / "settings.toml").write_text(config)
    result = cli("run", archive.root, "--store", store, "--config", path, "--json")
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_questions_for_a_gpu_uses_one_or_says_there_is_none(archive, store, model, scheduler):
    archive.clip(MORNING, 1)
    flags = ("--model", model, "--scheduler", scheduler, "--device", "cuda")
    result = cli("run", archive.root, "--store", store, *flags)
    expected = (0, False) if torch.cuda.is_available() else (2, True)
    assert (result.returncode, "no usable GPU" in result.stderr) == expected


def test_a_missing_store_or_source_is_named(store, tmp_path):
    assert "no store at" in cli("status", store).stderr
    result = cli("run", tmp_path / "nowhere", "--store", store)
    assert result.returncode == 1
    assert "nowhere" in result.stderr


def test_help_and_queries_import_no_torch(archive, store, run):
    archive.clip(MORNING, 1)
    run()
    for arguments in (["--help"], ["status", store], ["events", store]):
        imports = cli(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        assert "stillery.api" in imports
        assert " torch\n" not in imports


def test_the_settings_page_is_current():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    assert cli("settings").stdout in page
