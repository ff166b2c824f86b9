"""The metrics of ratings, over the replies that were read."""

from functools import partial

import numpy as np
import polars as pl

from emobench_assets.datasets.metrics import ANSWERED, Metric, Scoring, Summed
from emobench_assets.stats.agreement import concordance, moments, pearson, spearman_terms
from emobench_assets.stats.estimators import Estimator
from emobench_assets.stats.groups import Array


def rating_metrics(low: float, high: float) -> list[Metric]:
    def guessing(scoring: Scoring) -> float:
        """The mean distance of a rating that is drawn evenly from the scale."""
        gold, _ = scoring.once(_ratings)
        return float(((gold - low) ** 2 + (high - gold) ** 2).mean() / (2 * (high - low)))

    # One more sample could move a correlation by about twice its share.
    of_correlation = partial(Estimator, low=-1, reach=lambda sums: 2 / sums[0])
    correlation = partial(
        Summed, needs=ANSWERED, chance=lambda _: 0.0, if_undefined="undefined: the ratings do not vary"
    )
    of_error = Estimator(high=high - low, reach=lambda sums: (high - low) / 2 / sums[0])
    return [
        correlation("pearson", _if_varied, of_correlation(pearson)),
        correlation("spearman", _rank_terms, of_correlation()),
        correlation("ccc", _moments, of_correlation(concordance), usual_answer=_median),
        Summed("mae", _distances, of_error, guessing, _median, needs=ANSWERED, is_mean=True),
    ]


def _ratings(scoring: Scoring) -> tuple[Array, Array]:
    gold, given = (scoring.samples[side].cast(pl.Float64).to_numpy() for side in ("expected", "predicted"))
    return gold, given


def _vary(scoring: Scoring) -> bool:
    return all(map(np.ptp, scoring.once(_ratings)))


def _moments(scoring: Scoring) -> Array | None:
    ratings = scoring.once(_ratings)
    return moments(*ratings) if np.ptp(ratings) else None


def _if_varied(scoring: Scoring) -> Array | None:
    return _moments(scoring) if _vary(scoring) else None


def _rank_terms(scoring: Scoring) -> Array | None:
    return spearman_terms(*scoring.once(_ratings)) if _vary(scoring) else None


def _distances(scoring: Scoring) -> Array:
    return np.asarray(np.abs(np.subtract(*scoring.once(_ratings))))


def _median(scoring: Scoring) -> str:
    return str(np.median(scoring.once(_ratings)[0]))
