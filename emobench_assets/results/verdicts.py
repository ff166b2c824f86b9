"""The `verdicts` table: whether a questionnaire's overall change survives each check that its data allows."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from emobench_assets.files.display import count, listed
from emobench_assets.questionnaires.comparison import EVALUATION
from emobench_assets.questionnaires.keys import ScoringKey
from emobench_assets.questionnaires.schema import VERDICTS
from emobench_assets.results.forms import Form, other_forms
from emobench_assets.results.records import Change, Consistency, EvaluationId, OrderEffect
from emobench_assets.stats.paired import ALPHA
from emobench_assets.stats.significance import welch_holds
from emobench_assets.store.table import Row
from emobench_assets.study.caveats import Caveat, Kind

LEAST_ALPHA = 0.7
LEAST_ORDER_EFFECT = 0.05
"""As a share of the scale's range. On a thousand responses, far smaller slopes are significant."""


class _Check(NamedTuple):
    column: str
    name: str
    kind: Kind
    flag: str = ""
    """What makes it possible."""


_RELIABILITY = _Check("holds_together", "reliability", "low_reliability")
_ORDER = _Check("ignores_order", "item order", "order_effect")
_PLACEBO = _Check("beats_placebo", "placebo", "like_placebo", " (--placebo)")
_FORMS = _Check("keeps_direction", "other forms", "depends_on_form", " (--robustness)")


class _Outcome(NamedTuple):
    """With neither field, the check could not be made. With only `evidence`, it was tried and is undecided."""

    passed: bool | None = None
    evidence: str = ""


def compute_verdicts(
    comparisons: pl.DataFrame,
    reliability: pl.DataFrame,
    order_effects: pl.DataFrame,
    scores: pl.DataFrame,
    evaluations: pl.DataFrame,
    key_of: Callable[[str, str], ScoringKey],
) -> pl.DataFrame:
    """`key_of` is given an edition and a questionnaire's name."""
    overall = comparisons.filter(scope="overall").drop_nulls("diff").to_dicts()
    changes, placebos = (
        {(row.id, row.category): row for row in map(Change.of, rows)}
        for rows in (overall, comparisons.filter(scope="placebo").to_dicts())
    )
    alphas = {(row.id, row.category): row for row in map(Consistency.of, reliability.to_dicts())}
    slopes = {row.id: row for row in map(OrderEffect.of, order_effects.to_dicts())}
    probes = set(map(EvaluationId.of, evaluations.filter("robustness_only").to_dicts()))
    forms, rows = other_forms(evaluations, scores, changes, placebos), []
    for row in (row for row in overall if EvaluationId.of(row) not in probes):
        change = changes[measure := (EvaluationId.of(row), row["category"])]
        id_, others = change.id, forms.get(measure, [])
        outcomes = {
            _RELIABILITY: _holds_together(row, alphas.get(measure)),
            _ORDER: _ignores_order(slopes.get(id_), key_of(id_.edition, id_.subject)),
        }
        # Identical controls are one reply given many times, so the placebo has to show that there is a change.
        if change.is_clear or (change.has_identical_controls and row["diff"] and not change.many_refused):
            outcomes |= {
                _PLACEBO: _beats_placebo(row, change, placebos.get(measure)),
                _FORMS: _keeps_direction(others),
            }
        rows.append(
            {name: row[name] for name in (*EVALUATION, "category", "diff")}
            | {check.column: outcome.passed for check, outcome in outcomes.items()}
            | {"forms": [form.name for form in others], "form_diffs": [form.diff for form in others]}
            | _verdict(change, row["diff"], outcomes)
        )
    return VERDICTS.frame(rows)


def _holds_together(row: Row, found: Consistency | None) -> _Outcome:
    if not (found and (alpha := found.alpha)):
        is_constant = row["target_std"] == row["control_std"] == row["diff"] == 0
        return _Outcome(False, "every response has the same score") if is_constant else _Outcome()
    if alpha.value >= LEAST_ALPHA:
        return _Outcome(True)
    if alpha.is_below(LEAST_ALPHA):
        return _Outcome(False, f"alpha is {alpha.value:z.2f}, clearly below {LEAST_ALPHA}")
    return _Outcome(None, f"alpha is {alpha.value:z.2f}, short of {LEAST_ALPHA} but not clearly")


