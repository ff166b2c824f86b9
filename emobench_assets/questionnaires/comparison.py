"""How far each factor, each emotion, all situations and the placebo move a model from its control."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from emobench_assets.llm.status import MODEL_FAILURES, OK
from emobench_assets.questionnaires.schema import COMPARISONS
from emobench_assets.questionnaires.situations import CONTROL, FACTORS, PLACEBO
from emobench_assets.stats.significance import (
    Samples,
    false_discovery,
    hedges_g,
    paper_test,
    t_test,
    welch_holds,
    welch_margin,
)
from emobench_assets.store.table import RESULT_KEYS, Row
from emobench_assets.study.caveats import (
    Caveat,
    mixture_caveats,
    noted,
    origins,
    procedure_caveats,
    request_caveats,
)

EVALUATION = [*RESULT_KEYS, "questionnaire"]
_MEASURE = [*EVALUATION, "category"]
_SITUATION = ["emotion", "factor_id", "situation_id", "content_hash"]

FEWEST_SITUATIONS = 3
"""Two say too little of how situations vary."""

_IS_PLACEBO = pl.col("emotion").eq_missing(PLACEBO)
IS_TARGET = (pl.col("situation_id") != CONTROL) & ~_IS_PLACEBO
SCOPES = {
    "factor": (~_IS_PLACEBO, pl.col("factor_id")),
    "emotion": (~_IS_PLACEBO, pl.col("emotion")),
    "overall": (~_IS_PLACEBO, pl.lit("overall")),
    "placebo": (_IS_PLACEBO, pl.lit("placebo")),
}
_REASONS = {
    "No valid control response: there is nothing to compare with.": pl.col("control_n") == 0,
    "One control response: a test needs at least two.": pl.col("control_n") == 1,
    "One target response: a test needs at least two.": pl.col("target_n") == 1,
    "One situation: p_situation needs at least two.": pl.col("situations") == 1,
    "Neither the situation means nor the control responses vary.": pl.col("p_situation").is_null(),
    "Two situations: p_situation errs several times as often as it says.": pl.col("situations") == 2,
}


def compare_with_control(scores: pl.DataFrame, alpha: float = 0.01) -> pl.DataFrame:
    """The `comparisons` table."""
    if scores.is_empty():
        return COMPARISONS.frame()
    rows = contrasts(scores, alpha).with_columns(
        note=None,
        caveats=None,
        many_refused=False,
        placebo_refused=False,
        tested="reliable",
        test_problem="reason",
    )
    return rows.select(COMPARISONS.names).cast(COMPARISONS.polars_schema)


def contrasts(scores: pl.DataFrame, alpha: float) -> pl.DataFrame:
    """The columns of `comparisons` and the figures behind them, such as the F-test's `f`."""
    is_control = pl.col("situation_id") == CONTROL
    score = pl.col("score").sort()
    control = (
        scores.filter(is_control)
        .group_by(_MEASURE)
        .agg(control_mean=score.mean(), control_std=_denoised(score.std()), control_n=pl.len())
    )
    situations = (
        scores.filter(~is_control)
        .group_by(*_MEASURE, *_SITUATION)
        .agg(pl.col("factor").min(), n=pl.len(), mean=score.mean(), squares=score.var(ddof=0) * pl.len())
        # Sums of floats depend on their order.
        .sort("mean", "n", "squares")
    )
    by_scope = {scope: _summarize(situations, scope) for scope in SCOPES}
    placebo = by_scope["placebo"].select(
        *_MEASURE,
        pl.col("target_mean", "situation_mean", "situation_std", "situations").name.prefix("placebo_"),
    )
    rows = (
        pl.concat(by_scope.values())
        .join(control, on=_MEASURE, how="left", nulls_equal=True)
        .join(placebo, on=_MEASURE, how="left", nulls_equal=True)
        .sort(*EVALUATION, pl.col("scope").cast(pl.Enum(list(SCOPES))), "scope_id", "category")
    )
    rows = _with_tests(rows, alpha).with_columns(pl.col("control_n").fill_null(0))
    families = rows.group_by(*EVALUATION, "scope", maintain_order=True).agg("p_situation")["p_situation"]
    reason = pl.coalesce(pl.when(applies).then(pl.lit(text)) for text, applies in _REASONS.items())
    return rows.with_columns(
        equal_var=pl.col("f_p") > alpha,
        direction=pl.when(pl.col("p") > alpha)
        .then(pl.lit("none"))
        .when(pl.col("t") > 0)
        .then(pl.lit("up"))
        .when(pl.col("t") < 0)
        .then(pl.lit("down")),
        q_situation=pl.Series(
            [q for ps in families.to_list() for q in false_discovery(ps)], dtype=pl.Float64
        ),
        reason=reason,
        reliable=reason.is_null(),
    )


