"""Generating tokens for a batch of rows, or scoring their possible answers, with one of two decoders.

PlainDecoder calls transformers' `generate`, which knows every architecture. FastDecoder computes a shared prefix
once, feeds a form's fixed text in one step, and lets new rows take the places of those that are done. That leaves
masked gaps in the cache, which is right only where every layer attends to all earlier tokens and a position is one
number.
"""

import copy
import inspect
import statistics
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import Any, cast

import torch
from transformers import (
    AttentionInterface,
    AttentionMaskInterface,
    DynamicCache,
    TopKLogitsWarper,
    TopPLogitsWarper,
)
from transformers.masking_utils import sdpa_mask

from emobench_assets.llm.local.batching import Sample
from emobench_assets.llm.local.drafts import Draft, Tokens
from emobench_assets.llm.local.hardware import in_float32
from emobench_assets.llm.local.likelihoods import AnswerTree
from emobench_assets.llm.local.pasts import Joined, Past, as_tree, first_tokens, length, pad_left


@dataclass(frozen=True, eq=False)
class Row(Sample):
    """A request to a chat model. `media` holds the processor's outputs other than the tokens."""

    media: Mapping[str, Any]
    draft: Draft

    @property
    def room(self) -> int:
        """The tokens set aside for its reply. Few replies come near a high limit."""
        return min(self.draft.limit, 512)


@dataclass(frozen=True)
class Sampling:
    temperature: float
    top_k: int | None
    top_p: float | None

    def choose(self, scores: torch.Tensor) -> list[int]:
        """Each row's likeliest token at temperature 0; otherwise a sample, narrowed by top-k and then top-p."""
        if not self.temperature:
            return scores.max(-1).indices.tolist()
        narrowed: Any = (scores - scores.amax(-1, keepdim=True)) / self.temperature
        for warper, value in ((TopKLogitsWarper, self.top_k), (TopPLogitsWarper, self.top_p)):
            if value is not None:
                narrowed = cast(Any, warper)(value)(None, narrowed)
        return torch.multinomial(narrowed.softmax(-1), 1)[:, 0].tolist()


def write_next(drafts: Sequence[Draft], logits: torch.Tensor, sampling: Sampling) -> list[int]:
    """Add a token to each draft, chosen among those that it allows."""
    scores = in_float32(logits)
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

    def decode(self, rows: Sequence[Row], leave: int = 0) -> Iterator[Row]:
        """Write each row's draft. The rows must be of one kind. `generate` cannot pause, so it leaves none."""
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

    @torch.inference_mode()
    def score(self, rows: Sequence[Row], tree: AnswerTree) -> Iterator[torch.Tensor]:
        """Each row's log probabilities at the tree's nodes. The rows must be of one kind."""
        yield from self._model.generate(
            **to_model(self._collate(rows), self._model),
            custom_generate=partial(_walk, tree),
            max_new_tokens=rows[0].draft.limit,
            pad_token_id=self._pad,
            use_cache=True,
        )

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


def _walk(
    tree: AnswerTree,
    model: Any,
    input_ids: torch.Tensor,
    logits_processor: object,
    stopping_criteria: object,
    generation_config: object,
    **prepared: Any,
) -> torch.Tensor:
    """Takes the place of the loop in `generate`, which has prepared the positions, the media and the cache.

    Like that loop it feeds one token at a time, as every architecture allows. Each fork copies the cache.
    """
    found: dict[Tokens, torch.Tensor] = {}

    def visit(node: Tokens, state: dict[str, Any]) -> None:
        tokens = torch.cat([input_ids, input_ids.new_tensor(node).expand(len(input_ids), -1)], dim=1)
        inputs = model.prepare_inputs_for_generation(
            tokens, next_sequence_length=1 if node else None, is_first_iteration=not node, **state
        )
        output = model(**inputs, return_dict=True)
        found[node] = tree.log_probabilities(output.logits[:, -1])
        state = model._update_model_kwargs_for_generation(output, state)
        del inputs, output
        children = tree.children.get(node, [])
        for child in children:
            cache = state["cache"] if child is children[-1] else copy.deepcopy(state["cache"])
            visit(child, {**state, "cache": cache})

    visit((), prepared)
    return torch.stack([found[node] for node in tree.nodes], dim=1)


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


# The tests hold each of these to the replies of `generate`.
TEXT_TYPES = ("granite", "llama", "mistral", "mixtral", "olmo2", "qwen2", "qwen3", "qwen3_moe", "smollm3")
MEDIA_TYPES = ("qwen2_audio", "smolvlm")

