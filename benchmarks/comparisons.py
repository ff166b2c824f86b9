"""Each benchmark prepares its input, then gives the sides to measure. The first side is the baseline."""

import json
import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.against_release import long_replies, own_reading, reading, rerun, rounds, small
from benchmarks.homes import FOUR_DATASETS, FULL_CALLS, FULL_REPLY, FULL_SIZES, make_home, write_data
from benchmarks.measuring import (
    EMOBENCH,
    PYTHON,
    ROOT,
    Measurement,
    Setting,
    Sides,
    model_server,
    serving_seconds,
    timed,
)
from benchmarks.own_data import python, size
from benchmarks.viewing import page_timer

REFERENCE = Path(os.environ.get("EMOBENCH_REFERENCE_DIR", ROOT.parent / "shared")).resolve()
INSPECT_AI = "inspect-ai==0.3.298"


def _run_on_copy(
    home: Path, workers: int, calls: int, latency: float = 0.0, reply: str = "neutral"
) -> tuple[Measurement, float]:
    """A new model's whole run, and the part of it from the first request to the last reply."""
    copy = home.with_name("measured")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(home, copy)
    os.sync()
    with model_server(latency, reply) as url:
        return _run(copy, "new", url, workers), serving_seconds(url, calls)


def _run(home: Path, model: str, url: str, workers: int) -> Measurement:
    flags = ["--platform", "openkey", "--base-url", url, "--modalities", "text", "--max-workers", workers]
    return timed([*EMOBENCH, "run", "--model", model, *flags], {"EMOBENCH_HOME": home})


def overhead(setting: Setting) -> Sides:
    """2,000 text samples, no latency, 16 workers, whole process. Goal: 6 times."""
    data = write_data(setting.folder / "data", dict.fromkeys(FOUR_DATASETS, 500))
    home = make_home(setting.folder / "home", data)
    peers = ROOT / ".venv-peers"
    subprocess.run([PYTHON, "-m", "venv", peers], check=True)
    subprocess.run([peers / "bin/pip", "install", "--quiet", INSPECT_AI, "openai"], check=True)

    def inspect_ai() -> Measurement:
        with model_server() as url:
            script = ROOT / "benchmarks/inspect_baseline.py"
            measured = timed([peers / "bin/python", "-P", script, data, url, 16, setting.folder / "logs"])
            serving_seconds(url, 2000)
        return measured

    return {"Inspect AI": inspect_ai, "emobench": lambda: _run_on_copy(home, 16, 2000)[0]}


def throughput(setting: Setting) -> Sides:
    """3,840 samples over four datasets, 64 workers, 0.5 s latency, first request to last reply. Goal: 0.9."""
    home = make_home(
        setting.folder / "home", write_data(setting.folder / "data", dict.fromkeys(FOUR_DATASETS, 960))
    )

    def ours() -> Measurement:
        whole, serving = _run_on_copy(home, 64, 3840, latency=0.5)
        return replace(whole, seconds=serving)

    return {"the ideal": lambda: Measurement(3840 * 0.5 / 64), "emobench": ours}


def _eval(setting: Setting, task: str, name: str, *flags: str, tolerance: float = 1e-5) -> Measurement:
    output = setting.folder / "scores.json"
    measured = timed(
        [*EMOBENCH, "eval", task, "--json", REFERENCE / "data/predictions" / name, "--output", output, *flags]
    )
    expected, found = (
        json.loads((REFERENCE / "expected/eval.json").read_text())[name],
        json.loads(output.read_text()),
    )
    if any(abs(found[key] - value) > tolerance for key, value in expected.items()):
        raise RuntimeError(f"eval {task} gave {found}, not {expected}.")
    return measured


def _eval_baseline(setting: Setting, task: str, name: str) -> Measurement:
    hidden = {"CUDA_VISIBLE_DEVICES": ""} if setting.device == "cpu" else {}
    return timed(
        [PYTHON, "-m", "benchmarks.eval_baselines", task, REFERENCE / "data/predictions" / name], hidden
    )


