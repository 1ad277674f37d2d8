"""Clusters that are mixed, change during a run, or share nothing but S3.

No GPU is used: workers are only told, through CUDA_VISIBLE_DEVICES, that they have cards.
"""

import os
import shutil
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import pytest
from distributed import Client

from archives import MORNING, comparable
from services import BIN, HOST, free_ports, is_listening, kill_tree, running, wait_for
from stillery import StilleryError, UsageError
from stillery.config.settings import Settings
from stillery.frames.tables import FRAMES, PICTURES
from stillery.ingest import shards
from stillery.runtime.cluster import Cluster
from stillery.storage.location import Location

QUIET = ["--no-dashboard", "--dashboard-address", f"{HOST}:0"]
WORKER = ["--nthreads", 1, "--no-nanny", "--memory-limit", 0, *QUIET]
CUDA_BUILD = "import stillery.runtime.survey as survey; survey.version = lambda _: '2.0'"
OTHER_VERSION = "import stillery.version; stillery.version.__version__ = '0.0.1'"
NO_STILLERY = "import sys; sys.modules['stillery'] = None"


class Site:
    """A scheduler, and workers that a test starts one by one."""

    def __init__(self, folder, stack):
        self._folder, self._stack = folder, stack
        (port,) = free_ports(1)
        self.address = f"tcp://{HOST}:{port}"
        self._start("scheduler", "--port", port, *QUIET)
        wait_for(lambda: is_listening(port))
        self._client = stack.enter_context(Client(self.address, set_as_default=False))

    def worker(self, gpus="", preload=CUDA_BUILD, threads=1):
        before = set(self._client.nthreads())
        options = [*WORKER, "--nthreads", threads, "--preload", preload]
        process = self._start("worker", self.address, *options, gpus=gpus)
        wait_for(lambda: set(self._client.nthreads()) - before)
        return process

    def wanted_workers(self, horizon):
        return self._client.sync(self._client.scheduler.adaptive_target, target_duration=horizon)

    def cluster(self, **settings):
        (self._folder / "lease").mkdir(exist_ok=True)
        settings = Settings(scheduler=self.address, **settings)
        return self._stack.enter_context(closing(Cluster(settings, Location.parse(self._folder))))

    def _start(self, *words, gpus=""):
        command, env = [BIN / "dask", *words, "--host", HOST], {"CUDA_VISIBLE_DEVICES": gpus}
        log = self._folder / "dask.log"
        return self._stack.enter_context(running(command, log, os.environ | env))


@pytest.fixture
def site(tmp_path):
    with ExitStack() as stack:
        yield Site(tmp_path, stack)


def card_tasks(count, table=FRAMES):
    """Tasks of that table, which say which card they see."""

    def card():
        import time

        time.sleep(0.1)
        return os.environ["CUDA_VISIBLE_DEVICES"]

    return [table.task(card)] * count


def test_model_tasks_go_to_gpus_and_survive_their_replacement(site):
    site.worker()
    with pytest.raises(UsageError, match="no usable GPU"):
        list(site.cluster(device="cuda").run(card_tasks(1, PICTURES)))
    gpu_workers = [site.worker("0,1"), site.worker("0,1")]
    cluster = site.cluster(device="cuda")
    assert set(cluster.run(card_tasks(12, PICTURES))) == {"0", "1"}
    assert "" in set(cluster.run(card_tasks(12)))
    assert "" in set(site.cluster().run(card_tasks(12, PICTURES)))

    results = cluster.run(card_tasks(20, PICTURES))
    cards = [next(results)]
    for worker in gpu_workers:
        kill_tree(worker)
    site.worker("7")
    cards += results
    assert (len(cards), cards[-1], "" in cards) == (20, "7", False)


def test_several_processes_feed_one_card_and_are_replaced(site, tmp_path, archive, store, run):
    def feed(mark=None):
        import time

        if mark and not mark.exists():
            mark.touch()
            os._exit(1)
        time.sleep(0.3)
        return os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"]

    worker = site.worker("3", threads=2)
    cluster = site.cluster()
    feeders = set(cluster.run([PICTURES.task(feed)] * 6))
    assert [card for pid, card in feeders if pid != worker.pid] == ["3", "3"]
    assert feeders.isdisjoint(cluster.run([PICTURES.task(feed, tmp_path / "crashed")]))
    with pytest.raises(ZeroDivisionError):
        list(cluster.run([PICTURES.task(divmod, 1, 0)]))

    archive.clip(MORNING, 20)
    run(store=tmp_path / "fed", scheduler=site.address)
    run()
    assert comparable(tmp_path / "fed") == comparable(store)


def test_the_scheduler_sees_a_backlog_and_asks_for_more_workers(site):
    site.worker()
    tasks = site.cluster().run([partial(time.sleep, shards._WANTED_S / 10)] * 4)
    with ThreadPoolExecutor() as pool:
        pool.submit(list, tasks)
        # Tasks and the autoscaler's horizon of five seconds are both cut to a tenth.
        wait_for(lambda: site.wanted_workers("0.5s") == 2, 4)


