"""Real servers on loopback, started and stopped by the tests and by `make stack`."""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch
from urllib.request import Request, urlopen

import psutil

BIN = Path(sys.executable).parent
HOST = "127.0.0.1"
KEY, SECRET = secrets.token_hex(10), secrets.token_hex(20)


def free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in sockets]


def wait_for(condition, seconds=60, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(pause)
    return result


def is_listening(port):
    with suppress(OSError), socket.create_connection((HOST, port), 1):
        return True
    return False


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.wait()


@contextmanager
def running(command, log, env=None):
    with open(log, "ab") as output:
        process = psutil.Popen(
            [str(word) for word in command], stdout=output, stderr=output, env=env, cwd=log.parent
        )
    try:
        yield process
    finally:
        kill_tree(process)


def s3_environment(port):
    return {
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


def s3_connection(port):
    """The same access, as an Airflow connection."""
    extra = {"endpoint_url": f"http://{HOST}:{port}", "region_name": "us-east-1"}
    return {"conn_type": "aws", "login": KEY, "password": SECRET, "extra": json.dumps(extra)}


@contextmanager
def moto(folder, port):
    with running([BIN / "moto_server", "-H", HOST, "-p", port], folder / "moto.log"):
        wait_for(lambda: is_listening(port))
        yield


@contextmanager
def seaweedfs(weed, folder, port):
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin", "Read", "Write", "List", "Tagging"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    names = ["master.port", "volume.port", "filer.port"]
    names += [f"{name}.grpc" for name in [*names, "s3.port"]]
    # The S3 port is still free, and so may be drawn again.
    others = [free for free in free_ports(len(names) + 1) if free != port]
    command = [
        *(weed, "server", f"-dir={folder}", f"-ip={HOST}", f"-ip.bind={HOST}"),
        *("-master.telemetry=false", "-master.volumeSizeLimitMB=256", "-volume.max=200"),
        *("-s3", f"-s3.port={port}", "-s3.port.iceberg=0", "-s3.config=s3.json"),
        *(f"-{name}={free}" for name, free in zip(names, others, strict=False)),
    ]
    with running(command, folder / "weed.log"):
        wait_for(lambda: is_listening(port))
        yield


@contextmanager
def dask_cluster(folder, threads=2):
    (port,) = free_ports(1)
    address = f"tcp://{HOST}:{port}"
    private = ["--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"]
    scheduler = [BIN / "dask", "scheduler", "--port", port, *private]
    worker = [BIN / "dask", "worker", address, "--nthreads", threads, *private]
    with running(scheduler, folder / "scheduler.log"), running(worker, folder / "worker.log"):
        wait_for(lambda: is_listening(port))
        yield address


class Airflow:
    """An API server, a scheduler and a DAG processor."""

    def __init__(self, home, dags, **env):
        (self.port,) = free_ports(1)
        self.url = f"http://{HOST}:{self.port}"
        self.home = home
        self.env = os.environ | {
            "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
            "AIRFLOW_HOME": str(home),
            "AIRFLOW__CORE__DAGS_FOLDER": str(dags),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
            "AIRFLOW__CORE__PARALLELISM": "1",
            "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
            "AIRFLOW__SCHEDULER__USE_JOB_SCHEDULE": "False",
            "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_ALL_ADMINS": "True",
            "AIRFLOW__WORKERS__EXECUTION_API_TIMEOUT": "60",  # For busy machines.
            "AIRFLOW__API__HOST": HOST,
            "AIRFLOW__API__PORT": str(self.port),
            "AIRFLOW__API__BASE_URL": self.url,
            **env,
        }

    def call(self, path, body=None):
        with urlopen(f"{self.url}/auth/token", timeout=60) as answer:
            token = json.load(answer)["access_token"]
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        data = json.dumps(body).encode() if body else None
        with urlopen(Request(f"{self.url}/api/v2/{path}", data, headers), timeout=60) as answer:
            return json.load(answer)

    def wait_for_dags(self, *names):
        def parsed():
            return {dag["dag_id"] for dag in self.call("dags")["dags"]}

        wait_for(lambda: parsed() >= set(names), 120, pause=1)

    def run_dag(self, dag, run_id, seconds=400, **conf):
        """Trigger a run, and return the state in which it ends."""
        runs = f"dags/{dag}/dagRuns"
        self.call(runs, {"dag_run_id": run_id, "logical_date": None, "conf": conf})
        wait_for(lambda: self.call(f"{runs}/{run_id}")["end_date"], seconds, pause=1)
        return self.call(f"{runs}/{run_id}")["state"]

    def _cli(self, *arguments):
        command = [BIN / "airflow", *arguments]
        result = subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr

    @contextmanager
    def started(self):
        self._cli("db", "migrate")
        with ExitStack() as stack:
            for part in (["api-server"], ["scheduler", "--skip-serve-logs"], ["dag-processor"]):
                log = self.home / f"{part[0]}.log"
                stack.enter_context(running([BIN / "airflow", *part], log, self.env))
            wait_for(lambda: is_listening(self.port), 120)
            yield self


@contextmanager
def s3_requests():
    """Collects the size of each answer that this process gets from S3, but for Delta's."""
    from s3fs import S3FileSystem

    from stillery.storage.bulk import Bucket

    sizes, call, download = [], S3FileSystem._call_s3, Bucket.download

    def downloaded(self, *arguments):
        found = download(self, *arguments)
        sizes.append(len(found[0]) if found else 0)
        return found

    async def counted(self, method, *arguments, **options):
        answer = await call(self, method, *arguments, **options)
        sizes.append(answer["ContentLength"] if method == "get_object" else 0)
        return answer

    with (
        patch.object(S3FileSystem, "_call_s3", counted),
        patch.object(Bucket, "download", downloaded),
    ):
        yield sizes
