"""Telling Dagster which partitions a step asks, how far each has come, and what that cost."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import dagster as dg

from emobench_assets.defs.event_log import report_made, report_planned
from emobench_assets.defs.messages import for_the_ui
from emobench_assets.defs.partitions import (
    key_of,
    model_by_dataset,
    model_by_judged_dataset,
    model_by_questionnaire,
    model_by_read_dataset,
    parts_of,
)
from emobench_assets.defs.previews import links
from emobench_assets.report.wording import dollars
from emobench_assets.runs.tasks import Task
from emobench_assets.runs.usage import Spending, spending
from emobench_assets.runs.worklists import Worklist, bought_in, reused_in
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.digests import digest
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal
from emobench_assets.store.journal_entries import JUDGE, MODEL, READER
from emobench_assets.store.table import Part

PARTITIONS = {
    "replies": model_by_dataset,
    "judge_replies": model_by_judged_dataset,
    "reader_replies": model_by_read_dataset,
    "answers": model_by_questionnaire,
}
ROLES = {"replies": MODEL, "judge_replies": JUDGE, "reader_replies": READER, "answers": MODEL}
UPSTREAM = {
    "replies": ("models", "annotations"),
    "judge_replies": ("predictions",),
    "reader_replies": ("replies",),
    "answers": ("models", "questionnaires", "situations"),
}
COST_TAG, TOKENS_TAG = "emobench/cost", "emobench/tokens"


def announce(context: dg.OpExecutionContext, task: Task) -> None:
    """An announced partition shows as under way, and as failed if the run fails before it is reported."""
    if not context.has_assets_def:
        for subject in (subject for subject in task.subjects if not subject.is_probe):
            report_planned(context, subject.asset, _key(subject.asset, task.model, subject.name))


def report(context: dg.OpExecutionContext, lists: Sequence[Worklist]) -> None:
    """Each finished partition is reported at once, so that another's failure does not mark it failed."""
    for asset, key, metadata in finished(context.resources.home, lists, context.run_id):
        report_partition(context, asset, key, metadata)
    spent = spending(Journal(context.resources.home).bought_by([context.run_id]))
    context.instance.add_run_tags(context.run_id, {COST_TAG: dollars(spent.cost), TOKENS_TAG: _tokens(spent)})


def finished(home: Home, lists: Sequence[Worklist], run: str) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The asset, key and metadata of each partition that has nothing left to ask."""
    catalog = Catalog(home)
    for own in (own for own in lists if not own.subject.is_probe):
        probes = [other for other in lists if other.place == own.place and other.subject.is_probe]
        others = [
            (task, s) for task in own.task.variants for s in task.subjects if s.name == own.subject.name
        ]
        variants = [own, *probes, *(Worklist(catalog, task, subject) for task, subject in others)]
        if not any(variant.pending or variant.task.refusal for variant in variants):
            key = _key(own.subject.asset, own.place.model, own.place.subject)
            yield own.subject.asset, key, asked(home, variants, run)


def report_partition(context: dg.OpExecutionContext, asset: str, key: str, metadata: dict[str, Any]) -> None:
    report_made(
        context,
        asset,
        key,
        metadata,
        ("1", data_version(context.resources.home, asset, [key])),
        UPSTREAM[asset],
    )


def data_version(home: Home, asset: str, keys: Collection[str]) -> str:
    """The journal's stamps in these partitions."""
    journal, role = Journal(home), ROLES[asset]
    parts = parts_of(PARTITIONS[asset], keys)
    places = [
        place for model in sorted({str(part.model) for part in parts}) for place in journal.places(model)
    ]
    return digest(
        [
            journal.signature(place, role)
            for place in places
            if Part(place.model, None, place.subject) in parts
        ]
    )


def asked(home: Home, lists: Sequence[Worklist], run: str) -> dict[str, Any]:
    """Of one partition, which has a list for each variant."""
    catalog = Catalog(home)
    whole = [
        Worklist(catalog, own.task, replace(own.subject, limit=None, draw=None))
        if own.subject.limit or own.subject.draw
        else own
        for own in lists
    ]
    tallies = [own.tally(run) for own in whole]
    spent = spending(bought_in(whole, run))
    if (reason := lists[0].subject.if_nothing) and not any(tally.total for tally in tallies):
        return nothing_asked(reason)
    part = "" if lists[0].subject.is_whole_protocol else " in this condition; see `responses` for all"
    return {
        "answered": _listed(f"{tally.answered} of {tally.total}{part}" for tally in tallies),
        "dagster/row_count": sum(tally.answered for tally in tallies),
        "bought": spent.calls,
        "reused": reused_in(whole, run),
        "cost": dollars(spent.cost),
        "tokens": _tokens(spent),
        "round": lists[0].place.round,
        "variant": _listed(own.variant for own in lists),
        "edition": lists[0].subject.edition,
        **links(home, Part(*lists[0].place)),
    }


def report_removed(instance: dg.DagsterInstance, model: str, subjects: Collection[str], what: str) -> None:
    """Dagster cannot forget that a partition was materialized, so it is told that the replies are gone."""
    for asset, partitions in PARTITIONS.items():
        existing = partitions.get_partition_keys(dynamic_partitions_store=instance)
        for key in filter(existing.__contains__, (_key(asset, model, subject) for subject in subjects)):
            instance.report_runless_asset_event(dg.AssetMaterialization(asset, None, {"removed": what}, key))


def nothing_asked(reason: str) -> dict[str, Any]:
    return {"answered": f"0 asked. {for_the_ui(reason)}", "dagster/row_count": 0, "bought": 0}


def _key(asset: str, model: str, subject: str) -> str:
    return key_of(PARTITIONS[asset], Part(model, None, subject))


def _tokens(spent: Spending) -> str:
    if spent.input_tokens is None or spent.output_tokens is None:
        return "unknown"
    return f"{spent.input_tokens:,} in, {spent.output_tokens:,} out"


def _listed(texts: Iterable[str]) -> str:
    return "; ".join(texts)
