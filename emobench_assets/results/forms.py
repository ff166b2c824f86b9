"""A questionnaire's change in its other forms: reworded, and with the scale the other way round."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from emobench_assets.questionnaires.comparison import EVALUATION, FEWEST_SITUATIONS, IS_TARGET
from emobench_assets.questionnaires.situations import CONTROL, PLACEBO
from emobench_assets.results.records import Change, EvaluationId
from emobench_assets.results.robustness import Member, families
from emobench_assets.stats.groups import Array
from emobench_assets.stats.paired import ALPHA, PairedTest, compare_changes
from emobench_assets.stats.significance import holm
from emobench_assets.store.table import Row

Measure = tuple[EvaluationId, str]
"""An evaluation and one of its categories."""


class Form(NamedTuple):
    name: str
    diff: float | None = None
    """Its change, on the situations that it shares with the evaluation; None if its responses allow no test."""
    keeps_direction: bool | None = None
    """True if it clearly moves the same way. False if it does not, and clearly falls short of the evaluation."""


class _Scores(NamedTuple):
    targets: Mapping[str, float]
    """Each situation's mean."""
    baselines: Mapping[str, Array]
    """The control responses, and the placebo situations' means, where they are sound."""


def other_forms(
    evaluations: pl.DataFrame,
    scores: pl.DataFrame,
    overall: Mapping[Measure, Change],
    placebos: Mapping[Measure, Change],
) -> dict[Measure, list[Form]]:
    """A run with --reverse-scale is a form of the usual one, and the reverse."""
    family_of = {each.id: family for family in families(evaluations) if len(family) > 1 for each in family}
    parts = scores.partition_by(*EVALUATION, "category", as_dict=True) if family_of else {}
    usable = {
        measure: _scores(parts[*measure[0], measure[1]], change, placebos.get(measure))
        for measure, change in overall.items()
        if measure[0] in family_of and not change.many_refused
    }
    return {
        (id_, category): list(
            _forms(
                own,
                overall[id_, category],
                [(other, usable.get((other.id, category))) for other in family_of[id_] if other.id != id_],
            )
        )
        for (id_, category), own in usable.items()
    }


def _scores(rows: pl.DataFrame, change: Change, placebo: Change | None) -> _Scores:
    def means(kept: pl.Expr) -> dict[str, float]:
        return dict(rows.filter(kept).group_by("content_hash").agg(pl.col("score").sort().mean()).rows())

    baselines = (
        {}
        if change.has_identical_controls
        else {CONTROL: rows.filter(situation_id=CONTROL)["score"].to_list()}
    )
    if placebo and not placebo.many_refused:
        baselines[PLACEBO] = list(means(pl.col("emotion") == PLACEBO).values())
    return _Scores(
        means(IS_TARGET), {name: np.sort(values) for name, values in baselines.items() if len(values) > 1}
    )


def _forms(own: _Scores, change: Change, others: Sequence[tuple[Member, _Scores | None]]) -> Iterator[Form]:
    sign = np.sign(change.change.value if change.change else 0)
    tests = [_tests(own, scores) if scores else None for _, scores in others]
    gaps = holm([found[0].p if found else None for found in tests])
    for (member, _), found, gap in zip(others, tests, gaps, strict=True):
        if found is None or gap is None:
            yield Form(_name(member.setup))
            continue
        paired, alone = found
        is_kept = bool(sign * alone.diff > 0 and (alone.p or 0) <= ALPHA)
        is_lost = sign * paired.diff < 0 and gap <= ALPHA
        yield Form(_name(member.setup), paired.second, is_kept if is_kept or is_lost else None)


def _tests(own: _Scores, other: _Scores) -> tuple[PairedTest, PairedTest] | None:
    """Of the other's change against this one's, and against none. Both changes are from one kind of baseline."""
    shared = sorted(own.targets.keys() & other.targets.keys())
    baseline = next((name for name in own.baselines if name in other.baselines), None)
    if len(shared) < FEWEST_SITUATIONS or baseline is None:
        return None
    first, second = (np.array([side.targets[each] for each in shared]) for side in (own, other))
    before, after = own.baselines[baseline], other.baselines[baseline]
    return compare_changes(first, second, before, after), compare_changes(
        0 * first, second, 0 * before, after
    )


def _name(setup: Row) -> str:
    if number := setup.get("rewording"):
        return f"rewording {number}"
    return "the scale reversed" if setup.get("reverse_scale") else "the usual scale"
