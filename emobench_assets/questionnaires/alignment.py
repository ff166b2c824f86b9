"""The published figures (Huang et al., NeurIPS 2024), and how closely a model's PANAS changes follow people's."""

import math
from pathlib import Path

import numpy as np
import polars as pl

from emobench_assets.questionnaires.schema import ALIGNMENT, EMOTIONBENCH_PUBLISHED, HUMAN_PANAS
from emobench_assets.questionnaires.situations import ALL_FACTORS
from emobench_assets.stats.profiles import MIN_FOR_INTERVAL, correlation, mean_absolute_error
from emobench_assets.store.table import OFFICIAL, RESULT_KEYS, Row, Table
from emobench_assets.study.caveats import Caveat, caveats_in, noted, starter_caveats

_DATA = Path(__file__).parent / "data"


def published_scores() -> pl.DataFrame:
    """Mean scores from the EmotionBench website."""
    return _read("emotionbench_published.csv", EMOTIONBENCH_PUBLISHED)


def human_figures() -> pl.DataFrame:
    """1,266 people before and after a situation, recomputed from the authors' crowd study."""
    return _read("human_panas.csv", HUMAN_PANAS)


def _read(name: str, table: Table) -> pl.DataFrame:
    return pl.read_csv((_DATA / name).read_bytes(), schema=table.polars_schema)


# Of the human factor profile: split-half, with the Spearman-Brown correction.
_RELIABILITY = {"Positive Affect": 0.69, "Negative Affect": 0.83}
_PROFILE = ["source", *RESULT_KEYS, "category"]


def compute_alignment(
    comparisons: pl.DataFrame, human_panas: pl.DataFrame, emotionbench_published: pl.DataFrame
) -> pl.DataFrame:
    """The `alignment` table: the measured models, then the published ones."""
    is_factor = pl.col("scope") == "factor"
    measured = comparisons.filter(is_factor, pl.col("questionnaire") == "PANAS", pl.col("diff").is_not_null())
    # The overall row's caveats count the refusals of all factors.
    overall = comparisons.filter(scope="overall", questionnaire="PANAS")
    changes = [
        measured.drop("caveats")
        .join(overall.select(*RESULT_KEYS, "category", "caveats"), on=[*RESULT_KEYS, "category"], how="left")
        .with_columns(source=pl.lit("measured")),
        _changes(emotionbench_published).with_columns(caveats=pl.lit(None, overall.schema["caveats"])),
    ]
    people = human_panas.filter(is_factor).select("scope_id", "category", human="diff")
    profiles = (
        pl.concat(frame.select(*_PROFILE, "scope_id", "diff", "caveats") for frame in changes)
        .join(people, on=["scope_id", "category"])
        .sort(*_PROFILE, "scope_id")
        .group_by(_PROFILE, maintain_order=True)
        .agg("diff", "human", pl.col("caveats").first())
    )
    return ALIGNMENT.frame(map(_row, profiles.iter_rows(named=True)))


def _changes(published: pl.DataFrame) -> pl.DataFrame:
    control = published.filter(scope="control").select("model", "category", control="mean")
    return (
        published.filter(scope="factor")
        .join(control, on=["model", "category"])
        .with_columns(
            source=pl.lit("published"),
            round=pl.lit(None, pl.String),
            variant=pl.lit(None, pl.String),
            edition=pl.lit(OFFICIAL),
            diff=pl.col("mean") - pl.col("control"),
        )
    )


def _row(profile: Row) -> Row:
    model, human = np.array(profile["diff"]), np.array(profile["human"])
    factors = len(model)
    mae, r = mean_absolute_error(model, human), correlation(model, human)
    caveats = starter_caveats(profile["edition"])
    caveats += (caveat for caveat in caveats_in(profile) if caveat.kind != "partial_coverage")
    if factors < ALL_FACTORS:
        sentence = f"Covers {factors} of {ALL_FACTORS} factors; the ceiling holds for all."
        caveats.append(Caveat("partial_coverage", sentence, factors))
    if factors < MIN_FOR_INTERVAL:
        caveats.append(Caveat("remark", "Too few factors for an interval."))
    if r.value is None:
        caveats.append(Caveat("remark", "No correlation: it needs three factors whose changes differ."))
    return {
        **{name: profile[name] for name in _PROFILE},
        "factors": factors,
        "mae": mae.value,
        "mae_low": mae.low,
        "mae_high": mae.high,
        "pearson_r": r.value,
        "pearson_r_low": r.low,
        "pearson_r_high": r.high,
        "direction_agreement": float(np.mean(np.sign(model.round(9)) == np.sign(human))),
        "ceiling": math.sqrt(_RELIABILITY[profile["category"]]),
        **noted(caveats),
    }
