"""What `run --dry-run` prints."""

import logging
import sys
from collections.abc import Iterable, Sequence
from itertools import groupby

from emobench_assets.cli.shared.hints import price_advice
from emobench_assets.cli.shared.output import print_lines, print_with_needed_columns
from emobench_assets.errors import EmobenchError, Objection
from emobench_assets.files.display import printable
from emobench_assets.results.choice import Distinctions
from emobench_assets.results.records import EvaluationId
from emobench_assets.runs.caps import cost_so_far
from emobench_assets.runs.forecast import Forecast, forecast
from emobench_assets.runs.margins import Margins
from emobench_assets.runs.plan import Plan
from emobench_assets.runs.preflight import check_before_paying, with_consent
from emobench_assets.store.journal_entries import MODEL, READER
from emobench_assets.views.wording import dollars, subject_heading
from emobench_assets.workspace import Workspace, known_datasets

_FIGURES = ["stored", "calls to make", "tokens in", "tokens out", "cost"]

log = logging.getLogger(__name__)


def print_forecast(workspace: Workspace, plan: Plan, verbose: bool = False) -> int:
    def warn(objections: Sequence[Objection]) -> None:
        is_agreed = any(model_run.is_agreed for model_run in plan.with_reviewers)
        for objection in objections:
            log.warning("%s %s", objection.text, "" if is_agreed else "That needs --yes.")

    try:
        check_before_paying(workspace, plan)
    except EmobenchError as error:
        log.warning("Without --dry-run this would be refused. %s", error)
    lines = forecast(workspace, with_consent(workspace, plan, warn))
    if verbose:
        _print_first_requests(workspace, lines)
    _print_lines(workspace, lines)
    print()
    print_lines([*Margins(workspace).sentences(plan), *_totals(lines), *_under_the_cap(workspace, lines)])
    sys.stdout.flush()
    _explain(lines, plan)
    if any(line.calls and line.cost is None for line in lines):
        log.info("%s", price_advice(workspace.home))
    return 0


def forecast_if_dear(workspace: Workspace, plan: Plan) -> list[Objection]:
    """Prints the forecast if it is above the home's max_cost, and gives what to ask."""
    lines, limit = forecast(workspace, plan), workspace.settings.max_cost
    if (cost := sum(line.cost or 0.0 for line in lines)) <= limit:
        return []
    _print_lines(workspace, lines)
    print(flush=True)
    text = f"This will cost about {dollars(cost)}, above the home's max_cost of ${limit:g}, and has no cap."
    return [Objection(text, "To stop at that cost", {"max_cost": f"{limit:g}"})]


def _distinctions(workspace: Workspace, lines: Sequence[Forecast]) -> Distinctions:
    """Among the variants to be asked, and all the rounds that the home will have."""
    ids = [
        EvaluationId(*line.place[:2], line.variant, "", line.place.subject)
        for line in lines
        if line.model_run.role == MODEL
    ]
    rounds = {place.round for place in workspace.journal.places()}
    return Distinctions(
        [*ids, *(id_._replace(round=r) for id_ in ids[:1] for r in rounds)], known_datasets(workspace.home)
    )


def _print_lines(workspace: Workspace, lines: Sequence[Forecast]) -> None:
    could_batch = any(line.batch_cost != line.cost for line in lines)
    models, rows = list(dict.fromkeys(line.place.model for line in lines)), []

    def row(variant: str, label: str, summed: Sequence[Forecast]) -> list[object]:
        counts = ((f.stored, f.calls, f.estimate.input_tokens, f.estimate.output_tokens) for f in summed)
        costs = [
            _total(f.cost for f in summed),
            *([_total(f.batch_cost for f in summed)] if could_batch else []),
        ]
        return [
            *summed[0].place[:2],
            variant,
            label,
            *map(sum, zip(*counts, strict=True)),
            *map(dollars, costs),
        ]

    for _, group in groupby(
        sorted(lines, key=lambda f: models.index(f.place.model)), lambda f: f.place.model
    ):
        of_model = list(group)
        rows += [
            [
                *row(f.variant if f.model_run.role == MODEL else "", f.label, [f]),
                "" if f.margin is None else f"±{100 * f.margin:.1f}",
            ]
            for f in of_model
        ]
        if len(of_model) > 1:
            rows.append([*row("", "subtotal", of_model), ""])
    heading = subject_heading((line.place.subject for line in lines), known_datasets(workspace.home))
    header = [
        "model",
        "round",
        "variant",
        heading,
        *_FIGURES,
        *["with --batch"] * could_batch,
        "score's margin",
    ]
    print_with_needed_columns(header, rows, _distinctions(workspace, lines).shows)


