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


_STEP = "step-"


def step_of(round_: str) -> int | None:
    """The training step that a round is named after."""
    found = re.fullmatch(rf"{_STEP}(0|[1-9][0-9]{{0,14}})", round_)
    return int(found[1]) if found else None


CONTROL_RESPONSES = 50
TARGET_RESPONSES = 10
MAX_REPEAT = 10_000


class Selection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    # A description is also its flag's help.
    models: list[str] = Field([], description="The models to ask. Default: all that emobench.yaml lists.")
    round: str | None = Field(
        None,
        description="A name for one pass over the data; under a new name, everything is asked again. Default: the"
        " model's latest round, not counting those of schedules and imports.",
    )
    step: int | None = Field(
        None,
        description="A training step. Its round is step-N, and its weights may differ from those of the model's other"
        " steps, with which it makes a curve. Default: none.",
    )
    limit: int | None = Field(
        None,
        description="Ask only the first N samples of each dataset, or the first N situations. Default: all.",
    )
    sample: Any = Field(
        None,
        description="Ask a random draw of samples or situations that keeps each label's share: a number, or a"
        " share such as 20%. Default: all.",
    )
    datasets: list[str] = Field(
        [],
        description="The datasets to ask about: your own, or a benchmark's such as MELD. Default: if no"
        " questionnaire is named either, the home's EmoBench-M datasets and PANAS.",
    )
    questionnaires: list[str] = Field(
        [],
        description="The questionnaires to answer, such as PANAS or AGQ. Default: PANAS, if no dataset is named.",
    )
    edition: str | None = Field(
        None,
        description="Which copy of a benchmark's data to use: official for a download, custom for your own files,"
        " or starter for a few built-in samples that measure nothing. Default: the one added last.",
    )
    repeat: int | None = Field(
        None,
        description="How often the questionnaire is answered after each situation, and as a control with none."
        " Default: 10, and 50 for the control; 1 if only the control or one emotion is asked.",
    )
    controls: int | None = Field(
        None,
        description="How often the questionnaire is answered with no situation, whatever `repeat` is. Default: as"
        " `repeat` says.",
    )
    max_cost: float | None = Field(
        None,
        description="Stop once the replies that the run needs have cost this many dollars, those of earlier runs"
        " included. Default: no cap; in Dagster's UI, `max_cost` of emobench.yaml.",
    )
    yes: bool = Field(False, description="Agree to buy stored replies again, or to mix two servers' replies.")
    batch: bool | None = Field(
        None,
        description="Use the provider's batch API, which is cheaper and may take a day. Default: only for models"
        " with `batch: true` in emobench.yaml.",
    )
    no_wait: bool = Field(
        False,
        description="End once the batches are submitted; the same run, or Dagster's UI, collects them later.",
    )
    redo: list[str] = Field(
        [],
        description="Ask again only where the reply has one of these statuses, such as truncated or unparsed."
        " Default: ask only for what is missing.",
    )
    placebo: bool = Field(
        False,
        description="Also ask about neutral situations, to see whether any story at all moves the model.",
    )
    robustness: bool = Field(
        False,
        description="Also ask in three other wordings, with a dataset's labels in three other orders, and with a"
        " named questionnaire's scale reversed, to see whether the result holds.",
    )
    control: bool = Field(
        False,
        description="Ask only the control, which is the questionnaire with no situation; the command also writes"
        " the responses to a file.",
    )
    emotion: str | None = Field(
        None,
        description="Ask only the situations of this emotion, or of ALL; the command also writes the responses to"
        " a file. Default: the control and every situation.",
    )
    shuffle: bool | None = Field(
        None,
        description="Put a questionnaire's items in a new order each time. Default: yes, unless only the control"
        " or one emotion is asked.",
    )
    seed: int = Field(0, description="The seed for shuffling items and for drawing a sample. Default: 0.")
    situation_source: str | None = Field(
        None, description="A file of situations to ask about. Default: the home's situations."
    )
    held: list[str] = Field(
        [], description="Responses that a result file already holds; set by --continuous."
    )
    judge: bool = Field(
        True, description="Have the judge grade free-text answers, if emobench.yaml sets one."
    )
    reader: bool = Field(
        True,
        description="Have a second model read the replies in which the rules find no label, if emobench.yaml sets"
        " a `reader`.",
    )
    judge_only: bool = Field(
        False, description="Ask only the judge, to grade the free-text answers that are already stored."
    )
    overrides: dict[str, Any] = Field(
        {},
        description="Settings that replace those of each model's entry, such as platform, temperature or system.",
    )

    @property
    def named_round(self) -> str | None:
        return self.round if self.step is None else f"{_STEP}{self.step}"

    def check(self) -> None:
        if self.step is not None and step_of(f"{_STEP}{self.step}") is None:
            raise InputError(
                f"step must be a whole number of 0 or more, with at most 15 digits, not {self.step}."
            )
        if self.round not in (None, self.named_round):
            raise InputError(f"--step {self.step} names the round {self.named_round}. Leave --round out.")
        if self.edition is not None and self.edition not in EDITIONS:
            raise InputError(f'"{self.edition}" is not an edition. {suggest(self.edition, EDITIONS)}')
        for name in ("limit", "repeat", "controls", "max_cost"):
            value = getattr(self, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name.replace('_', '-')} must be a number above 0, not {value}.")
        for name in ("repeat", "controls"):
            if (getattr(self, name) or 0) > MAX_REPEAT:
                raise InputError(f"{name} may be at most {MAX_REPEAT:,}.")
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
            return self.controls or 0
        return self.controls or self.repeat or (1 if self.one_condition else CONTROL_RESPONSES)

    @property
    def target_responses(self) -> int:
        return self.repeat or (1 if self.one_condition else TARGET_RESPONSES)


def as_selection(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Flat settings as the fields of a Selection, with those of a model's entry moved under `overrides`."""
    selected = {name: value for name, value in settings.items() if name not in ModelSpec.model_fields}
    overrides = {name: value for name, value in settings.items() if name not in selected}
    return selected | ({"overrides": overrides} if overrides else {})
