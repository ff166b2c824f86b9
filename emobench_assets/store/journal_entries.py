"""The kinds of journal entry, as they are stored. docs/reference/storage.md has the files' layout."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum
from typing import Any, NamedTuple, TypeGuard, TypeVar

from emobench_assets.store.stored_form import from_stored, stored_as, stored_if_set, to_stored
from emobench_assets.store.table import Row

MODEL, JUDGE, READER = ROLES = "model", "judge", "reader"
"""The roles in which a model is called."""
BATCH = "batch"
"""In place of a role, for the entries about batches. They have files of their own, and no table reads them."""
PERSON = "person"
"""In place of a role, for corrected readings. It is also their `read_by`."""
OF_RESULTS = (*ROLES, PERSON)
"""All whose entries the tables are made from."""
TICK = timedelta(microseconds=1)
"""The smallest difference between two stored times."""


class Mark(StrEnum):
    """The keys that emobench itself adds to a call's `sent`. Each is present only where it applies."""

    TRY = "try"
    """2 for a reply that --redo bought as a second try, and so on."""
    COPIED = "copied"
    """--redo copied the reply from a variant with a lower max_tokens."""
    NO_MORE_ROOM = "no_more_room"
    """A cut-off reply stands, since the service refused a higher limit."""
    FORECAST = "forecast"
    """The attempt timed out, so its tokens and cost are the forecast's."""
    OFF_FORM = "off_form"
    """The server ignored the schema of a constrained request."""
    NO_SOUND_TRACK = "no_sound_track"
    """Sound was asked for, and the clip has none."""
    PROBED = "probed"
    """The modalities that a probe showed to reach the model."""
    TOO_FEW_TOKENS = "too_few_tokens"
    """The token count left no room for the media. Only earlier releases wrote it."""
    TRUE_TIMES = "true_times"
    """A local model got the frames' true times, where earlier releases gave it fixed or rounded ones."""
    SOUND_APART = "sound_apart"
    """A local model got the sound after the pictures, and not interleaved with them."""
    TEXT_CUT = "text_cut"
    """A classifier got only the start of a text that is longer than it takes."""
    UNLIKELY_LABELS = "unlikely_labels"
    """A local model gave all the labels together less than a tenth of its probability."""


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
    """The variant's settings, with the text of any prompt."""
    versions: dict[str, str] = stored_as("versions")
    repeats: dict[str, int] | None = stored_if_set("repeats")
    situation_source: str | None = stored_if_set("source")
    situations: list[Row] | None = stored_if_set("situations")
    """Set if they came from a file, and not from the home."""
    robustness: bool | None = stored_if_set("robustness")
    """Set on a rewording, label order or reversed scale that --robustness added."""
    draw_seed: int | None = stored_if_set("draw_seed")
    """Set if the run asked in the order of a seeded draw."""
    draw_emotions: list[str] | None = stored_if_set("draw_emotions")
    """Those among whose situations it drew."""
    keyed_as: str | None = stored_if_set("keyed_as")
    """The model's name in this place's keys, once it has been renamed."""


@dataclass(frozen=True, kw_only=True)
class _Call(_OfRun):
    key: str = stored_as("key")
    item: str = stored_as("item")
    repeat: int | None = stored_if_set("repeat")
    """Which response to a questionnaire, or which vote after the first."""
    item_order: list[int] | None = stored_if_set("order")
    called_model: str = stored_as("called")
    address: str | None = stored_as("address")
    batch: str | None = stored_if_set("batch")
    try_number: int | None = stored_if_set("try")
    """From 2 on, for a call that is to take the place of an earlier reply."""


@dataclass(frozen=True, kw_only=True)
class Purchase(_Call):
    """A paid call to a model: what it returned and what it cost."""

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
    service_tier: str | None = stored_if_set("service_tier")
    held_by: str | None = stored_if_set("held_by")
    """The id of the media check that an attempt waits for, until its key has a reply or a failure."""
    is_promoted: bool | None = stored_if_set("promoted")
    """Its tokens and cost count with the attempt that it was first stored as."""
    probabilities: dict[str, float] | None = stored_if_set("probabilities")
    tokens: list[str] | None = stored_if_set("tokens")
    logprobs: list[dict[str, float]] | None = stored_if_set("logprobs")

    @property
    def probed(self) -> list[Any]:
        """The modalities that a probe showed to reach the model."""
        return list(self.sent.get(Mark.PROBED, ()))

    @property
    def may_lack_media(self) -> bool:
        return Mark.TOO_FEW_TOKENS in self.sent


@dataclass(frozen=True, kw_only=True)
class StoredAttempt(Purchase):
    """A call that was retried, held or ended in a failure. It counts in what was spent, and is never scored."""


@dataclass(frozen=True, kw_only=True)
class StoredReply(Purchase):
    """The tables show the first reply of a key's highest try."""

    @property
    def tries(self) -> int:
        return self.try_number or 1

    @property
    def marks(self) -> Row:
        return {Mark.TRY: self.tries} if self.tries > 1 else {}

    @property
    def columns(self) -> Row:
        """What `predictions` and `responses` both say about a call."""
        return {
            "reply": self.text,
            "error": self.reason if self.stop == "blocked" or not self.text.strip() else None,
            "stop_reason": self.stop,
            "sent": json.dumps(self.sent | self.marks, sort_keys=True),
            "input_tokens": self.input_tokens,
            "output_tokens": self.output_tokens,
            "latency": self.latency,
            "model_version": self.model_version,
        }


