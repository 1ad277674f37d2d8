"""Let in only the person who has the printed URL, and only from the app's own pages.

A browser sends its cookies to every port of a host. So its cookie opens only the empty pages, and
data takes a key as well, which the page keeps in storage that no other port can read.
"""

import secrets
from dataclasses import dataclass, field
from functools import partial

from fastapi import Request, Response
from fastapi.responses import PlainTextResponse, RedirectResponse
from starlette.datastructures import URL, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK = "127.0.0.1"
LARGEST_BODY = 64 << 10
PAGES = ("/", "/summary", "/events", "/operations")

new_secret = partial(secrets.token_urlsafe, 32)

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
    browser_cookie: str = field(default_factory=new_secret)
    browser_key: str = field(default_factory=new_secret)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = self._own_answer(request := Request(scope))
        query = URL(query=str(request.query_params)).remove_query_params("access").query
        scope = {**scope, "query_string": query.encode()}
        await (answer or self.app)(scope, receive, send_with_headers)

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
        if request.method == "GET" and _is(request.query_params.get("token"), self.token):
            return self._welcome(request)
        # To a cookie, a page on another port of this machine is the same site.
        if headers.get("sec-fetch-site", "none") not in {"none", "same-origin"}:
            return PlainTextResponse("Paste the printed URL into the address bar.", 403)
        if not self._is_signed_in(request):
            return PlainTextResponse("Open the URL that `stillery review` printed.", 401)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > LARGEST_BODY:
            return PlainTextResponse(f"A request may have up to {LARGEST_BODY:,} bytes.", 413)
        return None

    def _is_signed_in(self, request: Request) -> bool:
        cookie, path = request.cookies.get(self._cookie), request.scope["path"]
        is_empty_page = path in {*PAGES, "/site.css"} or path.startswith("/static/")
        has_key = _is(request.query_params.get("access"), self.browser_key)
        is_browser = _is(cookie, self.browser_cookie)
        return _is(cookie, self.token) or (is_browser and (is_empty_page or has_key))

    def _welcome(self, request: Request) -> Response:
        url, cookie = request.url.remove_query_params("token"), self.token
        if _is_from_browser(request):
            url, cookie = url.replace(fragment=f"access={self.browser_key}"), self.browser_cookie
        response = RedirectResponse(url, 303)
        response.set_cookie(self._cookie, cookie, httponly=True, samesite="strict")
        return response


def _is_from_browser(request: Request) -> bool:
    """Old browsers lack the first header, but all ask for HTML by name."""
    return "sec-fetch-dest" in request.headers or "xhtml" in request.headers.get("accept", "")


def _is(given: str | None, secret: str) -> bool:
    return secrets.compare_digest((given or "").encode(), secret.encode())
