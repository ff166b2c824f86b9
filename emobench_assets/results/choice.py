"""Which evaluation, judge and metric is meant where the user does not say, and what tells evaluations apart.

Every command and page decides it here.
"""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Protocol, Self, TypeVar

from emobench_assets.datasets.datasets import Dataset
from emobench_assets.datasets.metrics import headline_metric
from emobench_assets.errors import InputError, require_name, suggest
from emobench_assets.files.grid import field_name
from emobench_assets.results.pairs import SAMPLE, Replies, in_all
from emobench_assets.results.records import Evaluation, EvaluationId, Pair, grouped
from emobench_assets.store.table import STARTER
from emobench_assets.study.selection import step_of
from emobench_assets.study.variants import find_variant


class Dated(Protocol):
    """What it takes to say which is the latest: an `Evaluation`, or a `Round`."""

    @property
    def age(self) -> tuple[datetime, str]: ...
    @property
    def answered(self) -> int: ...
    @property
    def robustness_only(self) -> bool: ...


@dataclass(frozen=True)
class Round:
    """Stands for an evaluation while the tables are being made, when `evaluations` may not have it yet."""

    name: str
    started_at: datetime
    answered: int
    robustness_only: bool = False

    @property
    def age(self) -> tuple[datetime, str]:
        return self.started_at, self.name


T = TypeVar("T")
D = TypeVar("D", bound=Dated)

NEARLY_ALL = 0.9
"""A round takes an earlier one's place in the report only with this share of its samples or situations."""
TERMS = ("round", "variant", "edition")
"""The fields of an evaluation's id that a user may never need."""

_OTHER_NAMES = {"uar": "macro_recall", "waf": "f1_score", "war": "accuracy"}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class EvaluationName:
    """What a user has said of the evaluations that they mean."""

    model: str
    round: str | None = None
    variants: Sequence[str] = ()

    @classmethod
    def parse(
        cls, text: str, models: Collection[str], round_: str | None = None, variants: Sequence[str] = ()
    ) -> Self:
        """From MODEL or MODEL@ROUND, either of which may end in |VARIANT, and from the flags beside it.

        A model's name may itself hold @, so the longest one that fits is taken. None holds |.
        """
        name, _, variant = text.partition("|")
        fitting = (model for model in models if name == model or name.startswith(f"{model}@"))
        if (model := max(fitting, key=len, default=None)) is None:
            raise InputError(f'There are no results for a model "{name}". {suggest(name, sorted(models))}')
        named_round = None if name == model else name.removeprefix(f"{model}@")
        if named_round is not None and round_ not in (None, named_round):
            raise InputError(f'"{name}" names a round, and a flag names "{round_}". Give only one.')
        if variant and set(variants) - {variant}:
            raise InputError(f'"{text}" names a variant, and a flag names another. Give only one.')
        return cls(model, round_ if named_round is None else named_round, [variant] if variant else variants)

    def with_whole_variants(self, evaluations: Collection[Evaluation]) -> Self:
        """With the full name of each variant that it gives by a part."""
        known = [each.id.variant for each in _of_round(evaluations, self)]
        whose = f'"{self.model}"' if self.round is None else f'Round "{self.round}" of "{self.model}"'
        found = [find_variant(word, known, f'{whose} has no variant "{word}".') for word in self.variants]
        return replace(self, variants=found)


class Distinctions:
    """Which of round, variant and edition differ among some evaluations. Output for people shows only those.

    Datasets and questionnaires have variants and editions of their own, and share the rounds.
    """

    def __init__(self, ids: Iterable[EvaluationId], datasets: Collection[str]) -> None:
        self._datasets = datasets
        places = grouped(((id_, term) for id_ in ids for term in TERMS), lambda pair: self._place(*pair))
        self._several = {
            place for place, pairs in places.items() if len({getattr(id_, term) for id_, term in pairs}) > 1
        }

    def showing(self, term: str) -> Self:
        """With this term shown whether or not it differs."""
        more = copy(self)
        more._several = self._several | {(term, True), (term, False)}
        return more

    def shows(self, column: str) -> bool:
        """Whether a table needs this column. It needs all that are none of the three."""
        return column not in TERMS or any(term == column for term, _ in self._several)

    def terms(self, *ids: EvaluationId) -> list[str]:
        """Those that it takes to tell these evaluations from the rest."""
        return [term for term in TERMS if any(self._place(id_, term) in self._several for id_ in ids)]

    def detail(self, *ids: EvaluationId) -> str:
        """Such as `round march, variant text+video`. Empty where the model's name says enough."""
        values = {term: sorted({getattr(id_, term) for id_ in ids} - {""}) for term in self.terms(*ids)}
        return ", ".join(f"{term} {' and '.join(found)}" for term, found in values.items() if found)

    def name(self, *ids: EvaluationId) -> str:
        """The model of these evaluations, with their `detail`."""
        return f"{ids[0].model} ({detail})" if (detail := self.detail(*ids)) else ids[0].model

    def _place(self, id_: EvaluationId, term: str) -> tuple[str, bool]:
        return term, term == "round" or not id_.subject or id_.subject in self._datasets


