"""Does a result survive another wording, or another order of the labels? The `robustness` table."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from emobench_assets.datasets.metrics import SCORED
from emobench_assets.datasets.predictions import every_reply
from emobench_assets.llm.services import SERVICES
from emobench_assets.results.pairs import ROBUSTNESS, remarks, result_row
from emobench_assets.results.records import EvaluationId, grouped
from emobench_assets.stats.paired import ALPHA
from emobench_assets.stats.significance import cochrans_q, holm
from emobench_assets.store.sent import has_setting
from emobench_assets.store.table import RESULT_KEYS, Row
from emobench_assets.study.caveats import mixture_caveats, origins, procedure_caveats
from emobench_assets.study.variants import OF_ROBUSTNESS, without_variation

_MANY_FLIPS = 0.5
Variation = tuple[int, ...]
"""A setup's scale, label order and rewording; all 0 for the variant itself."""


def variation_of(settings: Row) -> Variation:
    return tuple(settings.get(name, 0) for name in reversed(OF_ROBUSTNESS))


def compute_robustness(predictions: pl.DataFrame, evaluations: pl.DataFrame) -> pl.DataFrame:
    varied = _varied(evaluations)
    if not varied:
        return ROBUSTNESS.frame()
    scored = predictions.filter(SCORED).partition_by(*RESULT_KEYS, "dataset", as_dict=True)
    no_rows = predictions.clear()
    by_variant: dict[EvaluationId, list[Row]] = defaultdict(list)
    for base, (settings, ids) in varied.items():
        row = _row(base, [scored.get(id_, no_rows) for id_ in ids], settings)
        setups = {"dataset": base.subject, "setups": len(ids), "variants": [id_.variant for id_ in ids]}
        by_variant[base.across_subjects].append(row | setups)
    return ROBUSTNESS.frame(
        row | {"sensitive": p is not None and p <= ALPHA}
        for rows in by_variant.values()
        for row, p in zip(rows, holm([row.get("p") for row in rows]), strict=True)
    )


class Member(NamedTuple):
    id: EvaluationId
    setup: Row
    is_probe: bool
    in_robustness: bool


def families(evaluations: pl.DataFrame) -> list[list[Member]]:
    """The evaluations that differ only in what --robustness varies, each family with the unvaried one first."""
    members = [
        Member(EvaluationId.of(row), json.loads(row["setup"]), row["robustness_only"], row["in_robustness"])
        for row in evaluations.drop_nulls("setup").sort(EvaluationId._fields).iter_rows(named=True)
    ]
    alike = grouped(
        members, lambda each: (each.id._replace(variant=""), json.dumps(without_variation(each.setup)))
    )
    return [sorted(family, key=lambda each: variation_of(each.setup)) for family in alike.values()]


def _varied(evaluations: pl.DataFrame) -> Mapping[EvaluationId, tuple[Row, list[EvaluationId]]]:
    """For each evaluation of a dataset that --robustness has varied: its settings, and its setups, itself first."""
    return {
        base.id: (base.setup, [base.id, *others])
        for base, *rest in (families(evaluations) if evaluations["in_robustness"].any() else ())
        if "modalities" in base.setup and not any(variation_of(base.setup))
        if (others := [each.id for each in rest if each.in_robustness])
    }


def _row(base: EvaluationId, setups: Sequence[pl.DataFrame], settings: Row) -> Row:
    """From each setup's scored predictions."""
    is_in_all = pl.len().over("sample_id") == len(setups)
    # A stable sort, so that each sample's rows stay in the order of the setups.
    shared = pl.concat(setups).filter(is_in_all).sort("sample_id", maintain_order=True)
    if shared.is_empty():
        return result_row(base, []) | {"n": 0}
    right, labels = (shared[name].to_numpy().reshape(-1, len(setups)) for name in ("correct", "predicted"))
    flip_share = sum(len(set(of_sample)) > 1 for of_sample in labels) / len(labels)
    q, p = cochrans_q(right)
    replies, unread = every_reply(shared), [list(of_setup).count(None) for of_setup in labels.T]
    caveats = [*mixture_caveats([origins(replies)]), *procedure_caveats(replies)]
    caveats += remarks(*_on_flips(replies, flip_share, settings), *_on_unread(unread))
    figures = {"low": right.mean(0).min(), "high": right.mean(0).max(), "flip_share": flip_share}
    return result_row(base, caveats) | figures | {"n": len(labels), "q": q, "p": p}


def _on_flips(replies: pl.DataFrame, flip_share: float, settings: Row) -> Iterator[str]:
    has_temperature = has_setting(replies["sent"].drop_nulls(), "temperature").all()
    if flip_share and settings["platform"] in SERVICES and not has_temperature:
        yield "The service chose the temperature, so some labels may change under one prompt too."
    elif flip_share and settings["temperature"]:
        yield f"At temperature {settings['temperature']:g} some labels would change under one prompt too."
    elif flip_share > _MANY_FLIPS:
        yield "Most labels do not hold across the setups."


def _on_unread(unread: Sequence[int]) -> Iterator[str]:
    if max(unread):
        span = f"{min(unread):,} to {max(unread):,}" if min(unread) < max(unread) else f"{max(unread):,}"
        yield f"Replies with no readable label, which count as wrong: {span} in each setup."
