"""What the UI shows of a run: the partitions that it asks, how far each has come, and what it has bought."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from emobench_assets.results.usage import Spending, spending
from emobench_assets.runs.plan import ModelRun
from emobench_assets.runs.worklists import Worklist, bought_in, reused_in
from emobench_assets.workspace import Workspace


@dataclass(frozen=True)
class PaidPartition:
    """A model and a subject, in one of the assets that call models."""

    asset: str
    model: str
    subject: str


@dataclass(frozen=True)
class Summary:
    """How far a partition has come, and what a run bought for it."""

    partition: PaidPartition
    round: str
    variants: list[str]
    edition: str
    answered: list[str]
    """For each variant, such as "12 of 500"."""
    replies: int
    reused: int
    spent: Spending
    why_empty: str | None


@dataclass(frozen=True)
class Bill:
    """What a run has bought."""

    spent: Spending
    known_cost: float
    """The dollars of the calls that have a price."""


def paid_partitions(model_runs: Iterable[ModelRun]) -> list[PaidPartition]:
    found = (
        PaidPartition(s.asset, model_run.model, s.name)
        for model_run in model_runs
        for s in model_run.subjects
    )
    return list(dict.fromkeys(found))


def finished(workspace: Workspace, lists: Sequence[Worklist], run: str) -> Iterator[Summary]:
    """The partitions of these worklists in which no variant of the plan has anything left to ask."""
    for place in dict.fromkeys(worklist.place for worklist in lists):
        here = [worklist for worklist in lists if worklist.place == place]
        asked = {(worklist.model_run.spec, worklist.model_run.role) for worklist in here}
        others = [
            model_run
            for model_run in here[0].model_run.variants
            if (model_run.spec, model_run.role) not in asked
        ]
        here += [Worklist(workspace, t, s) for t in others for s in t.subjects if s.name == place.subject]
        if not any(worklist.pending or worklist.model_run.refusal for worklist in here):
            yield summary(workspace, here, run)


def summary(workspace: Workspace, lists: Sequence[Worklist], run: str) -> Summary:
    """Of one partition, which has a worklist for each variant. It counts as if the run had no limit or draw."""
    first = lists[0]
    whole = [
        Worklist(workspace, part.model_run, replace(part.subject, limit=None, draw=None))
        if part.subject.limit or part.subject.draw
        else part
        for part in lists
    ]
    tallies = [worklist.tally(run) for worklist in whole]
    scope = "" if first.subject.is_whole_protocol else " in this condition; see `responses` for all"
    return Summary(
        PaidPartition(first.subject.asset, first.place.model, first.place.subject),
        first.place.round,
        [worklist.variant for worklist in lists],
        first.subject.edition,
        [f"{tally.answered} of {tally.total}{scope}" for tally in tallies],
        sum(tally.answered for tally in tallies),
        reused_in(whole, run),
        spending(bought_in(whole, run)),
        None if any(tally.total for tally in tallies) else first.subject.if_nothing,
    )


def bill(workspace: Workspace, runs: Sequence[str]) -> Bill:
    calls = workspace.journal.bought_by(runs)
    return Bill(spending(calls), spending([call for call in calls if call.cost is not None]).cost or 0.0)
