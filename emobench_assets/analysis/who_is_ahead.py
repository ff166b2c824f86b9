"""In how many of --robustness's setups one model is ahead of another."""

from collections.abc import Mapping
from dataclasses import dataclass

from emobench_assets.analysis.evaluations import Evaluation, Key
from emobench_assets.analysis.robustness import Change
from emobench_assets.analysis.sample_pairs import SAMPLE
from emobench_assets.analysis.shared_samples import in_all
from emobench_assets.samples.metrics import SCORED


@dataclass(frozen=True)
class Ahead:
    first: int
    second: int
    setups: int
    samples: int
    lacking: int
    """The setups that one side has not answered."""

    def sentence(self, a: str = "A", b: str = "B") -> str:
        said = f"{b} is ahead in {self.second} of {self.setups} setups and {a} in {self.first}"
        rest = f" {self.lacking} more cannot be counted until both have been asked." if self.lacking else ""
        return f"{said}, on {self.samples:,} samples.{rest}"


def who_is_ahead(
    a: Mapping[Change, Key], b: Mapping[Change, Key], results: Mapping[Key, Evaluation]
) -> Ahead | None:
    """From each side's setups, on the samples that are scored in all. None unless they share some."""
    both = [change for change in a if a[change] in results and b.get(change) in results]
    sides = [results[own[change]].replies.filter(SCORED) for change in both for own in (a, b)]
    if len(both) < 2 or (shared := in_all(sides, SAMPLE)).is_empty():
        return None
    right = [in_all([own.filter("correct"), shared], SAMPLE).height for own in sides]
    gaps = [second - first for first, second in zip(right[::2], right[1::2], strict=True)]
    ahead = sum(gap < 0 for gap in gaps), sum(gap > 0 for gap in gaps)
    return Ahead(*ahead, len(both), shared.height, len(a.keys() | b.keys()) - len(both))
