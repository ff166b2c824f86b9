"""What `dagster dev` starts, with the web server as an app of this process, so that it can be guarded.

Dagster's web server has no login, and no public way to add one, so this file imports the private modules that
`dagster dev` and `dagster-webserver` are made of.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dagster as dg
import psutil
import yaml
from dagster._cli.proxy_server_manager import ProxyServerManager
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import ModuleTarget, WorkspaceFileTarget
from dagster._utils.log import configure_loggers
from dagster_shared.yaml_utils import YAML_STR_TAG, DagsterYamlLoader
from dagster_webserver import app, cli
from starlette.types import ASGIApp

from emobench_assets.defs.instance import open_instance, prepare_instance
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal

# At each tick, Dagster warns of an argument that it passes to itself.
_DAGSTERS_OWN_WARNINGS = "ignore:Parameter `owners`"
# Dagster's daemon, which stops when its input is closed: left behind by a kill, it would fail the next UI's runs.
_DAEMON = """
import os, runpy, signal, threading
threading.Thread(target=lambda: os.read(0, 1) or os.kill(os.getpid(), signal.SIGTERM), daemon=True).start()
runpy.run_module("dagster._daemon", run_name="__main__")
"""
_LONGEST_SOCKET_FOLDER = 60
_SECONDS_TO_END, _SECONDS_TO_STOP = 5, 30


@dataclass(frozen=True)
class DagsterServices:
    web_app: ASGIApp
    daemon: "subprocess.Popen[bytes]"


@contextmanager
def dagster_services(home: Home, log_level: str) -> Iterator[DagsterServices]:
    """For a process of its own: it sets the environment, and ends all of the process's children."""
    os.environ.setdefault("PYTHONWARNINGS", _DAGSTERS_OWN_WARNINGS)
    os.environ.update(EMOBENCH_HOME=str(home.root), DAGSTER_HOME=prepare_instance(home))
    # With these, definitions that fail to load are told without Dagster's own stack frames.
    os.environ.update(DAGSTER_IS_DEV_CLI="1", DAGSTER_verbose="")
    read_yes_as_a_name()
    configure_loggers(log_level=log_level.upper())
    with ExitStack() as stack:
        workspace = stack.enter_context(_private_temporary_folder()) / "workspace.yaml"
        children: set[psutil.Process] = set()
        stack.callback(_stop, children, Journal(home).path)
        instance = stack.enter_context(open_instance(home))
        definitions = ModuleTarget("emobench_assets.definitions", None, str(Path.cwd()), None)
        try:
            code_servers = stack.enter_context(ProxyServerManager(instance, definitions, log_level))
            workspace.write_text(yaml.safe_dump({"load_from": code_servers.get_code_server_specs()}))
            command = [sys.executable, "-c", _DAEMON, "run", "--log-level", log_level]
            daemon = subprocess.Popen([*command, "--workspace", workspace], stdin=subprocess.PIPE)
            stack.callback(daemon.terminate)
            instance.optimize_for_webserver(
                cli.DEFAULT_DB_STATEMENT_TIMEOUT, cli.DEFAULT_POOL_RECYCLE, cli.DEFAULT_POOL_MAX_OVERFLOW
            )
            context = WorkspaceProcessContext(instance, WorkspaceFileTarget([str(workspace)]), dg.__version__)
            web_app = app.create_app_from_workspace_process_context(stack.enter_context(context), "", 2000)
            yield DagsterServices(web_app, daemon)
        finally:
            # Now, since a run is no longer among them once its code server has gone.
            children.update(psutil.Process().children(recursive=True))


def read_yes_as_a_name() -> None:
    """For the launchpad's `yes: true`. YAML reads a bare `yes` as true, also where it is a key."""

    def mapping(loader: Any, node: Any) -> Any:
        for key in (key for key, _ in node.value if key.value == "yes"):
            key.tag = YAML_STR_TAG
        return loader.construct_yaml_map(node)

    DagsterYamlLoader.add_constructor(DagsterYamlLoader.DEFAULT_MAPPING_TAG, mapping)


@contextmanager
def _private_temporary_folder() -> Iterator[Path]:
    """Dagster's code servers start runs for whoever reaches their sockets, which lie in the temporary folder."""
    parent = tempfile.gettempdir() if len(tempfile.gettempdir()) <= _LONGEST_SOCKET_FOLDER else "/tmp"
    with tempfile.TemporaryDirectory(prefix="emobench-", dir=parent, ignore_cleanup_errors=True) as folder:
        os.environ["TMPDIR"] = tempfile.tempdir = folder
        try:
            yield Path(folder)
        finally:
            os.environ["TMPDIR"] = tempfile.tempdir = parent


def _stop(processes: set[psutil.Process], journal: Path) -> None:
    """A run is not killed while it has the journal open: it is waiting for replies that are paid for."""
    for seconds, ending in ((_SECONDS_TO_END, signal.SIGINT), (_SECONDS_TO_STOP, signal.SIGKILL)):
        deadline = time.monotonic() + seconds
        while (alive := list(filter(_is_alive, processes))) and (
            time.monotonic() < deadline or (ending == signal.SIGKILL and _have_open(alive, journal))
        ):
            time.sleep(0.1)
        for process in alive:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(ending)


def _have_open(processes: list[psutil.Process], folder: Path) -> bool:
    try:
        return any(folder.resolve() in Path(file.path).parents for p in processes for file in p.open_files())
    except psutil.NoSuchProcess:
        return True  # The others are looked at again.


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
