"""SeaweedFS on loopback, behind a proxy that delays each request."""

import os
import re
import shutil
import socket
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from socketserver import BaseRequestHandler, ThreadingTCPServer

import s3fs

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from faults_proxy import serving
from services import HOST, free_ports, s3_environment, seaweedfs

BUCKET = "bench"
LATENCY_S = 0.03
_LOCAL_WEED = Path(__file__).parents[1] / ".tools/bin/weed"
_REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) /")


def find_weed():
    weed = os.environ.get("STILLERY_TEST_WEED")
    if not (weed := weed or shutil.which("weed") or shutil.which(_LOCAL_WEED)):
        sys.exit(
            "The S3 cases need SeaweedFS. Name its program in STILLERY_TEST_WEED, or run: "
            "micromamba create -p ./.tools -c conda-forge seaweedfs"
        )
    return os.path.abspath(weed)


@contextmanager
def slow_s3(weed, folder):
    """Point this process and its children at the proxy. Yield it, and a client that bypasses it."""
    (port,) = free_ports(1)
    folder.mkdir()
    with seaweedfs(weed, folder, port), serving(_Proxy(port)) as proxy:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(s3_environment(proxy.server_address[1]))
        direct = s3fs.S3FileSystem(endpoint_url=f"http://{HOST}:{port}", use_listings_cache=False)
        direct.mkdir(BUCKET)
        yield proxy, direct


class _Proxy(ThreadingTCPServer):
    """Copies bytes without parsing them, since it shares the cores with what is timed."""

    request_queue_size = 1024

    def __init__(self, target_port):
        super().__init__((HOST, 0), _Connection)
        self.target_port, self.requests = target_port, []


class _Connection(BaseRequestHandler):
    def handle(self):
        with socket.create_connection((HOST, self.server.target_port)) as target:
            answers = threading.Thread(target=_copy, args=[target, self.request], daemon=True)
            answers.start()
            _copy(self.request, target, self.delay)
            answers.join()

    def delay(self, chunk):
        # A client waits for each answer, so a request always begins a chunk.
        if request := _REQUEST.match(chunk):
            self.server.requests.append(request[1].decode())
            time.sleep(LATENCY_S)


def _copy(source, sink, before=None):
    buffer = memoryview(bytearray(1 << 20))
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while count := source.recv_into(buffer):
            if before:
                before(buffer[:count])
            sink.sendall(buffer[:count])
    with suppress(OSError):
        sink.shutdown(socket.SHUT_RDWR)
