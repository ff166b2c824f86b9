"""Each kind of task on 50,000 samples, against one label."""

import csv
import json
import random
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.measuring import EMOBENCH, REFERENCE, Measurement, Setting, Sides, timed

SAMPLES = 50_000
_LINE = "Message {}: I wrote last week about the parcel, and this is what has happened since then."
# Replies differ as much as gold answers do, so that no cache of equal texts helps.
_PLATFORM = """
import itertools, json, pathlib, random
from emobench_assets.llm.base import LLMChat, Reply

class Listed(LLMChat):
    takes_settings = ("probabilities",)
    replies = itertools.cycle(json.loads(pathlib.Path(__file__).with_name("replies.json").read_text()))

    def complete(self, request):
        shares = {label: random.random() for label in request.labels.answers} if request.wants_probabilities else None
        return Reply(next(self.replies), probabilities=shares)
"""


def kinds(setting: Setting) -> Sides:
    """50,000 samples added and run, whole processes. Goal: at least 0.67, and 1.5 times the memory at most."""
    chance, data = random.Random(0), REFERENCE / "data"
    labels = (data / "goemotions/labels.txt").read_text().split()
    with (data / "ov-merd/emotion_wheel/format.csv").open(newline="") as file:
        words = [row["name"] for row in csv.DictReader(file)]
    items = list(json.loads((data / "eq-bench/data/eq_bench_v2_questions_171.json").read_text()).values())

    def some(names: list[str], most: int) -> str:
        return ", ".join(chance.sample(names, chance.randint(1, most)))

    def own(answer: Callable[[], object], *flags: object, asking: tuple[str, ...] = ()) -> Measurement:
        with (path := setting.folder / "own.csv").open("w", newline="") as file:
            csv.writer(file).writerows(
                [("text", "label"), *((_LINE.format(n), answer()) for n in range(SAMPLES))]
            )
        adding = "dataset", path, "--name", "own", "--label", "label", *flags
        replies = [str(answer()) for _ in range(SAMPLES)]
        return _added_and_run(setting.folder / "home", adding, replies, "own", *asking)

    def eq_bench() -> Measurement:
        many = [items[n % len(items)] for n in range(SAMPLES)]
        references = [item["reference_answer_fullscale"] for item in many]
        # Prompts as long as the others', since their length is not the task's doing.
        prompts = (f"{_LINE.format(n)}\n" + "\n".join(labels) for n in range(SAMPLES))
        listed = {
            n: {"prompt": prompt, "reference_answer_fullscale": references[n]}
            for n, prompt in enumerate(prompts)
        }
        (path := setting.folder / "items.json").write_text(json.dumps(listed))
        replies = [
            "\n".join(f"{gold[f'emotion{n}']}: {chance.randint(0, 10)}" for n in range(1, 5))
            for gold in references
        ]
        return _added_and_run(setting.folder / "home", ("eq-bench", path), replies, "EQ-Bench")

    one_label = partial(own, partial(chance.choice, labels))
    return {
        "one of 28 labels": one_label,
        "with probabilities": partial(one_label, asking=("--probabilities",)),
        "sets": partial(own, partial(some, labels, 3), "--multi-label"),
        "ratings": partial(own, lambda: round(chance.uniform(1, 5), 2), "--rating", 1, 5),
        "open vocabulary": partial(own, partial(some, words, 5), "--open-vocabulary"),
        "EQ-Bench": eq_bench,
    }


def _added_and_run(home: Path, adding: tuple[object, ...], replies: object, *asking: str) -> Measurement:
    shutil.rmtree(home, ignore_errors=True)
    there = {"EMOBENCH_HOME": home}
    timed([*EMOBENCH, "data", "add", "emotion-wheels", REFERENCE / "data/ov-merd"], there)
    (home / "listed.py").write_text(_PLATFORM)
    (home / "replies.json").write_text(json.dumps(replies))
    added = timed([*EMOBENCH, "data", "add", *adding], there)
    asked = timed(
        [*EMOBENCH, "run", "--model", "m", "--platform", "listed:Listed", "--dataset", *asking], there
    )
    if "unreadable" in asked.output or "no readable" in asked.output:
        raise RuntimeError(f"Some replies were not read:\n{asked.output}")
    return Measurement(added.seconds + asked.seconds, max(added.megabytes or 0, asked.megabytes or 0))
