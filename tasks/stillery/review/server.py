"""Put the app together, and serve it on this machine only."""

import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles

from stillery.errors import StilleryError, UsageError
from stillery.pages.render import render
from stillery.review import browsing, events, media, summaries
from stillery.review.access import LOOPBACK, PAGES, AccessCheck, new_secret
from stillery.review.reviewed import Reviewed

_STATIC = Path(__file__).with_name("static")
_LAST_PORT = 65_535
# A paused video keeps its response open for good.
_SHUTDOWN_S = 2


def serve(reviewed: Reviewed, port: int, on_ready: Callable[[str], object]) -> None:
    reviewed.check()
    with _listening(port) as listener:
        port, token = listener.getsockname()[1], new_secret()
        config = uvicorn.Config(
            AccessCheck(_app(reviewed), port, token),
            # An access log would hold the token, and what people search for.
            access_log=False,
            log_config=None,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_S,
        )
        on_ready(f"http://{LOOPBACK}:{port}/?token={token}")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _listening(port: int) -> socket.socket:
    if not 0 <= port <= _LAST_PORT:
        raise UsageError(f"The port must be from 1 to {_LAST_PORT}, or 0 for any that is free.")
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise UsageError(f"Cannot listen on port {port}: {error.strerror}.") from error


def _app(reviewed: Reviewed) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.reviewed = reviewed
    for part in (browsing, summaries, events, media):
        app.include_router(part.router)
    for page in PAGES:
        app.get(page)(lambda: FileResponse(_STATIC / "index.html"))
    app.get("/site.css")(lambda: Response(render("style.css"), media_type="text/css"))
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.exception_handler(StilleryError)(_failed)
    app.exception_handler(RequestValidationError)(_malformed)
    return app


def _failed(_: Request, error: StilleryError) -> Response:
    return PlainTextResponse(str(error), 400 if isinstance(error, UsageError) else 500)


def _malformed(_: Request, error: RequestValidationError) -> Response:
    problems = (f"{problem['loc'][-1]}: {problem['msg']}." for problem in error.errors())
    return PlainTextResponse("\n".join(problems), 400)
