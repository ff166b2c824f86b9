"""Paired tests of how often each label is chosen, whether rightly or not."""

from collections.abc import Iterator

import polars as pl

from emobench_assets.datasets.tasks.base import JOINT, Task
from emobench_assets.stats.paired import PairedTest, compare_samples


def compare_label_shares(task: Task, pairs: pl.DataFrame) -> Iterator[tuple[str, PairedTest]]:
    """From `pair_samples`, for each label that a side has chosen. A reply with no label chooses none."""
    if not task.has_one_label_set or pairs.is_empty():
        return
    groups, sides = pairs["group"].to_list(), [pairs[name].to_list() for name in ("predicted", "predicted_2")]
    answers = set(filter(None, [*sides[0], *sides[1]]))
    for index, (name, labels) in enumerate(zip(task.list_names, task.label_lists, strict=False)):
        is_pair = len(task.label_lists) > 1
        parts = {
            each: each.split(JOINT)[index : index + 1] if is_pair else task.parts(each) for each in answers
        }
        for label in labels:
            if having := {answer for answer, held in parts.items() if label in held}:
                first, second = ([answer in having for answer in side] for side in sides)
                yield f"{name} {label}".strip(), compare_samples(first, second, groups)
