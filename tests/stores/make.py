"""Write the fixture of the current store format, from generated media. Never replace an old one.

Usage: PYTHONPATH=tests python tests/stores/make.py
"""

import shutil
import tempfile
from datetime import timedelta
from pathlib import Path

import stillery
from archives import BLUE, GREEN, MORNING, Archive, save_tiny_model
from stillery.engine.store import FORMAT, Store
from stillery.events.editing import rename_event
from videos import joined_shots, write_video

DAY = timedelta(days=1)
ZONES = {"nights": {"hours": "22-06"}}


def make_archive(folder):
    archive = Archive(folder)
    archive.clip(MORNING, 4, owner="ann/")
    archive.clip(MORNING + DAY, 4, BLUE, "ann/")
    archive.clip(MORNING, 2, GREEN, "bo/")
    archive.clip(MORNING + timedelta(hours=15), 1, GREEN, "bo/")
    tags = {"creation_time": "2015-04-03T12:00:00Z"}
    write_video(folder / "bo/film.mp4", joined_shots([30, 30]), metadata=tags, sound=True)
    archive.write("bo/film.srt", "1\n00:00:00,200 --> 00:00:01,000\nGood morning\n")
    archive.write("bo/broken.jpg", b"no picture")
    archive.write("ann/diary.csv", "start,end,place\n2015-04-01 07:00,2015-04-01 09:00,Office\n")
    return archive


def make_store(scratch):
    source, store = make_archive(scratch / "archive").root, scratch / "store"
    settings = {"model": save_tiny_model(scratch / "model"), "private_zones": ZONES}
    stillery.run(source, store, **settings)
    stillery.forget(store, key="bo/2015/04/01/080030.jpg", yes=True)
    stillery.train(store, name="colours", describe={"red": "red", "blue": "blue"})
    (first,) = stillery.events(store, "2015-04-01", owner="ann")
    rename_event(Store.open(store).published(), first["event_id"], "Desk work")
    stillery.run(source, store, **settings)
    # These name the host.
    shutil.rmtree(store / "lease")
    (store / "metrics.prom").unlink()
    return store


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        target = Path(__file__).with_name(f"format-{FORMAT}")
        shutil.make_archive(str(target), "zip", make_store(Path(scratch)))
