"""EQ-Bench v2 (Paech): its 171 items, with the prompts of the user's copy."""

import re
from pathlib import Path

from emobench_assets.datasets.annotations import StoredSample, add_samples
from emobench_assets.datasets.datasets import EQ_BENCH, OWN, Dataset
from emobench_assets.datasets.tasks.intensities import Intensities
from emobench_assets.errors import InputError
from emobench_assets.files.archives import as_folder
from emobench_assets.files.records import Record, read_records, require_distinct_ids
from emobench_assets.store.catalog import Catalog, Origin, Source
from emobench_assets.store.digests import digest

DATASET = Dataset(
    name="EQ-Bench",
    code="EQ-Bench",
    dimension=None,
    task=Intensities(),
    size=171,
    benchmark=EQ_BENCH,
    modalities=("text",),
)
_FILE, _REFERENCE = "eq_bench_v2_questions_171.json", "reference_answer_fullscale"
_DIALOGUE = re.compile(r"(?s)dialogue:\s*(.*?)\s*\[End dialogue\]")
_REVISION = (
    (re.compile(r" Then critique [^\n]*revised scores\.|(?m:^)First pass scores:\n"), ""),
    (re.compile(r"(?s)\nCritique: <.*(?=\[End of answer\])"), "\n\n"),
)


def add_eq_bench(
    catalog: Catalog, path: Path, edition: str, origin: Origin, append: bool = False
) -> list[Source]:
    if any(source.subject.lower() == DATASET.name.lower() for source in catalog.of(OWN)):
        raise InputError(
            f"A dataset of your own is called {DATASET.name}. Add the benchmark to another home."
        )
    with as_folder(path) as given:
        files = [given] if given.is_file() else sorted(given.rglob(_FILE))
        if not files:
            raise InputError(f"{path}: no data/{_FILE}. Give that file, or the folder that holds data/.")
        records = read_records(files[0], keys=("prompt", _REFERENCE))
    if not records:
        raise InputError(f"{path}: no items. Copy the file again.")
    samples = list(map(_sample, records))
    require_distinct_ids(records, [sample.sample_id for sample in samples])
    return add_samples(catalog, EQ_BENCH, edition, {DATASET.name: samples}, origin, append)


def _sample(record: Record) -> StoredSample:
    reference, prompt = record.nested(_REFERENCE), record.text("prompt")
    given = reference if isinstance(reference, dict) else {}
    pairs = [(str(given.get(f"emotion{n}", "")).strip(), given.get(f"emotion{n}_score")) for n in range(1, 5)]
    emotions = [name for name, _ in pairs]
    gold = Intensities(tuple(emotions)).gold("\n".join(f"{name}: {score}" for name, score in pairs))
    if gold is None or len(set(map(str.lower, emotions))) < len(emotions):
        raise record.error(
            f'"{_REFERENCE}" must name four emotions of one word, as emotion1 to emotion4, and give each a score'
            " from 0 to 10, as emotion1_score to emotion4_score."
        )
    dialogue = _DIALOGUE.search(prompt)
    return StoredSample(
        sample_id=record.text("id").strip(),
        prompt=_without_revision(prompt),
        clip="",
        expected=gold,
        path="",
        text=dialogue[1] if dialogue else None,
        choices=[emotions],
        # Several items go on with the same dialogue, and so are not independent.
        group=digest(dialogue[1].partition("\n")[0])[:12] if dialogue else None,
    )


def _without_revision(prompt: str) -> str:
    """The prompt as the author's script sends it by default: it asks for the first pass alone."""
    cut = prompt
    for pattern, replacement in _REVISION:
        cut = pattern.sub(replacement, cut)
    return prompt if cut == prompt else f"{cut}\nYour answer:\n"
