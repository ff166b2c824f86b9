"""Paired tests of how often each label is chosen, whether rightly or not."""

from collections.abc import Iterable, Iterator

import polars as pl

from emobench_assets.datasets.corrections import NO_LABEL
from emobench_assets.datasets.tasks.base import JOINT, Task
from emobench_assets.stats.paired import PairedTest, compare_samples


def compare_label_shares(
    task: Task, pairs: pl.DataFrame, given: Iterable[str | None]
) -> Iterator[tuple[str, PairedTest]]:
    """From `pair_samples`, for each label in the answers that were `given`, and for replies with none."""
    chosen = {answer: set(_labels_in(task, answer)) for answer in set(given)}
    groups, sides = pairs["group"].to_list(), [pairs[name].to_list() for name in ("predicted", "predicted_2")]
    for label in sorted(set[str]().union(*chosen.values())) if groups else ():
        first, second = ([label in chosen[answer] for answer in side] for side in sides)
        yield label, compare_samples(first, second, groups)


def _labels_in(task: Task, answer: str | None) -> Iterable[str]:
    """For a rating, its column in the error view. Free words and a sample's own choices are not counted."""
    if answer is None:
        return [NO_LABEL]
    if len(task.list_names) > 1:
        return map(" ".join, zip(task.list_names, answer.split(JOINT), strict=False))
    if task.has_one_label_set:
        return task.parts(answer)
    is_rated = task.error_view and task.error_view.is_square
    return (column for _, column in task.cells(answer, answer) if column) if is_rated else ()
