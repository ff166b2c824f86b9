"""How much was answered, what failed and what it cost."""

from collections.abc import Iterable

from emobench_assets.emobench_m.leaderboard import rounded_down
from emobench_assets.report.blocks import Hint, Section, Table
from emobench_assets.report.completeness import Judging, progress
from emobench_assets.report.results import Results, grouped, identity, subject_key
from emobench_assets.report.wording import dollars
from emobench_assets.store.journal_entries import JUDGE, READER
from emobench_assets.store.table import RESULT_KEYS, Row

_OPEN_UP_TO = 20


def section(results: Results) -> Section:
    title = "Coverage, failures and cost"
    if not results.current:
        return Section("coverage", title, [Hint("Nothing has been asked or imported.")])
    lead = (
        "An unreadable reply is the model's failure: it counts as wrong, or is left out of a questionnaire's scores."
        " A failed call is ours: it is left out, and the same command asks it again."
    )
    return Section("coverage", title, [_coverage(results), _cost(results)], lead)


def total(values: Iterable[float | None]) -> float | None:
    """None if any part is unknown."""
    parts = list(values)
    return None if None in parts else sum(filter(None, parts))


def share_answered(row: Row) -> str:
    return rounded_down(row["answered"], row["planned"])


def _coverage(results: Results) -> Table:
    failures = grouped(results.failures, *RESULT_KEYS, "subject")
    rows = [
        {
            "Model": row["model"],
            "Subject": row["subject"],
            "Answered": f"{row['answered']:,} of {row['planned']:,}",
            "Coverage": share_answered(row),
            "Unreadable": f"{row['unreadable']:,}",
            "Failed calls": f"{row['failed']:,}",
            "Of which": ", ".join(
                f"{kind['n']:,} {kind['status']}" for kind in failures.get(subject_key(row), ())
            ),
            **identity(row),
        }
        for row in results.current
    ]
    done = progress(results)
    for row in results.shown:
        own = done.get(subject_key(row))
        if own and own.judging and own.judging.calls:
            rows.append(_judge_cells(row, own.judging))
    rows.sort(key=lambda row: (row["Coverage"] == "100%", row["Model"]))
    return Table(
        "coverage",
        "Coverage and failures",
        rows,
        "Unfinished ones first.",
        len(rows) > _OPEN_UP_TO,
        keys=("Subject",),
        heading=("Model",),
        short=("Answered", "Unreadable", "Failed calls"),
    )


def _judge_cells(row: Row, judging: Judging) -> dict[str, str]:
    answered = judging.calls - judging.unanswered
    return {
        "Model": row["model"],
        "Subject": f"{row['subject']}: calls to the judge, {judging.judge}",
        "Answered": f"{answered:,} of {judging.calls:,}",
        "Coverage": rounded_down(answered, judging.calls),
        "Unreadable": f"{judging.unreadable:,}",
        "Failed calls": f"{judging.unanswered:,} failed or not made" if judging.unanswered else "0",
        **identity(row),
    }


def _cost(results: Results) -> Table | Hint:
    if not results.usage:
        return Hint("No model was called from this home, so no cost is known.")

    def tokens(own: list[Row], name: str) -> str:
        found = total(row[name] for row in own)
        return "unknown" if found is None else f"{found:,}"

    rows = [
        {
            "Model": model,
            "Round": own_round,
            "Judge": called if role == JUDGE else "",
            "Second reader": called if role == READER else "",
            "Cost": dollars(total(row["cost"] for row in own)),
            "Replies": tokens(own, "calls"),
            "Tokens in": tokens(own, "input_tokens"),
            "Tokens out": tokens(own, "output_tokens"),
        }
        for (model, own_round, role, called), own in grouped(
            results.usage, "model", "round", "role", "called_model"
        ).items()
    ]
    rounds = "every round" if results.round is None else f"round {results.round}"
    note = f"US dollars, for {rounds}. A cost is unknown, not 0, where the model has no price."
    if not results.is_starter:
        note += " Imports and runs on starter data are not counted."
    return Table("cost", "Cost", rows, note, len(rows) > _OPEN_UP_TO, keys=("Model", "Round"))
