"""See the samples behind each score in a browser: which ones a model got wrong, and what it replied.

Open the link that it prints, which has your access token. Only this machine can reach it.
"""

import argparse
import logging
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from emobench_assets.cli.shared.parser import Parser
from emobench_assets.cli.shared.serving import listen, login_link, port_of, serve
from emobench_assets.cli.shared.tables import refresh_tables
from emobench_assets.errors import InputError
from emobench_assets.store.access_token import TOKEN_VARIABLE, access_token
from emobench_assets.store.home import Home
from emobench_assets.views.viewer_links import DEFAULT_PORT, remember_port

EXAMPLES = """
    # Until Ctrl-C
    emobench view
    emobench view --port 8080
"""

_BESIDE = "EMOBENCH_VIEWER_BESIDE"
"""For a viewer that `emobench ui` has started: that command's process, and the socket that it has opened."""

log = logging.getLogger(__name__)


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "--port",
        "-p",
        type=int,
        default=DEFAULT_PORT,
        help=f"the port to listen on (default: {DEFAULT_PORT})",
    )


def main(args: argparse.Namespace) -> int:
    parent, _, descriptor = os.environ.pop(_BESIDE, "").partition(" ")
    home = Home.open()
    listener = socket.socket(fileno=int(descriptor)) if parent else listen(args.port)
    with listener, suppress(KeyboardInterrupt):
        from emobench_assets.views.viewer.app import build_app

        token = access_token(home)
        if not parent:
            remember_port(home, port := port_of(listener))
            log.info("The viewer is at %s for %s. Ctrl-C stops it.", login_link(port, token), home.root)
        serve(
            build_app(home, refresh_tables),
            listener,
            token,
            until=lambda: parent not in ("", str(os.getppid())),
        )
    return 0


@contextmanager
def viewer_beside(home: Home, port: int, token: str) -> Iterator[int]:
    """A viewer that ends with this process, on `port` or else on any that is free. Yields the one that it has."""
    try:
        listener = listen(port)
    except InputError:
        listener = listen(0)
    with listener:
        remember_port(home, port := port_of(listener))
        beside = {"EMOBENCH_HOME": str(home.root), _BESIDE: f"{os.getpid()} {listener.fileno()}"}
        command = [sys.executable, "-m", "emobench_assets", "view"]
        environment = os.environ | beside | {TOKEN_VARIABLE: token}
        # In a session of its own, so that Ctrl-C does not stop it twice.
        viewer = subprocess.Popen(
            command, env=environment, pass_fds=[listener.fileno()], start_new_session=True
        )
    try:
        yield port
    finally:
        viewer.terminate()
