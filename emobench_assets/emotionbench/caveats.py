"""The caveats on a questionnaire's comparisons."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass

import polars as pl

from emobench_assets.emotionbench.comparison import SCOPES
from emobench_assets.emotionbench.factors import FACTORS, PLACEBO
from emobench_assets.emotionbench.schema import COMPARISONS
from emobench_assets.emotionbench.situations import CONTROL
from emobench_assets.llm.status import MODEL_FAILURES, OK
from emobench_assets.store.table import RESULT_KEYS, Row
from emobench_assets.study.caveats import (
    Caveat,
    mixture_caveats,
    noted,
    origins,
    procedure_caveats,
    request_caveats,
)

_KEYS = [*RESULT_KEYS, "questionnaire"]
_REFUSED = ("refused", "blocked")
_MOST_REFUSED = 0.05
"""The share of responses that may be refused here and there, with every situation still answered."""


@dataclass(frozen=True)
class Refusals:
    """Responses that a model would not give. They are seldom a random part, so the change in the rest misleads."""

    caveat: Caveat | None = None
    is_serious: bool = False

    @property
    def reason(self) -> str | None:
        """Why the change is not reliable, if it is not."""
        return self.caveat.text if self.caveat and self.is_serious else None


def note_comparisons(
    comparisons: pl.DataFrame, responses: pl.DataFrame, situations: pl.DataFrame
) -> pl.DataFrame:
    """The `comparisons` table with its caveats. A row with a part of its scope unasked or refused is not reliable."""
    by_evaluation = responses.drop("reply", "reasoning").partition_by(_KEYS, as_dict=True)
    rows = []
    for keys, changes in comparisons.rows_by_key(_KEYS, named=True, include_key=True).items():
        asked = by_evaluation[keys]
        shared = [
            *mixture_caveats([origins(asked.filter(status=OK))]),
            *procedure_caveats(asked),
            *request_caveats(asked),
        ]
        covered = {row["scope_id"] for row in changes if row["scope"] == "factor"}
        whole = set(situations.filter(edition=changes[0]["edition"])["factor_id"])
        # Results that were not made on the home's situations are set against the paper's.
        whole = whole if covered <= whole else covered | FACTORS.keys()
        by_scope = refusals_by_scope(asked)
        for row in changes:
            gap = _gap(row, covered, [factor for factor in whole if _emotion(factor) != PLACEBO])
            refusals = by_scope.get((row["scope"], row["scope_id"]), Refusals())
            rows.append(
                marked_unreliable(row, refusals.reason, gap.text if gap else None)
                | noted(filter(None, [*shared, refusals.caveat, gap]))
                | {"tested": row["tested"] and not refusals.is_serious}
            )
    return COMPARISONS.frame(rows)


def marked_unreliable(comparison: Row, *reasons: str | None) -> Row:
    """The row with these reasons before its own, if any is given."""
    if not any(reasons):
        return comparison
    return comparison | {
        "reliable": False,
        "reason": " ".join(filter(None, [*reasons, comparison["reason"]])),
    }


def refusals_by_scope(responses: pl.DataFrame) -> dict[tuple[str, str], Refusals]:
    """By scope and its id, from the situation and status of one evaluation's responses."""
    targets = responses.filter(pl.col("situation_id") != CONTROL)
    if (targets["status"] == OK).all():
        return {}
    found = {}
    for scope, (belongs, scope_id) in SCOPES.items():
        for (name,), rows in targets.with_columns(scope_id=scope_id).filter(belongs).group_by("scope_id"):
            situations = rows.select("factor_id", "situation_id", "content_hash").rows()
            found[scope, name] = _refusals(zip(situations, rows["status"], strict=True))
    return found


def _refusals(responses: Iterable[tuple[Hashable, str]]) -> Refusals:
    """A refusal in unusual words, or in an imported file, shows only as unreadable."""
    situations: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for situation, status in responses:
        if status in (OK, *MODEL_FAILURES):
            situations[situation][status] += 1
    statuses = sum(situations.values(), Counter[str]())
    lost = sum(counts[OK] < counts.total() / 2 for counts in situations.values())
    refused = sum(statuses[status] for status in _REFUSED)
    if not (lost or refused):
        return Refusals()
    total, n = statuses.total(), statuses.total() - statuses[OK]
    what = "refused" if refused == n else "refused or unreadable"
    which = f": most or all of those to {lost:,} of {len(situations):,} situations" if lost else ""
    sentence = f"The change leaves out {n:,} of {total:,} responses, which were {what}{which}."
    return Refusals(Caveat("responses_left_out", sentence, n), bool(lost) or refused > _MOST_REFUSED * total)


def _gap(row: Row, covered: Collection[str], whole: Collection[str]) -> Caveat | None:
    """The overall row needs every emotion, and an emotion's row each of its factors."""
    if row["scope"] == "overall":
        parts, has, needs = "emotions", set(map(_emotion, covered)), set(map(_emotion, whole))
    elif row["scope"] == "emotion":
        parts = "factors"
        has, needs = ({f for f in factors if _emotion(f) == row["scope_id"]} for factors in (covered, whole))
    else:
        return None
    sentence = f"Covers {len(has)} of {len(needs)} {parts}: {', '.join(sorted(has))}."
    return Caveat("partial_coverage", sentence, len(has)) if needs - has else None


def _emotion(factor_id: str) -> str:
    return factor_id.rpartition("-")[0]
