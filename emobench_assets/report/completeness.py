"""What a result still lacks: datasets, samples or the judge's scores. Each has its own remedy, and its own words."""

from dataclasses import dataclass
from typing import Any

from emobench_assets.emobench_m.datasets import DATASETS
from emobench_assets.emobench_m.judge import CRITERIA
from emobench_assets.emobench_m.leaderboard import rounded_down
from emobench_assets.report.results import Results, evaluation, grouped, subject_key
from emobench_assets.report.wording import count, listed
from emobench_assets.store.table import RESULT_KEYS, Row


@dataclass(frozen=True)
class Judging:
    """How far the judge that is set has come with one evaluation's explanations."""

    judge: str | None
    explanations: int = 0
    scored: int = 0
    unreadable: int = 0
    unanswered: int = 0
    """Calls with no reply. `judgments` does not tell one that failed from one that was never made."""
    earlier: tuple[str, ...] = ()
    """Other judges that have scored some."""

    @property
    def calls(self) -> int:
        return len(CRITERIA) * self.explanations

    @property
    def is_done(self) -> bool:
        return self.judge is not None and self.scored == self.explanations

    @property
    def label(self) -> str:
        return f"{rounded_down(self.scored, self.explanations)} judged" if self.scored else "not judged yet"

    def clause(self, what: str) -> str:
        unused = (
            f" (scores by {listed(self.earlier)}, no longer the judge, are not used)" if self.earlier else ""
        )
        if self.judge is None:
            return f"no judge is set to score its {what}{unused}"
        if self.unanswered == self.calls:
            return f"the judge, {self.judge}, has not scored its {what} yet{unused}"
        causes = {
            f"{self.unanswered:,} of {self.calls:,} calls to the judge failed or were not made": self.unanswered,
            f"the judge's reply has no score for {self.unreadable:,}": self.unreadable,
        }
        why = " and ".join(cause for cause, amount in causes.items() if amount)
        done = f"{self.scored:,} of its {self.explanations:,} {what}"
        return f"the judge, {self.judge}, has scored {done}, as {why}{unused}"


@dataclass(frozen=True)
class Progress:
    """Of one evaluation on one dataset."""

    answered: int
    size: int
    judging: Judging | None

    @property
    def partly_run(self) -> str | None:
        return rounded_down(self.answered, self.size) if self.answered < self.size else None

    @property
    def unjudged(self) -> Judging | None:
        return self.judging if self.judging and not self.judging.is_done else None


def progress(results: Results) -> dict[tuple[Any, ...], Progress]:
    """By evaluation and dataset, for those with a reply."""
    verdicts = grouped(results.verdicts, *RESULT_KEYS, "subject")
    found = {}
    for row in results.coverage:
        key = subject_key(row)
        if row["answered"] and (dataset := results.datasets.get(row["subject"])):
            judging = _judging(verdicts.get(key, [])) if dataset.is_free_text else None
            found[key] = Progress(row["answered"], row["size"], judging)
    return found


def _judging(rows: list[Row]) -> Judging:
    earlier = tuple(row["judge"] for row in rows if row["scored"] and not row["is_set"])
    for row in rows:
        if row["is_set"]:
            counts = (row[name] for name in ("explanations", "scored", "unreadable", "unanswered"))
            explanations, scored, unreadable, unanswered = counts
            return Judging(row["judge"], explanations, scored, unreadable, unanswered, earlier)
    return Judging(None, earlier=earlier)


def explanations_of(dataset: str) -> str:
    return "laughter explanations (LR)" if dataset in DATASETS else f"answers on {dataset}"


@dataclass(frozen=True)
class Standing:
    """Of a measured row of the leaderboard. `begun` is by dataset."""

    begun: dict[str, Progress]

    @property
    def lacking(self) -> list[str]:
        return [name for name in DATASETS if name not in self.begun]

    @property
    def partly_run(self) -> dict[str, str]:
        return {name: own.partly_run for name, own in self.begun.items() if own.partly_run}

    @property
    def unjudged(self) -> dict[str, Judging]:
        return {name: own.unjudged for name, own in self.begun.items() if own.unjudged}

    @property
    def label(self) -> str:
        """A few words for a chart; none for a complete result."""
        lacks = [f"lacks {count(len(self.lacking), 'dataset')}"] if self.lacking else []
        judged = [f"LR {own.label}" for own in self.unjudged.values()]
        return ", ".join([*lacks, *(["partly run"] if self.partly_run else []), *judged])

    @property
    def reason(self) -> str:
        """Clauses about "it", the model."""
        clauses = []
        if len(self.lacking) > len(self.begun) > 0:
            clauses.append(f"it has replies on only {len(self.begun)} of the {len(DATASETS)} datasets")
        elif self.lacking:
            clauses.append(f"it has no replies on {listed(self.lacking, 6)}")
        if self.partly_run:
            answered, size = (
                sum(getattr(self.begun[name], n) for name in self.partly_run) for n in ("answered", "size")
            )
            where = (
                listed(self.partly_run) if len(self.partly_run) < 4 else f"{len(self.partly_run)} datasets"
            )
            clauses.append(f"it has answered only {answered:,} of the {size:,} samples of {where}")
        judged = [own.clause(explanations_of(name)) for name, own in self.unjudged.items()]
        if judged and not clauses:
            return f"it has answered every sample, but {judged[0]}"
        return "; ".join([*clauses, *judged])

    def is_whole(self, dimension: str | None) -> bool:
        """Whether a dimension's score, or with None the average, rests on all of its samples."""
        unfinished = {*self.lacking, *self.partly_run, *self.unjudged}
        return not any(dimension in (None, DATASETS[name].dimension) for name in unfinished)


def standings(results: Results) -> dict[tuple[Any, ...], Standing]:
    """By evaluation, for the leaderboard's measured rows."""
    found = progress(results)
    keys = (evaluation(row) for row in results.leaderboard if row["source"] == "measured")
    return {
        key: Standing({name: found[*key, name] for name in DATASETS if (*key, name) in found}) for key in keys
    }
