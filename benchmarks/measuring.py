"""Timing whole processes, and the loopback model that they call."""

import json
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent
PEERS = ROOT / ".venv-peers"
REFERENCE = Path(os.environ.get("EMOBENCH_REFERENCE_DIR", ROOT.parent / "shared")).resolve()
PYTHON = sys.executable
EMOBENCH = (PYTHON, "-m", "emobench_assets")


@dataclass(frozen=True)
class Measurement:
    seconds: float
    megabytes: float | None = None
    """The peak resident memory."""
    output: str = ""
    cpu_seconds: float = 0.0
    """User and system time, with that of the children that the process waited for."""
    note: str = ""

    @property
    def printed(self) -> Any:
        return json.loads(self.output.splitlines()[-1])


Sides = dict[str, Callable[[], Measurement]]
"""Labels that are the same up to a colon are compared with each other, and the first is the baseline."""


@dataclass(frozen=True)
class Setting:
    folder: Path
    device: str
    cleanup: ExitStack
    """Ends what a benchmark keeps running between its turns."""


def timed(
    command: Sequence[object], env: Mapping[str, object] = {}, cwd: Path = ROOT, status: int = 0
) -> Measurement:
    words = [str(word) for word in command]
    # With the variable empty, the libraries' byte code is cached, as it is for users.
    environment = {
        **os.environ,
        "PYTHONDONTWRITEBYTECODE": "",
        **{name: str(value) for name, value in env.items()},
    }
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        began = time.perf_counter()
        process = subprocess.Popen(words, stdout=out, stderr=err, env=environment, cwd=cwd)
        _, ending, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(ending)
        out.seek(0)
        err.seek(0)
        if process.returncode != status:
            raise RuntimeError(f"{' '.join(words)} failed:\n{err.read()[-3000:]}")
        megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        return Measurement(seconds, megabytes, out.read(), usage.ru_utime + usage.ru_stime)


@contextmanager
def model_server(latency: float = 0.0, reply: str = "neutral", slots: int | None = None) -> Iterator[str]:
    """A server in a process of its own. Yields its address."""
    command = [
        PYTHON,
        "-m",
        "emobench_assets_tests.support.servers",
        "--latency",
        str(latency),
        "--reply",
        reply,
        *(["--slots", str(slots)] if slots else []),
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=ROOT) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def served(url: str, calls: int) -> float:
    """The seconds from the server's first request to its last reply.

    Refuses a run that made another number of calls, or that was turned down a tenth as often.
    """
    with urllib.request.urlopen(url.removesuffix("/v1") + "/stats") as response:
        stats = json.load(response)
    if stats["answered"] != calls or stats["refused"] > calls / 10:
        raise RuntimeError(
            f"Of {calls} calls, the server answered {stats['answered']} and refused {stats['refused']}."
        )
    return float(stats["last"] - stats["first"])
