"""What a run is asked to do, and the seeded draw behind --sample. Every interface fills in a `Selection`."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from emobench_assets.errors import InputError, require_name, suggest
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.llm.status import MODEL_FAILURES, OUR_FAILURES
from emobench_assets.store.digests import digest
from emobench_assets.store.home import check_name
from emobench_assets.store.table import EDITIONS

T = TypeVar("T")

_SIZE = re.compile(r"(?P<count>\d{1,12})|(?P<percent>\d{1,3}(?:\.\d{1,9})?|\.\d{1,9}) ?%")


@dataclass(frozen=True)
class Draw:
    seed: int
    count: int | None = None
    share: Fraction = Fraction(1)

    @classmethod
    def of(cls, size: object, seed: int = 0) -> Self:
        """From a count such as 100, or a share such as "20%"."""
        found = _SIZE.fullmatch(str(size).strip())
        if found and found["count"] and int(found["count"]):
            return cls(seed, count=int(found["count"]))
        if found and found["percent"] and 0 < (share := Fraction(found["percent"]) / 100) <= 1:
            return cls(seed, share=share)
        raise InputError(
            f'sample cannot be "{size}". Give a whole number above 0, such as 100, or a share up to 100%, such as'
            " 20%."
        )

    def take(self, items: Sequence[T], path: Callable[[T], tuple[str, ...]]) -> list[T]:
        """`path` gives an item's strata, the widest first, and last its own name."""
        ordered = self._ordered([(path(item), item) for item in items], 0)
        return ordered[: self.count or math.ceil(self.share * len(items))]

    def _ordered(self, items: list[tuple[tuple[str, ...], T]], depth: int) -> list[T]:
        if len(items) < 2 or depth == len(items[0][0]):
            return [item for _, item in items]
        strata = defaultdict(list)
        for pair in items:
            strata[pair[0][: depth + 1]].append(pair)
        by_size = defaultdict(list)
        for name in sorted(strata, key=lambda name: digest(self.seed, name)):
            by_size[len(strata[name])].append(self._ordered(strata[name], depth + 1))
        # Strata of one size take turns. Each spread out by itself, the small ones would all come halfway.
        pools = [[item for turn in zip(*alike, strict=True) for item in turn] for alike in by_size.values()]
        return interleaved(pools)


def interleaved(lists: Sequence[Sequence[T]]) -> list[T]:
    """Each list in its order, spread evenly over the whole."""
    placed = (((place + 0.5) / len(items), item) for items in lists for place, item in enumerate(items))
    return [item for _, item in sorted(placed, key=lambda pair: pair[0])]


CONTROL_RESPONSES = 50
TARGET_RESPONSES = 10
MAX_REPEAT = 10_000


class Selection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    models: list[str] = Field([], description="Models to evaluate. Default: all of emobench.yaml.")
    round: str | None = Field(
        None,
        description="A new name asks everything again. Default: the latest that no schedule or import opened.",
    )
    limit: int | None = Field(None, description="Only the first N samples of a dataset, or situations.")
    sample: Any = Field(
        None, description='A stratified draw of each subject: a number, or a share such as "20%".'
    )
    datasets: list[str] = Field([], description="With no questionnaires either: all datasets, and PANAS.")
    questionnaires: list[str] = Field([], description="Questionnaires, such as PANAS.")
    edition: str | None = Field(
        None, description="official, custom or starter. Default: the edition added last."
    )
    repeat: int | None = Field(None, description="Responses a situation. Default: 10, and 50 for control.")
    control_repeat: int | None = Field(None, description="Control responses, where they differ from repeat.")
    max_cost: float | None = Field(
        None,
        description="Stop when these evaluations have cost so many dollars, earlier runs included."
        " Default in the UI: `max_cost` of emobench.yaml.",
    )
    yes: bool = Field(
        False, description="Agree to buy stored replies again, or to pool two servers' replies."
    )
    batch: bool | None = Field(
        None, description="Use the providers' batch APIs. Default: each model's entry."
    )
    no_wait: bool = Field(False, description="End once the batches are submitted; a sensor collects them.")
    redo: list[str] = Field(
        [], description="Ask again for the replies with these statuses, and for no others."
    )
    placebo: bool = Field(False, description="Also ask about neutral situations.")
    robustness: bool = Field(False, description="Also ask under three rewordings and three label orders.")
    control: bool = Field(False, description="Ask for control responses alone, once and in order.")
    emotion: str | None = Field(
        None, description="Ask about this emotion's situations alone, once and in order."
    )
    shuffle: bool | None = Field(
        None, description="Shuffle the items. Default: unless control or emotion is set."
    )
    seed: int = Field(0, description="The seed of the item orders and of the draw.")
    situation_source: str | None = Field(
        None, description="A file of situations to use in place of the home's."
    )
    held: list[str] = Field(
        [], description="Responses that a result file already holds; set by --continuous."
    )
    judge: bool = Field(True, description="Judge the laughter explanations, if a judge is set.")
    reader: bool = Field(True, description="Show the unparsed replies to the second reader, if one is set.")
    judge_only: bool = Field(False, description="Only judge the laughter explanations that exist.")
    overrides: dict[str, Any] = Field(
        {}, description="Settings of a model's entry, such as platform or frames."
    )

    def check(self) -> None:
        if self.edition is not None and self.edition not in EDITIONS:
            raise InputError(f'"{self.edition}" is not an edition. {suggest(self.edition, EDITIONS)}')
        for name in ("limit", "repeat", "control_repeat", "max_cost"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name.replace('_', '-')} must be a number above 0, not {value}.")
        if max(self.control_responses, self.target_responses) > MAX_REPEAT:
            raise InputError(f"repeat may be at most {MAX_REPEAT:,}.")
        if self.round is not None:
            check_name(self.round, "round")
        if self.sample is not None and self.draw and self.limit:
            raise InputError("--limit takes the first samples, and --sample a draw. Give one of the two.")
        for status in self.redo:
            require_name(
                status, (*MODEL_FAILURES, *OUR_FAILURES), f'"{status}" is no status that --redo takes.'
            )
        if self.redo and self.judge_only:
            raise InputError("--redo asks a model again, and not its judge. Leave --judge-only out.")

    @property
    def draw(self) -> Draw | None:
        """A run under a cap takes everything in a draw's order, so that it leaves a sample wherever it stops."""
        if self.sample is not None:
            return Draw.of(self.sample, self.seed)
        return None if self.max_cost is None else Draw(self.seed)

    @property
    def one_condition(self) -> bool:
        """Whether only control or one emotion is asked.

        The defaults are then those of EmotionBench's script, not the paper's.
        """
        return self.control or self.emotion is not None

    @property
    def takes_everything(self) -> bool:
        """Whether nothing narrows the subjects, so that every study asks its usual ones."""
        return not (self.datasets or self.questionnaires or self.one_condition or self.situation_source)

    @property
    def shuffled(self) -> bool:
        return not self.one_condition if self.shuffle is None else self.shuffle

    @property
    def control_responses(self) -> int:
        if self.one_condition and not self.control:
            return 0
        return self.control_repeat or self.repeat or (1 if self.one_condition else CONTROL_RESPONSES)

    @property
    def target_responses(self) -> int:
        return self.repeat or (1 if self.one_condition else TARGET_RESPONSES)


def as_selection(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Flat settings as the fields of a Selection, with those of a model's entry moved under `overrides`."""
    selected = {name: value for name, value in settings.items() if name not in ModelSpec.model_fields}
    overrides = {name: value for name, value in settings.items() if name not in selected}
    return selected | ({"overrides": overrides} if overrides else {})
