"""Datasets of the user's own: how the work grows with their size, and `evaluate` against the command.

python -m benchmarks.own_data times `evaluate` from its second call on, in the home that EMOBENCH_HOME names.
"""

import csv
import json
import shutil
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.measuring import (
    EMOBENCH,
    PYTHON,
    Measurement,
    Setting,
    Sides,
    model_server,
    served,
    timed,
)

LABELS = ("content", "fed up", "grateful", "let down", "not sure", "uneasy")
_PLATFORM = """
from emobench_assets.llm.base import LLMChat

class Fixed(LLMChat):
    def chat(self, messages):
        return ["content"]
"""


def write_csv(path: Path, size: int) -> Path:
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["text", "label", "speaker", "channel"])
        line = "Message {}: I wrote last week about the parcel, and this is what has happened since then."
        rows.writerows(
            [line.format(n), LABELS[n * n % 7 % 6 if n % 2 else n // 2 % 6], n // 4, n % 5]
            for n in range(size)
        )
    return path


def add_csv(file: Path, home: Path) -> Measurement:
    shutil.rmtree(home, ignore_errors=True)
    flags = ["--name", "own", "--label", "label", "--group", "speaker", "--slice", "channel"]
    return timed([*EMOBENCH, "data", "add", "dataset", file, *flags], {"EMOBENCH_HOME": home})


def _run(home: Path, *flags: object) -> Measurement:
    return timed([*EMOBENCH, "run", "--model", "new", "--dataset", "own", *flags], {"EMOBENCH_HOME": home})


def size(setting: Setting) -> Sides:
    """A CSV added and run through an API, whole processes. Goal: at least 0.083 (12 times the time), under 1 GB."""

    def side(samples: int) -> Measurement:
        home = setting.folder / "home"
        added = add_csv(write_csv(setting.folder / "own.csv", samples), home)
        with model_server(reply="content") as url:
            asked = _run(home, "--platform", "openkey", "--base-url", url)
            served(url, samples)
        return Measurement(added.seconds + asked.seconds, max(added.megabytes or 0, asked.megabytes or 0))

    return {f"{samples:,} samples": partial(side, samples) for samples in (5_000, 50_000)}


def python(setting: Setting) -> Sides:
    """100 samples answered at once: by a class through the command, and by a function. Goal: 3 times."""
    first = setting.folder / "first"
    add_csv(write_csv(setting.folder / "own.csv", 100), first)
    (first / "fixed.py").write_text(_PLATFORM)

    def copy() -> Path:
        shutil.rmtree(setting.folder / "measured", ignore_errors=True)
        return Path(shutil.copytree(first, setting.folder / "measured"))

    def function() -> Measurement:
        measured = timed([PYTHON, "-m", "benchmarks.own_data"], {"EMOBENCH_HOME": copy()})
        return replace(measured, seconds=measured.printed["seconds"])

    return {
        "emobench run": lambda: _run(copy(), "--platform", "fixed:Fixed"),
        "evaluate, calls 2 to 4": function,
    }


if __name__ == "__main__":
    from emobench_assets import evaluate

    times = []
    for call in range(4):
        began = time.perf_counter()
        if evaluate(f"step-{call}", ask=lambda _: "content", datasets="own").new_replies != 100:
            raise RuntimeError("The function was not asked 100 times.")
        times.append(time.perf_counter() - began)
    print(json.dumps({"seconds": median(times[1:])}))
