"""Passwords, keys and signatures are written nowhere, and a local store is its owner's alone."""

import json
import os
import subprocess
import sys
import traceback
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import services
import stillery
from archives import MORNING
from faults_proxy import serving
from services import HOST
from stillery import StilleryError, UsageError
from stillery.engine.store import FOLDERS, Store
from stillery.errors import without_secrets
from stillery.storage.location import Location

SECRET = "s3cr3tS3CR3Ts3cr3t"


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("at https://ann:p@ss@host/a.csv now", "at https://host/a.csv now"),
        ("ftp://ann:pa/ss+@host/a", "ftp://host/a"),
        ("https://token@host:8/a", "https://host:8/a"),
        ("'https://host/a?X-Amz-Signature=f00&b=/'", "'https://host/a'"),
        ("tcp://ann:pw@host:1: bad address 'ann:pw@host:1'", "tcp://host:1: bad address 'host:1'"),
        (f"Bearer hf_{'aB3' * 12}.", "Bearer ***."),
        *((same, same) for same in ("s3://bucket/ann@home/why?.jpg", "http://host:80/a@b 8:30@x")),
    ],
)
def test_what_is_taken_out(text, safe):
    assert without_secrets(text) == str(StilleryError(text)) == safe


@pytest.mark.parametrize("name", ["AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "HF_TOKEN"])
def test_keys_from_the_environment_are_taken_out(monkeypatch, name):
    monkeypatch.setenv(name, SECRET)
    assert str(StilleryError(f"bad header {SECRET!r}")) == "bad header '***'"


@given(st.text("ab@:%!$ é", max_size=6), st.text("ab&=/?%@ ", max_size=6))
def test_a_location_prints_no_secret(password, query):
    location = Location.parse(f"https://ann:{password}{SECRET}@host/a.csv?{query}{SECRET}")
    assert str(location) == "https://host/a.csv"
    assert SECRET not in repr(location)


def test_keys_in_a_buckets_url_are_refused_unquoted(store):
    with pytest.raises(UsageError, match="AWS_SECRET_ACCESS_KEY") as refusal:
        stillery.run(f"s3://KEY:{SECRET}/x@bucket/photos", store)
    assert SECRET not in str(refusal.value)


@pytest.fixture
def signed_url(tmp_path):
    (folder := tmp_path / "served").mkdir()
    (folder / "diary.csv").write_text("date,place\n2015-04-01,Home\n")

    class Handler(SimpleHTTPRequestHandler):
        def end_headers(self):
            self.send_header("ETag", '"1"')
            super().end_headers()

        def log_message(self, *_):
            pass

    with serving(ThreadingHTTPServer((HOST, 0), partial(Handler, directory=folder))) as server:
        yield lambda name: f"http://ann:{SECRET}@{HOST}:{server.server_port}/{name}?sig={SECRET}"


def test_a_failed_read_quotes_no_secret(signed_url):
    folder, name = Location.parse(signed_url("gone.csv")).split()
    with pytest.raises(FileNotFoundError) as failure:
        folder.read(name)
    assert SECRET not in "".join(traceback.format_exception(failure.value))


def test_a_store_holds_no_secret(archive, store, run, bucket, s3, signed_url, tmp_path, caplog):
    caplog.set_level("INFO", "stillery")
    archive.clip(MORNING, 2)
    metrics = tmp_path / "run.prom"
    report = run(archive.upload(s3, bucket), logs=signed_url("diary.csv"), metrics_file=metrics)
    assert stillery.status(store)["counts"]["logs"] == 1
    assert stillery.status(store)["problems"] == []
    files = [path for path in [metrics, *store.rglob("*")] if path.is_file()]
    decoded = [pq.read_table(path).to_pylist() for path in files if path.suffix == ".parquet"]
    everything = repr([report, caplog.text, decoded]).encode()
    everything += b"".join(path.read_bytes() for path in files)
    assert b"/diary.csv" in everything
    assert SECRET.encode() not in everything
    assert services.SECRET.encode() not in everything


def test_a_schedulers_password_is_in_no_error(store, model, monkeypatch):
    monkeypatch.setattr("stillery.commands.doctor._CONNECT_TIMEOUT_S", 0.2)
    report = stillery.doctor(model=model, scheduler=f"tcp://ann:{SECRET}@{HOST}:1")
    assert not report["ok"]
    assert SECRET not in json.dumps(report)


@pytest.mark.parametrize("as_json", [False, True])
def test_logs_and_tracebacks_hold_no_secret(as_json):
    program = f"""
import logging, os
from stillery.cli.logs import start_logging
start_logging({as_json})
error = ValueError(os.environ["URL"])
logging.getLogger("library").error("with %s", os.environ["HF_TOKEN"], exc_info=error)
raise RuntimeError("unexpected") from error
"""
    env = os.environ | {"HF_TOKEN": SECRET, "URL": f"https://ann:pw{SECRET[:8]}@host/a"}
    output = subprocess.run([sys.executable, "-c", program], env=env, capture_output=True).stderr
    assert output.count(b"ValueError: https://host/a") == 2
    assert SECRET[:8].encode() not in output


def is_private(path):
    return not path.stat().st_mode & 0o077


@pytest.mark.parametrize("existed", [False, True])
def test_a_store_is_its_owners_alone(store, existed):
    if existed:
        store.mkdir()
        store.chmod(0o755)
    Store.open_or_create(Location.parse(store))
    assert is_private(store)


def test_a_shared_folder_keeps_its_mode_and_the_stores_parts_are_closed(store):
    store.mkdir()
    store.chmod(0o755)
    (store / "notes.txt").touch()
    Store.open_or_create(location := Location.parse(store))
    (location / "work").clear()
    Store.open_or_create(location)
    assert not is_private(store)
    assert all(is_private(store / name) for name in FOLDERS)
