"""Any statistic of sums over samples, with a 95% interval and a paired test from the jackknife over groups."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from emobench_assets.stats.groups import Array, Groups, Statistic, mean
from emobench_assets.stats.intervals import Estimate, from_variance
from emobench_assets.stats.paired import PairedTest, compare_groups


@dataclass(frozen=True)
class Estimator:
    statistic: Statistic = mean
    low: float = 0.0
    high: float = 1.0
    """The ends of its scale."""
    reach: Callable[[Array], float] = lambda sums: 1 / sums[0]
    """From the sums of all samples: how far one that has not been seen could move it."""
    bias: Callable[[Array], float] = lambda sums: 0.0
    """From the same: how far noise alone may have raised it."""

    def interval(self, groups: Groups) -> Estimate:
        """A t interval, bent as Wilson's is so that it stays on the scale."""
        span, sums = self.high - self.low, groups.sums.sum(axis=0)
        reach = self.reach(sums)
        variance = groups.jackknife_variance(self.statistic) + reach**2
        method = "jackknife" if groups.count == groups.samples else "jackknife by group"
        value = min(max(groups.value(self.statistic), self.low), self.high)
        share = from_variance(
            (value - self.low) / span, variance / span**2, groups, method, min(reach / span, 0.5)
        )
        low, high = (self.low + span * end for end in (share.low, share.high))
        low = max(low - self.bias(sums), self.low)
        return replace(
            share, value=value, low=min(low, value), high=max(high, value), std_error=span * share.std_error
        )

    def compare(self, first: Groups, second: Groups, agreement: float = 0.0) -> PairedTest:
        """`agreement` is the share of samples with one answer on both sides. Such a sample moves both alike."""
        sides = first.sums.sum(axis=0), second.sums.sum(axis=0)
        unseen = sum((1 - agreement) * self.reach(sums) ** 2 + agreement / sums[0] ** 2 for sums in sides)
        unseen += max(map(self.bias, sides)) ** 2 / 2
        return compare_groups(first, second, self.statistic, unseen, self.high - self.low)
