"""Decoding through transformers' own `generate`, which knows every architecture's cache and positions."""

import inspect
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from emobench_assets.llm.local.rows import Row, Sampling, pad_left, to_model, write_next

_SOUND_MASK = "feature_attention_mask"


class PlainDecoder:
    def __init__(self, model: Any, sampling: Sampling, pad: int) -> None:
        self._model = model
        self._sampling = sampling
        self._pad = pad
        self._hook = None
        head = model.get_output_embeddings()
        if head is not None and "logits_to_keep" not in inspect.signature(model.forward).parameters:
            # The Omni models would score every token at every place in the prompt: gigabytes for one clip.
            self._hook = head.register_forward_pre_hook(_last_position)

    def close(self) -> None:
        """Leave the model as it was."""
        if self._hook:
            self._hook.remove()

    def decode(self, rows: Sequence[Row]) -> Iterator[Row]:
        """Write each row's draft. The rows must be of one kind."""
        drafts = [row.draft for row in rows]

        def choose(_: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
            live = [index for index, draft in enumerate(drafts) if not draft.done]
            chosen = torch.full_like(scores, -torch.inf)
            if live:
                chosen[live, write_next([drafts[i] for i in live], scores[live], self._sampling)] = 0
            return chosen

        def finished(tokens: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
            return torch.tensor([draft.done for draft in drafts], device=tokens.device)

        with torch.inference_mode():
            self._model.generate(
                **to_model(self._collate(rows), self._model),
                max_new_tokens=max(draft.limit for draft in drafts),
                logits_processor=[choose],
                stopping_criteria=[finished],
                pad_token_id=self._pad,
                use_cache=True,
            )
        yield from rows

    def _collate(self, rows: Sequence[Row]) -> dict[str, Any]:
        inputs = {
            "input_ids": pad_left([row.tokens for row in rows], self._pad),
            "attention_mask": pad_left([[1] * len(row.tokens) for row in rows]),
        }
        for name, first in rows[0].media.items():
            values = [row.media[name] for row in rows]
            if len(rows) == 1 or isinstance(first, bool):
                inputs[name] = first
            elif side := _padded_side(name, rows[0]):
                inputs[name] = _padded(values, side)
            else:
                inputs[name] = torch.cat(values)
        return inputs

    def kind(self, row: Row) -> object:
        """Equal for rows whose media can be joined."""
        kind: list[object] = []
        for name, value in row.media.items():
            if isinstance(value, bool):
                kind.append((name, value))
            elif isinstance(value, torch.Tensor) and value.ndim:
                kind.append((name, value.shape[1 : -1 if _padded_side(name, row) else None]))
            else:
                return row
        return kind


def _padded_side(name: str, row: Row) -> str | None:
    """Of an input whose last dimension runs along the tokens, or along a sound that has a mask."""
    if name.endswith("token_type_ids"):
        return "left"
    return "right" if name in ("input_features", _SOUND_MASK) and _SOUND_MASK in row.media else None


def _padded(values: Sequence[torch.Tensor], side: str) -> torch.Tensor:
    width = max(value.shape[-1] for value in values)
    lacking = (width - value.shape[-1] for value in values)
    pads = [(count, 0) if side == "left" else (0, count) for count in lacking]
    return torch.cat([torch.nn.functional.pad(value, pad) for value, pad in zip(values, pads, strict=True)])


def _last_position(_: torch.nn.Module, inputs: tuple[torch.Tensor, ...]) -> tuple[torch.Tensor, ...]:
    states, *rest = inputs
    return (states[:, -1:], *rest) if states.ndim == 3 else inputs
