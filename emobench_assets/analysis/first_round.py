"""A round against the model's first. A slow drift can pass every test of a round against the one before."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from emobench_assets.analysis.difference_rows import correct_together, difference_row, differs
from emobench_assets.analysis.evaluations import Evaluation, Key, Pair
from emobench_assets.analysis.sample_pairs import compare_metric, pair_samples
from emobench_assets.analysis.situation_pairs import compare_categories
from emobench_assets.samples.datasets import Dataset, Datasets
from emobench_assets.samples.metrics import headline_metric
from emobench_assets.stats.paired import PairedTest
from emobench_assets.store.table import Row


def against_first(
    pairs: Iterable[Pair],
    results: Mapping[Key, Evaluation],
    datasets: Datasets,
    notes: Mapping[Key, Sequence[str]],
) -> list[Row]:
    """Rows like those of `drift`, for each pair of a first round and a later one.

    Only a dataset's score and a questionnaire's categories are tested, and p is corrected across a later round's tests.
    `notes` has the sentences on each evaluation's own figures.
    """
    families: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for first, later in pairs:
        if first not in results or later not in results:
            continue
        which = {"subject": later.subject, "previous_round": first.round}
        said = dict.fromkeys(
            f"Round {key.round}: {own}" for key in (first, later) for own in notes.get(key, ())
        )
        families[later.model, later.round] += [
            difference_row(later, measure, test.noting(" ".join(said) or None))
            | which
            | {"previous_value": test.first}
            for measure, test in _tests(datasets.get(later.subject), results[first], results[later]).items()
        ]
    rows = (row for family in families.values() for row in correct_together(family))
    return [row | {"changed": differs(row)} for row in rows]


def _tests(dataset: Dataset | None, first: Evaluation, later: Evaluation) -> dict[str, PairedTest]:
    if dataset is None:
        return compare_categories(first, later)
    metric = headline_metric(dataset)
    test = compare_metric(metric, pair_samples(dataset, first, later))
    return {metric: test} if test else {}