def prefer(items: Iterable[T], condition: Callable[[T], object]) -> list[T]:
    """The items that meet the condition, or all of them if none does."""
    every = list(items)
    return list(filter(condition, every)) or every


def candidates(evaluations: Collection[Evaluation], name: EvaluationName) -> list[Evaluation]:
    """All that the name may mean, of any round that it leaves open."""
    variants = name.with_whole_variants(evaluations).variants
    return prefer(_of_round(evaluations, name), lambda each: each.id.variant in variants)


def _of_round(evaluations: Collection[Evaluation], name: EvaluationName) -> list[Evaluation]:
    model = name.model
    require_name(
        model, {each.id.model for each in evaluations}, f'There are no results for a model "{model}".'
    )
    found = [each for each in evaluations if each.id.model == model]
    if name.round is not None:
        require_name(name.round, [each.id.round for each in found], f'"{model}" has no round "{name.round}".')
        found = [each for each in found if each.id.round == name.round]
    return found


def choose(evaluations: Iterable[Evaluation], name: EvaluationName) -> list[Evaluation]:
    """The model's evaluations in one round: the one that is named, or else the latest with the named variants.

    Unless its variant is named, an evaluation with no reply, or one that only --robustness has asked, counts only
    where there is no other.
    """
    model, every = name.model, list(evaluations)
    name = name.with_whole_variants(every)
    round_ = latest(candidates(every, name)).id.round
    found = [each for each in every if (each.id.model, each.id.round) == (model, round_)]
    for variant in name.variants:
        complaint = f'Round "{round_}" of "{model}" has no variant "{variant}".'
        require_name(variant, [each.id.variant for each in found], complaint)
    standing = _standing(found)
    return [each for each in found if each.id.variant in name.variants or each in standing]


def latest(evaluations: Iterable[D]) -> D:
    """Among training steps it is the highest, in whichever order they were asked."""
    standing = _standing(evaluations)
    last = max(standing, key=lambda each: each.age)
    steps = [each for each in standing if step_of(each.age[1]) is not None]
    return max(steps, key=lambda each: (step_of(each.age[1]), each.age)) if last in steps else last


def comes_after(one: Dated, other: Dated) -> bool:
    """Two steps go by their numbers, and other rounds by when they began."""
    step, other_step = step_of(one.age[1]), step_of(other.age[1])
    return one.age > other.age if step is None or other_step is None else step > other_step


def latest_rounds(evaluations: Iterable[Evaluation]) -> dict[str, str]:
    """The round that each model's bare name means."""
    by_model = grouped(evaluations, lambda each: each.id.model)
    return {model: latest(of_model).id.round for model, of_model in by_model.items()}


def since_latest(evaluations: Collection[Evaluation]) -> list[Evaluation]:
    """Those of each model's latest round, and of any later one, which has no reply yet but may have failed."""
    by_model = grouped(evaluations, lambda each: each.id.model)
    ages = {model: latest(of_model).age for model, of_model in by_model.items()}
    return [each for each in evaluations if each.age >= ages[each.id.model]]


def _standing(evaluations: Iterable[D]) -> list[D]:
    return prefer(prefer(evaluations, lambda each: each.answered), lambda each: not each.robustness_only)


def without_starter(evaluations: Iterable[Evaluation]) -> list[Evaluation]:
    """Starter data measures nothing, so it counts only where there is no other."""
    return prefer(evaluations, lambda each: each.id.edition != STARTER)


def latest_full(sizes: Mapping[D, int], whole: Collection[D] = ()) -> D:
    """Of rounds of the same thing, the latest that is `whole` or nearly as large as the largest.

    So a small check does not take the place of a full result.
    """
    enough = NEARLY_ALL * max(sizes.values())
    return latest(prefer(_standing(sizes), lambda each: each in whole or sizes[each] >= enough))