@dataclass(frozen=True, kw_only=True)
class StoredCopy(StoredReply):
    """Another variant's reply. It was not bought again, so it counts in no cost."""

    copied_from: str = stored_as("copied_from")

    @property
    def marks(self) -> Row:
        return super().marks | {Mark.COPIED: True}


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


@dataclass(frozen=True, kw_only=True)
class StoredBatch:
    """The intent to create a batch, with all that is needed to store its replies."""

    name: str = stored_as("batch")
    called_role: str = stored_as("called_role")
    variant: str = stored_as("variant")
    edition: str = stored_as("edition")
    run: str = stored_as("run")
    began: str = stored_as("began")
    spec: dict[str, Any] = stored_as("spec")
    address: str | None = stored_as("address")
    settings: dict[str, Any] = stored_as("settings")
    estimate: float | None = stored_as("estimate")
    """Its forecast cost."""
    uploads: list[str] = stored_as("uploads")
    forms: list[Row] = stored_as("forms")
    requests: list[Row] = stored_as("requests")
    tokens: int | None = stored_if_set("tokens")
    queued: int | None = stored_if_set("queued")
    """Input tokens, by estimate: its own, and those of all the model's open batches with it."""
    role = BATCH


@dataclass(frozen=True, kw_only=True)
class StoredBatchState:
    name: str = stored_as("batch")
    edition: str = stored_as("edition")
    run: str = stored_as("run")
    id: str | None = stored_as("id")
    """The provider's; None if the batch was never created."""
    ending: str | None = stored_if_set("ending")
    """Set once all that it gave is in the journal."""
    cost: float | None = stored_if_set("cost")
    queue_limit: int | None = stored_if_set("queue_limit")
    """If a full queue turned it away: the tokens to queue from now on, or 0 if one request was too many."""
    role = BATCH


@dataclass(frozen=True, kw_only=True)
class StoredCorrection:
    edition: str = stored_as("edition")
    item: str = stored_as("item")
    reply: str = stored_as("reply")
    """A hash of the reply's text and of what it answers."""
    label: str | None = stored_as("label")
    """None for a reply that gives no label."""
    undone: bool | None = stored_if_set("undone")
    made: str = stored_as("made")
    """When. Of one reply's corrections, the last one stands."""
    role = PERSON


StoredOutcome = StoredReply | StoredFailure
Call = StoredReply | StoredAttempt | StoredFailure
Entry = (
    StoredPlan
    | StoredOutcome
    | StoredAttempt
    | StoredImport
    | StoredBatch
    | StoredBatchState
    | StoredCorrection
)
E = TypeVar("E", bound=Entry)

_KINDS: dict[str, type[Entry]] = {
    "plan": StoredPlan,
    "reply": StoredReply,
    "attempt": StoredAttempt,
    "failure": StoredFailure,
    "import": StoredImport,
    "copy": StoredCopy,
    "batch": StoredBatch,
    "batch_state": StoredBatchState,
    "correction": StoredCorrection,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}


def encode(entry: Entry) -> Row:
    return {"kind": _NAMES[type(entry)], **to_stored(entry)}


def decode(stored: Mapping[str, Any]) -> Entry:
    return from_stored(_KINDS[stored["kind"]], stored)


class Line(NamedTuple):
    """An entry as a journal file holds it, with the time at which it was written."""

    entry: Entry
    at: str
    is_merged: bool = False
    """Whether it came from a pack or another home."""

    @classmethod
    def of(cls, stored: dict[str, Any]) -> "Line":
        return cls(decode(stored), stored.get("at", ""), "merged" in stored)

    def encoded(self) -> bytes:
        stored = encode(self.entry) | {"at": self.at} | ({"merged": True} if self.is_merged else {})
        return json.dumps(stored, separators=(",", ":")).encode() + b"\n"


def of_kind(entries: Iterable[object], kind: type[E]) -> list[E]:
    return [entry for entry in entries if isinstance(entry, kind)]


def of_role(entries: Iterable[Entry], role: str) -> list[Entry]:
    return [entry for entry in entries if entry.role == role]


def is_purchase(entry: Entry) -> TypeGuard[StoredReply | StoredAttempt]:
    return isinstance(entry, Purchase) and not isinstance(entry, StoredCopy)


def purchases(entries: Iterable[Entry]) -> list[Purchase]:
    return [entry for entry in entries if is_purchase(entry)]


def outcomes(entries: Iterable[Entry]) -> dict[str, StoredOutcome]:
    """For each key the first reply of its highest try or, until there is one, its latest failure."""
    found: dict[str, StoredOutcome] = {}
    for entry in entries:
        if isinstance(entry, StoredOutcome) and (
            not (had := tries(found.get(entry.key))) or tries(entry) > had
        ):
            found[entry.key] = entry
    return found


def tries(outcome: StoredOutcome | None) -> int:
    """The number of the try that gave this reply, or 0 if there is no reply."""
    return outcome.tries if isinstance(outcome, StoredReply) else 0


def is_probe(runs: Iterable[StoredPlan]) -> bool:
    """Whether these runs of a variant were all added by --robustness."""
    return all(run.robustness for run in runs)


def plans(entries: Iterable[Entry]) -> dict[tuple[str, str], list[StoredPlan]]:
    """The runs of each variant and edition, oldest first."""
    found: dict[tuple[str, str], list[StoredPlan]] = {}
    for plan in of_kind(entries, StoredPlan):
        found.setdefault((plan.variant, plan.edition), []).append(plan)
    return found
