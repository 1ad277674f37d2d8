"""An HTTP proxy on loopback that spoils the requests that it is told to."""

import socket
import threading
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from services import HOST

ERRORS = {"500": "InternalError", "503": "SlowDown", "403": "AccessDenied"}
_NOT_PASSED_ON = {"expect", "connection", "transfer-encoding"}


@contextmanager
def serving(server):
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
    try:
        yield server
    finally:
        server.shutdown()
        server.server_close()


@contextmanager
def proxy(target_port, decide):
    """Yield the proxy's port.

    `decide` is given a line such as `PUT /bucket/key if-none-match`. It answers with None, one of
    `ERRORS`, `cut`, `cut after`, `500 after`, `truncate` or `unconditional`.
    """
    with serving(_Server((HOST, 0), _Handler)) as server:
        server.target_port, server.decide = target_port, decide
        yield server.server_port


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        self.target = HTTPConnection(HOST, self.server.target_port, timeout=60)
        with suppress(OSError, HTTPException):  # Clients are killed.
            super().handle()
        self.target.close()

    def pass_on(self):
        body = self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
        if len(body) < length:
            raise ConnectionError
        condition = " if-none-match" if "If-None-Match" in self.headers else ""
        fault = self.server.decide(f"{self.command} {unquote(self.path)}{condition}")
        if fault in ERRORS:
            return self.refuse(fault)
        if fault == "cut":
            return self.cut()
        if fault == "unconditional":
            # The condition is signed and cannot be left out, so only the answer is made up.
            return self.answer(200, [("ETag", '"0"')], b"")
        self.target.request(self.command, self.path, body, dict(_passed_on(self.headers.items())))
        answer = self.target.getresponse()
        data = answer.read()
        if fault == "cut after":
            return self.cut()
        if fault == "500 after":
            return self.refuse("500")
        return self.answer(answer.status, answer.getheaders(), data, fault == "truncate")

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = pass_on

    def answer(self, status, headers, data, is_truncated=False):
        headers = {name.lower(): value for name, value in _passed_on(headers)}
        self.send_response_only(status)
        for name, value in ({"content-length": len(data)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data[: len(data) // 2] if is_truncated else data)
        if is_truncated:
            self.cut()

    def refuse(self, status):
        error = f"<Error><Code>{ERRORS[status]}</Code><Message>{ERRORS[status]}</Message></Error>"
        self.answer(int(status), [("Content-Type", "application/xml")], error.encode())

    def cut(self):
        self.close_connection = True
        self.connection.shutdown(socket.SHUT_RDWR)


def _passed_on(headers):
    return [(name, value) for name, value in headers if name.lower() not in _NOT_PASSED_ON]
