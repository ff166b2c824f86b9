"""The `slices` table: accuracy for each value of some of the samples' fields."""

import json
from collections.abc import Mapping
from typing import Any

import polars as pl

from emobench_assets.files.grid import field_name
from emobench_assets.samples.datasets import Datasets
from emobench_assets.samples.gold import whole_id
from emobench_assets.samples.metrics import SCORED, accuracy_row, with_groups
from emobench_assets.samples.options import commonest_spellings, label_key
from emobench_assets.samples.schema import SLICES
from emobench_assets.store.table import RESULT_KEYS

_KEYS = [*RESULT_KEYS, "dataset"]


def slice_value(fields: Mapping[str, Any], name: str) -> str | None:
    """The field's value as text, however the file spelled its name."""
    value = next((value for key, value in fields.items() if field_name(key) == field_name(name)), None)
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    return whole_id(text.strip()) or None


def compute_slices(predictions: pl.DataFrame, annotations: pl.DataFrame, datasets: Datasets) -> pl.DataFrame:
    sliced = [name for name, dataset in datasets.items() if dataset.slices and dataset.task.has_labels]
    scored = predictions.filter(SCORED, pl.col("dataset").is_in(sliced)).select(
        *_KEYS, "sample_id", "clip", "group_id", "expected", "predicted"
    )
    sample = ["dataset", "edition", "sample_id"]
    scored = scored.join(annotations.select(*sample, "fields"), on=sample, how="left")
    rows = []
    for keys, evaluation in scored.sort(*_KEYS, "sample_id").partition_by(_KEYS, as_dict=True).items():
        dataset = datasets[keys[-1]]
        fields, samples = (
            [json.loads(text or "{}") for text in evaluation["fields"]],
            with_groups(dataset, evaluation),
        )
        for name in dataset.slices:
            written = [slice_value(found, name) for found in fields]
            spelled = commonest_spellings(filter(None, written))
            values = pl.Series("value", [value and spelled[label_key(value)] for value in written], pl.String)
            for part in samples.with_columns(values).sort("value", nulls_last=True).partition_by("value"):
                score = accuracy_row("accuracy", part)
                rows.append(
                    dict(zip(_KEYS, keys, strict=True))
                    | {"field": name, "value": part["value"][0], "accuracy": score["value"]}
                    | {column: score[column] for column in ("n", "ci_low", "ci_high")}
                )
    return SLICES.frame(rows)