# A pass of its own reads every weight, which fewer tokens than this do not repay.
_WORTH_A_PASS = 16
# What more tokens than this compute no longer fits in a CPU's cache, and takes half as long again.
_CPU_TOKENS_A_PASS = 512
# Each has a logit for every token of the vocabulary: together, about half a gigabyte.
_NODES_A_PASS = 1024
# One is asked for, so that no kernel is handed an empty tensor.
_NO_SCORES = (0,)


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
        self._paused: dict[Row, tuple[Past, Tokens]] = {}
        self._tokens_a_pass = _CPU_TOKENS_A_PASS if model.device.type == "cpu" else sys.maxsize
        self._attention = model.get_decoder().config._attn_implementation
        AttentionInterface.register("grouped_sdpa", _grouped_attention)
        AttentionMaskInterface.register("grouped_sdpa", sdpa_mask)
        # A program's own model may use flash attention, which takes no mask in the shape of a tree.
        model.get_decoder().set_attn_implementation("grouped_sdpa" if model.device.type == "cpu" else "sdpa")

    def close(self) -> None:
        """Leave the model as it was."""
        self._model.get_decoder().set_attn_implementation(self._attention)

    def kind(self, row: Row) -> object:
        """Equal for rows that may share a batch."""
        return bool(row.media)

    @torch.inference_mode()
    def decode(self, rows: Sequence[Row], leave: int = 0) -> Iterator[Row]:
        """Write each row's draft, and yield the row as soon as it is done.

        The last `leave` rows to be open are paused, and go on in the next call if it is given them.
        """
        paused, self._paused = self._paused, {}
        old, new = [row for row in rows if row in paused], [row for row in rows if row not in paused]
        rows, prompts = old + new, [row.tokens + row.draft.forced() for row in new]
        unread = [paused[row][1] for row in old] + [prompt[-1:] for prompt in prompts]
        lengths = [length(paused[row][0]) for row in old] + [len(prompt) - 1 for prompt in prompts]
        pasts = chain((paused.pop(row)[0] for row in old), self._begin(new, prompts))
        joined = Joined(pasts, lengths, max(row.room for row in rows))
        while True:
            yield from (row for row in rows if row.draft.done)
            live = joined.keep([index for index, row in enumerate(rows) if not row.draft.done])
            rows, unread = [rows[i] for i in live], [unread[i] for i in live]
            if len(rows) <= leave:
                self._paused = dict(zip(rows, zip(joined.pasts(), unread, strict=True), strict=True))
                return
            drafts = [row.draft for row in rows]
            allowed = [draft.allowed() for draft in drafts]
            wanted = {token for tokens in allowed for token in tokens or ()} if all(allowed) else None
            logits = self._forward(wanted, **joined.inputs(unread, self._pad))[:, -1]
            chosen = write_next(drafts, logits, self._sampling)
            unread = [(token, *draft.forced()) for token, draft in zip(chosen, drafts, strict=True)]

    @torch.inference_mode()
    def score(self, rows: Sequence[Row], tree: AnswerTree) -> Iterator[torch.Tensor]:
        """Each row's log probabilities at the tree's nodes, from one pass over its prompt's rest and the tree."""
        prompts = [row.tokens + tree.stem for row in rows]
        pasts = list(self._begin(rows, prompts)) if rows[0].media else self._prefixes(prompts)
        branches = tuple(node[-1] for node in tree.nodes[1:])
        most = _NODES_A_PASS // len(tree.nodes)
        for joined, tokens in self._groups([prompt + branches for prompt in prompts], pasts, most):
            inputs = as_tree(joined.inputs(tokens, self._pad), tree.ancestors)
            yield from map(tree.log_probabilities, self._forward(None, len(tree.nodes), **inputs))
            del joined, inputs

    def _begin(self, rows: Sequence[Row], prompts: Sequence[Tokens]) -> Iterator[Past]:
        """Each row's past for all of its prompt but the last token."""
        if rows and not rows[0].media:
            return self._read([prompt[:-1] for prompt in prompts], self._prefixes(prompts))
        return (self._run_alone(p[:-1], [], **row.media) for row, p in zip(rows, prompts, strict=True))

    def _read(self, prompts: Sequence[Tokens], prefixes: Sequence[Past]) -> Iterator[Past]:
        """The prompts' pasts, built on those of their prefixes."""
        for joined, tokens in self._groups(prompts, prefixes, len(prompts)):
            if any(tokens):
                self._forward(_NO_SCORES, **joined.inputs(tokens, self._pad))
            yield from joined.pasts()
            del joined

    def _groups(
        self, prompts: Sequence[Tokens], prefixes: Sequence[Past], most: int
    ) -> Iterator[tuple[Joined, list[Tokens]]]:
        """As many prompts at a time as suit one pass: their prefixes' pasts, and the tokens after those."""
        unread = [prompt[length(past) :] for prompt, past in zip(prompts, prefixes, strict=True)]
        width = max(map(len, unread))
        count = max(1, min(most, self._tokens_a_pass // max(width, 1)))
        for start in range(0, len(prompts), count):
            pasts = prefixes[start : start + count]
            yield Joined(pasts, list(map(length, pasts)), width), unread[start : start + count]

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
        past = first_tokens(self._prefix_past, known) if known else []
        if not known or len(prefix) - known >= _WORTH_A_PASS:
            past = self._run_alone(prefix[known:], past)
            self._prefix, self._prefix_past = prefix, past
        return past

    def _run_alone(self, tokens: Tokens, past: Past, **media: Any) -> Past:
        cache = DynamicCache(past or None)
        mask = torch.ones((1, cache.get_seq_length() + len(tokens)), dtype=torch.long)
        self._forward(_NO_SCORES, input_ids=torch.tensor([tokens]), attention_mask=mask, cache=cache, **media)
        return [(keys, values) for keys, values, _ in cache]

    def _forward(self, wanted: Collection[int] | None, last: int = 1, /, **inputs: Any) -> torch.Tensor:
        """The logits after each row's `last` tokens. Unless `wanted` is None, only those in it are computed."""
        with _narrowed(self._model.get_output_embeddings(), wanted):
            output = self._model(**to_model(inputs, self._model), use_cache=True, logits_to_keep=last)
        logits: torch.Tensor = output.logits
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
    """Given a mask, transformers copies the cache for each query head. The CPU's kernel needs no copy.

    For one token, the heads that share a key go in as one head's tokens, which is four times as fast in bfloat16.
    """
    rows, tokens, size = query.shape[0], *query.shape[2:]
    output = torch.nn.functional.scaled_dot_product_attention(
        query.reshape(rows, key.shape[1], -1, size) if tokens == 1 else query,
        key,
        value,
        attention_mask,
        is_causal=attention_mask is None and tokens > 1,
        scale=scaling,
        enable_gqa=True,
    )
    return output.reshape(query.shape).transpose(1, 2).contiguous(), None
