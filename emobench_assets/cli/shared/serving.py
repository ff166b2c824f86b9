"""The one way in which a command opens a port: on this machine only, and for the token's holder only."""

import socket
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING
from urllib.parse import quote

from emobench_assets.errors import InputError
from emobench_assets.views.viewer_links import HOST

if TYPE_CHECKING:
    from starlette.types import ASGIApp


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise InputError(f"Port {port} cannot be used ({error}). Choose another with --port.") from None


def port_of(listener: socket.socket) -> int:
    return int(listener.getsockname()[1])


def login_link(port: int, token: str) -> str:
    return f"http://{HOST}:{port}/?token={quote(token, safe='')}"


def serve(app: "ASGIApp", listener: socket.socket, token: str, until: Callable[[], bool]) -> None:
    """Returns once `until` holds, and raises KeyboardInterrupt after Ctrl-C."""
    import uvicorn

    from emobench_assets.views.viewer.guards import OwnerOnly

    config = uvicorn.Config(
        OwnerOnly(app, token),
        lifespan="off",
        proxy_headers=False,
        timeout_graceful_shutdown=3,
        # Below this level it would log each address, with the token.
        log_level="error",
    )
    server = uvicorn.Server(config)

    def watch() -> None:
        while not (until() or server.should_exit):
            time.sleep(0.2)
        server.should_exit = True

    threading.Thread(target=watch, daemon=True).start()
    server.run([listener])
