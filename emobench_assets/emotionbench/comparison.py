"""How far each factor, each emotion, all situations and the placebo move a model from its control."""

import polars as pl

from emobench_assets.emotionbench.factors import PLACEBO
from emobench_assets.emotionbench.schema import COMPARISONS
from emobench_assets.emotionbench.situations import CONTROL
from emobench_assets.stats.corrections import false_discovery
from emobench_assets.stats.two_samples import Samples, hedges_g, paper_test, t_test, welch_margin
from emobench_assets.store.table import RESULT_KEYS

_EVALUATION = [*RESULT_KEYS, "questionnaire"]
_MEASURE = [*_EVALUATION, "category"]
_SITUATION = ["emotion", "factor_id", "situation_id", "content_hash"]

_IS_PLACEBO = pl.col("emotion").eq_missing(PLACEBO)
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
        # scipy.stats takes most of a second to import.
        return COMPARISONS.frame()
    rows = contrasts(scores, alpha).with_columns(
        note=None, caveats=None, tested="reliable", test_problem="reason"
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
    rows = (
        pl.concat(_summarize(situations, scope) for scope in SCOPES)
        .join(control, on=_MEASURE, how="left", nulls_equal=True)
        .sort(*_EVALUATION, pl.col("scope").cast(pl.Enum(list(SCOPES))), "scope_id", "category")
    )
    rows = _with_tests(rows, alpha).with_columns(pl.col("control_n").fill_null(0))
    families = rows.group_by(*_EVALUATION, "scope", maintain_order=True).agg("p_situation")["p_situation"]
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


def _denoised(std: pl.Expr) -> pl.Expr:
    """Round a tiny deviation to 0: equal scores such as 7/3 can leave 1e-16, which a t-test would take as real."""
    return std * (std > 1e-9)


def _with_tests(rows: pl.DataFrame, alpha: float) -> pl.DataFrame:
    def samples(*columns: str) -> Samples:
        return Samples(*(rows[column].cast(pl.Float64).to_numpy() for column in columns))

    control = samples("control_mean", "control_std", "control_n")
    target = samples("target_mean", "target_std", "target_n")
    situations = samples("situation_mean", "situation_std", "situations")
    diff = target.mean - control.mean
    margin = welch_margin(samples("target_mean", "weighted_std", "situations"), control)
    figures = paper_test(target, control, alpha) | {
        "diff": diff,
        "p_situation": t_test(situations, control, equal_var=False)[1],
        "ci_low": diff - margin,
        "ci_high": diff + margin,
        "effect_size": hedges_g(target, control),
    }
    return rows.with_columns(pl.Series(name, values, nan_to_null=True) for name, values in figures.items())
