"""Findings on change from round to round."""

from collections.abc import Iterator, Sequence

from emobench_assets.report.results import Results, caveats, grouped, subject_key
from emobench_assets.report.sections.drift import VERSION, in_points, is_tested
from emobench_assets.report.wording import ONE_BY_ONE, count, listed, movement, p_value
from emobench_assets.store.table import Row

_LIKE_ACCURACY = ("precision", "f1_score")
_MEASURES = {
    "f1_score": "F1",
    "avg_bleu": "BLEU",
    "avg_rouge": "ROUGE",
    "judge_score": "judge's score",
    "failure_share": "share of unreadable replies",
}


def since_first(results: Results) -> Iterator[str]:
    rows = [in_points(results, row) for row in results.since_first]
    changed = _largest_first(rows)
    # The largest change of each model comes before any model's second.
    by_model = grouped(changed, "model").values()
    in_turn = sorted((pair for own in by_model for pair in enumerate(own)), key=lambda pair: pair[0])
    for _, row in in_turn[:ONE_BY_ONE]:
        p = "< 0.001" if row["p"] < 0.001 else f"= {p_value(row['p'])}"
        yield (
            f"For {_who(results, row)}, {_change(results, row)}, from {row['previous_value']:.1f} in round"
            f" {row['previous_round']} to {row['value']:.1f} in round {row['round']} (corrected p {p}).{_but(row)}"
        )
    tests = count(sum(map(is_tested, rows)), "test")
    if len(changed) > ONE_BY_ONE:
        falls = sum(row["diff"] < 0 for row in changed)
        yield (
            f"In all, {tests} found {count(falls, 'clear fall')} and {count(len(changed) - falls, 'clear rise')},"
            f" in {listed(row['model'] for row in changed)}."
        )
    moved = {row["model"] for row in changed}
    steady = (row for row in rows if row["model"] not in moved and is_tested(row))
    spans = list(grouped(steady, "model", "round", "previous_round").items())
    for (model, later, first), own in spans[:ONE_BY_ONE]:
        pairs = sum({subject_key(row): row["pairs"] for row in own}.values())
        yield (
            f"For {model}, round {later} does not differ clearly from round {first},"
            f" in {count(len(own), 'test')} on {count(pairs, 'pair')}.{_but(*own)}"
        )
    if rest := spans[ONE_BY_ONE:]:
        yield f"The table has the tests of {listed(key[0] for key, _ in rest)}, which found no clear change either."


def drift(results: Results) -> Iterator[str]:
    rounds = grouped((in_points(results, row) for row in reversed(results.drift)), "model", "round")
    changed = {key: found for key, rows in rounds.items() if (found := _largest_first(rows))}
    if changed:
        yield f"{len(changed)} of {count(len(rounds), 'repeated round')} changed from the round before."
    for (model, name), rows in list(changed.items())[:ONE_BY_ONE]:
        what = listed((_change(results, row) + _which(results, row) for row in rows), 2)
        yield f"{model} in round {name}: {what}.{_but(*rows)}"
    if len(changed) > ONE_BY_ONE:
        yield f"The table has the other {len(changed) - ONE_BY_ONE}."
    tested = [rows for rows in rounds.values() if any(map(is_tested, rows))]
    if tested and not changed:
        yield f"No single step from one round to the next is a clear change, in {count(len(tested), 'repeated round')}."
    if len(tested) < len(rounds):
        yield f"{count(len(rounds) - len(tested), 'repeated round')} had too little in common to be tested."


def _largest_first(rows: Sequence[Row]) -> list[Row]:
    """The changed ones, without precision and F1 where they only repeat what accuracy says."""
    changed = [row for row in rows if row["changed"]]
    told = {subject_key(row) for row in changed if row["measure"] == "accuracy"}
    return sorted(
        (row for row in changed if row["measure"] not in _LIKE_ACCURACY or subject_key(row) not in told),
        key=lambda row: -abs(row["diff"] or 0),
    )


def _but(*rows: Row) -> str:
    said = caveats(*rows)
    more = f" The table has {count(len(said) - 2, 'more note')}." if len(said) > 2 else ""
    return "".join(f" {own}" for own in said[:2]) + more


def _who(results: Results, row: Row) -> str:
    return f"{row['model']}{_which(results, row)}"


def _which(results: Results, row: Row) -> str:
    detail = results.detail(row | {"round": None}, is_marked=False)
    return f" ({detail})" if detail else ""


def _change(results: Results, row: Row) -> str:
    if row["measure"] == VERSION:
        return "the service named another model version"
    measure = _MEASURES.get(row["measure"], row["measure"])
    if row["subject"] not in results.datasets and row["measure"] not in _MEASURES:
        measure = f"change in {measure}"
    return f"{row['subject']} {measure} {movement(row['diff'], row['ci_low'], row['ci_high'], 'rose', 'fell')} points"