def classification(setting: Setting) -> Sides:
    """`eval classification` on 1,440 records, whole process. Goal: 2.5 times."""
    work = setting, "classification", "ravdess_gpt4v.json"
    return {"a plain script": partial(_eval_baseline, *work), "emobench": partial(_eval, *work)}


def generation(setting: Setting) -> Sides:
    """`eval generation` on 80 pairs, whole process. Goal: 4 times; 7 in bfloat16; 10 on a GPU."""
    work = setting, "generation", "laughter_pairs.json"
    ours = partial(_eval, *work, "--device", setting.device)
    sides: Sides = {"a call a pair": partial(_eval_baseline, *work), "emobench": ours}
    # In another process: a child's peak memory counts what its parent held when it forked.
    probe = "import sys, emobench_assets.llm.local.hardware as h; "
    probe += "print(h.choose_precision('auto', h.choose_device(sys.argv[1])))"
    if timed([PYTHON, "-c", probe, setting.device]).output.strip() == "bfloat16":
        sides["emobench, bfloat16"] = partial(ours, "--precision", "bfloat16", tolerance=1e-3)
    else:
        print("This device does not compute in bfloat16, so that side is left out.")
    return sides


def _own_clock(module: str, *args: object) -> Measurement:
    measured = timed([PYTHON, "-m", f"benchmarks.{module}", *args])
    return replace(measured, seconds=measured.printed["seconds"])


def _local(setting: Setting, work: str, side: str) -> Callable[[], Measurement]:
    return partial(_own_clock, "local_model", work, side, "--device", setting.device)


def panas(setting: Setting) -> Sides:
    """One PANAS response from SmolLM2-135M, model time. Goal: 6 times, constrained; 10 on a GPU."""
    return {
        "generate, one at a time": _local(setting, "panas", "baseline"),
        "emobench, constrained": _local(setting, "panas", "ours"),
        "emobench, unconstrained": _local(setting, "panas-free", "ours"),
    }


def clips(setting: Setting) -> Sides:
    """One clip through SmolVLM2-256M, decoding included. Goal: 1.5 times; 10 on a GPU."""
    return {
        "decode, then generate": _local(setting, "clips", "baseline"),
        "emobench": _local(setting, "clips", "ours"),
    }


def _grown_homes(setting: Setting) -> dict[str, Path]:
    first = make_home(
        setting.folder / "home", write_data(setting.folder / "data", FULL_SIZES), with_situations=True
    )
    with model_server(reply=FULL_REPLY) as url:
        _run(first, "original", url, 16)

    def grown(models: int) -> Path:
        home = shutil.copytree(first, setting.folder / f"home-{models}")
        timed([PYTHON, "-m", "benchmarks.homes", models], {"EMOBENCH_HOME": home})
        return home

    return {f"a home with {models} evaluations": grown(models) for models in (10, 100)}


def growth(setting: Setting) -> Sides:
    """One more full text-only evaluation through an API. Goal: at least 0.5, twice the memory at most, 700 MB."""
    return {
        label: lambda home=home: _run_on_copy(home, 16, FULL_CALLS, reply=FULL_REPLY)[0]
        for label, home in _grown_homes(setting).items()
    }


def viewer(setting: Setting) -> Sides:
    """Fifty pages of samples from `emobench view`, each with two models side by side. Goal: at least 0.5."""
    return {label: page_timer(setting, home) for label, home in _grown_homes(setting).items()}


def cluster(setting: Setting) -> Sides:
    """One run on Celery workers, where the model's latency is the limit, whole process. Goal: 1.7 times."""
    return {"one worker": partial(_own_clock, "cluster", 1), "two workers": partial(_own_clock, "cluster", 2)}


BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        *(overhead, throughput, classification, generation, panas, clips, growth, cluster),
        *(rerun, small, rounds, size, python, viewer, reading, own_reading, long_replies),
    )
}
ON_A_GPU = ("generation", "panas", "clips")