def choose_side_by_side(
    evaluations: Collection[Evaluation], names: Sequence[EvaluationName]
) -> list[Evaluation]:
    """Of one subject's evaluations, one for each name; none if they share no edition.

    Where `choose_pairs` would ask, this takes the latest edition and the variant that most of the names have,
    since a page can offer the others.
    """
    first, *rest = (candidates(evaluations, name) for name in names)
    shared = [
        one for one in first if all(one.id.edition in {each.id.edition for each in other} for other in rest)
    ]
    if not shared:
        return []
    edition = latest(without_starter(shared)).id.edition
    in_edition = [each for each in evaluations if each.id.edition == edition]
    options = [candidates(choose(in_edition, name), name) for name in names]
    by_variant = grouped((each for some in options for each in some), lambda each: each.id.variant)
    weight = {
        name: (len(some), sum(each.answered for each in some), name) for name, some in by_variant.items()
    }
    return list(dict.fromkeys(max(some, key=lambda each: weight[each.id.variant]) for some in options))


def choose_pairs(a: Collection[EvaluationId], b: Collection[EvaluationId]) -> list[Pair]:
    """One evaluation from each side for each subject that both have on the same edition."""
    shared = [(one, other) for one in a for other in b if one.subject == other.subject]
    if not shared:
        has_a, has_b = (_listed(id_.subject for id_ in side) or "none" for side in (a, b))
        raise InputError(f"A and B have no dataset or questionnaire in common. A has {has_a}; B has {has_b}.")
    same_data = [(one, other) for one, other in shared if one.edition == other.edition]
    if not same_data:
        has_a, has_b = (_listed(id_.edition for id_ in side) for side in zip(*shared, strict=True))
        raise InputError(
            f"A ran on the {has_a} edition and B on the {has_b} one, and different data cannot be compared."
            " Run both with the same --edition."
        )
    distinct = [(one, other) for one, other in same_data if one != other]
    if not distinct:
        raise InputError(
            "A and B are the same results. Name two models, two rounds (MODEL@ROUND),"
            " or two variants (--variant-a and --variant-b)."
        )
    for subject in sorted({one.subject for one, _ in shared} - {one.subject for one, _ in same_data}):
        log.warning("%s is left out: A and B ran on different editions of it.", subject)
    pairs = prefer(distinct, lambda pair: pair[0].edition != STARTER)
    return [
        _only_pair(subject, [pair for pair in pairs if pair[0].subject == subject])
        for subject in sorted({one.subject for one, _ in pairs})
    ]


def _only_pair(subject: str, pairs: list[Pair]) -> Pair:
    if len(editions := {one.edition for one, _ in pairs}) > 1:
        raise InputError(f"{subject}: both have the editions {_listed(editions)}. Choose one with --edition.")
    first, *others = prefer(pairs, lambda pair: pair[0].variant == pair[1].variant)
    if others:
        has_a, has_b = (_listed(f'"{id_.variant}"' for id_ in side) for side in zip(*pairs, strict=True))
        raise InputError(
            f"{subject}: which variants? A has {has_a}; B has {has_b}. Choose with --variant-a and --variant-b."
        )
    return first


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(set(names)))


def choose_judge(base: Replies, others: Sequence[Replies], configured: str | None) -> str | None:
    """The one judge whose scores a comparison uses: the configured one, once it has scored most of every side.

    Otherwise it is the one that has scored most of the most sides, and then the most samples that they share with
    the base.
    """

    def merit(judge: str) -> tuple[int, bool, int]:
        sides = sum(side.is_mostly_judged(judge) for side in others) if base.is_mostly_judged(judge) else 0
        shared = sum(in_all([base.totals(judge), side.totals(judge)], SAMPLE).height for side in others)
        return sides, judge == configured and sides == len(others), shared

    return max(base.scores["judge"].drop_nulls().unique().sort(), key=merit, default=None)


def find_metric(word: str | None, names: Collection[str], whose: str) -> str | None:
    """The metric that the user has named, if any, in any case. The field's other names for some are taken too."""
    if word is None:
        return None
    name = field_name(word)
    if (name := _OTHER_NAMES.get(name, name)) not in names:
        raise InputError(f'{whose} no metric "{word}". Choose from: {", ".join(names) or "none yet"}.')
    return name


def score_metrics(dataset: Dataset, chosen: str | None = None) -> tuple[str, ...]:
    """The metrics that may be the dataset's score: it is the first of them that has a value.

    It is the `chosen` one, if the dataset has such a metric.
    """
    if any(metric.name == chosen for metric in dataset.task.metrics if chosen):
        return (str(chosen),)
    stand_in = dataset.task.stand_in
    return (headline_metric(dataset), *([stand_in.metric] if stand_in else []))
