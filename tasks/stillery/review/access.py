"""Let in only the person who has the printed URL, and only from the app's own pages."""

import secrets
from dataclasses import dataclass

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK = "127.0.0.1"
LARGEST_BODY = 64 << 10

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        "media-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True, repr=False)
class AccessCheck:
    app: ASGIApp
    port: int
    token: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._own_answer(Request(scope)) or self.app)(scope, receive, send_with_headers)

    @property
    def _cookie(self) -> str:
        """Browsers share cookies between ports, and two apps may be open at once."""
        return f"stillery-{self.port}"

    def _own_answer(self, request: Request) -> Response | None:
        headers, host = request.headers, request.headers.get("host")
        if host not in {f"{LOOPBACK}:{self.port}", f"localhost:{self.port}"}:
            return PlainTextResponse("This host name is not served.", 403)
        if headers.get("origin", f"http://{host}") != f"http://{host}":
            return PlainTextResponse("Requests from other sites are refused.", 403)
        if request.method == "GET" and self._is_token(request.query_params.get("token", "")):
            return self._welcome(request)
        # To a cookie, a page on another port of this machine is the same site.
        if headers.get("sec-fetch-site", "none") not in {"none", "same-origin"}:
            return PlainTextResponse("Paste the printed URL into the address bar.", 403)
        if not self._is_token(request.cookies.get(self._cookie, "")):
            return PlainTextResponse("Open the URL that `stillery review` printed.", 401)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > LARGEST_BODY:
            return PlainTextResponse(f"A request may have up to {LARGEST_BODY:,} bytes.", 413)
        return None

    def _is_token(self, given: str) -> bool:
        return secrets.compare_digest(given.encode(), self.token.encode())

    def _welcome(self, request: Request) -> Response:
        response = RedirectResponse(request.url.remove_query_params("token"), 303)
        response.set_cookie(self._cookie, self.token, httponly=True, samesite="strict")
        return response
