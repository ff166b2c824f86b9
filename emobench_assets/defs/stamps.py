"""The one rule for what is stale: a part's stamp is a hash of its table's code and of its inputs' stamps."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import polars as pl

from emobench_assets.store.digests import digest
from emobench_assets.store.table import WHOLE, Part, Stamps, Table


@dataclass(frozen=True)
class Input:
    """Something that a table is made from: another table, the journal, the catalog or a setting."""

    keys: tuple[str, ...]
    """The fields of Part by which it is divided."""
    stamps: Stamps
    read: Callable[[Sequence[Part]], Any]


@dataclass(frozen=True)
class Recipe:
    table: Table
    function: Callable[..., pl.DataFrame]
    inputs: tuple[str, ...]
    """The function's parameters: upstream assets, and the settings that it declares."""
    code_version: str
    looks_back: bool = False
    """Whether a round's rows also depend on the model's earlier rounds. Each input that has rounds then
    comes as an iterator: this round, then the earlier ones, newest first and read only when taken."""

    @property
    def stamped(self) -> tuple[str, ...]:
        return (*self.inputs, "rounds") if self.looks_back else self.inputs

    def stamps(self, inputs: Mapping[str, Input]) -> dict[Part, str]:
        """The parts that the table should have. Each rests on the inputs' parts that agree with it."""
        keys = self.table.keys
        parts = {
            part.only(keys) for own in inputs.values() if set(keys) <= set(own.keys) for part in own.stamps
        }
        grouped = [
            (
                own.keys,
                {
                    shared: digest([(p, own.stamps[p]) for p in found])
                    for shared, found in _by(own, keys).items()
                },
            )
            for own in map(inputs.__getitem__, self.inputs)
        ]
        stamps = {
            part: digest(self.code_version, [found.get(part.only(own_keys)) for own_keys, found in grouped])
            for part in (parts if keys else [WHOLE])
        }
        if self.looks_back:
            before: dict[str | None, str] = {}
            for part in _oldest_first(inputs):
                stamps[part] = before[part.model] = digest(stamps[part], before.get(part.model))
        return stamps

    def rows(
        self, inputs: Mapping[str, Input], parts: Collection[Part]
    ) -> Iterator[tuple[list[Part], pl.DataFrame]]:
        """Calls the function once for each round of each model, which bounds what is held in memory."""
        grouped = {name: _by(inputs[name], self.table.keys) for name in self.inputs}

        def read(name: str, batch: Sequence[Part]) -> Any:
            shared = dict.fromkeys(part.only(inputs[name].keys) for part in batch)
            return inputs[name].read([part for key in shared for part in grouped[name].get(key, ())])

        def history(name: str, part: Part) -> Iterator[Any]:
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


def differing(wanted: Stamps, stored: Stamps) -> set[Part]:
    """The parts to make again, or to delete."""
    return {part for part in {*wanted, *stored} if wanted.get(part) != stored.get(part)}


def _by(own: Input, keys: Collection[str]) -> dict[Part, list[Part]]:
    found = defaultdict(list)
    for part in sorted(own.stamps):
        found[part.only(keys)].append(part)
    return found


def _oldest_first(inputs: Mapping[str, Input]) -> list[Part]:
    began = inputs["rounds"].stamps
    return sorted(began, key=began.__getitem__)
