"""Drivers, schedulers and workers that start in an instant, as forks of one warm process.

Each reports its file operations below a folder, and waits for leave to go on. So a fault can be
placed at any step of a run, and Stillery needs no hook for it.
"""

import asyncio
import logging
import multiprocessing
import os
import socket
import sys
import traceback
from contextlib import contextmanager, suppress
from socketserver import StreamRequestHandler, ThreadingUnixStreamServer

import psutil

from faults_proxy import serving
from services import HOST, free_ports, is_listening, wait_for

_FILE_EVENTS = {"open", "os.rename", "os.link", "os.remove", "os.scandir"}
_PRELOADED = """
    faults_processes archives distributed s3fs av cv2 stillery.cli.main stillery.stages.runner
    stillery.models.extractor stillery.models.text stillery.video.sequence
    transformers.models.siglip.modeling_siglip transformers.models.auto.tokenization_auto
    transformers.models.auto.modeling_auto
""".split()

forks = multiprocessing.get_context("forkserver")


def warm_up():
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    forks.set_forkserver_preload(_PRELOADED)


@contextmanager
def watching(folder, on_step):
    class Handler(StreamRequestHandler):
        def handle(self):
            on_step(self.rfile.readline().decode().strip())

    class Server(ThreadingUnixStreamServer):
        request_queue_size = 128

    with serving(Server(str(folder / "steps"), Handler)):
        yield


class Process:
    """Its output goes to `NAME.log` in the folder."""

    def __init__(self, folder, env, name, work, *arguments):
        self.log = folder / f"{name}.log"
        self._process = forks.Process(target=_live, args=(folder, env, self.log, work, arguments))
        self._process.start()

    def is_alive(self):
        return self._process.is_alive()

    def signal(self, number):
        if self.is_alive():
            os.kill(self._process.pid, number)

    def kill(self):
        children = []
        with suppress(psutil.NoSuchProcess):
            children = psutil.Process(self._process.pid).children(True) if self.is_alive() else []
        self._process.kill()
        for child in children:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self._process.join()


class Cluster:
    def __init__(self, folder, env):
        self._where = folder, env
        (port,) = free_ports(1)
        self.address = f"tcp://{HOST}:{port}"
        self.scheduler = Process(*self._where, "scheduler", _schedule, port)
        wait_for(lambda: is_listening(port), pause=0.02)
        self.start_worker()

    def start_worker(self):
        self.worker = Process(*self._where, "worker", _work, self.address)

    def kill(self):
        self.worker.kill()
        self.scheduler.kill()


class Driver:
    """Runs one `stillery` command after another, and is started again if it was killed."""

    def __init__(self, folder, env, name):
        self._where = folder, env, name
        self.process = None

    def start(self, arguments):
        if not (self.process and self.process.is_alive()):
            self._pipe, theirs = forks.Pipe()
            self.process = Process(*self._where, _drive, theirs)
            theirs.close()
        self.process.log.write_text("")
        self._pipe.send(arguments)

    def has_ended(self, within_s=0):
        return self._pipe.poll(within_s)

    def outcome(self, within_s):
        """The exit status, `killed` or `hung`, and the output."""
        try:
            status = self._pipe.recv() if self.has_ended(within_s) else "hung"
        except (EOFError, ConnectionError):
            status = "killed"
        if isinstance(status, str):
            self.kill()
        return status, self.process.log.read_text()

    def kill(self):
        if self.process:
            self.process.kill()


def _live(folder, env, log, work, arguments):
    os.environ.update(env)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), stream)
    watched = f"{folder}/data/"

    def report(event, details):
        if event in _FILE_EVENTS and isinstance(details[0], str | os.PathLike):
            path = str(details[1] if event in {"os.rename", "os.link"} else details[0])
            if path.startswith(watched):
                with socket.socket(socket.AF_UNIX) as link:
                    link.connect(str(folder / "steps"))
                    link.sendall(f"{event} {path}\n".encode())
                    link.recv(1)

    sys.addaudithook(report)
    work(*arguments)


def _drive(pipe):
    from stillery.cli.main import main

    while True:
        sys.argv = ["stillery", *pipe.recv()]
        logging.getLogger("stillery").handlers.clear()
        try:
            main()
        except SystemExit as exit:
            status = exit.code
        except BaseException:
            traceback.print_exc()
            status = 1
        sys.stdout.flush()
        pipe.send(status)


def _schedule(port):
    from distributed import Scheduler

    _serve(Scheduler, port=port)


def _work(address):
    from distributed import Worker

    _serve(Worker, address, nthreads=2, memory_limit=0)


def _serve(kind, *arguments, **options):
    async def serve():
        private = {"host": HOST, "dashboard": False, "dashboard_address": f"{HOST}:0"}
        async with kind(*arguments, **private, **options) as server:
            await server.finished()

    asyncio.run(serve())
