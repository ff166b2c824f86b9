"""The viewer's pages, over HTTP from its own process."""

import os
import re
import subprocess
import urllib.request
from pathlib import Path

import psutil

from benchmarks.measuring import EMOBENCH, Setting


class Viewer:
    def __init__(self, setting: Setting, home: Path) -> None:
        command, environment = [*EMOBENCH, "view", "--port", "0"], os.environ | {"EMOBENCH_HOME": str(home)}
        self._process = setting.cleanup.enter_context(
            subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)
        )
        setting.cleanup.callback(self._process.terminate)
        ((self._origin, self._token),) = re.findall(
            r"(http://\S+)/\?token=(\S+)", self._process.stderr.readline()
        )

    def get(self, address: str) -> str:
        request = urllib.request.Request(
            self._origin + address, headers={"Authorization": f"Bearer {self._token}"}
        )
        with urllib.request.urlopen(request) as page:
            return page.read().decode()

    @property
    def megabytes(self) -> float:
        return psutil.Process(self._process.pid).memory_info().rss / 2**20