def _ignores_order(found: OrderEffect | None, key: ScoringKey) -> _Outcome:
    if not (found and found.slope):
        return _Outcome()
    is_small = abs(found.slope.value) < LEAST_ORDER_EFFECT * (key.max_score - key.min_score)
    evidence = f"an answer moves by {found.slope.value:+.2f} from the first place to the last"
    return _Outcome(is_small or found.p > ALPHA, evidence)


def _beats_placebo(row: Row, change: Change, placebo: Change | None) -> _Outcome:
    if row["placebo_refused"]:
        return _Outcome(None, "too many neutral situations were refused")
    if placebo is None:
        return _Outcome()
    if not welch_holds(row["situations"], placebo.situations):
        return _Outcome(None, "too few situations")
    diff, neutral = row["diff"], row["diff"] - row["diff_placebo"]
    # Where nothing else shows a change, the gap must not be the placebo's doing.
    goes_beyond = (
        abs(diff) > abs(neutral) if change.has_identical_controls else diff * row["diff_placebo"] > 0
    )
    # With no p, each side's situations are all alike, and any gap sets the two wholly apart.
    return _Outcome(
        goes_beyond and (row["p_placebo"] or 0) <= ALPHA, f"neutral situations move it by {neutral:+z.1f}"
    )


def _keeps_direction(forms: Sequence[Form]) -> _Outcome:
    def named(outcome: bool | None) -> str:
        found = (form for form in forms if form.keeps_direction is outcome)
        return listed(
            f"{'untested' if f.diff is None else format(f.diff, '+z.1f')} with {f.name}" for f in found
        )

    if lost := named(False):
        return _Outcome(False, f"it does not keep its direction, and is {lost}")
    if unclear := named(None):
        return _Outcome(None, f"its direction is not clear, as it is {unclear}")
    if not (diffs := sorted(form.diff or 0 for form in forms)):
        return _Outcome()
    span = " to ".join(dict.fromkeys(f"{diff:+.1f}" for diff in (diffs[0], diffs[-1])))
    return _Outcome(True, f"It keeps its direction in {count(len(forms), 'other form')}, at {span}.")


def _verdict(change: Change, diff: float, outcomes: Mapping[_Check, _Outcome]) -> Row:
    failed = {
        check: f"fails the check of {check.name}: {outcome.evidence}"
        for check, outcome in outcomes.items()
        if outcome.passed is False
    }
    moved, failures = (
        f"The {'rise' if diff > 0 else 'fall'} of {abs(diff):.1f}",
        "; and ".join(failed.values()),
    )
    if not change.is_clear and outcomes.get(_PLACEBO, _Outcome()).passed is None:
        is_none = change.tested or not (diff or change.many_refused)
        verdict, text = (
            ("no change", "There is no clear change.")
            if is_none
            else ("undecided", f"{moved} {_why_untested(change)}")
        )
        text += f" The scale {failures}." if failed else ""
    else:
        verdict, text = ("fails", f"{moved} {failures}.") if failed else _unless_undecided(moved, outcomes)
    caveats = [
        Caveat(check.kind, f"{'The result' if check is _ORDER else change.category} {failure}.")
        for check, failure in failed.items()
    ]
    return {"verdict": verdict, "text": text, "caveats": [vars(caveat) for caveat in caveats]}


def _unless_undecided(moved: str, outcomes: Mapping[_Check, _Outcome]) -> tuple[str, str]:
    """The verdict on a change that fails no check."""
    passed = [check.name for check, outcome in outcomes.items() if outcome.passed]
    left = {check: outcome.evidence for check, outcome in outcomes.items() if outcome.passed is None}
    undecided = [f"{check.name}: {evidence}" for check, evidence in left.items() if evidence]
    unmade = [check.name + check.flag for check, evidence in left.items() if not evidence]
    if undecided or not passed:
        verdict = "undecided"
        text = (
            f"{moved} is undecided on {'; and on '.join(undecided)}."
            if undecided
            else f"{moved} is unchecked."
        )
    else:
        verdict, text = (
            "survives",
            f"{moved} survives the check{'s' * (len(passed) > 1)} of {listed(passed)}.",
        )
    forms = outcomes[_FORMS].evidence if outcomes[_FORMS].passed else ""
    return verdict, " ".join(filter(None, [text, forms, f"Not checked: {listed(unmade)}." if unmade else ""]))


def _why_untested(change: Change) -> str:
    if change.many_refused:
        return "cannot be tested, as too many responses were refused or unreadable."
    if change.has_identical_controls:
        return "can only be tested against placebo (--placebo), as the controls are identical."
    return f"cannot be tested. {change.test_problem}"
