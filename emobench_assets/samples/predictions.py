"""The `predictions` table: the one place where a reply to a sample is read."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from emobench_assets.llm.status import OUR_FAILURES
from emobench_assets.samples.datasets import Dataset, Datasets
from emobench_assets.samples.reading import read_prediction
from emobench_assets.samples.schema import PREDICTIONS
from emobench_assets.samples.study import sample_question
from emobench_assets.store.digests import digest
from emobench_assets.store.journal import Entries, Place
from emobench_assets.store.journal_entries import Entry, StoredImport, StoredReply, of_kind, outcomes, plans
from emobench_assets.store.table import OFFICIAL, Row
from emobench_assets.study.variants import IMPORTED

_SAMPLE_COLUMNS = ("sample_id", "clip", "expected", "content_hash")


def compute_predictions(replies: Entries, annotations: pl.DataFrame, datasets: Datasets) -> pl.DataFrame:
    rows = []
    for place, entries in replies.items():
        dataset = datasets[place.subject]
        editions = annotations.filter(dataset=dataset.name).rows_by_key("edition", named=True)
        for row in (
            *_asked_rows(place, entries, dataset, editions),
            *_imported_rows(entries, dataset, editions),
        ):
            if not dataset.is_free_text and row["status"] not in OUR_FAILURES:
                row["correct"] = row["predicted"] == row["expected"]
            rows.append(row | {"model": place.model, "round": place.round, "dataset": dataset.name})
    return PREDICTIONS.frame(rows)


def match_samples(results: Sequence[Row], samples: Sequence[Row]) -> list[Row | None]:
    """Each imported record's annotation: the one whose clip path ends as the record's does, or the reverse."""
    by_name = defaultdict(list)
    for sample in samples:
        by_name[_parts(sample["clip"])[-1]].append(sample)
    taken: set[str] = set()
    matches: list[Row | None] = []
    for result in results:
        parts = _parts(result["clip"])
        found = [
            sample
            for sample in by_name[parts[-1]]
            if _share_ending(parts, _parts(sample["clip"])) and sample["sample_id"] not in taken
        ]
        if len(found) > 1:
            found = [sample for sample in found if sample["sample_id"] == result["sample_id"]]
        matches.append(found[0] if found else None)
        taken.update(sample["sample_id"] for sample in found)
    return matches


def _parts(clip: str) -> list[str]:
    return clip.replace("\\", "/").removeprefix("./").split("/")


def _share_ending(a: list[str], b: list[str]) -> bool:
    shared = min(len(a), len(b))
    return a[-shared:] == b[-shared:]


def _asked_rows(
    place: Place, entries: Sequence[Entry], dataset: Dataset, editions: Mapping[str, list[Row]]
) -> Iterator[Row]:
    known = outcomes(entries)
    for (variant, edition), runs in plans(entries).items():
        samples, setup = editions.get(edition, []), runs[-1].setup
        for sample in samples:
            question = sample_question(setup, sample["sample_id"], sample["prompt"], sample["clip_hash"])
            if (entry := known.get(question.key(place, setup))) is None:
                continue
            row: Row = {"variant": variant, "edition": edition, "dataset_size": len(samples)}
            if isinstance(entry, StoredReply):
                row["status"], row["predicted"] = read_prediction(dataset, entry.text, entry.stop)
            yield row | {name: sample[name] for name in _SAMPLE_COLUMNS} | entry.columns


def _imported_rows(
    entries: Sequence[Entry], dataset: Dataset, editions: Mapping[str, list[Row]]
) -> Iterator[Row]:
    latest = {entry.edition: entry.results or [] for entry in of_kind(entries, StoredImport)}
    for edition, results in latest.items():
        samples = editions.get(edition, [])
        matches = match_samples(results, samples)
        size = len(samples) + matches.count(None) if any(matches) else len(results)
        if edition == OFFICIAL:
            size = max(size, dataset.size)
        uses = Counter(result["clip"] for result in results)
        for result, sample in zip(results, matches, strict=True):
            clip, expected = result["clip"], result["expected"]
            name = clip if clip and uses[clip] == 1 else f"{clip}#{result['sample_id']}"
            row = {
                "sample_id": name,
                "clip": clip,
                "expected": expected,
                "content_hash": digest(name, expected),
            }
            if sample and sample["expected"] == expected:
                row = {column: sample[column] for column in _SAMPLE_COLUMNS}
            elif sample:
                row["sample_id"] = sample["sample_id"]
            own = {column: result[column] for column in ("status", "predicted", "reply")}
            yield row | own | {"variant": IMPORTED, "edition": edition, "dataset_size": size}
