"""A model's score, or the gap between two, by any column; and the slices that stand out from the rest."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import polars as pl

from emobench_assets.datasets.datasets import find_dataset
from emobench_assets.datasets.measures import measure_of
from emobench_assets.datasets.metrics import Scoring, has_all
from emobench_assets.datasets.slice_columns import slice_columns
from emobench_assets.errors import InputError, suggest
from emobench_assets.files.display import listed
from emobench_assets.files.grid import field_name
from emobench_assets.files.text import quoted
from emobench_assets.results.choice import EvaluationName, choose_side_by_side
from emobench_assets.results.pairs import pair_samples, sides_of
from emobench_assets.results.reader import Results
from emobench_assets.results.records import EvaluationId, Figure
from emobench_assets.stats.groups import Array, numbered
from emobench_assets.stats.outliers import peeled_tests
from emobench_assets.stats.paired import ALPHA
from emobench_assets.stats.significance import holm

FEWEST_SAMPLES, MOST_SHOWN = 10, 100
BLANK = "(blank)"
_SAMPLES = """
    , known AS (SELECT sample_id, expected, text, fields FROM annotations WHERE dataset = ? AND edition = ?)
    FROM known UNION ALL BY NAME SELECT sample_id, expected FROM chosen ANTI JOIN known USING (sample_id)"""
"""An import may have samples that the home's data lacks."""


@dataclass(frozen=True)
class Part:
    """One slice. Its figures are in the units shown: a model's score, or the second model's less the first's."""

    column: str
    value: str | None
    n: int
    figure: Figure
    rest: float | None
    """The same for all other samples."""
    p: float | None
    """Of the slice against the rest, corrected across all slices; None for one that is too small."""

    @property
    def stands_out(self) -> bool:
        return self.p is not None and self.p <= ALPHA

    @property
    def label(self) -> str:
        return BLANK if self.value is None else self.value


@dataclass(frozen=True)
class Slices:
    ids: Sequence[EvaluationId]
    metric: str
    looked_at: int
    """How many slices were tested."""
    parts: Sequence[Part]
    left_out: int = 0

    @property
    def is_gap(self) -> bool:
        return len(self.ids) > 1


def columns_of(results: Results, id_: EvaluationId) -> tuple[pl.Series, Mapping[str, pl.Series]]:
    """The ids of the evaluation's dataset's samples, and their slices in each column."""

    def read() -> tuple[pl.Series, Mapping[str, pl.Series]]:
        samples = results.query_rows("predictions", [id_], _SAMPLES, id_.subject, id_.edition)
        return samples["sample_id"], slice_columns(results.datasets[id_.subject], samples)

    return results.remembered(("slice columns", id_), read)


def find_column(word: str, columns: Mapping[str, object], subject: str) -> str:
    for name in (name for name in columns if field_name(name) == field_name(word)):
        return name
    raise InputError(
        f"{subject} has no column {quoted(word)} to slice by. {suggest(word, list(columns))}".strip()
    )


def slices_of(
    results: Results, models: Sequence[str], dataset: str | None, edition: str | None, by: str | None
) -> Slices:
    """As a user names them: one or two models, and a column or none for the slices that stand out."""
    every = [each for each in results.evaluations.values() if each.id.subject in results.datasets]
    names = [EvaluationName.parse(model, {each.id.model for each in every}) for model in models]
    held = list(dict.fromkeys(each.id.subject for each in every if each.id.model == names[0].model))
    if dataset is None and len(held) > 1:
        raise InputError(f"Name the dataset with --dataset: {listed(held, 12)}.")
    subject = held[0] if dataset is None else find_dataset(dataset, results.datasets).name
    every = [each for each in every if each.id.subject == subject and edition in (None, each.id.edition)]
    for name in (name for name in names if all(each.id.model != name.model for each in every)):
        raise InputError(
            f"{name.model} has no results on {f'the {edition} edition of ' * bool(edition)}{subject}."
        )
    ids = [each.id for each in choose_side_by_side(every, names)]
    if len(ids) < len(names):
        raise InputError(f"A and B are the same results, or on different editions of {subject}.")
    return Slicer(results, ids).standouts() if by is None else Slicer(results, ids).by(by)


