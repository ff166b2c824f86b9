"""The rows of the tables that hold replies, with the columns that the viewer shows."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from emobench_assets.llm.base import StopReason
from emobench_assets.llm.status import OK, OUR_FAILURES
from emobench_assets.results.records import Record
from emobench_assets.store.table import Row


@dataclass(frozen=True)
class _Replied(Record):
    status: str
    reply: str | None
    reasoning: str | None
    error: str | None
    correct: bool | None

    @classmethod
    def derived(cls, row: Row) -> Row:
        return {"correct": row.get("correct"), "total": row.get("total")}

    @property
    def verdict(self) -> str:
        """In a word that is also its class on a page."""
        if self.status != OK:
            return "failed" if self.status in OUR_FAILURES else "unread"
        return {True: "right", False: "wrong", None: "read"}[self.correct]


@dataclass(frozen=True)
class Vote(_Replied):
    predicted: str | None
    read_by: str | None
    stop_reason: StopReason


@dataclass(frozen=True)
class Prediction(Vote):
    """A sample's only vote, or the outcome of several."""

    expected: str
    clip: str | None
    sent: str | None
    total: int | None
    """That of the judge whom the scores rest on."""
    probabilities: Mapping[str, float]

    @classmethod
    def derived(cls, row: Row) -> Row:
        return super().derived(row) | {"probabilities": json.loads(row["probabilities"] or "{}")}


@dataclass(frozen=True)
class Judgment(Record):
    judge: str
    status: str
    total: int | None
    logic: int | None
    logic_reply: str | None
    multimodal: int | None
    multimodal_reply: str | None


@dataclass(frozen=True)
class Response(_Replied):
    situation_id: str
    emotion: str
    factor_id: str
    factor: str
    situation: str
    """A control response has none of these four."""
    answers: Sequence[int] | None
    item_order: Sequence[int] | None