def _total(costs: Iterable[float | None]) -> float | None:
    listed = list(costs)
    return None if None in listed else sum(filter(None, listed))


def _totals(lines: Sequence[Forecast]) -> Iterable[str]:
    priced = [line for line in lines if line.calls and line.cost is not None]
    unpriced = ", ".join(dict.fromkeys(f.model_run.spec.name for f in lines if f.cost is None))
    cost, in_batches = sum(f.cost or 0.0 for f in priced), sum(f.batch_cost or 0.0 for f in priced)
    total = f"about {dollars(cost)}"
    if in_batches != cost:
        total += f", or {dollars(in_batches)} with --batch"
    elif any(line.model_run.spec.batch for line in priced):
        total += " at the batch price"
    if unpriced:
        total = f"{total}, without {unpriced}, whose cost is unknown" if priced else "the cost is unknown"
    yield f"{sum(line.calls for line in lines)} calls to make; {total}. Nothing was called."
    if waiting := sum(line.in_batches for line in lines):
        yield f"{waiting:,} more wait in open batches."


def _under_the_cap(workspace: Workspace, lines: Sequence[Forecast]) -> Iterable[str]:
    capped = [line for line in lines if line.model_run.cap is not None]
    if capped and (cap := capped[0].model_run.cap):
        spent, cost = cost_so_far(workspace, capped[0].model_run.work), sum(f.cost or 0.0 for f in capped)
        if spent:
            yield f"These evaluations have cost {dollars(spent)} so far, which counts towards --max-cost."
        if cost > (left := max(cap - spent, 0.0)):
            yield f"--max-cost would stop the run after about {left / cost:.0%} of the calls."


def _explain(lines: Sequence[Forecast], plan: Plan) -> None:
    counted = list(dict.fromkeys(f.model_run.spec.name for f in lines if f.calls and f.is_counted))
    if counted:
        log.info("Tokens are forecast from the real counts of stored replies for %s.", ", ".join(counted))
    if any(line.calls and not line.is_counted for line in lines):
        log.info(
            "%s are estimated from the size of each request. A model that reasons will use more.",
            "The other tokens" if counted else "Tokens",
        )
    if any(line.margin for line in lines):
        log.info(
            "The score's margin is how far, in points, an accuracy near 50% could be off with this many samples"
            " (its 95% interval). Related samples, such as one speaker's, widen it."
        )
    if any(model_run.role == READER for model_run in plan.with_reviewers):
        log.info("The second reader also gets one call for each new reply that the rules cannot read.")


def _print_first_requests(workspace: Workspace, lines: Sequence[Forecast]) -> None:
    """One for each variant of each model."""
    shown, has_variants = set(), _distinctions(workspace, lines).shows("variant")
    for line in lines:
        if not line.first or (line.model_run.label, line.variant) in shown:
            continue
        shown.add((line.model_run.label, line.variant))
        variant = f", variant {line.variant}," if has_variants else ""
        parts = [f"First request to {line.model_run.label}{variant} on {line.place.subject}:"]
        parts += [f"[{message.role}]\n{message.content}" for message in line.first.messages]
        if line.first.clip:
            media = " and ".join(
                modality for modality in line.model_run.spec.modalities or () if modality != "text"
            )
            parts.append(f"[with the {media} of {line.first.clip}]")
        print(printable("\n\n".join(parts), kept="\n\t") + "\n")
