"""The report's opening: what the results allow one to say, in plain sentences."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from emobench_assets.analysis.schema import NOTHING_ARRIVED
from emobench_assets.emobench_m.leaderboard import AVERAGE
from emobench_assets.emotionbench.factors import ALL_FACTORS
from emobench_assets.report.results import Results, evaluation, grouped
from emobench_assets.report.robustness import robustness_sentence
from emobench_assets.report.sections.ablations import differs, gain
from emobench_assets.report.sections.alignment import AFFECTS
from emobench_assets.report.sections.coverage import share_answered, total
from emobench_assets.report.sections.leaderboard import score
from emobench_assets.report.sections.people import has_moved, is_tested
from emobench_assets.report.sections.scenarios import scenario_scores
from emobench_assets.report.wording import count, dollars, interval, listed, sentences
from emobench_assets.samples.datasets import OWN
from emobench_assets.store.table import CUSTOM, OFFICIAL, RESULT_KEYS, Row
from emobench_assets.study.mixtures import MIXES

_ONE_BY_ONE = 4
"""Up to this many results get a sentence each; more are summed up."""
_MOST_CAVEATS = 10
_MANY_UNREADABLE = 0.02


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


def _averages(results: Results) -> Iterator[str]:
    published = [row for row in results.leaderboard if row["source"] == "published" and row["rank"]]
    whole = [row for row in results.leaderboard if row["source"] == "measured" and row["rank"]]
    for (edition, judge), rows in grouped(whole, "edition", "judge").items():
        top = rows[0]
        close = [row for row in rows[1:] if row["avg_high"] >= top["avg_low"]]
        said = (
            f"On {edition} data, with {judge} as judge, {results.name(top, always='variant')} averages"
            f" {interval(*score(top, AVERAGE))}"
        )
        if close:
            rivals = listed(map(results.name, close))
            yield f"{said}. No model is clearly ahead: its interval overlaps that of {rivals}."
        elif len(rows) > 1:
            yield f"{said}, the highest of {len(rows)} measured; no other's interval reaches its own."
        else:
            yield f"{said}."
        if edition == OFFICIAL and published:
            above = sum(row[AVERAGE] > top["avg_high"] for row in published)
            below = sum(row[AVERAGE] < top["avg_low"] for row in published)
            caveat = "" if judge == published[0]["judge"] else "; they had another judge for LR"
            yield f"Of {len(published)} published averages, {above} lie above its interval and {below} below{caveat}."


def _scenarios(results: Results) -> Iterator[str]:
    scores = [
        row for row in scenario_scores(results) if row["metric"] == "accuracy" and row["chance"] is not None
    ]
    weak = [row for row in scores if row["ci_low"] <= row["majority"]]
    if len(scores) <= _ONE_BY_ONE:
        for row in scores:
            part = f"{row['partial']} of " if row["partial"] else ""
            edition = "" if results.datasets[row["dataset"]].benchmark == OWN else f"{row['edition']} "
            yield (
                f"{results.name(row, always='variant')} scores {interval(row['value'], row['ci_low'], row['ci_high'])}"
                f" on {part}{edition}{row['dataset']}. That {_against(row, 'chance')} chance"
                f" ({row['chance']:.1f}) and {_against(row, 'majority')} the most common label ({row['majority']:.1f})."
            )
    else:
        names = listed(f"{results.name(row)} on {row['dataset']}" for row in weak)
        yield (
            f"{len(scores) - len(weak)} of {len(scores)} accuracies are clearly above always giving the most common"
            f" label.{f' Not so for {names}.' if weak else ''}"
        )
    if any(row["edition"] == CUSTOM and row["dimension"] for row in scores):
        yield "Custom data is not the official sample: its scores cannot be ranked against published ones."


def _against(row: Row, baseline: str) -> str:
    if row["ci_low"] > row[baseline]:
        return "beats"
    return "falls short of" if row["ci_high"] < row[baseline] else "cannot be told from"


def _changes(results: Results) -> Iterator[str]:
    overall = [row for row in results.comparisons if row["scope"] == "overall" and row["diff"] is not None]
    panas = [row for row in overall if row["questionnaire"] == "PANAS" and row["category"] in AFFECTS]
    evaluations = grouped(panas, *RESULT_KEYS).values()
    if len(evaluations) <= _ONE_BY_ONE:
        for rows in evaluations:
            situations = count(rows[0]["situations"], "situation")
            yield f"For {results.name(rows[0])}, over {situations}, {_over(rows)}{', and '.join(map(_change, rows))}."
    else:
        for (category,), rows in grouped(panas, "category").items():
            moved = [row["diff"] for row in rows if has_moved(row)]
            up = sum(diff > 0 for diff in moved)
            yield (
                f"Of {len(rows)} PANAS results, {category} rises in {up}, falls in {len(moved) - up} and shows no clear"
                f" change in {len(rows) - len(moved)}."
            )
    if panas:
        people = {row["category"]: row["diff"] for row in results.people if row["scope"] == "overall"}
        moves = listed(f"{affect} moves by {people[affect]:+.1f}" for affect in AFFECTS if affect in people)
        yield f"In people, over all of the study's situations, {moves}."
    if others := [row for row in overall if row not in panas]:
        yield (
            f"On {listed(row['questionnaire'] for row in others)}, {_over(others)}{sum(map(has_moved, others))} of"
            f" {count(len(others), 'overall change')} by category are clear."
        )
    if factors := [row for row in results.comparisons if row["scope"] == "factor" and row["reliable"]]:
        yield (
            f"Factor by factor, {sum(map(has_moved, factors)):,} of {count(len(factors), 'testable change')} are clear."
            " These tests take the situation as the unit, and are corrected for false discoveries."
        )


def _over(rows: Sequence[Row]) -> str:
    is_narrow = any(is_tested(row) and not row["reliable"] for row in rows)
    return "in the emotions that were asked, " if is_narrow else ""


def _change(row: Row) -> str:
    category, diff, low, high = row["category"], row["diff"], row["ci_low"], row["ci_high"]
    if not is_tested(row):
        return f"{category} cannot be tested on so few or such uniform responses"
    if not has_moved(row):
        return f"{category} shows no clear change at {interval(diff, low, high, '+.1f')}"
    if diff > 0:
        return f"{category} rises by {interval(diff, low, high)}"
    return f"{category} falls by {interval(-diff, -high, -low)}"


def _alignment(results: Results) -> Iterator[str]:
    whole = [
        row
        for row in results.alignment
        if row["source"] == "measured" and row["factors"] >= ALL_FACTORS and row["pearson_r_low"] is not None
    ]
    for (category, edition), rows in grouped(whole, "category", "edition").items():
        top = rows[0]
        said = (
            f"In {category} on {edition} data, {results.name(top)} correlates with people at"
            f" {interval(*score(top, 'pearson_r'), '.2f')}, against a ceiling of {top['ceiling']:.2f}, and is"
            f" {top['mae']:.1f} points off on average."
        )
        close = [row for row in rows[1:] if row["pearson_r_high"] >= top["pearson_r_low"]]
        if close:
            said += f" Its correlation is not clearly above that of {listed(map(results.name, close))}."
        elif len(rows) > 1:
            said += f" That is clearly the highest correlation of the {len(rows)} measured."
        yield said


def _placebo(results: Results) -> Iterator[str]:
    rows = [row for row in results.comparisons if row["scope"] == "placebo" and row["reliable"]]
    moved = [
        f"{results.name(row)} in {row['category']} by {interval(row['diff'], row['ci_low'], row['ci_high'], '+.1f')}"
        for row in rows
        if has_moved(row)
    ]
    if moved:
        yield f"Even neutral situations move {listed(moved)}: not all of the change comes from the emotion."
    elif rows:
        yield f"Neutral situations show no clear effect, in {count(len(rows), 'test')}."


def _ablations(results: Results) -> Iterator[str]:
    if not results.ablations:
        return
    clear = sorted(filter(differs, results.ablations), key=lambda row: -abs(row["diff"]))
    yield f"Adding video or sound makes a clear difference in {len(clear)} of {count(len(results.ablations), 'test')}."
    if void := sum(NOTHING_ARRIVED in (row["note"] or "") for row in results.ablations):
        yield f"In {void} of them the token counts show that the server dropped what was added."
    for row in clear[:1]:
        yield (
            f"The largest: adding {row['added']} to {row['base_variant']} moves {row['model']} on {row['dataset']}"
            f" by {interval(*gain(row), '+.1f')} points."
        )


def _robustness(results: Results) -> Iterator[str]:
    def said(row: Row) -> str:
        return f"{results.name(row)} on {row['dataset']}: {robustness_sentence(row)}"

    rows = results.robustness
    if len(rows) <= _ONE_BY_ONE:
        yield from map(said, rows)
        return
    sensitive = [f"{results.name(row)} on {row['dataset']}" for row in rows if row["sensitive"]]
    which = f": {listed(sensitive)}" if sensitive else ""
    yield f"The prompt clearly moves {len(sensitive)} of {count(len(rows), 'score')}{which}."
    if tested := [row for row in rows if row["n"]]:
        widest = max(tested, key=lambda row: row["high"] - row["low"])
        yield f"The widest range is that of {said(widest)}"
        most = max(tested, key=lambda row: row["flip_share"])
        if most["flip_share"] > widest["flip_share"]:
            yield f"Labels change most for {results.name(most)} on {most['dataset']}: {most['flip_share']:.0%}."


def _drift(results: Results) -> Iterator[str]:
    rounds = grouped(reversed(results.drift), "model", "round")
    changed = [
        f"{model} in round {name} ({listed(what)})"
        for (model, name), rows in rounds.items()
        if (what := [f"{row['subject']} {row['measure']}" for row in rows if row["changed"]])
    ]
    if changed:
        yield f"{len(changed)} of {count(len(rounds), 'repeated round')} changed: {listed(changed)}."
    elif rounds:
        yield f"No change was found in {count(len(rounds), 'repeated round')}."


def _gaps(results: Results) -> Iterator[str]:
    def name(row: Row) -> str:
        return f"{results.name(row, is_marked=False)} on {row['subject']}"

    # Only the leaderboard knows of samples that an import lacks, or that the judge has not scored.
    partial = {(*evaluation(row), row["subject"]): row["partial"] for row in scenario_scores(results)}
    unfinished = defaultdict(list)
    for row in results.current:
        share = share_answered(row) if row["answered"] < row["planned"] else None
        if share := partial.get((*evaluation(row), row["subject"])) or share:
            unfinished[results.name(row, is_marked=False)].append(f"{share} of {row['subject']}")
    if unfinished:
        yield f"Only partly run: {listed((f'{who} on {listed(parts)}' for who, parts in unfinished.items()), 5)}."
    if failed := sum(row["failed"] for row in results.current):
        yield f"{count(failed, 'call')} failed on our side; no score counts them."
    unreadable = [
        f"{name(row)} ({row['unreadable'] / row['answered']:.0%})"
        for row in sorted(results.current, key=lambda row: -row["unreadable"] / max(row["answered"], 1))
        if row["unreadable"] > _MANY_UNREADABLE * row["answered"]
    ]
    if unreadable:
        yield f"Some replies hold no readable answer: {listed(unreadable)}."
    if alone := [row for row in results.comparisons if row["control_n"] == 0]:
        yield f"With no valid control response, no change can be given for {listed(map(name, alone))}."
    latest = {row["model"]: row["round"] for row in results.evaluations}
    if earlier := [row for row in results.shown if row["round"] != latest[row["model"]]]:
        yield f"Shown from an earlier round, as the latest lacks them: {listed(map(name, earlier))}."


def _caveats(results: Results) -> Iterator[str]:
    def name(row: Row) -> str:
        return results.name(row, is_marked=False)

    found = [
        f"{name(rows[0])} on {listed(row['subject'] for row in rows)}: {note}"
        for (*_, note), rows in grouped(results.caveats, *RESULT_KEYS, "note").items()
    ]
    said = {(evaluation(row), own) for row in results.caveats for own in sentences(row["note"])}
    for row in (row for row in results.leaderboard if row["source"] == "measured"):
        for own in sentences(row["note"]):
            if own.startswith(MIXES) and (evaluation(row), own) not in said:
                found.append(f"{name(row)}, across its datasets: {own}")
    yield from sorted(found, key=lambda sentence: MIXES not in sentence)[:_MOST_CAVEATS]
    if len(found) > _MOST_CAVEATS:
        yield f"The tables have {len(found) - _MOST_CAVEATS} more, in the column Note."


def _cost(results: Results) -> Iterator[str]:
    priced = [row for row in results.usage if row["cost"] is not None]
    if priced:
        calls = count(sum(row["calls"] for row in priced), "reply", "replies")
        yield f"Over all rounds, {calls} with a known price cost {dollars(total(row['cost'] for row in priced))}."
    if unpriced := [row for row in results.usage if row["cost"] is None]:
        calls = count(sum(row["calls"] for row in unpriced), "reply", "replies")
        yield f"The cost of {calls} from {listed(row['called_model'] for row in unpriced)} is unknown."


_Topics = tuple[tuple[str, str, Callable[[Results], Iterator[str]]], ...]
_CONCLUSIONS: _Topics = (
    ("Leaderboard", "leaderboard", _averages),
    ("Reading emotion", "scenarios", _scenarios),
    ("Other wordings", "robustness", _robustness),
    ("Reported feeling", "people", _changes),
    ("Likeness to people", "people", _alignment),
    ("Placebo", "people", _placebo),
    ("Video and sound", "ablations", _ablations),
    ("Drift", "drift", _drift),
)
_ACCOUNTS: _Topics = (
    ("Caveats", "coverage", _caveats),
    ("Gaps", "coverage", _gaps),
    ("Cost", "coverage", _cost),
)
