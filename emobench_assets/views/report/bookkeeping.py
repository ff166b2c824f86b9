"""The sections and findings on the runs themselves: caveats, gaps, coverage, cost and settings."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from emobench_assets.datasets.emobench_m.leaderboard import rounded_down
from emobench_assets.files.display import count, listed
from emobench_assets.results.records import Evaluation, EvaluationId, grouped
from emobench_assets.store.journal_entries import JUDGE, READER
from emobench_assets.store.table import Row
from emobench_assets.study.caveats import MIXTURE_KINDS, Caveat
from emobench_assets.study.prompts import OWN_SYSTEM, prompt_in
from emobench_assets.study.variants import as_given
from emobench_assets.views.report.blocks import Hint, Section, Table, identity
from emobench_assets.views.report.data import Judging, ReportData
from emobench_assets.views.wording import ONE_BY_ONE, dollars, joined, number

_MOST_CAVEATS, _MOST_OPEN_ROWS, _MOST_OPEN_SETTINGS = 10, 20, 12
_MANY_UNREADABLE = 0.02
_MIXTURES = (*MIXTURE_KINDS.values(), "mixed_judge_versions")


def caveat_findings(data: ReportData) -> Iterator[str]:
    """Mixtures come first, since such a figure is of no single model."""

    def has_mixture(caveats: Iterable[Caveat]) -> bool:
        return any(caveat.kind in _MIXTURES for caveat in caveats)

    shown = sorted((each for each in data.shown if each.id in data.caveats), key=lambda each: each.id)
    mixed = data.notes_on(each for each in shown if has_mixture(data.caveats[each.id]))
    others = data.notes_on(each for each in shown if not has_mixture(data.caveats[each.id]))
    of_datasets = {(each.id.across_subjects, caveat) for each in shown for caveat in data.caveats[each.id]}
    for row in data.leaderboard:
        for caveat in row.caveats:
            # The row's other caveats only repeat those of its datasets.
            if (
                caveat.kind in (*MIXTURE_KINDS.values(), "unread_replies")
                and (row.id, caveat) not in of_datasets
            ):
                note = f"{data.name(row.id, is_marked=False)}, across its datasets: {caveat.text}"
                (mixed if has_mixture([caveat]) else others).append(note)
    notes = [*mixed, *others]
    yield from notes[:_MOST_CAVEATS]
    if len(notes) > _MOST_CAVEATS:
        yield f"The tables have {len(notes) - _MOST_CAVEATS} more, in the column Note."


def gap_findings(data: ReportData) -> Iterator[str]:
    yield from _partly_run(data)
    yield from _partly_judged(data)
    if failed := sum(each.failed for each in data.current):
        yield f"{count(failed, 'call')} failed on our side; no score counts them."
    shares = {each.id: each.unreadable / each.answered for each in data.shown if each.answered}
    if many := sorted(
        (id_ for id_ in shares if shares[id_] > _MANY_UNREADABLE), key=lambda id_: -shares[id_]
    ):
        names = listed(f"{_name(data, id_)} ({shares[id_]:.0%})" for id_ in many)
        yield f"Some replies hold no readable answer: {names}."
    if alone := [_name(data, row.id) for row in data.changes if row.control_n == 0]:
        yield f"With no valid control response, no change can be given for {listed(alone)}."
    yield from _from_earlier_rounds(data)
    if data.hides_starter:
        yield "Results on the starter data are left out, as they measure nothing. The viewer has them."


def _name(data: ReportData, id_: EvaluationId) -> str:
    return f"{data.name(id_, is_marked=False)} on {id_.subject}"


def _partly_run(data: ReportData) -> Iterator[str]:
    by_model = defaultdict(list)
    for each in data.current:
        share = data.progress[each.id].partly_run if each.id in data.progress else ""
        if share or each.answered < each.planned:
            share = share or rounded_down(each.answered, each.planned)
            by_model[data.name(each.id, is_marked=False)].append(f"{share} of {each.id.subject}")
    if by_model:
        yield f"Only partly run: {listed((f'{who} on {listed(parts)}' for who, parts in by_model.items()), 5)}."


def _partly_judged(data: ReportData) -> Iterator[str]:
    unjudged = {id_: progress.unjudged for id_, progress in data.progress.items() if progress.unjudged}
    shown = (each.id for each in data.shown if each.id in unjudged)
    by_clause = [
        (clause, [data.name(id_, is_marked=False) for id_ in ids])
        for clause, ids in grouped(shown, lambda id_: unjudged[id_].clause(id_.subject)).items()
    ]
    for clause, names in by_clause[:ONE_BY_ONE]:
        yield f"For {'each of ' * (len(names) > 1)}{listed(names)}, {clause}."
    if rest := [name for _, names in by_clause[ONE_BY_ONE:] for name in names]:
        yield f"The judge has not finished with {listed(rest)} either."
    if any(judging.judge is None or judging.unanswered for judging in unjudged.values()):
        yield "With a judge set in emobench.yaml, “emobench run --model NAME --judge-only” makes the missing calls."


def _from_earlier_rounds(data: ReportData) -> Iterator[str]:
    series = grouped((each for each in data.current if each.answered), lambda each: each.id.across_rounds)
    passed_over = {rounds[0]: rounds[-1] for rounds in series.values() if len(rounds) > 1}
    if passed_over:
        smaller = (
            f"{_name(data, later.id)} has no valid control response"
            if later.id in data.without_control
            else f"{_name(data, later.id)} has {later.answered:,} replies,"
            f" where round {shown.id.round} has {shown.answered:,}"
            for shown, later in passed_over.items()
        )
        yield (
            f"A smaller, later run does not replace a fuller one: {listed(smaller)}."
            " “emobench report --round ROUND” shows it."
        )
    last_round = {each.id.model: each.id.round for each in data.evaluations}
    earlier = [
        each.id
        for each in data.shown
        if each.id.round != last_round[each.id.model] and each not in passed_over
    ]
    if earlier:
        yield f"Shown from an earlier round, as the latest lacks them: {listed(_name(data, id_) for id_ in earlier)}."


def cost_findings(data: ReportData) -> Iterator[str]:
    if priced := [row for row in data.usage if row.cost is not None]:
        calls = count(sum(row.calls for row in priced), "reply", "replies")
        cost = dollars(_total(row.cost for row in priced))
        yield f"In {_rounds(data) or 'all'}, {calls} with a known price cost {cost}."
    if unpriced := [row for row in data.usage if row.cost is None]:
        calls = count(sum(row.calls for row in unpriced), "reply", "replies")
        yield f"The cost of {calls} from {listed(row.called_model for row in unpriced)} is unknown."


def _rounds(data: ReportData) -> str:
    """Those that the costs cover. Empty if there is only one."""
    if data.round is not None:
        return f"round {data.round}"
    return "all rounds" if data.distinctions.shows("round") else ""


def _total(values: Iterable[float | None]) -> float | None:
    """None if any part is unknown."""
    parts = list(values)
    return None if None in parts else sum(filter(None, parts))


def coverage_section(data: ReportData) -> Section:
    title = "Coverage, failures and cost"
    if not data.current:
        return Section("coverage", title, [Hint("Nothing has been asked or imported.")])
    lead = (
        "An unreadable reply is the model's failure: it counts as wrong, or is left out of a questionnaire's scores."
        " A failed call is ours: it is left out, and the same command asks it again."
    )
    return Section("coverage", title, [_coverage_table(data), _cost_table(data)], lead)


def _coverage_table(data: ReportData) -> Table:
    rows = [
        {
            "Model": each.id.model,
            data.subject_title: each.id.subject,
            "Answered": f"{each.answered:,} of {each.planned:,}",
            "Coverage": rounded_down(each.answered, each.planned),
            "Unreadable": f"{each.unreadable:,}",
            "Failed calls": f"{each.failed:,}",
            "Of which": ", ".join(f"{n:,} {status}" for status, n in data.failures.get(each.id, {}).items()),
            **identity(each.id),
        }
        for each in data.current
    ]
    for each in data.shown:
        if (progress := data.progress.get(each.id)) and progress.judging and progress.judging.calls:
            rows.append(_judge_cells(data, each.id, progress.judging))
    rows.sort(key=lambda row: (row["Coverage"] == "100%", row["Model"]))
    return Table(
        "coverage",
        "Coverage and failures",
        rows,
        "Unfinished ones first.",
        folded=len(rows) > _MOST_OPEN_ROWS,
        keys=(data.subject_title,),
        heading=("Model",),
        short=("Answered", "Unreadable", "Failed calls"),
    )


def _judge_cells(data: ReportData, id_: EvaluationId, judging: Judging) -> dict[str, str]:
    answered = judging.calls - judging.unanswered
    return {
        "Model": id_.model,
        data.subject_title: f"{id_.subject}: calls to the judge, {judging.judge}",
        "Answered": f"{answered:,} of {judging.calls:,}",
        "Coverage": rounded_down(answered, judging.calls),
        "Unreadable": f"{judging.unreadable:,}",
        "Failed calls": f"{judging.unanswered:,} failed or not made" if judging.unanswered else "0",
        **identity(id_),
    }


def _cost_table(data: ReportData) -> Table | Hint:
    if not data.usage:
        return Hint("No model was called from this home, so no cost is known.")
    by_caller = grouped(data.usage, lambda row: (row.id.model, row.id.round, row.role, row.called_model))
    rows = [
        {
            "Model": model,
            "Round": round_,
            "Judge": called if role == JUDGE else "",
            "Second reader": called if role == READER else "",
            "Cost": dollars(_total(row.cost for row in usage)),
            "Replies": f"{sum(row.calls for row in usage):,}",
            "Tokens in": number(_total(row.input_tokens for row in usage), ",", "unknown"),
            "Tokens out": number(_total(row.output_tokens for row in usage), ",", "unknown"),
        }
        for (model, round_, role, called), usage in by_caller.items()
    ]
    note = f"{joined(['US dollars', _rounds(data)], ', for ')}. A cost is unknown, not 0, where the model has no price."
    if not data.is_starter:
        note += " Imports and runs on starter data are not counted."
    return Table("cost", "Cost", rows, note, len(rows) > _MOST_OPEN_ROWS, keys=("Model", "Round"))


def settings_section(data: ReportData) -> Section:
    title = "Settings, data and versions"
    if not data.shown:
        return Section("settings", title, [Hint("Nothing has been run.")])
    asked = [each for each in data.shown if each.settings is not None]
    software = {text: str(n) for n, text in enumerate(dict.fromkeys(each.versions for each in asked), 1)}
    alike = grouped(data.shown, lambda each: (each.id.across_subjects, each.settings, each.versions))
    runs = [
        {
            **identity(first.id),
            "Began (UTC)": f"{first.round_started_at:%Y-%m-%d %H:%M}",
            "Asked": ", ".join(each.id.subject for each in (first, *rest)),
            "Settings": "imported; not known"
            if first.settings is None
            else _spelled(as_given(first.setup), "="),
            "Software": software.get(first.versions, ""),
        }
        for first, *rest in alike.values()
    ]
    sources = [
        {
            data.subject_title: row.id.subject,
            "Benchmark": row.benchmark,
            "Edition": row.id.edition,
            "Size": f"{row.size:,}",
            "From": (row.origin or "").removeprefix("folder:"),
            "Revision": row.revision or "",
            "SHA-256": row.sha256 or "",
            "Added (UTC)": f"{row.added_at:%Y-%m-%d %H:%M}",
        }
        for row in data.sources
    ]
    versions = [
        {"Software": n, "Versions": _spelled(json.loads(text or "{}"), " ")} for text, n in software.items()
    ]
    tables = {"Settings": runs, "Prompts": _prompt_rows(asked), "Data": sources, "Software": versions}
    blocks = [
        Table(name.lower(), name, rows, folded=len(rows) > _MOST_OPEN_SETTINGS, keys=list(rows[0])[:1])
        for name, rows in tables.items()
        if rows
    ]
    return Section("settings", title, blocks)


def _prompt_rows(evaluations: Sequence[Evaluation]) -> list[dict[str, str]]:
    rows = []
    for each in sorted(evaluations, key=lambda each: (each.id.variant, each.settings)):
        if prompt := prompt_in(each.setup):
            turns = (
                f"{role}: {example[role]}" for example in prompt["examples"] for role in ("user", "assistant")
            )
            system = each.setup.get("system", prompt["system"])
            row = {
                "Variant": each.id.variant,
                "System": "" if system == OWN_SYSTEM else system or "(none)",
                "Template": prompt["template"],
                "Examples": "\n".join(turns),
            }
            rows += [] if row in rows else [row]
    return rows


def _spelled(settings: Row, sign: str) -> str:
    """Each name and its value, with `sign` between them."""

    def spelled(name: str, value: object) -> object:
        if name == "system":
            return "see Prompts"
        return "not sent" if value is None else "+".join(value) if isinstance(value, list) else value

    return ", ".join(f"{name}{sign}{spelled(name, value)}" for name, value in settings.items())
