"""`predictions` and `judgments`, from one place's journal entries and the current annotations."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from emobench_assets.emobench_m.datasets import DATASETS
from emobench_assets.emobench_m.judge import CRITERIA, read_score
from emobench_assets.evaluation.data import OFFICIAL, Data, StoredSample
from emobench_assets.evaluation.entries import (
    IMPORT,
    JUDGE,
    PLAN,
    call_columns,
    is_reply,
    of_kind,
    outcomes,
    plans,
)
from emobench_assets.evaluation.planning import LAUGHTER
from emobench_assets.evaluation.questions import judge_question, sample_question
from emobench_assets.evaluation.variants import IMPORTED, Setup, judge_setup, variant_name
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.llm.status import MODEL_FAILURES, OK, OUR_FAILURES
from emobench_assets.samples.reading import read_prediction
from emobench_assets.store.digests import digest
from emobench_assets.store.journal import Entry, Place
from emobench_assets.store.table import RESULT_KEYS

Row = dict[str, Any]


def prediction_rows(place: Place, entries: Sequence[Entry], data: Data) -> list[Row]:
    rows = [*_asked_rows(place, entries, data), *_imported_rows(place, entries, data)]
    for row in rows:
        row |= {"model": place.model, "round": place.round, "dataset": place.subject}
        if place.subject != LAUGHTER and row["status"] not in OUR_FAILURES:
            row["correct"] = row["predicted"] == row["expected"]
    return rows


def judgment_rows(
    place: Place, entries: Sequence[Entry], predictions: Sequence[Row], judge: ModelSpec | None
) -> list[Row]:
    """Rows for every judge that has been asked here, and for the current one."""
    setups = {plan["variant"]: plan["setup"] for plan in of_kind(entries, PLAN, JUDGE)}
    if judge:
        setups[variant_name(judge_setup(judge))] = judge_setup(judge)
    known = outcomes(entries)
    return [
        {
            **{name: row[name] for name in (*RESULT_KEYS, "dataset", "sample_id", "clip", "content_hash")},
            "judge": judge_name,
            **_verdict(place, setup, row, known),
        }
        for judge_name, setup in setups.items()
        for row in predictions
        if row["status"] not in OUR_FAILURES
    ]


def match_samples(results: Sequence[Row], samples: Sequence[StoredSample]) -> list[StoredSample | None]:
    """Each imported record's annotation: the one whose clip path ends as the record's does, or the reverse."""
    by_name = defaultdict(list)
    for sample in samples:
        by_name[_parts(sample.clip)[-1]].append(sample)
    taken: set[str] = set()
    matches: list[StoredSample | None] = []
    for result in results:
        parts = _parts(result["clip"])
        found = [
            s for s in by_name[parts[-1]] if _share_ending(parts, _parts(s.clip)) and s.sample_id not in taken
        ]
        if len(found) > 1:
            found = [sample for sample in found if sample.sample_id == result["sample_id"]]
        matches.append(found[0] if found else None)
        taken.update(sample.sample_id for sample in found)
    return matches


def _parts(clip: str) -> list[str]:
    return clip.replace("\\", "/").removeprefix("./").split("/")


def _share_ending(a: list[str], b: list[str]) -> bool:
    shared = min(len(a), len(b))
    return a[-shared:] == b[-shared:]


def _sample_columns(sample: StoredSample) -> Row:
    return {name: getattr(sample, name) for name in ("sample_id", "clip", "expected", "content_hash")}


def _asked_rows(place: Place, entries: Sequence[Entry], data: Data) -> Iterator[Row]:
    known = outcomes(entries)
    for (variant, edition), runs in plans(entries).items():
        samples = data.samples(edition, place.subject)
        for sample in samples:
            entry = known.get(sample_question(place, runs[-1]["setup"], sample).key)
            if entry is None:
                continue
            row = {"variant": variant, "edition": edition, "dataset_size": len(samples), "predicted": None}
            if is_reply(entry):
                row["status"], row["predicted"] = read_prediction(
                    DATASETS[place.subject], entry["text"], entry["stop"]
                )
            yield row | _sample_columns(sample) | call_columns(entry)


def _imported_rows(place: Place, entries: Sequence[Entry], data: Data) -> Iterator[Row]:
    latest = {entry["edition"]: entry["results"] for entry in of_kind(entries, IMPORT)}
    for edition, results in latest.items():
        samples = data.samples(edition, place.subject)
        matches = match_samples(results, samples)
        size = len(samples) + matches.count(None) if any(matches) else len(results)
        if edition == OFFICIAL:
            size = max(size, DATASETS[place.subject].size)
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
            if sample and sample.expected == expected:
                row = _sample_columns(sample)
            elif sample:
                row["sample_id"] = sample.sample_id
            yield {
                **row,
                **{name: result[name] for name in ("status", "predicted", "reply")},
                "variant": IMPORTED,
                "edition": edition,
                "dataset_size": size,
            }


def _verdict(place: Place, setup: Setup, prediction: Row, known: dict[str, Entry]) -> Row:
    if prediction["status"] in MODEL_FAILURES:
        return {"status": "no_explanation", "total": 0}
    row: Row = {}
    for criterion in CRITERIA:
        question = judge_question(place, setup, criterion, prediction["predicted"], prediction["expected"])
        if is_reply(known.get(question.key)):
            entry = known[question.key]
            row[f"{criterion}_reply"] = entry["text"]
            row[criterion] = read_score(entry["text"], entry["stop"], prediction["predicted"])
    if any(criterion not in row for criterion in CRITERIA):
        return {**row, "status": "error"}
    if any(row[criterion] is None for criterion in CRITERIA):
        return {**row, "status": "unparsed"}
    return {**row, "status": OK, "total": sum(row[criterion] for criterion in CRITERIA)}
