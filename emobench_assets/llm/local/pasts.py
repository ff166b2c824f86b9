"""What a model has computed for the tokens so far: for one row, and for a batch that rows join and leave."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
from transformers.cache_utils import Cache, DynamicLayer

Past = list[tuple[torch.Tensor, torch.Tensor]]
"""One row's keys and values in each layer, shaped [1, heads, tokens, size]."""

_SPARE = 64


class _RoomyLayer(DynamicLayer):  # type: ignore[no-untyped-call]
    """Writes into spare room, where transformers' layer copies all that it holds at every step."""

    keys: torch.Tensor
    values: torch.Tensor

    def __init__(self, keys: torch.Tensor, values: torch.Tensor, length: int) -> None:
        self._room = keys, values
        self.keys, self.values = keys[:, :, :length], values[:, :, :length]
        self.device = keys.device
        self.is_initialized = True

    def update(
        self, key_states: torch.Tensor, value_states: torch.Tensor, *args: Any, **kwargs: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        start = self.keys.shape[2]
        end = start + key_states.shape[2]
        if end > self._room[0].shape[2]:
            self._room = _grown(self.keys, end + _SPARE), _grown(self.values, end + _SPARE)
        self.keys, self.values = (room[:, :, :end] for room in self._room)
        self.keys[:, :, start:] = key_states
        self.values[:, :, start:] = value_states
        return self.keys, self.values

    def move(self, source: int, target: int) -> None:
        self.keys[target], self.values[target] = self.keys[source], self.values[source]

    def keep(self, rows: int) -> None:
        self._room = self._room[0][:rows], self._room[1][:rows]
        self.keys, self.values = (room[:, :, : self.keys.shape[2]] for room in self._room)


def _grown(states: torch.Tensor, length: int) -> torch.Tensor:
    room = states.new_empty((*states.shape[:2], length, states.shape[3]))
    room[:, :, : states.shape[2]] = states
    return room


def pad_left(rows: Sequence[Sequence[int]], filler: int = 0) -> torch.Tensor:
    width = max(map(len, rows))
    return torch.tensor([[filler] * (width - len(row)) + list(row) for row in rows])


def length(past: Past) -> int:
    return past[0][0].shape[2]


def first_tokens(past: Past, count: int) -> Past:
    return [(keys[:, :, :count], values[:, :, :count]) for keys, values in past]


class Joined:
    """Several rows' pasts as one cache. Rows advance by different numbers of tokens, which leaves masked gaps."""

    def __init__(self, pasts: Iterable[Past], lengths: Sequence[int], spare: int) -> None:
        """Each past is copied in as it comes, so that they need not all be held twice."""
        self._mask = pad_left([[1] * length for length in lengths])
        rows, width = self._mask.shape

        def room(like: torch.Tensor) -> torch.Tensor:
            return like.new_empty((rows, like.shape[1], width + spare, like.shape[3]))

        self._layers: list[_RoomyLayer] = []
        for row, past in enumerate(pasts):
            self._layers = self._layers or [_RoomyLayer(room(k), room(v), width) for k, v in past]
            start = width - lengths[row]
            for layer, states in zip(self._layers, past, strict=True):
                for held, given in zip((layer.keys, layer.values), states, strict=True):
                    held[row, :, :start], held[row, :, start:] = 0, given[0]
        self._cache = Cache(layers=list(self._layers))

    def inputs(self, tokens: Sequence[Sequence[int]], filler: int) -> dict[str, Any]:
        """For a pass that adds these tokens to each row."""
        fresh = pad_left([[1] * len(row) for row in tokens])
        self._mask = torch.cat([self._mask, fresh], dim=1)
        return {
            "input_ids": pad_left(tokens, filler),
            "attention_mask": self._mask,
            "position_ids": self._mask.cumsum(1)[:, -fresh.shape[1] :] - 1,
            "cache": self._cache,
        }

    def keep(self, rows: Sequence[int]) -> list[int]:
        """Drop the other rows, and return these in their new order. The last fill the holes, so few are copied."""
        order = list(range(len(rows)))
        holes, beyond = sorted(set(order) - set(rows)), [row for row in rows if row >= len(rows)]
        for hole, row in zip(holes, beyond, strict=True):
            order[hole] = row
            for layer in self._layers:
                layer.move(row, hole)
        if len(rows) < len(self._mask):
            self._mask = self._mask[order]
            for layer in self._layers:
                layer.keep(len(rows))
        return order

    def pasts(self) -> Iterator[Past]:
        """A copy of each row's, without its gaps."""
        for row, mask in enumerate(self._mask):
            real = mask.nonzero()[:, 0]
            yield [
                (one.keys[row, None][:, :, real], one.values[row, None][:, :, real]) for one in self._layers
            ]


def as_tree(inputs: dict[str, Any], ancestors: torch.Tensor) -> dict[str, Any]:
    """`Joined.inputs` whose last tokens are a tree's nodes, each of which sees only its own ancestors there."""
    real, positions, nodes = inputs["attention_mask"].bool(), inputs["position_ids"].clone(), len(ancestors)
    fresh, width = positions.shape[1], real.shape[1]
    sees = torch.ones((fresh, width), dtype=torch.bool).tril(width - fresh)
    sees[-nodes:, -nodes:] = ancestors
    positions[:, -nodes:] = positions[:, -nodes, None] + ancestors.sum(1) - 1
    return inputs | {"attention_mask": sees & real[:, None, None], "position_ids": positions}
