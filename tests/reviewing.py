"""A small archive, and the review app serving its store as a user starts it."""

import json
import sys
from contextlib import contextmanager
from datetime import timedelta
from subprocess import PIPE, Popen
from types import SimpleNamespace

import httpx

from archives import BLUE, GREEN, MORNING, RED, Archive
from videos import joined_shots, write_video

MARKUP = "<img src=x onerror=alert(1)>"


def make_archive(folder):
    """Ann has two events on a Wednesday and one the day after; Bob has videos and a bad file."""
    archive = Archive(folder)
    archive.clip(MORNING, 30, RED, "ann/")
    archive.clip(MORNING + timedelta(hours=3), 30, GREEN, "ann/")
    archive.clip(MORNING + timedelta(days=1), 12, BLUE, "ann/")
    archive.photo(f"bob/{MARKUP}.jpg", taken=MORNING - timedelta(days=2))
    archive.write(f"bob/{MARKUP}-bad.jpg", "text")
    write_video(folder / "bob/VID_20150329_120000.mp4", joined_shots([50, 50]))
    write_video(folder / "bob/VID_20150328_120000.avi", joined_shots([30], 5), codec="mpeg4")
    return archive


@contextmanager
def serving(store, log, *flags):
    command = [sys.executable, "-m", "stillery", "review", store, "--json", *flags]
    with log.open("ab") as errors, Popen(command, stdout=PIPE, stderr=errors) as process:
        try:
            line = process.stdout.readline()
            assert line, log.read_text()
            yield json.loads(line)["url"]
        finally:
            process.terminate()


@contextmanager
def signed_in(store, log, *flags):
    with serving(store, log, *flags) as printed:
        url = httpx.URL(printed)
        root = f"http://{url.host}:{url.port}"
        with httpx.Client(base_url=root, timeout=120, trust_env=False) as client:
            client.get(url)
            yield SimpleNamespace(client=client, url=url, root=root, store=store)
    assert url.params["token"] not in log.read_text()
    assert "Traceback" not in log.read_text()


def ask(app, path, **body):
    response = app.client.post(f"/api/{path}", json=body)
    assert response.status_code == 200, response.text
    return response.json()
