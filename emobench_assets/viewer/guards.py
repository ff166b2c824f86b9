"""Keeps other sites out: any page in the user's browser can send requests to 127.0.0.1."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src data:;"
    " media-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class OwnPagesOnly:
    """Refuses another site's writes, and tells the browser what a page may load and who may load it."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        app = self._app
        if scope["method"] not in ("GET", "HEAD") and _is_from_elsewhere(Headers(scope=scope)):
            app = PlainTextResponse("Only the viewer's own pages may change anything.", 403)
        await app(scope, receive, send_with_headers)


def _is_from_elsewhere(headers: Headers) -> bool:
    """A browser sends at least one of the two with every write, and no page can forge them."""
    own = f"http://{headers.get('host')}"
    return headers.get("origin", own) != own or headers.get("sec-fetch-site", "same-origin") != "same-origin"