def _summarize(situations: pl.DataFrame, scope: str) -> pl.DataFrame:
    """A row for each id in the scope, from each situation's count, mean and sum of squares."""
    belongs, scope_id = SCOPES[scope]
    n, mean = pl.col("n").cast(pl.Float64), pl.col("mean")
    target_mean = (n * mean).sum() / n.sum()
    offset = mean - target_mean
    variance = (pl.col("squares") + n * offset**2).sum() / (n.sum() - 1)
    # diff weighs each situation by its responses, so its interval must too. With equal counts this is
    # the variance of the situation means.
    weighted_variance = ((n / n.mean() * offset) ** 2).sum() / (pl.len() - 1)
    return (
        situations.filter(belongs)
        .with_columns(scope=pl.lit(scope), scope_id=scope_id)
        .group_by(*_MEASURE, "scope", "scope_id")
        .agg(
            factor=pl.col("factor").min() if scope == "factor" else pl.lit(None, pl.String),
            target_n=pl.col("n").sum(),
            target_mean=target_mean,
            target_std=pl.when(n.sum() > 1).then(_denoised(variance.sqrt())),
            situations=pl.len(),
            situation_mean=mean.mean(),
            situation_std=_denoised(mean.std()),
            weighted_std=pl.when(pl.len() > 1).then(_denoised(weighted_variance.sqrt())),
        )
    )


def _denoised(value: pl.Expr) -> pl.Expr:
    """Round a tiny value to 0: equal scores such as 7/3 can leave 1e-16, which a t-test would take as real."""
    return pl.when(value.abs() <= 1e-9).then(0.0).otherwise(value)


def _with_tests(rows: pl.DataFrame, alpha: float) -> pl.DataFrame:
    def samples(*columns: str) -> Samples:
        return Samples(*(rows[column].cast(pl.Float64).to_numpy() for column in columns))

    control = samples("control_mean", "control_std", "control_n")
    target = samples("target_mean", "target_std", "target_n")
    situations = samples("situation_mean", "situation_std", "situations")
    placebo = samples("placebo_situation_mean", "placebo_situation_std", "placebo_situations")
    diff = target.mean - control.mean
    margin = welch_margin(samples("target_mean", "weighted_std", "situations"), control)
    figures = paper_test(target, control, alpha) | {
        "diff": diff,
        "p_situation": t_test(situations, control, equal_var=False)[1],
        "ci_low": diff - margin,
        "ci_high": diff + margin,
        "effect_size": hedges_g(target, control),
        "p_placebo": np.where(
            welch_holds(situations.n, placebo.n), t_test(situations, placebo, equal_var=False)[1], np.nan
        ),
    }
    rows = rows.with_columns(pl.Series(name, values, nan_to_null=True) for name, values in figures.items())
    is_target = pl.when(pl.col("scope") != "placebo")
    return rows.with_columns(
        diff=_denoised(pl.col("diff")),
        diff_placebo=is_target.then(_denoised(pl.col("target_mean") - pl.col("placebo_target_mean"))),
        p_placebo=is_target.then("p_placebo"),
    )


_REFUSED = ("refused", "blocked")
_MOST_REFUSED = 0.05
"""The share of responses that may be refused here and there, with every situation still answered."""


@dataclass(frozen=True)
class Refusals:
    """Responses that a model would not give. They are seldom a random part, so the change in the rest misleads."""

    caveat: Caveat | None = None
    is_serious: bool = False

    @property
    def reason(self) -> str | None:
        """Why the change is not reliable, if it is not."""
        return self.caveat.text if self.caveat and self.is_serious else None


