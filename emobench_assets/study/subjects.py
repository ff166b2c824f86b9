"""Subjects, their questions and the questions' journal keys: what the planner and `import` need of a kind of study.

A change to a key, or to a prompt, would orphan stored replies: a test holds both to a stored home.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, Self, TypeVar

from emobench_assets.llm.base import Form, Message, Request
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.digests import digest
from emobench_assets.store.journal import JournalFolder
from emobench_assets.store.journal_entries import MODEL, StoredImport, StoredReply
from emobench_assets.store.table import STARTER, Row
from emobench_assets.study.prompts import StoredPrompt, system_as_sent
from emobench_assets.study.rewording import REWORDINGS
from emobench_assets.study.selection import Draw, Selection
from emobench_assets.study.variants import RequestSettings, keyed_settings, reviewer_setup, setting_name

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class Question:
    item: str
    """The sample, situation or criterion that it is about."""
    messages: tuple[Message, ...]
    form: Form | None = None
    """The form of a right reply, to which constrained decoding holds the model."""
    clip: Path | None = None
    clip_hash: str | None = None
    repeat: int | None = None
    item_order: list[int] | None = None
    is_held: bool = False
    """Whether a result file has its reply, so that it is not to be bought."""
    text: str | None = None
    has_labels: bool = False
    """Whether its `form` lists labels."""
    wants_probabilities: bool = False

    def key(self, place: JournalFolder, setup: RequestSettings) -> str:
        turns = [(message.role, message.content) for message in self.messages]
        return digest(place, keyed_settings(setup), self.item, turns, self.clip_hash, self.repeat or 0)

    def request(self, key: str, is_constrained: bool) -> Request:
        return Request(
            key,
            self.messages,
            self.clip,
            self.form if is_constrained else None,
            text=self.text,
            labels=self.form if self.has_labels else None,
            wants_probabilities=self.wants_probabilities,
        )


T = TypeVar("T")


@dataclass(frozen=True)
class Subject(ABC):
    """What a model is to be asked about one dataset or questionnaire."""

    name: str
    edition: str
    limit: int | None
    prompt: StoredPrompt | None = field(default=None, kw_only=True)
    """The named one that the model's entry asks for."""
    draw: Draw | None = field(default=None, kw_only=True)
    probe: tuple[str, int] | None = field(default=None, kw_only=True)
    """The setting that --robustness has changed, and its value."""

    asset: ClassVar[str]
    """The asset that stands for the replies."""
    role: ClassVar[str] = MODEL
    if_nothing: ClassVar[str | None] = None
    """What it means when there are no questions, where that can be."""

    def setup(self, spec: ModelSpec) -> RequestSettings:
        wording = {"prompt": self.prompt, "system": spec.system and system_as_sent(spec.system)}
        given = {name: value for name, value in wording.items() if value is not None}
        return self.subject_setup(spec) | given | dict(filter(None, [self.probe]))

    @abstractmethod
    def subject_setup(self, spec: ModelSpec) -> RequestSettings:
        """The entry's settings that bear on this kind of subject."""

    @abstractmethod
    def questions(
        self, catalog: Catalog, place: JournalFolder, setup: RequestSettings
    ) -> Iterable[Question]: ...

    def part(self, items: Sequence[T], path: Callable[[T], tuple[str, ...]]) -> Sequence[T]:
        """The items that the limit and the draw leave, in the order of asking. `path` is as for `Draw.take`."""
        return self.draw.take(items[: self.limit], path) if self.draw else items[: self.limit]

    def status_reader(
        self, catalog: Catalog, place: JournalFolder, setup: RequestSettings, reader: RequestSettings | None
    ) -> Callable[[StoredReply], str]:
        """Gives a reply's status as the tables have it. Only a model's own replies have one."""
        raise NotImplementedError

    def check(self, catalog: Catalog, spec: ModelSpec) -> Iterable[str]:
        """Remarks on the entry's prompt. Raises PromptError if a question cannot be put as the entry asks."""
        return ()

    def probes(self, catalog: Catalog, spec: ModelSpec) -> tuple[list[Self], list[str]]:
        """The other setups that --robustness asks it under, and a remark on any that it cannot be asked under."""
        return [replace(self, probe=("rewording", number)) for number in REWORDINGS], []

    def why_not_probed(self) -> str | None:
        """Why --robustness skips it, if it does."""
        return None if self.has_labels else f"{self.name} has no labels, so --robustness skips it."

    @property
    def label(self) -> str:
        """Its name in messages, which tells it from the run's other subjects."""
        return f"{self.name}, {setting_name(*self.probe)}" if self.probe else self.name

    @property
    def is_probe(self) -> bool:
        return self.probe is not None

    @property
    def has_labels(self) -> bool:
        return False

    @property
    def has_one_label(self) -> bool:
        return False

    @property
    def shared_labels(self) -> Form | None:
        """Those that all its samples have."""
        return None

    @property
    def has_clips(self) -> bool:
        return False

    @property
    def reviewed_by(self) -> str | None:
        """The role of a second model that may be asked about its replies."""
        return None

    @property
    def is_whole_protocol(self) -> bool:
        """False for a run of one condition, whose defaults are not those of an evaluation."""
        return True

    def plan_fields(self) -> dict[str, Any]:
        """What the tables need to know of a run besides its replies."""
        drawn = {"draw_seed": self.draw.seed} if self.draw and not self.limit else {}
        return drawn | {"robustness": self.is_probe or None}


@dataclass(frozen=True)
class Review(Subject, ABC):
    """What a judge or a second reader is to be asked about a model's replies to one dataset."""

    def subject_setup(self, spec: ModelSpec) -> RequestSettings:
        return reviewer_setup(self.role, spec)

    def reviewed(self, predictions: pl.DataFrame) -> list[Row]:
        """The rows to review, of every variant and edition.

        Starter data is reviewed only where it is the run's edition.
        """
        is_starter = predictions["edition"] == STARTER
        return predictions.filter(is_starter if self.edition == STARTER else ~is_starter).to_dicts()


class Study(Protocol):
    """Labelled samples, or questionnaires."""

    def owns(self, name: str) -> bool: ...

    def in_home(self) -> list[str]:
        """The subjects that some edition has data for."""

    def chosen(self, selection: Selection) -> list[str]: ...

    def subject(self, name: str, selection: Selection) -> Subject:
        """Raises NoDataError where the edition lacks it."""


class Addition(NamedTuple):
    entry: StoredImport | None
    """None if it would change nothing."""
    account: str
    replaced: str | None = None
    """The earlier results that it takes out of the tables."""


MakeEntry = Callable[[str, str, list[Row], Sequence[StoredImport]], Addition]
"""From a subject, an edition, records and the edition's earlier imports."""


@dataclass(frozen=True)
class ImportedFile:
    model: str | None
    """As the file or its name gives it."""
    subject: str
    records: Sequence[tuple[Hashable, str, Row]]
    """What makes each the same in another file, how a message names it, and its stored form."""
    entry: MakeEntry
