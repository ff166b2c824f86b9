"""Finds the evaluations that a user means by A and B, or asks where that is not clear."""

import logging
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

from emobench_assets.analysis.evaluations import Key, Pair
from emobench_assets.errors import InputError, require_name, suggest
from emobench_assets.samples.datasets import Datasets
from emobench_assets.store.table import STARTER

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Side:
    name: str
    """A model, or MODEL@ROUND. Either may end in |VARIANT, as no name holds that sign."""
    round: str | None = None
    variants: Sequence[str] = ()


def find_side(
    side: Side, evaluations: Sequence[Key], datasets: Datasets, only_by_name: Collection[Key] = ()
) -> list[Key]:
    """The side's evaluations, from all of them in the order that their rounds began."""
    name, _, named_variant = side.name.partition("|")
    if named_variant and set(side.variants) - {named_variant}:
        raise InputError(f'"{side.name}" names a variant, and a flag names another. Give only one.')
    side = Side(name, side.round, [named_variant] if named_variant else side.variants)
    evaluations = [key for key in evaluations if key not in only_by_name or key.variant in side.variants]
    model, named_round = _split_name(side.name, {key.model for key in evaluations})
    if named_round is not None and side.round not in (None, named_round):
        raise InputError(f'"{side.name}" names a round, and a flag names "{side.round}". Give only one.')
    own = [key for key in evaluations if key.model == model]
    chosen = next(name for name in (named_round, side.round, own[-1].round) if name is not None)
    require_name(chosen, [key.round for key in own], f'"{model}" has no round "{chosen}".')
    own = [key for key in own if key.round == chosen]
    variants = [key.variant for key in own]
    for variant in side.variants:
        require_name(variant, variants, f'Round "{chosen}" of "{model}" has no variant "{variant}".')
    if named_variant:
        return [key for key in own if key.variant == named_variant]
    # Datasets and questionnaires name their variants differently, so a name narrows only its own kind.
    narrowed = {key.subject in datasets for key in own if key.variant in side.variants}
    return [key for key in own if key.variant in side.variants or (key.subject in datasets) not in narrowed]


def choose_pairs(a: Collection[Key], b: Collection[Key]) -> list[Pair]:
    """One evaluation from each side for each subject that both have on the same edition."""
    shared = [(one, other) for one in a for other in b if one.subject == other.subject]
    if not shared:
        has_a, has_b = (_listed(key.subject for key in side) or "none" for side in (a, b))
        raise InputError(f"A and B have no dataset or questionnaire in common. A has {has_a}; B has {has_b}.")
    same_data = [pair for pair in shared if pair[0].edition == pair[1].edition]
    if not same_data:
        has_a, has_b = (_listed(key.edition for key in side) for side in zip(*shared, strict=True))
        raise InputError(
            f"A ran on the {has_a} edition and B on the {has_b} one, and different data cannot be compared."
            " Run both with the same --edition."
        )
    distinct = [pair for pair in same_data if pair[0] != pair[1]]
    if not distinct:
        raise InputError(
            "A and B are the same results. Name two models, two rounds (MODEL@ROUND),"
            " or two variants (--variant-a and --variant-b)."
        )
    pairs = [pair for pair in distinct if pair[0].edition != STARTER] or distinct
    for subject in sorted({one.subject for one, _ in shared} - {one.subject for one, _ in same_data}):
        log.warning("%s is left out: A and B ran on different editions of it.", subject)
    subjects = sorted({one.subject for one, _ in pairs})
    return [
        _only_pair(subject, [pair for pair in pairs if pair[0].subject == subject]) for subject in subjects
    ]


def _only_pair(subject: str, pairs: list[Pair]) -> Pair:
    editions = {one.edition for one, _ in pairs}
    if len(editions) > 1:
        raise InputError(f"{subject}: both have the editions {_listed(editions)}. Choose one with --edition.")
    alike = [pair for pair in pairs if pair[0].variant == pair[1].variant]
    for candidates in (pairs, alike):
        if len(candidates) == 1:
            return candidates[0]
    has_a, has_b = (_listed(f'"{key.variant}"' for key in side) for side in zip(*pairs, strict=True))
    raise InputError(
        f"{subject}: which variants? A has {has_a}; B has {has_b}. Choose with --variant-a and --variant-b."
    )


def _split_name(name: str, models: Collection[str]) -> tuple[str, str | None]:
    """A name may itself hold @, so the longest model's name that fits is taken."""
    if name in models:
        return name, None
    model = max((model for model in models if name.startswith(f"{model}@")), key=len, default=None)
    if model is None:
        raise InputError(f'There are no results for a model "{name}". {suggest(name, sorted(models))}')
    return model, name.removeprefix(f"{model}@")


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(set(names)))
