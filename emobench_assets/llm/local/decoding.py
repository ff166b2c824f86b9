"""Generating tokens for a batch of rows, with one of two decoders.

PlainDecoder calls transformers' `generate`, which knows every architecture. FastDecoder computes a shared prefix
once and feeds a form's fixed text in one step. Its rows advance by different numbers of tokens, which leaves masked
gaps in the cache; that is right only where every layer attends to all earlier tokens and a position is one number.
"""

import inspect
import statistics
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, cast

import torch
from transformers import (
    AttentionInterface,
    AttentionMaskInterface,
    DynamicCache,
    TopKLogitsWarper,
    TopPLogitsWarper,
)
from transformers.cache_utils import Cache, DynamicLayer
from transformers.masking_utils import sdpa_mask

from emobench_assets.llm.base import Request
from emobench_assets.llm.local.drafts import Draft, Tokens


@dataclass(frozen=True, eq=False)
class Row:
    """A request as the model sees it. `media` holds the processor's outputs other than the tokens."""

    request: Request
    tokens: Tokens
    media: Mapping[str, Any]
    frames: int
    draft: Draft
    sent: Mapping[str, Any]
    """How the model was given the media, where that needs saying."""


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_k: int | None
    top_p: float | None

    def choose(self, scores: torch.Tensor) -> list[int]:
        """Each row's likeliest token at temperature 0; otherwise a sample, narrowed by top-k and then top-p."""
        if not self.temperature:
            return scores.argmax(-1).tolist()
        narrowed: Any = (scores - scores.amax(-1, keepdim=True)) / self.temperature
        for warper, value in ((TopKLogitsWarper, self.top_k), (TopPLogitsWarper, self.top_p)):
            if value is not None:
                narrowed = cast(Any, warper)(value)(None, narrowed)
        return torch.multinomial(narrowed.softmax(-1), 1)[:, 0].tolist()


def write_next(drafts: Sequence[Draft], logits: torch.Tensor, sampling: Sampling) -> list[int]:
    """Add a token to each draft, chosen among those that it allows."""
    scores = logits.float()
    if scores.isnan().any() or scores.isposinf().any():
        raise FloatingPointError("its scores overflowed; set precision to bfloat16 or float32")
    limited = [(row, allowed) for row, draft in enumerate(drafts) if (allowed := draft.allowed())]
    if limited:
        barred = torch.zeros_like(scores, dtype=torch.bool)
        barred[[row for row, _ in limited]] = True
        rows, tokens = zip(*((row, token) for row, allowed in limited for token in allowed), strict=True)
        barred[list(rows), list(tokens)] = False
        scores = scores.masked_fill(barred, -torch.inf)
    chosen = sampling.choose(scores)
    for draft, token in zip(drafts, chosen, strict=True):
        draft.accept(token)
    return chosen


def is_time(name: str) -> bool:
    return "second_per_grid" in name


def to_model(inputs: Mapping[str, Any], model: Any) -> dict[str, Any]:
    """The inputs on the model's first device, pictures and sound in its precision. Times are not rounded."""
    return {
        name: value.to(model.device, model.dtype if value.is_floating_point() and not is_time(name) else None)
        if isinstance(value, torch.Tensor)
        else value
        for name, value in inputs.items()
    }


def _pad_left(rows: Sequence[Sequence[int]], filler: int = 0) -> torch.Tensor:
    width = max(map(len, rows))
    return torch.tensor([[filler] * (width - len(row)) + list(row) for row in rows])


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
            "input_ids": _pad_left([row.tokens for row in rows], self._pad),
            "attention_mask": _pad_left([[1] * len(row.tokens) for row in rows]),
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


Past = list[tuple[torch.Tensor, torch.Tensor]]
"""One row's keys and values in each layer, shaped [1, heads, tokens, size]."""

_SPARE = 64


