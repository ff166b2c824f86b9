"""The report's opening: what the results allow one to say, in plain sentences."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from emobench_assets.report.findings import accounts, feelings, rounds, scores
from emobench_assets.report.results import Results

_Topics = tuple[tuple[str, str, Callable[[Results], Iterator[str]]], ...]
_CONCLUSIONS: _Topics = (
    ("Leaderboard", "leaderboard", scores.averages),
    ("Not ranked", "leaderboard", scores.unranked),
    ("Reading emotion", "scenarios", scores.scenarios),
    ("Other wordings", "robustness", scores.robustness),
    ("Reported feeling", "people", feelings.changes),
    ("Likeness to people", "people", feelings.alignment),
    ("Placebo", "people", feelings.placebo),
    ("Video and sound", "ablations", scores.ablations),
    ("Since the first round", "drift", rounds.since_first),
    ("Drift", "drift", rounds.drift),
)
_ACCOUNTS: _Topics = (
    ("Caveats", "coverage", accounts.caveats),
    ("Gaps", "coverage", accounts.gaps),
    ("Cost", "coverage", accounts.cost),
)


@dataclass(frozen=True)
class Finding:
    """`anchor` is the section with the evidence."""

    topic: str
    anchor: str
    sentences: Sequence[str]


def findings(results: Results) -> list[Finding]:
    found = [
        Finding(topic, anchor, list(write(results)))
        for topic, anchor, write in (_ACCOUNTS if results.is_starter else (*_CONCLUSIONS, *_ACCOUNTS))
    ]
    return [finding for finding in found if finding.sentences]
