"""Is B different from A? Paired tests for each scenario, dimension and questionnaire category."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import polars as pl

from emobench_assets.analysis.difference_rows import full_note
from emobench_assets.analysis.evaluations import Evaluation, Key, Pair, split_evaluations
from emobench_assets.analysis.sample_pairs import compare_metric, pair_samples
from emobench_assets.analysis.situation_pairs import compare_categories
from emobench_assets.emobench_m.leaderboard import AVERAGE, aggregate
from emobench_assets.errors import InputError
from emobench_assets.samples.datasets import Datasets
from emobench_assets.samples.metrics import headline_metric
from emobench_assets.stats.corrections import holm
from emobench_assets.stats.paired import ALPHA, PairedTest, mean_test

log = logging.getLogger(__name__)

Scope = Literal["scenario", "dimension", "category"]
_Results = Mapping[Key, Evaluation]


@dataclass(frozen=True)
class Difference:
    """Scenarios and dimensions are in the leaderboard's points; a category is its change from control."""

    scope: Scope
    subject: str
    measure: str
    a: float
    b: float
    diff: float
    """b - a."""
    ci_low: float | None
    ci_high: float | None
    p: float | None
    """Corrected across the whole comparison."""
    pairs: int
    detectable: float | None
    """The smallest true difference that would be found, after the correction, 80% of the time."""
    variant_a: str
    variant_b: str
    edition: str
    note: str | None

    @property
    def significant(self) -> bool:
        return self.p is not None and self.p <= ALPHA

    @property
    def verdict(self) -> str:
        if self.p is None:
            return "too little data"
        if not self.significant:
            return "no clear difference"
        return "B is higher" if self.diff > 0 else "B is lower"


@dataclass(frozen=True)
class _Tested:
    scope: Scope
    subject: str
    measure: str
    test: PairedTest
    a: Key
    b: Key


def split_results(predictions: pl.DataFrame, judgments: pl.DataFrame, scores: pl.DataFrame) -> _Results:
    return split_evaluations(predictions, judgments, "dataset") | split_evaluations(
        scores.clear(), scores, "questionnaire"
    )


def compare_each(
    others: Sequence[Sequence[Pair]], results: _Results, datasets: Datasets, notes: Mapping[Key, str]
) -> list[list[Difference]]:
    """The differences of each B from A, under one correction. A pair is A's and B's evaluation of a subject."""
    tested = []
    for pairs in others:
        scenarios = list(_scenarios(pairs, results, datasets))
        categories = _categories([pair for pair in pairs if pair[0].subject not in datasets], results)
        tested.append([*scenarios, *_dimensions(scenarios, datasets), *categories])
    if not any(tested):
        raise InputError(
            f"{'A and B' if len(others) == 1 else 'The models'} have no scored sample or situation in common, so they"
            " cannot be compared. Run them on the same data; `emobench status` shows what each has."
        )
    ps = holm([item.test.p for own in tested for item in own])
    strictest, in_turn = ALPHA / max(1, sum(p is not None for p in ps)), iter(ps)
    return [[_difference(item, next(in_turn), strictest, notes) for item in own] for own in tested]


def _scenarios(pairs: Sequence[Pair], results: _Results, datasets: Datasets) -> Iterator[_Tested]:
    shared = {a.subject: (a, b) for a, b in pairs if a in results and b in results}
    for name in filter(shared.__contains__, datasets):
        a, b = shared[name]
        metric = headline_metric(datasets[name])
        samples = pair_samples(datasets[name], results[a], results[b])
        test = compare_metric(metric, samples)
        if test is None and datasets[name].is_free_text and not datasets[name].dimension:
            test = compare_metric(metric := "avg_rouge", samples)
            test = test and test.noting("Compared by ROUGE, as no judge has scored most pairs.")
        if test:
            yield _Tested("scenario", name, metric, test, a, b)
        else:
            cause = "no sample is scored in both" if samples.is_empty() else "no judge has scored most pairs"
            log.warning("%s is left out: %s.", name, cause)


def _dimensions(scenarios: list[_Tested], datasets: Datasets) -> Iterator[_Tested]:
    """A dimension never mixes variants, rounds or editions."""
    families: dict[Pair, dict[str, PairedTest]] = {}
    for item in (item for item in scenarios if datasets[item.subject].dimension):
        family = families.setdefault((item.a._replace(subject=""), item.b._replace(subject="")), {})
        family[datasets[item.subject].code.lower()] = item.test
    for keys, tests in families.items():
        for name, test in aggregate(tests, mean_test).items():
            yield _Tested("dimension", "Average" if name == AVERAGE else name.upper(), "mean", test, *keys)


def _categories(pairs: Sequence[Pair], results: _Results) -> Iterator[_Tested]:
    for a, b in (pair for pair in pairs if results.keys() >= set(pair)):
        tests = compare_categories(results[a], results[b])
        if not tests:
            log.warning(
                "%s is left out: it takes a control on each side, and a situation in both.", a.subject
            )
        for category, test in tests.items():
            yield _Tested("category", a.subject, category, test, a, b)


def _difference(item: _Tested, p: float | None, alpha: float, notes: Mapping[Key, str]) -> Difference:
    test = item.test
    sides = (f"{side}: {notes[key]}" for side, key in (("A", item.a), ("B", item.b)) if key in notes)
    unit = 1 if item.scope == "category" else 100
    low, high, detectable = (
        None if value is None else unit * value for value in (*test.interval, test.detectable(alpha))
    )
    return Difference(
        scope=item.scope,
        subject=item.subject,
        measure=item.measure,
        a=unit * test.first,
        b=unit * test.second,
        diff=unit * test.diff,
        ci_low=low,
        ci_high=high,
        p=p,
        pairs=test.pairs,
        detectable=detectable,
        variant_a=item.a.variant,
        variant_b=item.b.variant,
        edition=item.a.edition,
        note=full_note(item.a.edition, " ".join(filter(None, [test.note, *sides])) or None),
    )
