"""Keeps others out: every user of the machine, and every page in the owner's browser, can reach 127.0.0.1."""

import hmac
from urllib.parse import parse_qsl, quote, urlencode

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

_NO_TOKEN = (
    "This needs the token. Open the link that `emobench view` or `emobench ui` printed when it started, or send the"
    " header `Authorization: Bearer TOKEN`."
)
_FROM_ELSEWHERE = "Another site's page may link here, and do nothing else."
# Lax, since the report is a file whose links lead here.
_COOKIE_RULES = "Path=/; HttpOnly; SameSite=Lax"
_PAGE_RULES = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src data:;"
    " media-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class OwnerOnly:
    """Lets a request through only with the token, and from another site only as a link that was followed."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token
        # A browser sends a host's cookies to all of its ports. So one login serves the UI and the viewer, each token
        # needs a cookie of its own name, and the cookie does not give the token away.
        self._cookie_name, self._cookie = f"emobench-{_signed(token, 'name')[:12]}", _signed(token, "cookie")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, app = HTTPConnection(scope), self._app
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        is_login = _is_same(request.query_params.get("token", ""), self._token)
        if not (
            is_login
            or (scheme.lower() == "bearer" and _is_same(bearer.strip(), self._token))
            or _is_same(request.cookies.get(self._cookie_name, ""), self._cookie)
        ):
            app = _refusal(scope, _NO_TOKEN, 401)
        elif _is_from_elsewhere(request.headers) and not _opens_a_page(scope):
            app = _refusal(scope, _FROM_ELSEWHERE, 403)
        elif is_login:
            scope = _without_token(scope)
            send = _adding_headers(
                send, {"Set-Cookie": f"{self._cookie_name}={self._cookie}; {_COOKIE_RULES}"}
            )
            if _opens_a_page(scope):
                # Out of the address bar, from which it would be copied.
                path, query = quote(scope["path"].lstrip("/")), scope["query_string"].decode()
                app = RedirectResponse(f"/{path}?{query}".removesuffix("?"), 303)
        await app(scope, receive, send)


class PageRules:
    """Tells the browser what a page of the viewer may load, and who may load it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, _adding_headers(send, _PAGE_RULES))


def _adding_headers(send: Send, headers: dict[str, str]) -> Send:
    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            for name, value in headers.items():
                MutableHeaders(scope=message).setdefault(name, value)
        await send(message)

    return send_with_headers


def _signed(token: str, purpose: str) -> str:
    return hmac.new(token.encode(errors="replace"), purpose.encode(), "sha256").hexdigest()


def _is_same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))


def _refusal(scope: Scope, message: str, status: int) -> ASGIApp:
    if scope["type"] == "websocket":
        return WebSocketClose()
    return PlainTextResponse(message, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


def _without_token(scope: Scope) -> Scope:
    pairs = parse_qsl(scope["query_string"].decode("latin-1"), keep_blank_values=True)
    return {**scope, "query_string": urlencode([pair for pair in pairs if pair[0] != "token"]).encode()}


def _is_from_elsewhere(headers: Headers) -> bool:
    """A browser sets these two, and no page can forge them. Another port of this host is elsewhere too."""
    is_other_origin = "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")
    return is_other_origin or headers.get("sec-fetch-site", "none") not in ("same-origin", "none")


def _opens_a_page(scope: Scope) -> bool:
    """In a browser's tab, not in a frame. Dagster runs the GraphQL of any GET that does not ask for a page."""
    headers = Headers(scope=scope)
    is_page = headers.get("sec-fetch-dest") == "document" and "text/html" in headers.get("accept", "")
    return is_page and scope.get("method") == "GET"
