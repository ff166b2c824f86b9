"""Start Dagster's web server and daemon on this home, at 127.0.0.1, and the viewer on the next port.

Schedules and sensors run while it does.
"""

import argparse
import logging
import os
import sys

from emobench_assets.cli.view import listen, start_beside
from emobench_assets.report.viewer_links import HOST

# Dagster warns of its own command, and at each tick of an argument that it passes to itself.
_DAGSTERS_OWN_WARNINGS = "ignore:Function `dev_command`,ignore:Parameter `owners`"

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", "-p", type=int, default=3000, help="default: %(default)s")
    parser.add_argument("--verbose", "-v", action="store_true", help="show Dagster's log")


def main(args: argparse.Namespace) -> int:
    from emobench_assets.cli.shared.engine import open_engine
    from emobench_assets.defs.build import build_definitions
    from emobench_assets.defs.instance import prepare_instance
    from emobench_assets.defs.partitions import register_partitions
    from emobench_assets.settings import load_settings
    from emobench_assets.store.home import Home

    listen(args.port).close()
    home = Home.open(create=True)
    # Bad settings are better named here than in a page that fails to load.
    build_definitions(home)
    if load_settings(home).cluster:
        from emobench_assets.defs.cluster.broker import Broker

        Broker.of(home)
    with open_engine(home) as engine:
        register_partitions(engine.instance, home, load_settings(home))
        log.info("Starting the UI at http://%s:%d for %s. Ctrl-C stops it.", HOST, args.port, home.root)
    log.info("The viewer is at http://%s:%d.", HOST, start_beside(home, args.port and args.port + 1))
    level = "info" if args.verbose else "error"
    command = [sys.executable, "-m", "dagster", "dev", "--host", HOST, "--port", str(args.port)]
    command += ["-m", "emobench_assets.definitions", "--log-level", level, "--code-server-log-level", level]
    environment = {"EMOBENCH_HOME": str(home.root), "DAGSTER_HOME": prepare_instance(home)}
    os.execve(
        sys.executable, command, {"PYTHONWARNINGS": _DAGSTERS_OWN_WARNINGS, **os.environ, **environment}
    )
