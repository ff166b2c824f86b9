"""See the samples behind each score in a browser, at 127.0.0.1: clips, prompts and replies, side by side."""

import argparse
import logging
import os
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from emobench_assets.errors import InputError
from emobench_assets.report.viewer_links import DEFAULT_PORT, HOST, remember_port
from emobench_assets.store.home import Home

if TYPE_CHECKING:
    import uvicorn

_BESIDE = "EMOBENCH_VIEWER_BESIDE"
"""For a viewer that `emobench ui` has started: that command's process, and the socket that it has opened."""

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", "-p", type=int, default=DEFAULT_PORT, help="default: %(default)s")


def main(args: argparse.Namespace) -> int:
    parent, _, descriptor = os.environ.pop(_BESIDE, "").partition(" ")
    home = Home.open()
    listener = socket.socket(fileno=int(descriptor)) if parent else listen(args.port)
    with listener, suppress(KeyboardInterrupt):
        import uvicorn

        from emobench_assets.viewer.app import build_app

        options = {"lifespan": "off", "ws": "none", "proxy_headers": False, "timeout_graceful_shutdown": 3}
        server = uvicorn.Server(uvicorn.Config(build_app(home, refresh), log_level="error", **options))  # type: ignore[arg-type]
        if parent:
            threading.Thread(target=_stop_with, args=(int(parent), server), daemon=True).start()
        else:
            remember_port(home, port := listener.getsockname()[1])
            log.info("The viewer is at http://%s:%d for %s. Ctrl-C stops it.", HOST, port, home.root)
        server.run([listener])
    return 0


def listen(port: int) -> socket.socket:
    try:
        return socket.create_server((HOST, port))
    except (OSError, OverflowError) as error:
        raise InputError(f"Port {port} cannot be used ({error}). Choose another with --port.") from None


def start_beside(home: Home, port: int) -> int:
    """A viewer that ends with this process, on `port` or else on any that is free. Returns the one that it has."""
    try:
        listener = listen(port)
    except InputError:
        listener = listen(0)
    with listener:
        port = listener.getsockname()[1]
        remember_port(home, port)
        beside = {"EMOBENCH_HOME": str(home.root), _BESIDE: f"{os.getpid()} {listener.fileno()}"}
        command = [sys.executable, "-m", "emobench_assets", "view"]
        subprocess.Popen(command, env=os.environ | beside, pass_fds=[listener.fileno()])
    return int(port)


def _stop_with(parent: int, server: "uvicorn.Server") -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    server.should_exit = True


def refresh(home: Home) -> None:
    from emobench_assets.defs import without_runs
    from emobench_assets.defs.instance import open_instance

    with open_instance(home) as instance:
        without_runs.refresh(home, instance)