class Slicer:
    """Of one evaluation of a dataset, or of two on the samples that both have."""

    def __init__(self, results: Results, ids: Sequence[EvaluationId]) -> None:
        self._ids, dataset = ids, results.datasets[ids[0].subject]
        self._metric = next(filter(None, (metric.by_sample for metric in dataset.task.metrics)))
        replies, (sample_ids, columns) = results.replies(ids), columns_of(results, ids[0])
        pairs = pl.DataFrame(schema={"sample_id": pl.String})
        if replies.keys() >= set(ids):
            pairs = pair_samples(
                dataset, *(replies[id_].judged_by(results.judge) for id_ in (ids[0], ids[-1]))
            )
            pairs = pairs.filter(
                has_all(pairs, [name + end for name in self._metric.needs for end in ("", "_2")])
            )
        self._pairs = pairs.join(
            sample_ids.to_frame().with_row_index("place"), on="sample_id", maintain_order="left"
        )
        self._columns = {name: values.gather(self._pairs["place"]) for name, values in columns.items()}

    def standouts(self) -> Slices:
        """The surest first."""
        found = sorted((key for key, p in self._ps.items() if p <= ALPHA), key=self._ps.__getitem__)
        return self._slices(found, MOST_SHOWN // 10)

    def by(self, word: str) -> Slices:
        """Each value of the column in its own order or, of very many, the commonest."""
        column = find_column(word, self._columns, self._ids[0].subject)
        counts = self._columns[column].rename("value").value_counts(name="n").sort("value", nulls_last=True)
        is_many = counts.height > MOST_SHOWN
        values = (counts.sort("n", descending=True, maintain_order=True) if is_many else counts)["value"]
        return self._slices([(column, value) for value in values], MOST_SHOWN)

    @cached_property
    def _values(self) -> Array | None:
        if self._pairs.is_empty():
            return None
        first, second = map(self._metric.of_each, sides_of(self._pairs))
        return None if first is None or second is None else second - first if len(self._ids) > 1 else first

    @cached_property
    def _ps(self) -> dict[tuple[str, str | None], float]:
        if (values := self._values) is None:
            return {}
        groups, found = numbered(self._pairs["group"].to_list()), dict[tuple[str, str | None], float]()
        for column, slices in self._columns.items():
            names = [*cast(pl.Enum, slices.dtype).categories, None]
            parts = slices.to_physical().cast(pl.Int64).fill_null(len(names) - 1).to_numpy()
            sizes, ps = np.bincount(parts), peeled_tests(values, parts, groups, ALPHA / len(self._columns))
            tested = np.flatnonzero(np.minimum(sizes, len(parts) - sizes) >= FEWEST_SAMPLES).tolist()
            if len(tested) == np.count_nonzero(sizes) == 2:
                # Two halves are one test. It is told of the worse one.
                tested = [
                    min(
                        tested, key=lambda at: measure_of(self._metric.name).merit(values[parts == at].mean())
                    )
                ]
            found |= {(column, names[at]): float(ps[at]) for at in tested}
        return {key: p or 0.0 for key, p in zip(found, holm(list(found.values())), strict=True)}

    def _slices(self, keys: Sequence[tuple[str, str | None]], most: int) -> Slices:
        parts, factor = [], measure_of(self._metric.name).factor
        if (values := self._values) is None:
            return Slices(self._ids, self._metric.name, 0, [])
        for column, value in keys[:most]:
            is_in = self._columns[column].cast(pl.String).eq_missing(pl.Series([value], dtype=pl.String))
            if figure := self._figure(*sides_of(self._pairs.filter(is_in))):
                rest = None if is_in.all() else factor * float(values[~is_in.to_numpy()].mean())
                parts.append(
                    Part(
                        column,
                        value,
                        int(is_in.sum()),
                        figure.times(factor),
                        rest,
                        self._ps.get((column, value)),
                    )
                )
        return Slices(self._ids, self._metric.name, len(self._ps), parts, max(len(keys) - most, 0))

    def _figure(self, first: Scoring, second: Scoring) -> Figure | None:
        if len(self._ids) > 1:
            test = self._metric.test(first, second)
            return Figure(test.diff, *test.interval) if test else None
        row = next(self._metric.score(first), {})
        return None if row.get("value") is None else Figure(row["value"], row["ci_low"], row["ci_high"])
