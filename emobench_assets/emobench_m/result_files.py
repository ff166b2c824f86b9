"""The three result formats of EmoBench-M's eval.py, which `eval`, `judge`, `import` and `export` share."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from emobench_assets.emobench_m.datasets import DATASETS, datasets_named_in
from emobench_assets.errors import InputError
from emobench_assets.files.records import Record, read_records, require_field
from emobench_assets.files.text import quoted
from emobench_assets.files.writing import write_records
from emobench_assets.llm.status import MODEL_FAILURES, OK, OUR_FAILURES
from emobench_assets.samples.datasets import (
    JOINT,
    Choice,
    Classification,
    Dataset,
    Datasets,
    Generation,
    Joint,
)
from emobench_assets.samples.gold import read_gold, require_gold

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Format:
    """A file's keys. `expected` and `predicted` have one for each half of the answer."""

    task: type[Classification | Joint | Generation]
    clip: str
    expected: tuple[str, ...]
    predicted: tuple[str, ...]


CLASSIFICATION = Format(Classification, "video", ("expected_value",), ("predicted_value",))
EMOTION_AND_INTENT = Format(
    Joint, "modal_path", ("expected_emotion", "expected_intent"), ("predicted_emotion", "predicted_intent")
)
GENERATION = Format(Generation, "video", ("reference",), ("prediction",))

_FORMATS: dict[type, Format] = {form.task: form for form in (CLASSIFICATION, EMOTION_AND_INTENT, GENERATION)}
_CLIP_KEYS = ("video", "modal_path")
# The judge's script calls the reference "expected".
_REFERENCE_KEYS = ("reference", "expected")
_KEYS = (*_CLIP_KEYS, "expected", *(key for f in _FORMATS.values() for key in (*f.expected, *f.predicted)))
# The second field of a RAVDESS name is 01 for speech and 02 for song.
_CLIP_NAMES = {
    "RAVDSS_speech": re.compile(r"\d\d-01(?:-\d\d){5}"),
    "RAVDSS_song": re.compile(r"\d\d-02(?:-\d\d){5}"),
    "MELD": re.compile(r"dia\d+_utt\d+"),
}


@dataclass(frozen=True)
class Result:
    """One record. `status` is None unless the record has one of ours that agrees with its prediction."""

    clip: str
    expected: str
    predicted: str | None
    sample_id: str | None = None
    status: str | None = None
    reply: str | None = None


@dataclass(frozen=True)
class ResultFile:
    dataset: Dataset | None
    results: list[Result]


FindGold = Callable[[Dataset, list[Result]], list[str | None]]
"""Each result's gold answer, where it is known from elsewhere."""


def read_as_given(path: Path | str, form: Format) -> list[Result]:
    """A file of a known format, tied to no dataset: any label counts, and a clip may be absent or repeated.

    A blank explanation is "", and an absent one None.
    """
    records = _records(path)
    results = _results(records, form)
    for record in records:
        _require_gold_keys(record, form)
    return results


def read_results(
    path: Path | str,
    dataset: Dataset | None,
    find_gold: FindGold | None = None,
    datasets: Datasets = DATASETS,
) -> ResultFile:
    """A file of any format, checked against its dataset, which is inferred where that is beyond doubt."""
    records = _records(path)
    form = _format_of(records, dataset)
    results = _results(records, form)
    stated = _stated_dataset(records, datasets)
    if dataset and stated and stated.name != dataset.name:
        raise InputError(f"{path}: its records are from {stated.name}, not {dataset.name}. Check --dataset.")
    dataset = dataset or stated or _infer_dataset(Path(path), form, results)
    if dataset and _format_for(dataset) is not form:
        wanted = ", ".join(map(quoted, _format_for(dataset).predicted))
        raise InputError(
            f"{path}: no {wanted}, which results for {dataset.name} have. Rename the field, or check --dataset."
        )
    _require_distinct_samples(records, results, form)
    lacking = [place for place, result in enumerate(results) if not result.expected]
    known = find_gold(dataset, results) if lacking and dataset and find_gold else None
    for place in lacking:
        if known and (gold := known[place]):
            results[place] = replace(results[place], expected=gold)
        else:
            _require_gold_keys(
                records[place], form, " Or add its annotation with `emobench data add`." if known else ""
            )
    return ResultFile(dataset, [_checked(*pair, dataset) for pair in zip(records, results, strict=True)])


def write_results(path: Path | str, dataset: Dataset, predictions: pl.DataFrame) -> None:
    """One evaluation's rows of `predictions`, with further keys so that an import loses no answer."""
    write_records(path, (_as_record(row, dataset) for row in predictions.iter_rows(named=True)))


def _format_for(dataset: Dataset) -> Format:
    return CLASSIFICATION if isinstance(dataset.task, Choice) else _FORMATS[type(dataset.task)]


def _as_record(row: dict[str, Any], dataset: Dataset) -> dict[str, Any]:
    form = _format_for(dataset)
    predicted = row["predicted"]
    if form is GENERATION and row["status"] in MODEL_FAILURES:
        # An empty explanation scores 0 in `eval`, as a model's failure does in `metrics`.
        predicted = ""
    return {
        form.clip: row["clip"],
        **_halves(form.expected, row["expected"]),
        **_halves(form.predicted, predicted),
        "dataset": dataset.name,
        "id": row["sample_id"],
        "status": row["status"],
        "reply": row["reply"],
    }