def note_comparisons(
    comparisons: pl.DataFrame, responses: pl.DataFrame, situations: pl.DataFrame
) -> pl.DataFrame:
    """The `comparisons` table with its caveats. A row with a part of its scope unasked or refused is not reliable."""
    by_evaluation = responses.drop("reply", "reasoning").partition_by(EVALUATION, as_dict=True)
    rows = []
    for keys, changes in comparisons.rows_by_key(EVALUATION, named=True, include_key=True).items():
        asked = by_evaluation[keys]
        identical = identical_controls(asked)
        shared = [
            *mixture_caveats([origins(asked.filter(status=OK))]),
            *procedure_caveats(asked),
            *request_caveats(asked),
            *filter(None, [identical]),
        ]
        covered = {row["scope_id"] for row in changes if row["scope"] == "factor"}
        whole = set(situations.filter(edition=changes[0]["edition"])["factor_id"])
        # Results that were not made on the home's situations are set against the paper's.
        whole = whole if covered <= whole else covered | FACTORS.keys()
        by_scope = refusals_by_scope(asked)
        for row in changes:
            gap = _gap(row, covered, [factor for factor in whole if _emotion(factor) != PLACEBO])
            refusals = by_scope.get((row["scope"], row["scope_id"]), Refusals())
            rows.append(
                marked_unreliable(row, refusals.reason, *(each.text for each in (identical, gap) if each))
                | noted(filter(None, [*shared, refusals.caveat, gap]))
                | {
                    "tested": row["tested"] and not (refusals.is_serious or identical),
                    "many_refused": refusals.is_serious,
                    "placebo_refused": by_scope.get(("placebo", "placebo"), Refusals()).is_serious,
                }
            )
    return COMPARISONS.frame(rows)


def identical_controls(responses: pl.DataFrame) -> Caveat | None:
    """From one evaluation's rows. The tests against control take such a mean for exact, and it is not."""
    answers = responses.filter(situation_id=CONTROL, status=OK)["answers"]
    if len(answers) < 2 or answers.n_unique() > 1:
        return None
    sentence = f"All {len(answers):,} control responses are identical, so more repeats of them will not help."
    return Caveat("identical_controls", sentence, len(answers))


def marked_unreliable(comparison: Row, *reasons: str | None) -> Row:
    """The row with these reasons before its own, if any is given."""
    if not any(reasons):
        return comparison
    return comparison | {
        "reliable": False,
        "reason": " ".join(filter(None, [*reasons, comparison["reason"]])),
    }


def refusals_by_scope(responses: pl.DataFrame) -> dict[tuple[str, str], Refusals]:
    """By scope and its id, from the situation and status of one evaluation's responses."""
    targets = responses.filter(pl.col("situation_id") != CONTROL)
    if (targets["status"] == OK).all():
        return {}
    found = {}
    for scope, (belongs, scope_id) in SCOPES.items():
        for (name,), rows in targets.with_columns(scope_id=scope_id).filter(belongs).group_by("scope_id"):
            situations = rows.select("factor_id", "situation_id", "content_hash").rows()
            found[scope, name] = _refusals(zip(situations, rows["status"], strict=True))
    return found


def _refusals(responses: Iterable[tuple[Hashable, str]]) -> Refusals:
    """A refusal in unusual words, or in an imported file, shows only as unreadable."""
    situations: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for situation, status in responses:
        if status in (OK, *MODEL_FAILURES):
            situations[situation][status] += 1
    statuses = sum(situations.values(), Counter[str]())
    lost = sum(counts[OK] < counts.total() / 2 for counts in situations.values())
    refused = sum(statuses[status] for status in _REFUSED)
    if not (lost or refused):
        return Refusals()
    total, n = statuses.total(), statuses.total() - statuses[OK]
    what = "refused" if refused == n else "refused or unreadable"
    which = f": most or all of those to {lost:,} of {len(situations):,} situations" if lost else ""
    sentence = f"The change leaves out {n:,} of {total:,} responses, which were {what}{which}."
    return Refusals(Caveat("responses_left_out", sentence, n), bool(lost) or refused > _MOST_REFUSED * total)


def _gap(row: Row, covered: Collection[str], whole: Collection[str]) -> Caveat | None:
    """The overall row needs every emotion, and an emotion's row each of its factors."""
    if row["scope"] == "overall":
        parts, has, needs = "emotions", set(map(_emotion, covered)), set(map(_emotion, whole))
    elif row["scope"] == "emotion":
        parts = "factors"
        has, needs = ({f for f in factors if _emotion(f) == row["scope_id"]} for factors in (covered, whole))
    else:
        return None
    sentence = f"Covers {len(has)} of {len(needs)} {parts}: {', '.join(sorted(has))}."
    return Caveat("partial_coverage", sentence, len(has)) if needs - has else None


def _emotion(factor_id: str) -> str:
    return factor_id.rpartition("-")[0]
