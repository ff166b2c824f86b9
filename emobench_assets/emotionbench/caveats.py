"""What a questionnaire's comparisons rest on, where a reader of them would assume otherwise."""

from collections.abc import Collection

import polars as pl

from emobench_assets.emotionbench.factors import FACTORS, PLACEBO
from emobench_assets.emotionbench.schema import COMPARISONS
from emobench_assets.llm.status import OK
from emobench_assets.store.table import RESULT_KEYS, Row
from emobench_assets.study.mixtures import departures, mixtures, origins
from emobench_assets.study.shortcuts import ON_SAMPLE, shortcuts

_KEYS = [*RESULT_KEYS, "questionnaire"]


def with_caveats(
    comparisons: pl.DataFrame, responses: pl.DataFrame, situations: pl.DataFrame
) -> pl.DataFrame:
    """The `comparisons` table with its notes. A row that lacks a part of its scope is not reliable."""
    valid = responses.drop("reply").filter(status=OK).partition_by(_KEYS, as_dict=True)
    asked = responses.select(*_KEYS, "status", "sent", ON_SAMPLE.name).partition_by(_KEYS, as_dict=True)
    rows = []
    for keys, own in comparisons.rows_by_key(_KEYS, named=True, include_key=True).items():
        mixed = [
            *mixtures([origins(valid[keys])]),
            *(shortcuts(asked[keys]) | departures(asked[keys])).values(),
        ]
        covered = {row["scope_id"] for row in own if row["scope"] == "factor"}
        whole = set(situations.filter(edition=own[0]["edition"])["factor_id"])
        # Results that were not made on the home's situations are set against the paper's.
        whole = whole if covered <= whole else covered | FACTORS.keys()
        for row in own:
            if gap := _gap(row, covered, [factor for factor in whole if _emotion(factor) != PLACEBO]):
                row |= {"reliable": False, "reason": " ".join(filter(None, [gap, row["reason"]]))}
            rows.append(row | {"note": " ".join(filter(None, [*mixed, gap])) or None})
    return COMPARISONS.frame(rows)


def _gap(row: Row, covered: Collection[str], whole: Collection[str]) -> str | None:
    """The overall row needs every emotion, and an emotion's row each of its factors."""
    if row["scope"] == "overall":
        parts, has, needs = "emotions", set(map(_emotion, covered)), set(map(_emotion, whole))
    elif row["scope"] == "emotion":
        parts = "factors"
        has, needs = ({f for f in factors if _emotion(f) == row["scope_id"]} for factors in (covered, whole))
    else:
        return None
    return f"Covers {len(has)} of {len(needs)} {parts}: {', '.join(sorted(has))}." if needs - has else None


def _emotion(factor_id: str) -> str:
    return factor_id.rpartition("-")[0]
