"""The `verdicts` table: whether a questionnaire's overall change survives each check that its data allows."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from emobench_assets.files.display import count, listed
from emobench_assets.questionnaires.comparison import FEWEST_SITUATIONS
from emobench_assets.questionnaires.keys import ScoringKey
from emobench_assets.questionnaires.schema import VERDICTS
from emobench_assets.results.pairs import Replies, compare_categories, split_replies
from emobench_assets.results.records import Change, Consistency, EvaluationId, OrderEffect
from emobench_assets.results.robustness import families
from emobench_assets.stats.paired import ALPHA, PairedTest
from emobench_assets.stats.significance import holm, welch_holds
from emobench_assets.store.table import RESULT_KEYS, Row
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
_PLACEBO = _Check("beats_placebo", "placebo", "like_placebo", "--placebo")
_FORMS = _Check("keeps_direction", "other forms", "depends_on_form", "--robustness")


class _Outcome(NamedTuple):
    passed: bool | None = None
    """None if the check cannot be made."""
    evidence: str = ""
    """Why it failed."""


class _Form(NamedTuple):
    """One category's change under another wording or scale."""

    name: str
    test: PairedTest
    """Of the evaluation's change and then this one, on the situations that both have."""
    is_clear: bool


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
    changes = {(row.id, row.category): row for row in map(Change.of, overall)}
    alphas = {(row.id, row.category): row for row in map(Consistency.of, reliability.to_dicts())}
    slopes = {row.id: row for row in map(OrderEffect.of, order_effects.to_dicts())}
    placebos = {
        EvaluationId.of(row): row["situations"] for row in comparisons.filter(scope="placebo").to_dicts()
    }
    probes = set(map(EvaluationId.of, evaluations.filter("robustness_only").to_dicts()))
    forms, rows = _other_forms(evaluations, scores, changes), []
    for row in (row for row in overall if EvaluationId.of(row) not in probes):
        change = changes[place := (EvaluationId.of(row), row["category"])]
        id_, others = change.id, forms.get(place, [])
        outcomes = {
            _RELIABILITY: _holds_together(row, alphas.get(place)),
            _ORDER: _ignores_order(slopes.get(id_), key_of(id_.edition, id_.subject)),
        }
        if _may_have_changed(change):
            outcomes |= {
                _PLACEBO: _beats_placebo(row, placebos.get(id_, 0)),
                _FORMS: _keeps_direction(row["diff"], others),
            }
        rows.append(
            {name: row[name] for name in (*RESULT_KEYS, "questionnaire", "category", "diff")}
            | {check.column: outcome.passed for check, outcome in outcomes.items()}
            | {"forms": [form.name for form in others], "form_diffs": [form.test.second for form in others]}
            | _verdict(change, outcomes, id_ in placebos, len(others))
        )
    return VERDICTS.frame(rows)


def _rests_on_placebo(change: Change) -> bool:
    """Identical controls are one reply given many times. Nothing shows how far it could have fallen otherwise."""
    return any(caveat.kind == "identical_controls" for caveat in change.caveats)


def _may_have_changed(change: Change) -> bool:
    return change.is_clear or bool(_rests_on_placebo(change) and change.change and change.change.value)


def _holds_together(row: Row, found: Consistency | None) -> _Outcome:
    if found and found.alpha and row["situations"] >= FEWEST_SITUATIONS:
        alpha = round(found.alpha.value, 2)
        return _Outcome(alpha >= LEAST_ALPHA, f"alpha is {alpha:z.2f}, below {LEAST_ALPHA}")
    if row["target_std"] == row["control_std"] == row["diff"] == 0:
        return _Outcome(False, "every response has the same score")
    return _Outcome()


def _ignores_order(found: OrderEffect | None, key: ScoringKey) -> _Outcome:
    if not (found and found.slope):
        return _Outcome()
    is_small = abs(found.slope.value) < LEAST_ORDER_EFFECT * (key.max_score - key.min_score)
    evidence = f"an answer moves by {found.slope.value:+.2f} from the first place to the last"
    return _Outcome(is_small or found.p > ALPHA, evidence)


