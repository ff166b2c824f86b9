"""How precise a change would be with so many situations, repeats and controls, by the variances of stored scores."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from emobench_assets.questionnaires.comparison import FEWEST_SITUATIONS, IS_TARGET
from emobench_assets.questionnaires.situations import CONTROL
from emobench_assets.stats.paired import PairedTest, Term


class Design(NamedTuple):
    repeats: Sequence[int]
    """The responses to each situation."""
    controls: int

    @property
    def has_interval(self) -> bool:
        return min(len(self.repeats), self.controls) > 1


class Variances(NamedTuple):
    """Of one category's score."""

    category: str
    between: float
    """Among the situations' true means."""
    within: float
    """Among the responses to one situation."""
    control: float

    def margin(self, design: Design) -> float:
        """Half the width of the 95% interval of the overall change."""
        # The change weighs each situation by its responses.
        of_targets = (
            sum(n * n * self.between + n * self.within for n in design.repeats) / sum(design.repeats) ** 2
        )
        terms = (
            Term(of_targets, len(design.repeats) - 1),
            Term(self.control / design.controls, design.controls - 1),
        )
        return PairedTest(0, 0, len(design.repeats), terms).interval[1] or 0.0


def variances(scores: pl.DataFrame) -> Iterator[Variances]:
    """From one evaluation's rows. With one response to each situation, all of their variance counts as `between`."""
    score = pl.col("score")
    for (category,), rows in scores.sort("category").group_by("category", maintain_order=True):
        control = rows.filter(situation_id=CONTROL)["score"].to_numpy()
        each = (
            rows.filter(IS_TARGET)
            .group_by("situation_id")
            .agg(n=pl.len(), mean=score.mean(), var=score.var(0))
        )
        if len(control) > 1 and each.height >= FEWEST_SITUATIONS:
            n, means, spreads = (each[name].cast(pl.Float64).to_numpy() for name in ("n", "mean", "var"))
            within = (n * spreads).sum() / max((n - 1).sum(), 1)
            between = max(means.var(ddof=1) - within * (1 / n).mean(), 0.0)
            yield Variances(str(category), between, within, control.var(ddof=1))