class _RoomyLayer(DynamicLayer):  # type: ignore[no-untyped-call]
    """Writes into spare room, where transformers' layer copies all that it holds at every step."""

    keys: torch.Tensor
    values: torch.Tensor

    def __init__(self, keys: torch.Tensor, values: torch.Tensor) -> None:
        self._room = self.keys, self.values = keys, values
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

    def batch_select_indices(self, indices: torch.Tensor) -> None:
        self._room = self._room[0][indices], self._room[1][indices]
        self.keys, self.values = (room[:, :, : self.keys.shape[2]] for room in self._room)


def _grown(states: torch.Tensor, length: int) -> torch.Tensor:
    room = states.new_empty((*states.shape[:2], length, states.shape[3]))
    room[:, :, : states.shape[2]] = states
    return room


def _joined_cache(pasts: Sequence[Past]) -> Cache:
    """A cache with a row for each past, padded on the left."""
    width = max(past[0][0].shape[2] for past in pasts)

    def stack(rows: Sequence[torch.Tensor]) -> torch.Tensor:
        return torch.cat([torch.nn.functional.pad(row, (0, 0, width - row.shape[2], 0)) for row in rows])

    layers = zip(*pasts, strict=True)
    return Cache(layers=[_RoomyLayer(*map(stack, zip(*layer, strict=True))) for layer in layers])


def _first_tokens(past: Past, count: int) -> Past:
    return [(keys[:, :, :count], values[:, :, :count]) for keys, values in past]


# The tests hold each of these to the replies of `generate`.
TEXT_TYPES = ("granite", "llama", "mistral", "mixtral", "olmo2", "qwen2", "qwen3", "qwen3_moe", "smollm3")
MEDIA_TYPES = ("qwen2_audio", "smolvlm")

# A pass of its own reads every weight, which fewer tokens than this do not repay.
_WORTH_A_PASS = 16


def suits_fast_decoder(model: Any) -> bool:
    """Whether the fast decoder is known to be right for this model."""
    text = model.config.get_text_config()
    return (
        type(model).__module__.startswith("transformers.")
        and model.config.model_type in TEXT_TYPES + MEDIA_TYPES
        and text.model_type in TEXT_TYPES
        and not any(DynamicCache(config=model.config).is_sliding)
    )


