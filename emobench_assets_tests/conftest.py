import gc
import logging
import os
import shutil
import sys
from contextlib import ExitStack, nullcontext
from functools import cache
from pathlib import Path
from unittest import mock

import absl.logging
import certifi
import pytest
from alembic.script import ScriptDirectory
from hypothesis import settings

from emobench_assets.datasets.emobench_m import adding
from emobench_assets.llm import workers
from emobench_assets.media import synthetic
from emobench_assets.store import journal
from emobench_assets_tests.support import prepared
from emobench_assets_tests.support.servers import ModelServer
from emobench_assets_tests.support.user import User, answer_anything

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# Two test processes share the cores, and torch's idle threads would spin on the one that the other needs.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

# As the command does: with torch and Dagster loaded, a full collection takes a second.
gc.set_threshold(200_000, 10, 50)

# rouge-score brings absl, whose handler would close pytest's capture file when Dagster sets up its logging.
absl.logging.get_absl_handler().python_handler.stream = sys.__stderr__

# Every reply and table is synced to its disk, and one in memory has no wait for that.
if os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 4 * 2**30:
    os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/dev/shm")

ROOT = Path(__file__).parent.parent
REFERENCE = Path(os.environ.get("EMOBENCH_REFERENCE_DIR", ROOT.parent / "shared")).resolve()


def lacking(reason):
    """Skip a test whose data, browser or server is absent; in CI, which installs them all, fail it."""
    (pytest.fail if os.environ.get("EMOBENCH_REQUIRE_ALL") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def reference():
    """The folder of other people's data and the expected values for it."""
    if not (REFERENCE / "expected").is_dir():
        lacking(f"no reference data at {REFERENCE}; set EMOBENCH_REFERENCE_DIR")
    return REFERENCE


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """No test sees the developer's home, keys or servers, nor what an earlier test's .env exported."""
    with mock.patch.dict(os.environ):
        for name in list(os.environ):
            if name.endswith(("_API_KEY", "_BASE_URL", "_WEBHOOK_URL")) or name in (
                "DAGSTER_HOME",
                "EMOBENCH_TOKEN",
            ):
                del os.environ[name]
        os.environ["EMOBENCH_HOME"] = str(tmp_path / "home")
        # A command keeps its messages from the root logger, and caplog listens there.
        monkeypatch.setattr(logging.getLogger("emobench_assets"), "propagate", True)
        yield


@pytest.fixture(scope="session")
def _one_certificate(tmp_path_factory):
    first, end, _ = certifi.contents().partition("-----END CERTIFICATE-----")
    (path := tmp_path_factory.mktemp("certificates") / "one.pem").write_text(first + end)
    return path


@pytest.fixture(autouse=True)
def _quick_clients(request, _one_certificate, _own_environment):
    """Each client loads the trusted certificates, which takes longer than its calls. Only slow tests download."""
    if not request.node.get_closest_marker("slow"):
        os.environ["SSL_CERT_FILE"] = str(_one_certificate)


@pytest.fixture(autouse=True)
def _quick_homes(request, _own_environment):
    """A new home spends most of its first command on files that are the same in every home."""
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(journal, "RESERVE_BYTES", 4096))
        if not any(map(request.node.get_closest_marker, ("slow", "from_nothing"))):
            stack.enter_context(prepared.copied_into_new_homes())
        yield


@pytest.fixture(autouse=True)
def _in_order(request):
    """Most tests count on the order of their calls, so with no --max-workers the pace stays at one."""
    is_paced = any(map(request.node.get_closest_marker, ("slow", "paced")))
    ceilings = dict.fromkeys(("MOST_TEXTS", "MOST_WITH_FRAMES", "MOST_WHOLE_CLIPS"), 1)
    with nullcontext() if is_paced else mock.patch.multiple(workers, **ceilings):
        yield


@pytest.fixture(scope="session", autouse=True)
def _starter_clips_encoded_once(tmp_path_factory):
    """Encoding them takes a second, so the homes in this process get copies."""
    write = adding.write_starter

    @cache
    def original():
        write(folder := tmp_path_factory.mktemp("starter"))
        return folder

    with mock.patch.object(
        adding, "write_starter", lambda to: shutil.copytree(original(), to, dirs_exist_ok=True)
    ):
        yield


@pytest.fixture(scope="session", autouse=True)
def _probe_clips_encoded_once():
    """Each check of what reaches a model makes the same few clips."""
    write, known = synthetic.write_clip, {}

    def remembered(path, **look):
        if (key := repr(look)) not in known:
            write(path, **look)
            known[key] = path.read_bytes()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(known[key])

    with mock.patch.object(synthetic, "write_clip", remembered):
        yield


@pytest.fixture(scope="session", autouse=True)
def _migrations_read_once():
    """Dagster imports some fifty migration scripts again for each database of each instance that it opens."""
    read, known = ScriptDirectory.from_config, {}

    def remembered(config):
        return known.setdefault(config.get_main_option("script_location"), read(config))

    with mock.patch.object(ScriptDirectory, "from_config", remembered):
        yield


@pytest.fixture
def server():
    with ModelServer(answer_anything) as running:
        yield running


@pytest.fixture
def user(tmp_path, monkeypatch, capsys, _own_environment):
    """Someone in an empty folder, with a home of their own."""
    monkeypatch.chdir(tmp_path)
    someone = User(tmp_path, capsys)
    yield someone
    someone.stop_processes()


@pytest.fixture
def lab(user, server):
    """The user's home with one model at the server, to be asked through functions."""
    from emobench_assets_tests.support.lab import Lab, entry

    user.configure(models=[entry(server)])
    return Lab(server)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Importing the libraries makes millions of objects, and next to no garbage."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_runtest_setup():
    """What has outlived a test is mostly a library, which no later collection needs to walk."""
    gc.collect(1)
    gc.freeze()


def pytest_collection_modifyitems(items):
    """These take minutes each. Started last, they would leave the other workers idle."""
    longest = "test_browser.py", "test_daemon.py", "test_packaging.py", "test_truth.py"
    items.sort(key=lambda item: item.path.name not in longest)
