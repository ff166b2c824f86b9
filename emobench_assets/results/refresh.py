"""`refresh`: the only code that makes a table."""

import logging
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import lru_cache, partial
from typing import NamedTuple

import emobench_assets.results.tables  # noqa: F401  Importing it registers the recipes.
from emobench_assets.datasets.bertscore import BertScorer, RememberedBertScore
from emobench_assets.datasets.metrics import TextScorer
from emobench_assets.results.code_versions import code_version
from emobench_assets.results.graph import RECIPES, Input, Recipe, differing, in_order
from emobench_assets.results.hidden_replies import require_journal
from emobench_assets.results.inputs import Sources
from emobench_assets.store.fingerprint import fingerprint, mark_fresh
from emobench_assets.store.table import Stamps, Table, TablePartition
from emobench_assets.store.warehouse import Warehouse, making_tables, state_of
from emobench_assets.workspace import Workspace

log = logging.getLogger(__name__)


class MadePart(NamedTuple):
    table: str
    part: TablePartition


Choice = Callable[[TablePartition], bool]


def refresh(
    workspace: Workspace,
    table: str | None = None,
    only: Choice | None = None,
    bertscore: TextScorer | None = None,
) -> list[MadePart]:
    """Make the stale parts of every table again, and publish the snapshot.

    With `table`, just that one is made, from its inputs as they are stored, and nothing is published.
    With `only`, the parts that it turns down are left as they are.
    """
    home, warehouse, made = workspace.home, Warehouse(workspace.home), list[MadePart]()
    require_journal(home)
    with making_tables(home):
        # The home may have changed during the wait for the lock.
        taken, workspace = fingerprint(home), Workspace(home)
        with nullcontext(bertscore) if bertscore else bert_scorer(workspace) as scorer:
            for recipe, inputs, stamps in _stale_tables(Sources(workspace, scorer), table, only):
                log.debug("Making %s (parts: %d).", recipe.table.name, len(stamps))
                if gone := {part: None for part, stamp in stamps.items() if stamp is None}:
                    warehouse.write(recipe.table, recipe.table.frame(), gone)
                for parts, frame in recipe.rows(inputs, stamps.keys() - gone.keys()):
                    warehouse.write(recipe.table, frame, {part: stamps[part] for part in parts})
                made += [MadePart(recipe.table.name, part) for part in stamps]
        if table is None and not _is_published(warehouse):
            warehouse.publish([recipe.table for recipe in RECIPES.values()])
        if table is None and only is None:
            mark_fresh(home, taken)
    return made


def find_stale(workspace: Workspace, only: Choice | None = None) -> dict[str, set[TablePartition]]:
    """The parts that `refresh` would make, by table; and "snapshot" if it would publish that."""
    with making_tables(workspace.home):
        found = _stale_tables(Sources(workspace), None, only)
        stale = {recipe.table.name: set(stamps) for recipe, _, stamps in found}
        return stale | ({"snapshot": set()} if stale or not _is_published(Warehouse(workspace.home)) else {})


@contextmanager
def bert_scorer(workspace: Workspace, device: str | None = None) -> Iterator[TextScorer]:
    """BERTScore as emobench.yaml sets it up. Its model is loaded at the first pair that is not cached."""
    bert = workspace.settings.bertscore
    with closing(BertScorer(bert.model, device or bert.device, bert.precision)) as scorer:
        yield RememberedBertScore(workspace.home, scorer, bert.enabled, code_version(BertScorer)).score


def _stale_tables(
    sources: Sources, table: str | None, only: Choice | None
) -> Iterator[tuple[Recipe, dict[str, Input], dict[TablePartition, str | None]]]:
    """Each with its inputs, and the stamps that its stale parts should have; None for a part to delete.

    A table's inputs have the stamps that they will have once the tables before it are made.
    """
    warehouse, recipes = Warehouse(sources.workspace.home), in_order()
    inputs: dict[str, Input] = {}
    for recipe, stored in zip(recipes, warehouse.stamps(*(r.table for r in recipes)), strict=True):
        stale: dict[TablePartition, str | None] = {}
        if table in (None, recipe.table.name):
            inputs |= {name: getattr(sources, name)() for name in recipe.stamped if name not in inputs}
            declared = {name: inputs[name] for name in recipe.stamped}
            wanted = recipe.stamps(declared)
            if stale := {part: wanted.get(part) for part in filter(only, differing(wanted, stored))}:
                yield recipe, declared, stale
        stamps = {part: stamp for part, stamp in (stored | stale).items() if stamp}
        inputs[recipe.table.name] = _stored_input(warehouse, recipe.table, stamps)


def _stored_input(warehouse: Warehouse, table: Table, stamps: Stamps) -> Input:
    """The last reading is kept: after a run, one table after another asks for the same round."""
    read = lru_cache(maxsize=1)(partial(warehouse.read, table))
    return Input(table.keys, stamps, lambda parts: read(tuple(parts)))


def _is_published(warehouse: Warehouse) -> bool:
    return warehouse.published_state() == state_of(warehouse.stamps(*(r.table for r in RECIPES.values())))
