"""The graph of tables, and the one rule for what is stale.

A table is a function whose parameters name its inputs. It is made in parts, and a part's stamp is a hash of the
table's code and of the stamps of the inputs' parts that it rests on.
"""

import inspect
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from graphlib import TopologicalSorter
from itertools import groupby
from typing import Any

import polars as pl

from emobench_assets.results.code_versions import code_version
from emobench_assets.store.digests import digest
from emobench_assets.store.journal import Journal
from emobench_assets.store.table import WHOLE, Stamps, Table, TablePartition

JOURNAL_INPUTS = ("replies", "judge_replies", "reader_replies", "answers")
"""The inputs that hold what models were asked."""


@dataclass(frozen=True)
class Input:
    """Something that a table is made from: another table, the journal, the catalog or a setting."""

    keys: tuple[str, ...]
    """The fields of TablePartition by which it is divided."""
    stamps: Stamps
    read: Callable[[Sequence[TablePartition]], Any]


@dataclass(frozen=True)
class Recipe:
    table: Table
    function: Callable[..., pl.DataFrame]
    group: str
    looks_back: bool = False
    """Whether a round's rows also depend on the model's earlier rounds. Each input that has rounds then
    comes as an iterator: this round, then the earlier ones, newest first and read only when taken."""

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The function's parameters: other tables, and methods of `Sources`."""
        return tuple(inspect.signature(self.function).parameters)

    @cached_property
    def code_version(self) -> str:
        readers = (Recipe, Journal) if set(JOURNAL_INPUTS) & set(self.inputs) else (Recipe,)
        return digest(*map(code_version, (self.function, *readers)), repr(self.table))[:12]

    @property
    def upstream(self) -> list[str]:
        """The inputs that are assets."""
        return [name for name in self.inputs if name in RECIPES or name in JOURNAL_INPUTS]

    @property
    def stamped(self) -> tuple[str, ...]:
        return (*self.inputs, "rounds") if self.looks_back else self.inputs

    def stamps(self, inputs: Mapping[str, Input]) -> dict[TablePartition, str]:
        """The parts that the table should have."""
        sources = [inputs[name] for name in self.inputs]
        stamps = {
            part: digest(
                self.code_version,
                [
                    [(other, source.stamps[other]) for other in _agreeing(source, within)]
                    for source in sources
                ],
            )
            for part, within in self._parts(inputs).items()
        }
        if self.looks_back:
            before: dict[str | None, str] = {}
            for part in _oldest_first(inputs):
                stamps[part] = before[part.model] = digest(stamps[part], before.get(part.model))
        return stamps

    def rows(
        self, inputs: Mapping[str, Input], parts: Collection[TablePartition]
    ) -> Iterator[tuple[list[TablePartition], pl.DataFrame]]:
        """Calls the function once for each round of each model, which bounds what is held in memory."""
        within = self._parts(inputs)

        def read(name: str, batch: Sequence[TablePartition]) -> Any:
            return inputs[name].read(
                _agreeing(inputs[name], [each for part in batch for each in within[part]])
            )

        def history(name: str, part: TablePartition) -> Iterator[Any]:
            rounds = [other for other in _oldest_first(inputs) if other.model == part.model]
            return (read(name, [other]) for other in rounds[rounds.index(part) :: -1])

        for _, group in groupby(sorted(parts), lambda part: part.only(("model", "round"))):
            batch = list(group)
            values = {
                name: history(name, batch[0])
                if self.looks_back and "round" in inputs[name].keys
                else read(name, batch)
                for name in self.inputs
            }
            yield batch, self.function(**values)

    def _parts(self, inputs: Mapping[str, Input]) -> dict[TablePartition, set[TablePartition]]:
        """The table's parts, each with the inputs' parts that lie within it."""
        keys = self.table.keys
        found = defaultdict[TablePartition, set[TablePartition]](set, {} if keys else {WHOLE: set()})
        for source in inputs.values():
            for part in source.stamps if set(keys) <= set(source.keys) else ():
                found[part.only(keys)].add(part)
        return found


RECIPES: dict[str, Recipe] = {}
"""By the table's name. Importing tables.py fills it."""


def table_asset(
    table: Table, group: str, looks_back: bool = False
) -> Callable[[Callable[..., pl.DataFrame]], Recipe]:
    """Register a function as the table's recipe. Dagster gets an asset for it, in `group`."""
    return lambda function: RECIPES.setdefault(table.name, Recipe(table, function, group, looks_back))


def in_order() -> list[Recipe]:
    """Every table, after those that it is made from."""
    graph = {name: [other for other in recipe.inputs if other in RECIPES] for name, recipe in RECIPES.items()}
    return [RECIPES[name] for name in TopologicalSorter(graph).static_order()]


def differing(wanted: Stamps, stored: Stamps) -> set[TablePartition]:
    """The parts to make again, or to delete."""
    return {part for part in {*wanted, *stored} if wanted.get(part) != stored.get(part)}


def _agreeing(source: Input, parts: Collection[TablePartition]) -> list[TablePartition]:
    """What a table's part rests on, given those within it. So a round rests only on the datasets that it has."""
    return sorted(filter(source.stamps.__contains__, {part.only(source.keys) for part in parts}))


def _oldest_first(inputs: Mapping[str, Input]) -> list[TablePartition]:
    began = inputs["rounds"].stamps
    return sorted(began, key=began.__getitem__)
