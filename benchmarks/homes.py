"""Synthetic data at the benchmarks' real sizes, and homes that hold it.

python -m benchmarks.homes N fills the home that EMOBENCH_HOME names with N - 1 copies of its one model.
"""

import json
import os
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path

from benchmarks.measuring import EMOBENCH, PYTHON, Measurement, Setting, model_server, served, timed
from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.tasks.classification import Classification
from emobench_assets.datasets.tasks.joint import Joint
from emobench_assets.questionnaires.situations import FACTORS

SITUATIONS = 175
FOUR_DATASETS = ("MOSI", "MOSEI", "SIMS", "MELD")
FULL_SIZES = {name: dataset.size for name, dataset in DATASETS.items()}
FULL_CALLS = sum(FULL_SIZES.values()) + 50 + 10 * SITUATIONS
# One reply that every dataset with a neutral label, and PANAS, can read.
FULL_REPLY = json.dumps({"emotion": "neutral", **{str(item): 1 + item % 5 for item in range(1, 21)}})


def write_data(folder: Path, sizes: Mapping[str, int]) -> Path:
    (folder / "benchmark_json").mkdir(parents=True)
    for name, size in sizes.items():
        records = [
            {
                "id": str(number),
                "video": f"videos/{name}/{number}.mp4",
                "conversations": [
                    {"from": "human", "value": f"<video>\n{_prompt(name, number)}"},
                    {"from": "gpt", "value": _gold(name, number)},
                ],
            }
            for number in range(size)
        ]
        (folder / "benchmark_json" / f"{name}.json").write_text(json.dumps(records))
    factors = list(FACTORS)
    situations = (
        {
            "emotion": factor.split("-")[0],
            "factor_id": factor,
            "text": f"Something happens to you, in way {number}.",
        }
        for number in range(SITUATIONS)
        for factor in [factors[number % len(factors)]]
    )
    (folder / "situations.jsonl").write_text("\n".join(map(json.dumps, situations)))
    return folder


def make_home(home: Path, data: Path, with_situations: bool = False) -> Path:
    """BERTScore is off, as it is in an install without the local extra."""
    home.mkdir()
    (home / "emobench.yaml").write_text("bertscore: {enabled: false}\n")
    timed([*EMOBENCH, "data", "add", "emobench-m", data], {"EMOBENCH_HOME": home})
    if with_situations:
        timed([*EMOBENCH, "data", "add", "emotionbench", data / "situations.jsonl"], {"EMOBENCH_HOME": home})
    return home


def grown_homes(setting: Setting, *sizes: int) -> dict[str, Path]:
    """Each with so many full evaluations."""
    data = write_data(setting.folder / "data", FULL_SIZES)
    first = make_home(setting.folder / "home", data, with_situations=True)
    with model_server(reply=FULL_REPLY) as url:
        _run(first, "original", url)

    def grown(models: int) -> Path:
        home = shutil.copytree(first, setting.folder / f"home-{models}")
        timed([PYTHON, "-m", "benchmarks.homes", models], {"EMOBENCH_HOME": home})
        return home

    return {f"{models} evaluations": grown(models) for models in sizes}


def run_on_copy(
    home: Path,
    calls: int,
    workers: int | None = None,
    latency: float = 0.0,
    reply: str = "neutral",
    slots: int | None = None,
) -> tuple[Measurement, float]:
    """A new model's whole run, and the part of it from the first request to the last reply."""
    copy = home.with_name("measured")
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(home, copy)
    os.sync()
    with model_server(latency, reply, slots) as url:
        return _run(copy, "new", url, *(["--max-workers", workers] if workers else [])), served(url, calls)


def _run(home: Path, model: str, url: str, *flags: object) -> Measurement:
    platform = "--platform", "openkey", "--base-url", url, "--modalities", "text"
    return timed([*EMOBENCH, "run", "--model", model, *platform, *flags], {"EMOBENCH_HOME": home})


def _prompt(name: str, number: int) -> str:
    said = f"This is line {number} of {name}, and I have been meaning to tell you about it all week."
    return f"The speaker says: {said} Watch the clip, and name the feeling in one of the usual labels, and no more."


def _gold(name: str, number: int) -> str:
    task = DATASETS[name].task
    if isinstance(task, Classification):
        return task.labels[number % len(task.labels)]
    if isinstance(task, Joint):
        return f"Predict emotion: {task.emotions[number % 7]}. Predict intent: {task.intents[number % 8]}"
    return f"The audience laughed because line {number} was a pun."


def copy_model(total: int) -> None:
    """Copies of the journal files and table rows: evaluating each would take an hour.

    The copies' journal keys are the original's, so they serve only as bulk that a run must not depend on.
    """
    import polars as pl

    from emobench_assets.results.graph import RECIPES, Input, in_order
    from emobench_assets.results.inputs import Sources
    from emobench_assets.results.refresh import refresh
    from emobench_assets.store.home import Home
    from emobench_assets.store.journal import Journal
    from emobench_assets.store.journal_entries import MODEL
    from emobench_assets.store.warehouse import Warehouse, making_tables
    from emobench_assets.workspace import Workspace

    home = Home.open()
    journal, warehouse = Journal(home), Warehouse(home)
    (original,) = journal.models()
    copies = [f"copy-{number}" for number in range(1, total)]
    for place in journal.places(original):
        (source,) = journal.new_file(place, MODEL, "copy").parent.glob("*.jsonl")
        for model in copies:
            shutil.copyfile(source, journal.new_file(place._replace(model=model), MODEL, "copy"))
    sources = Sources(Workspace(home))

    def stamped(name: str) -> Input:
        if name not in RECIPES:
            return getattr(sources, name)()
        return Input(RECIPES[name].table.keys, warehouse.stamps(RECIPES[name].table)[0], list)

    with making_tables(home):
        for recipe in (recipe for recipe in in_order() if "model" in recipe.table.keys):
            rows = warehouse.read(recipe.table, warehouse.stamps(recipe.table)[0])
            wanted = recipe.stamps({name: stamped(name) for name in recipe.stamped})
            stamps = {part: stamp for part, stamp in wanted.items() if part.model != original}
            if stamps:
                frame = pl.concat(rows.with_columns(model=pl.lit(model)) for model in copies)
                warehouse.write(recipe.table, frame, stamps)
        refresh(Workspace(home))


if __name__ == "__main__":
    copy_model(int(sys.argv[1]))