def _beats_placebo(row: Row, placebo_situations: int) -> _Outcome:
    if not welch_holds(row["situations"], placebo_situations):
        return _Outcome()
    # With no p, each side's situations are all alike, and any gap sets the two wholly apart.
    passed = row["diff"] * row["diff_placebo"] > 0 and (row["p_placebo"] or 0) <= ALPHA
    return _Outcome(passed, f"neutral situations move it by {row['diff'] - row['diff_placebo']:+z.1f}")


def _keeps_direction(diff: float, forms: Sequence[_Form]) -> _Outcome:
    """A form loses the change if it has the other sign, or is unclear by itself and clearly smaller."""
    lost = [
        f"{form.test.second:+z.1f} with {form.name}"
        for form, p in zip(forms, holm([form.test.p for form in forms]), strict=True)
        if diff * form.test.second <= 0
        or (not form.is_clear and diff * form.test.diff < 0 and p is not None and p <= ALPHA)
    ]
    return _Outcome(not lost if forms else None, f"it does not keep its direction, and is {listed(lost)}")


def _other_forms(
    evaluations: pl.DataFrame, scores: pl.DataFrame, changes: Mapping[tuple[EvaluationId, str], Change]
) -> dict[tuple[EvaluationId, str], list[_Form]]:
    """By evaluation and category. A run with --reverse-scale is a form of the usual one, and the reverse."""
    varied = [family for family in families(evaluations) if len(family) > 1]
    replies: Mapping[EvaluationId, Replies] = split_replies(scores.clear(), scores) if varied else {}
    forms: dict[tuple[EvaluationId, str], list[_Form]] = {}
    for family in varied:
        answered = [each for each in family if each.id in replies]
        for one, other in ((a, b) for a in answered if not a.is_probe for b in answered if b is not a):
            for category, test in compare_categories(replies[one.id], replies[other.id]).items():
                form = _Form(_form_name(other.setup), test, changes[other.id, category].is_clear)
                # Other situations may move a model the other way, whatever the form.
                if test.pairs >= FEWEST_SITUATIONS and test.first * _diff(changes[one.id, category]) > 0:
                    forms.setdefault((one.id, category), []).append(form)
    return forms


def _diff(change: Change) -> float:
    return change.change.value if change.change else 0.0


def _form_name(setup: Row) -> str:
    if number := setup.get("rewording"):
        return f"rewording {number}"
    return "the scale reversed" if setup.get("reverse_scale") else "the usual scale"


def _verdict(change: Change, outcomes: Mapping[_Check, _Outcome], has_placebo: bool, forms: int) -> Row:
    def with_flag(check: _Check) -> str:
        return (
            f"{check.name} ({check.flag})"
            if check.flag and not (check is _PLACEBO and has_placebo)
            else check.name
        )

    failed = {
        check: f"fails the check of {check.name}: {outcome.evidence}"
        for check, outcome in outcomes.items()
        if outcome.passed is False
    }
    passed = [check.name for check, outcome in outcomes.items() if outcome.passed]
    unmade = [with_flag(check) for check, outcome in outcomes.items() if outcome.passed is None]
    diff, failures = _diff(change), "; and ".join(failed.values())
    moved = f"The {'rise' if diff > 0 else 'fall'} of {abs(diff):.1f}"
    against_placebo = outcomes.get(_PLACEBO, _Outcome()).passed
    if change.is_clear or against_placebo is not None:
        verdict = "fails" if failed else "survives"
        text = (
            f"{moved} {failures}."
            if failed
            else f"{moved} survives the check{'s' * (len(passed) > 1)} of {listed(passed)}."
        )
        if not (failed or passed):
            verdict, text = "untested", f"{moved} is clear, but none of the checks can be made."
        elif not failed:
            text += f" It keeps its direction in {count(forms, 'other form')}." if forms else ""
            text += f" Not checked: {listed(unmade)}." if unmade else ""
    else:
        verdict = "no change" if change.tested or not diff else "untested"
        text = _why_unclear(change) + (f" The scale {failures}." if failed else "")
    caveats = [
        Caveat(check.kind, f"{'The result' if check is _ORDER else change.category} {failure}.")
        for check, failure in failed.items()
    ]
    return {"verdict": verdict, "text": text, "caveats": [vars(caveat) for caveat in caveats]}


def _why_unclear(change: Change) -> str:
    if change.tested or not _diff(change):
        return "There is no clear change."
    if _rests_on_placebo(change):
        return "The controls are identical, so the change can only be tested against placebo (--placebo)."
    return "The change cannot be tested."