class FastDecoder:
    def __init__(self, model: Any, sampling: Sampling, pad: int) -> None:
        self._model = model
        self._sampling = sampling
        self._pad = pad
        self._previous: Tokens = ()
        self._prefix: Tokens = ()
        self._prefix_past: Past = []
        self._attention = model.get_decoder().config._attn_implementation
        if model.device.type == "cpu":
            AttentionInterface.register("grouped_sdpa", _grouped_attention)
            AttentionMaskInterface.register("grouped_sdpa", sdpa_mask)
            model.get_decoder().set_attn_implementation("grouped_sdpa")

    def close(self) -> None:
        """Leave the model as it was."""
        self._model.get_decoder().set_attn_implementation(self._attention)

    def kind(self, row: Row) -> object:
        """Equal for rows that may share a batch."""
        return bool(row.media)

    @torch.inference_mode()
    def decode(self, rows: Sequence[Row]) -> Iterator[Row]:
        """Write each row's draft, and yield the row as soon as it is done."""
        prompts = [row.tokens + row.draft.forced() for row in rows]
        if rows[0].media:
            pasts = [self._run_alone(p[:-1], [], **row.media) for row, p in zip(rows, prompts, strict=True)]
        else:
            pasts = self._prefixes(prompts)
        lengths = [past[0][0].shape[2] for past in pasts]
        unread = [prompt[length:] for prompt, length in zip(prompts, lengths, strict=True)]
        mask = _pad_left([[1] * length for length in lengths])
        cache = _joined_cache(pasts)
        del pasts
        while True:
            yield from (row for row in rows if row.draft.done)
            live = [index for index, row in enumerate(rows) if not row.draft.done]
            if not live:
                return
            if len(live) < len(rows):
                cache.batch_select_indices(torch.tensor(live))
            rows, unread = [rows[i] for i in live], [unread[i] for i in live]
            drafts = [row.draft for row in rows]
            fresh = _pad_left([[1] * len(tokens) for tokens in unread])
            mask = torch.cat([mask[live], fresh], dim=1)
            allowed = [draft.allowed() for draft in drafts]
            logits = self._forward(
                {token for tokens in allowed for token in tokens or ()} if all(allowed) else None,
                input_ids=_pad_left(unread, self._pad),
                attention_mask=mask,
                position_ids=mask.cumsum(1)[:, -fresh.shape[1] :] - 1,
                cache=cache,
            )
            chosen = write_next(drafts, logits, self._sampling)
            unread = [(token, *draft.forced()) for token, draft in zip(chosen, drafts, strict=True)]

    def _prefixes(self, prompts: Sequence[Tokens]) -> list[Past]:
        """Each prompt's past for what it shares with a neighbour; for more, where that spares padding."""
        overlaps = [_overlap(a, b) for a, b in pairwise([self._previous, *prompts, ()])]
        self._previous = prompts[-1]
        shared = [max(pair) for pair in pairwise(overlaps)]
        width = statistics.median_high(len(p) - count for p, count in zip(prompts, shared, strict=True))
        return [
            self._past_of(prompt[: min(max(count, len(prompt) - width, 1), len(prompt) - 1)])
            for prompt, count in zip(prompts, shared, strict=True)
        ]

    def _past_of(self, prefix: Tokens) -> Past:
        """The past of `prefix`, or of nearly all of it, built on the last one that was computed."""
        known = _overlap(prefix, self._prefix)
        past = _first_tokens(self._prefix_past, known) if known else []
        if not known or len(prefix) - known >= _WORTH_A_PASS:
            past = self._run_alone(prefix[known:], past)
            self._prefix, self._prefix_past = prefix, past
        return past

    def _run_alone(self, tokens: Tokens, past: Past, **media: Any) -> Past:
        cache = DynamicCache(past or None)
        mask = torch.ones((1, cache.get_seq_length() + len(tokens)), dtype=torch.long)
        # No score is wanted, but one is asked for, so that no kernel is handed an empty tensor.
        self._forward((0,), input_ids=torch.tensor([tokens]), attention_mask=mask, cache=cache, **media)
        return [(keys, values) for keys, values, _ in cache]

    def _forward(self, wanted: Collection[int] | None, **inputs: Any) -> torch.Tensor:
        """The logits after each row's last token. Unless `wanted` is None, only those in it are computed."""
        with _narrowed(self._model.get_output_embeddings(), wanted):
            output = self._model(**to_model(inputs, self._model), use_cache=True, logits_to_keep=1)
        logits: torch.Tensor = output.logits[:, -1]
        return logits


def _overlap(a: Tokens, b: Tokens) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


@contextmanager
def _narrowed(head: Any, wanted: Collection[int] | None) -> Iterator[None]:
    # A quantized head has no rows to pick, and accelerate puts its own `forward` on a head that it placed.
    if wanted is None or type(head) is not torch.nn.Linear or "forward" in vars(head):
        yield
        return
    tokens = torch.tensor(list(wanted), dtype=torch.long, device=head.weight.device)

    def forward(hidden: torch.Tensor) -> torch.Tensor:
        logits = hidden.new_zeros((*hidden.shape[:-1], head.out_features))
        bias = None if head.bias is None else head.bias[tokens]
        logits[..., tokens] = torch.nn.functional.linear(hidden, head.weight[tokens], bias)
        return logits

    vars(head)["forward"] = forward
    try:
        yield
    finally:
        del vars(head)["forward"]


def _grouped_attention(
    module: torch.nn.Module,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor | None,
    scaling: float | None = None,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    """Given a mask, transformers copies the cache for each query head. The CPU's kernel needs no copy."""
    causal = attention_mask is None and query.shape[2] > 1
    output = torch.nn.functional.scaled_dot_product_attention(
        query, key, value, attention_mask, is_causal=causal, scale=scaling, enable_gqa=True
    )
    return output.transpose(1, 2).contiguous(), None
