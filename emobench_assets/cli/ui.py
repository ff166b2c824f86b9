"""Start Dagster's web interface on this machine, to launch and watch runs. Schedules run while it does.

Open the link that it prints, which has your access token. The viewer of `emobench view` is on the next port.
"""

import argparse
import logging
from contextlib import suppress

from emobench_assets.cli.shared.parser import Parser
from emobench_assets.cli.shared.serving import listen, login_link, port_of, serve
from emobench_assets.cli.view import viewer_beside
from emobench_assets.errors import EmobenchError
from emobench_assets.store.access_token import access_token
from emobench_assets.store.home import Home

EXAMPLES = """
    # Until Ctrl-C
    emobench ui
    emobench ui --port 4000
"""

log = logging.getLogger(__name__)


def add_arguments(parser: Parser) -> None:
    parser.add_argument("--port", "-p", type=int, default=3000, help="the port to listen on (default: 3000)")
    parser.add_argument("--verbose", "-v", action="store_true", help="show Dagster's log")


def main(args: argparse.Namespace) -> int:
    from emobench_assets.defs.dagster_services import dagster_services

    with listen(args.port) as listener, suppress(KeyboardInterrupt):
        token = access_token(home := _prepared_home())
        link = login_link(port_of(listener), token)
        log.info("Starting the UI at %s for %s. Ctrl-C stops it.", link, home.root)
        with viewer_beside(home, args.port and args.port + 1, token) as port:
            log.info("The viewer is at %s", login_link(port, token))
            with dagster_services(home, "info" if args.verbose else "error") as services:
                serve(services.web_app, listener, token, until=lambda: services.daemon.poll() is not None)
        raise EmobenchError(
            "Dagster's daemon has stopped, so no run or schedule would start. Start `emobench ui` again; with"
            " --verbose it shows the daemon's log."
        )
    return 0


def _prepared_home() -> Home:
    from emobench_assets.defs.build import build_definitions
    from emobench_assets.defs.instance import discard_damaged, open_instance
    from emobench_assets.defs.partitions import register_partitions
    from emobench_assets.defs.table_assets import corrections
    from emobench_assets.results.hidden_replies import require_journal
    from emobench_assets.store.fingerprint import is_fresh
    from emobench_assets.store.warehouse import making_tables
    from emobench_assets.workspace import Workspace

    workspace = Workspace.open(create=True)
    home = workspace.home
    require_journal(home)
    # Bad settings are better named here than in a page that fails to load.
    build_definitions(home)
    if workspace.settings.cluster:
        from emobench_assets.defs.cluster.broker import Broker

        Broker.of(home)
    # Damage deep in a database would show only when Dagster came to it, and as any kind of error.
    discard_damaged(home, every_page=True)
    with open_instance(home) as instance:
        register_partitions(instance, workspace)
        # A sensor reports the models' tables within seconds. Without these, a first launch would be warned off.
        if is_fresh(home):
            with making_tables(home):
                for made in corrections(instance, workspace, lambda part: part.model is None):
                    instance.report_runless_asset_event(made)
    return home
