"""Whole runs through an API, against Inspect AI on the same samples and server."""

import subprocess
from functools import partial

from benchmarks.homes import FOUR_DATASETS, make_home, run_on_copy, write_data
from benchmarks.measuring import PEERS, PYTHON, ROOT, Measurement, Setting, Sides, model_server, served, timed

INSPECT_AI = "inspect-ai==0.3.299"


def defaults(setting: Setting) -> Sides:
    """No flags, and 0.5 s a reply. Goal: ahead at 200 samples, and twice as fast at 2,000."""
    return _sides(setting, 200, latency=0.5) | _sides(setting, 2000, latency=0.5)


def overhead(setting: Setting) -> Sides:
    """No latency. Goal: twice as fast at 20 samples; 8 times, and then 10, at 2,000 with 16 workers."""
    return _sides(setting, 20) | _sides(setting, 2000, workers=16)


def _sides(setting: Setting, samples: int, latency: float = 0.0, workers: int | None = None) -> Sides:
    folder = setting.folder / str(samples)
    data = write_data(folder / "data", dict.fromkeys(FOUR_DATASETS, samples // len(FOUR_DATASETS)))
    home = make_home(folder / "home", data)
    subprocess.run([PYTHON, "-m", "venv", PEERS], check=True)
    subprocess.run([PEERS / "bin/pip", "install", "--quiet", INSPECT_AI, "openai"], check=True)

    def inspect_ai() -> Measurement:
        with model_server(latency) as url:
            script = ROOT / "benchmarks/inspect_baseline.py"
            measured = timed([PEERS / "bin/python", "-P", script, data, url, workers or "", folder / "logs"])
            served(url, samples)
        return measured

    ours = partial(run_on_copy, home, samples, workers, latency)
    return {
        f"{samples:,} samples: Inspect AI": inspect_ai,
        f"{samples:,} samples: emobench": lambda: ours()[0],
    }