def test_a_late_worker_with_the_wrong_software_is_named(site):
    site.worker()
    for preload, message in ((OTHER_VERSION, "has Stillery 0.0.1"), (NO_STILLERY, "cannot load")):
        results = site.cluster().run(card_tasks(600))
        next(results)
        stranger = site.worker(preload=preload)
        with pytest.raises(StilleryError, match=message):
            list(results)
        kill_tree(stranger)


def test_a_worker_leaves_and_one_joins_during_extraction(site, archive, store, run):
    keys = archive.clip(MORNING, 300)
    first = site.worker()
    with ThreadPoolExecutor(1) as pool:
        report = pool.submit(run, scheduler=site.address, worker_wait_s=60)
        wait_for(lambda: report.done() or list(store.glob("staging/*/*/*.parquet")), 120, 0.005)
        kill_tree(first)
        assert not report.done()
        site.worker()
        assert report.result(timeout=180)["extracted"] == 300
    assert [row["key"] for row in comparable(store)["frames"]] == sorted(keys)


def ip(*words):
    subprocess.run(["ip", *words], check=True, timeout=30)


@pytest.fixture
def namespaces():
    """The client's, which holds the bridge, and three more. None reaches this machine's own."""
    if os.geteuid() or not shutil.which("ip"):
        pytest.skip("network namespaces need root and `ip`")
    names = [f"stillery-{uuid.uuid4().hex[:8]}" for _ in range(4)]
    with ExitStack() as stack:
        for number, name in enumerate(names, 1):
            ip("netns", "add", name)
            stack.callback(ip, "netns", "delete", name)
            kind = ["veth", "peer", "name", f"port{number}", "netns", names[0]]
            ip(
                "-n",
                name,
                "link",
                "add",
                "name",
                "eth0",
                "type",
                *kind if number > 1 else ["bridge"],
            )
            if number > 1:
                ip("-n", names[0], "link", "set", "dev", f"port{number}", "master", "eth0", "up")
            ip("-n", name, "address", "add", f"10.77.0.{number}/24", "dev", "eth0")
            for device in ("lo", "eth0"):
                ip("-n", name, "link", "set", "dev", device, "up")
        yield names


# Hides the tests' folders behind an empty one, with the model put back read-only.
PRIVATE = """set -e; model=$1 tests=$2; shift 2
cd "$model"; mount -t tmpfs private "$tests"; mkdir -p "$model" "$tests/work"
mount --no-canonicalize --bind -o ro . "$model"; cd "$tests/work"; TMPDIR=$PWD exec "$@"
"""
CLIENT = """
import sys, s3fs, services, stillery
archive, model, copy = sys.argv[1:]
services.HOST = "10.77.0.1"
services.wait_for(lambda: services.is_listening(9000))
s3 = s3fs.S3FileSystem(use_listings_cache=False)
s3.mkdir("tests")
s3.put(archive, "tests/archive", recursive=True)
places = "s3://tests/archive", "s3://tests/store"
settings = {"model": model, "scheduler": "tcp://10.77.0.2:8786"}
from distributed import Client
with Client(settings["scheduler"], timeout=90) as client:
    client.wait_for_workers(2, timeout=90)
assert (report := stillery.doctor(*places, **settings))["ok"], report
assert "cannot read the source" in str(stillery.doctor(archive, **settings))
stillery.run(*places, **settings)
s3.get("tests/store", copy, recursive=True)
"""


def test_a_cluster_that_shares_only_s3(namespaces, archive, store, run, model, tmp_path):
    archive.clip(MORNING, 40)
    home, *others = (["ip", "netns", "exec", name] for name in namespaces)
    env = os.environ | {"AWS_ENDPOINT_URL": "http://10.77.0.1:9000"}
    env = {name: value for name, value in env.items() if not name.lower().endswith("_proxy")}
    worker = ["worker", "tcp://10.77.0.2:8786", *WORKER]
    roles = [["scheduler", "--port", 8786, *QUIET], worker, worker]
    with ExitStack() as stack:
        moto = [*home, BIN / "moto_server", "-H", "10.77.0.1", "-p", 9000]
        stack.enter_context(running(moto, tmp_path / "moto.log", env))
        for number, (inside, role) in enumerate(zip(others, roles, strict=True), 2):
            private = ["unshare", "--mount", "sh", "-c", PRIVATE, "sh", model, tmp_path.parent]
            command = [*inside, *private, BIN / "dask", *role, "--host", f"10.77.0.{number}"]
            stack.enter_context(running(command, tmp_path / f"{number}.log", env))
        client = [*home, sys.executable, "-c", CLIENT, archive.root, model, tmp_path / "copy"]
        subprocess.run(client, env=env, cwd=Path(__file__).parents[1], check=True, timeout=300)
    run()
    assert comparable(tmp_path / "copy") == comparable(store)
