"""What trials need, one after another: an archive, stores, a cluster and undisturbed runs."""

import hashlib
import os
import shutil
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import timedelta

import stillery
from archives import BLUE, GREEN, MORNING, RED, Archive, encode, picture
from faults_processes import Cluster, Driver, watching
from faults_proxy import proxy
from faults_tables import tables
from services import s3_environment
from stillery.engine.store import Store
from stillery.ingest.listing import list_entries
from stillery.storage.location import Location
from stillery.support.threads import ahead
from videos import joined_shots, write_video

BUCKET = "faults"
RUN_LIMIT_S = 240
_DIARY = "start,end,place\n2015-04-01 08:00,2015-04-01 09:00,Home\n"


def two_nights(folder):
    """The archive's files on one night, and on the next."""
    archive, day = Archive(folder), timedelta(days=1)
    first = archive.clip(MORNING, 8, RED, "ann/")
    archive.clip(MORNING + day, 6, GREEN, "ann/")
    bob = archive.clip(MORNING + day, 6, BLUE, "bob/")
    archive.write("ann/diary.csv", _DIARY)
    write_video(folder / "bob/VID_20150402_120000.mp4", joined_shots([20, 20]))
    earlier = files_of(Location.parse(folder))

    archive.clip(MORNING + 2 * day, 8, RED, "ann/")
    archive.clip(MORNING + day + timedelta(hours=6), 4, GREEN, "bob/")
    write_video(folder / "ann/VID_20150403_120000.mp4", joined_shots([20, 20], seed=5))
    archive.write(first[0], encode(picture("retouched")))
    archive.move(first[1], "ann/2015/04/03/100000.jpg")
    archive.remove(bob[2])
    archive.write("ann/diary.csv", f"{_DIARY}2015-04-03 08:00,2015-04-03 09:00,Work\n")
    return earlier, files_of(Location.parse(folder))


def files_of(place):
    names = place.names()
    return dict(zip(names, ahead(place.read, names), strict=True))


def view(store):
    """The number of the run that a reader sees, and what it sees. Each is read at one moment."""
    if not Store.is_at(str(store)):
        return 0, None
    status = stillery.status(str(store))
    events = stillery.events(str(store))
    if not (run := status.pop("last_run")) and not events:
        return 0, None
    if Store(store).runs().num_rows != (run or {}).get("number"):
        return view(store)
    return run["number"], status | {"events": events}


@dataclass(frozen=True)
class Clean:
    """An undisturbed run, from the store's `files`."""

    files: dict
    before: tuple
    after: tuple
    tables: dict
    steps: list


class Lane(ExitStack):
    def __init__(self, folder, model, nights, s3_port, has_small_disk):
        super().__init__()
        self.folder, self._model, (self._earlier, self.archive) = folder, model, nights
        self.on_step = lambda step: None
        self._cleans = {}
        (data := folder / "data").mkdir(parents=True)
        if has_small_disk:
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", data], check=True)
            self.callback(subprocess.run, ["umount", "--lazy", data])
        self.roots = {
            "disk": Location.parse(data),
            "s3": Location.parse(f"s3://{BUCKET}/{folder.name}"),
        }
        self.enter_context(watching(folder, lambda step: self.on_step(step)))
        port = self.enter_context(proxy(s3_port, lambda step: self.on_step(step)))
        self._env = s3_environment(port) | {"AWS_MAX_ATTEMPTS": "3"}
        self.cluster = Cluster(folder, self._env)
        self.driver, self.rival = (Driver(folder, self._env, name) for name in ("driver", "rival"))
        for kill in (lambda: self.cluster.kill(), self.driver.kill, self.rival.kill):
            self.callback(kill)

    def restart_cluster(self):
        self.cluster.kill()
        self.cluster = Cluster(self.folder, self._env)

    def command(self, place):
        source, store = (str(self.roots[place] / name) for name in ("archive", "store"))
        flags = ("--model", self._model, "--scheduler", self.cluster.address)
        return ["run", source, "--store", store, *flags]

    def run(self, place):
        self.driver.start(self.command(place))
        status, output = self.driver.outcome(RUN_LIMIT_S)
        assert status == 0, f"an undisturbed run ended with {status}:\n{output}"

    def clean(self, place, is_first_night):
        if (place, is_first_night) not in self._cleans:
            source, store = (self.roots[place] / name for name in ("archive", "store"))
            self.reset(store, {})
            if not is_first_night:
                self.reset(source, self._earlier)
                self.run(place)
            self.reset(source, self.archive)
            files, before, steps = files_of(store), view(store), []
            self.on_step = steps.append
            self.run(place)
            self.on_step = lambda step: None
            self._cleans[place, is_first_night] = Clean(
                files, before, view(store), tables(store), steps
            )
        return self._cleans[place, is_first_night]

    def reset(self, place, files):
        """Make a place hold just these files."""
        if place.is_local:
            shutil.rmtree(place.root, ignore_errors=True)
            self.put(place, files)
            return
        held = {key: token.partition("-")[2] for key, _, token, *_ in list_entries(place, [])}
        if spare := [place.path(name) for name in held.keys() - files.keys()]:
            place.fs.rm(spare)
        self.put(
            place, {name: data for name, data in files.items() if held.get(name) != _md5(data)}
        )

    def put(self, place, files):
        """A file's change token depends on its content alone, on disk as in a bucket."""

        def put_one(name):
            place.write(name, files[name])
            if place.is_local:
                os.utime(place.path(name), (1_500_000_000 + int(_md5(files[name])[:6], 16),) * 2)

        list(ahead(put_one, files, 4))


def _md5(data):
    return hashlib.md5(data).hexdigest()
