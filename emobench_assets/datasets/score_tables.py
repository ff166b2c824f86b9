"""The tables of scores on datasets, and of their breakdowns."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import polars as pl

from emobench_assets.datasets import schema
from emobench_assets.datasets.datasets import Dataset, Datasets
from emobench_assets.datasets.gold import whole_id
from emobench_assets.datasets.metrics import SCORED, Scoring, TextScorer, coverage_row, with_groups
from emobench_assets.datasets.options import commonest_spellings, label_key
from emobench_assets.datasets.probabilities import calibration_rows
from emobench_assets.datasets.tasks.base import Task
from emobench_assets.files.grid import field_name
from emobench_assets.stats.label_counts import LABEL_METRICS, by_label, count_labels, labels_in
from emobench_assets.store.digests import digest
from emobench_assets.store.table import RESULT_KEYS, Row, Table

_KEYS = [*RESULT_KEYS, "dataset"]
_SIDES = ["expected", "predicted"]


def compute_metrics(
    predictions: pl.DataFrame, judgments: pl.DataFrame, datasets: Datasets, bert: TextScorer | None
) -> pl.DataFrame:
    judged = judgments.partition_by(_KEYS, as_dict=True)
    rows = []
    for keys, asked in _evaluations(predictions):
        dataset = datasets[keys["dataset"]]
        scored = with_groups(dataset, asked.filter(SCORED))
        scoring = Scoring(scored, judged.get(tuple(keys.values())), bert)
        found = [row for metric in dataset.task.metrics for row in metric.rows(scoring)]
        size = max([asked.height, *asked["dataset_size"].drop_nulls()])
        keys["sample_hash"] = digest(scored.select("sample_id", "expected").rows())
        rows += [keys | row for row in (*found, coverage_row("coverage", scored.height, size))]
    return schema.METRICS.frame(rows)


def compute_label_metrics(predictions: pl.DataFrame, datasets: Datasets) -> pl.DataFrame:
    rows = []
    for keys, dataset, scored in _scored(predictions, datasets, lambda task: task.has_one_label_set):
        expected, predicted = (scored[side].to_list() for side in _SIDES)
        labels = labels_in([*expected, *predicted], dataset.task.parts)
        counts = count_labels(expected, predicted, labels, dataset.task.parts)
        columns = {name: by_label(name, counts).tolist() for name in LABEL_METRICS}
        for place, label in enumerate(labels):
            figures = {name: column[place] for name, column in columns.items()}
            rows.append(keys | figures | {"label": label, "support": int(counts[0, place])})
    return schema.LABEL_METRICS.frame(rows)


def compute_confusion(predictions: pl.DataFrame, datasets: Datasets) -> pl.DataFrame:
    return _cells(schema.CONFUSION, predictions, datasets, lambda task: task.has_confusion)


def compute_errors(predictions: pl.DataFrame, datasets: Datasets) -> pl.DataFrame:
    return _cells(schema.ERRORS, predictions, datasets, lambda task: task.error_view is not None)


def compute_calibration(predictions: pl.DataFrame, datasets: Datasets) -> pl.DataFrame:
    weighed = predictions.drop_nulls("probabilities")
    return schema.CALIBRATION.frame(
        keys | row
        for keys, dataset, scored in _scored(weighed, datasets, lambda task: True)
        for row in calibration_rows(Scoring(with_groups(dataset, scored)))
    )


def slice_value(fields: Mapping[str, Any], name: str) -> str | None:
    """The field's value as text, however the file spelled its name."""
    value = next((value for key, value in fields.items() if field_name(key) == field_name(name)), None)
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    return whole_id(text.strip()) or None


def compute_slices(predictions: pl.DataFrame, annotations: pl.DataFrame, datasets: Datasets) -> pl.DataFrame:
    sliced = {name: dataset for name, dataset in datasets.items() if dataset.slices}
    rows = []
    for keys, dataset, scored in _scored(predictions, sliced, lambda task: not task.is_judged):
        samples = annotations.filter(dataset=dataset.name, edition=keys["edition"])
        known = dict(samples.select("sample_id", "fields").rows())
        fields = [json.loads(known.get(id_) or "{}") for id_ in scored["sample_id"]]
        scored, (headline, *_) = with_groups(dataset, scored), (metrics := dataset.task.metrics)
        wanted = [metric for metric in metrics if metric.name in (headline.name, "accuracy")]
        for name in dataset.slices:
            written = [slice_value(found, name) for found in fields]
            spelled = commonest_spellings(filter(None, written))
            values = pl.Series("value", [value and spelled[label_key(value)] for value in written], pl.String)
            for part in scored.with_columns(values).sort("value", nulls_last=True).partition_by("value"):
                scores = {metric.name: next(metric.rows(Scoring(part))) for metric in wanted}
                score = scores[headline.name]
                rows.append(
                    keys
                    | {"field": name, "value": part["value"][0], "metric": headline.name}
                    | {"score": score.get("value"), "accuracy": scores.get("accuracy", {}).get("value")}
                    | {column: score.get(column) for column in ("n", "ci_low", "ci_high")}
                )
    return schema.SLICES.frame(rows)


def _cells(
    table: Table, predictions: pl.DataFrame, datasets: Datasets, is_wanted: Callable[[Task], bool]
) -> pl.DataFrame:
    rows = []
    for keys, dataset, scored in _scored(predictions, datasets, is_wanted):
        counts = Counter[tuple[str, str | None]]()
        for expected, predicted, n in scored.group_by(_SIDES).len().iter_rows():
            for cell in dataset.task.cells(expected, predicted):
                counts[cell] += n
        for cell in sorted(counts, key=lambda cell: (cell[0], cell[1] is None, cell[1])):
            rows.append(keys | dict(zip(_SIDES, cell, strict=True)) | {"n": counts[cell]})
    return table.frame(rows)


def _scored(
    predictions: pl.DataFrame, datasets: Datasets, is_wanted: Callable[[Task], bool]
) -> Iterator[tuple[Row, Dataset, pl.DataFrame]]:
    """The scored samples of each evaluation whose task is wanted."""
    names = [name for name, dataset in datasets.items() if is_wanted(dataset.task)]
    for keys, rows in _evaluations(predictions.filter(SCORED, pl.col("dataset").is_in(names))):
        yield keys, datasets[keys["dataset"]], rows


def _evaluations(predictions: pl.DataFrame) -> Iterator[tuple[Row, pl.DataFrame]]:
    needed = predictions.select(*_KEYS, *schema.FOR_METRICS, "dataset_size")
    for keys, rows in needed.sort(*_KEYS, "sample_id").partition_by(_KEYS, as_dict=True).items():
        yield dict(zip(_KEYS, keys, strict=True)), rows