def _halves(keys: tuple[str, ...], answer: str | None) -> dict[str, str | None]:
    if answer is None:
        return dict.fromkeys(keys)
    return dict(zip(keys, answer.split(JOINT, len(keys) - 1), strict=True))


def _records(path: Path | str) -> list[Record]:
    records = read_records(path, keys=_KEYS)
    if not records:
        raise InputError(f"{path}: no records. Check that the file was written in full.")
    return records


def _format_of(records: list[Record], dataset: Dataset | None) -> Format:
    keys = {key for record in records for key in record.fields}
    forms = [form for form in _FORMATS.values() if keys.intersection(form.predicted)]
    forms = forms or [form for form in _FORMATS.values() if keys.intersection(form.expected)]
    if len(forms) == 1:
        return forms[0]
    if dataset:
        return _format_for(dataset)
    require_field(records, *(form.predicted[0] for form in _FORMATS.values()))
    raise records[0].error("has the keys of more than one result format. Say which with --dataset.")


def _results(records: list[Record], form: Format) -> list[Result]:
    for key in form.predicted:
        require_field(records, key)
    return [_result(record, form) for record in records]


def _result(record: Record, form: Format) -> Result:
    expected, predicted = _explanations(record) if form is GENERATION else _labels(record, form)
    status = str(record.fields.get("status")).strip().lower()
    agrees = status == OK if predicted else status in MODEL_FAILURES + OUR_FAILURES
    reply = record.fields.get("reply")
    # A CSV cannot tell an empty reply from none, and only a model that failed has an empty one.
    has_reply = isinstance(reply, str) and (reply or status in MODEL_FAILURES)
    return Result(
        clip=(record.optional_text(form.clip, *_CLIP_KEYS) or "").strip(),
        expected=expected,
        predicted=predicted,
        sample_id=(record.optional_text("id") or "").strip() or None,
        status=status if agrees else None,
        reply=reply if has_reply else None,
    )


def _labels(record: Record, form: Format) -> tuple[str, str | None]:
    has_gold = not record.fields.keys().isdisjoint(form.expected)
    expected = [record.text(key).strip().lower() for key in form.expected] if has_gold else []
    predicted = [(record.optional_text(key) or "").strip().lower() for key in form.predicted]
    return JOINT.join(expected), JOINT.join(predicted) if all(predicted) else None


def _explanations(record: Record) -> tuple[str, str | None]:
    blank = None if record.fields.get("prediction") is None else ""
    return record.optional_text(*_REFERENCE_KEYS) or "", record.optional_text("prediction") or blank


def _require_gold_keys(record: Record, form: Format, other_way: str = "") -> None:
    try:
        require_field([record], *(_REFERENCE_KEYS if form is GENERATION else form.expected[:1]))
    except InputError as error:
        raise InputError(f"{error}{other_way}") from None


def _stated_dataset(records: list[Record], datasets: Datasets) -> Dataset | None:
    by_name = {name.lower(): dataset for name, dataset in datasets.items()}
    stated = None
    for record in records:
        own = by_name.get(str(record.fields.get("dataset")).strip().lower())
        if own and stated and own != stated:
            raise record.error(f"from {own.name}, after records from {stated.name}. Give each its own file.")
        stated = stated or own
    return stated


def _infer_dataset(path: Path, form: Format, results: list[Result]) -> Dataset | None:
    """The only dataset of its task, or the only one that the clips and the file's name point to."""
    fitting = {dataset for dataset in DATASETS.values() if isinstance(dataset.task, form.task)}
    if len(fitting) > 1:
        named = {dataset for result in results for dataset in _datasets_of_clip(result.clip)}
        fitting &= named.union(datasets_named_in(path.stem))
    return fitting.pop() if len(fitting) == 1 else None


def _datasets_of_clip(clip: str) -> list[Dataset]:
    folder, _, name = clip.replace("\\", "/").rpartition("/")
    by_name = [DATASETS[key] for key, pattern in _CLIP_NAMES.items() if pattern.match(name)]
    return by_name + datasets_named_in(folder)


def _require_distinct_samples(records: list[Record], results: list[Result], form: Format) -> None:
    places: dict[tuple[str, str], str] = {}
    for record, result in zip(records, results, strict=True):
        key = (
            ("id", result.sample_id) if result.sample_id else (form.clip, record.text(form.clip, *_CLIP_KEYS))
        )
        if places.setdefault(key, record.place) != record.place:
            first = places[key].rpartition(", ")[2]
            raise record.error(
                f'the {key[0]} {quoted(key[1])} is also that of {first}. Keep one, or give each its own "id".'
            )


def _checked(record: Record, result: Result, dataset: Dataset | None) -> Result:
    if dataset is None or isinstance(dataset.task, Generation):
        return replace(result, predicted=result.predicted or None)
    expected = require_gold(record, dataset, result.expected)
    # Both sides take the same spelling, or "yes" for a gold "yes" would become wrong.
    predicted = expected if result.predicted == result.expected else result.predicted
    # A gold pair may have other words around it; in a prediction they may be "not" or "or".
    if predicted and isinstance(dataset.task, Classification | Choice):
        predicted = read_gold(dataset, predicted) or predicted
    return replace(result, expected=expected, predicted=predicted)
