"""The kinds of journal entry, as format 1 stores them. docs/storage.md says what their fields mean."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from emobench_assets.store.stored_form import from_stored, stored_as, stored_if_set, to_stored
from emobench_assets.store.table import Row

MODEL, JUDGE, READER = ROLES = "model", "judge", "reader"
"""The roles in which a model is called."""


@dataclass(frozen=True, kw_only=True)
class _OfRun:
    role: str = stored_as("role")
    variant: str = stored_as("variant")
    edition: str = stored_as("edition")
    run: str = stored_as("run")
    model_id: str | None = stored_if_set("model_id")


@dataclass(frozen=True, kw_only=True)
class StoredPlan(_OfRun):
    setup: dict[str, Any] = stored_as("setup")
    versions: dict[str, str] = stored_as("versions")
    repeats: dict[str, int] | None = stored_if_set("repeats")
    situation_source: str | None = stored_if_set("source")
    situations: list[Row] | None = stored_if_set("situations")
    robustness: bool | None = stored_if_set("robustness")


@dataclass(frozen=True, kw_only=True)
class _Call(_OfRun):
    key: str = stored_as("key")
    item: str = stored_as("item")
    repeat: int | None = stored_if_set("repeat")
    item_order: list[int] | None = stored_if_set("order")
    called_model: str = stored_as("called")
    address: str | None = stored_as("address")


@dataclass(frozen=True, kw_only=True)
class Purchase(_Call):
    """What one call to a model returned and cost."""

    text: str = stored_as("text")
    stop: Any = stored_as("stop")
    input_tokens: int | None = stored_as("input_tokens")
    output_tokens: int | None = stored_as("output_tokens")
    cached_tokens: int = stored_as("cached_tokens", 0)
    audio_tokens: int = stored_as("audio_tokens", 0)
    model_version: str | None = stored_as("model_version")
    latency: float | None = stored_as("latency")
    cost: float | None = stored_as("cost")
    sent: dict[str, Any] = stored_as("sent")
    reasoning: str | None = stored_if_set("reasoning")
    reason: str | None = stored_if_set("reason")
    cache_write_tokens: int | None = stored_if_set("cache_write_tokens")
    hour_cache_write_tokens: int | None = stored_if_set("hour_cache_write_tokens")


@dataclass(frozen=True, kw_only=True)
class StoredAttempt(Purchase):
    """A call that was retried or ended in a failure. It counts in what was spent, and never as a reply."""


@dataclass(frozen=True, kw_only=True)
class StoredReply(Purchase):
    @property
    def columns(self) -> Row:
        """What `predictions` and `responses` both say about a call."""
        return {
            "reply": self.text,
            "error": self.reason if self.stop == "blocked" or not self.text.strip() else None,
            "stop_reason": self.stop,
            "sent": json.dumps(self.sent, sort_keys=True),
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "latency": self.latency,
            "model_version": self.model_version,
        }


@dataclass(frozen=True, kw_only=True)
class StoredFailure(_Call):
    status: str = stored_as("status")
    error: str = stored_as("error")

    @property
    def columns(self) -> Row:
        return {"status": self.status, "error": self.error}


@dataclass(frozen=True, kw_only=True)
class StoredImport:
    edition: str = stored_as("edition")
    results: list[Row] | None = stored_if_set("results")
    responses: list[Row] | None = stored_if_set("responses")
    role = MODEL


Outcome = StoredReply | StoredFailure
Entry = StoredPlan | Outcome | StoredAttempt | StoredImport
E = TypeVar("E", bound=Entry)

_KINDS: dict[str, type[Entry]] = {
    "plan": StoredPlan,
    "reply": StoredReply,
    "attempt": StoredAttempt,
    "failure": StoredFailure,
    "import": StoredImport,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def encode(entry: Entry) -> Row:
    return {"kind": _NAMES[type(entry)], **to_stored(entry)}


def decode(stored: Mapping[str, Any]) -> Entry:
    return from_stored(_KINDS[stored["kind"]], stored)


def of_kind(entries: Iterable[Entry], kind: type[E]) -> list[E]:
    return [entry for entry in entries if isinstance(entry, kind)]


def purchases(entries: Iterable[Entry]) -> list[Purchase]:
    return [entry for entry in entries if isinstance(entry, Purchase)]


def outcomes(entries: Iterable[Entry]) -> dict[str, Outcome]:
    """For each key its reply or, until there is one, its latest failure."""
    found: dict[str, Outcome] = {}
    for entry in entries:
        if isinstance(entry, Outcome) and not isinstance(found.get(entry.key), StoredReply):
            found[entry.key] = entry
    return found


def is_probe(runs: Iterable[StoredPlan]) -> bool:
    """Whether only --robustness has asked for the variant of these runs."""
    return all(run.robustness for run in runs)


def plans(entries: Iterable[Entry]) -> dict[tuple[str, str], list[StoredPlan]]:
    """The runs of each variant and edition, oldest first."""
    found: dict[tuple[str, str], list[StoredPlan]] = {}
    for plan in of_kind(entries, StoredPlan):
        found.setdefault((plan.variant, plan.edition), []).append(plan)
    return found
