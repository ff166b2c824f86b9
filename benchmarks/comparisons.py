"""Each benchmark prepares its input, then gives the sides to measure. The first side is the baseline."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.against_inspect import defaults, overhead
from benchmarks.against_llama import llama
from benchmarks.against_release import (
    long_replies,
    own_reading,
    questionnaires,
    reading,
    rerun,
    rounds,
    small,
)
from benchmarks.everything import many_models, many_samples, pages_of_models, pages_of_samples
from benchmarks.homes import (
    FOUR_DATASETS,
    FULL_CALLS,
    FULL_REPLY,
    grown_homes,
    make_home,
    run_on_copy,
    write_data,
)
from benchmarks.kinds import kinds
from benchmarks.measuring import (
    EMOBENCH,
    PYTHON,
    REFERENCE,
    Measurement,
    Setting,
    Sides,
    timed,
)
from benchmarks.own_data import python, size


def throughput(setting: Setting) -> Sides:
    """How full a server with so many slots is kept, from the first request to the last reply, at 0.2 s a reply.

    Goal: 0.9 with the right --max-workers, and 0.75 with no flag.
    """

    def serving(home: Path, samples: int, slots: int, workers: int | None) -> Measurement:
        whole, seconds = run_on_copy(home, samples, workers, 0.2, slots=slots)
        return replace(whole, seconds=seconds)

    sides: Sides = {}
    for slots, samples in ((48, 3000), (4, 240)):
        folder = setting.folder / str(slots)
        home = make_home(
            folder / "home", write_data(folder / "data", dict.fromkeys(FOUR_DATASETS, samples // 4))
        )

        sides[f"{slots} slots: the ideal"] = partial(Measurement, samples * 0.2 / slots)
        sides[f"{slots} slots: --max-workers {slots}"] = partial(serving, home, samples, slots, slots)
        sides[f"{slots} slots: no flag"] = partial(serving, home, samples, slots, None)
    return sides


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


def labels(setting: Setting) -> Sides:
    """One message's label from SmolLM2-135M, model time. Goal: 1 time."""
    return {
        "constrained": _local(setting, "labels", "baseline"),
        "probabilities": _local(setting, "labels", "ours"),
    }


def clips(setting: Setting) -> Sides:
    """One clip through SmolVLM2-256M, decoding included. Goal: 1.5 times; 10 on a GPU."""
    return {
        "decode, then generate": _local(setting, "clips", "baseline"),
        "emobench": _local(setting, "clips", "ours"),
    }


def growth(setting: Setting) -> Sides:
    """One more full text-only evaluation through an API. Goal: at least 0.5, twice the memory at most, 700 MB."""
    return {
        label: lambda home=home: run_on_copy(home, FULL_CALLS, reply=FULL_REPLY)[0]
        for label, home in grown_homes(setting, 10, 100).items()
    }


def cluster(setting: Setting) -> Sides:
    """One run on Celery workers, where the model's latency is the limit, whole process. Goal: 1.8 times."""
    return {"one worker": partial(_own_clock, "cluster", 1), "two workers": partial(_own_clock, "cluster", 2)}


BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        *(defaults, overhead, throughput, classification, generation, llama, panas, clips, growth, cluster),
        *(rerun, small, rounds, size, python, many_models, many_samples, reading, own_reading, long_replies),
        *(labels, kinds, questionnaires, pages_of_models, pages_of_samples),
    )
}
ON_A_GPU = ("generation", "panas", "clips")
