"""Decoding that computes a shared prefix once and feeds a form's fixed text in one step.

Rows advance by different numbers of tokens, which leaves masked gaps in the cache. That is right only
where every layer attends to all earlier tokens and a position is one number.
"""

import statistics
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import torch
from transformers import AttentionInterface, AttentionMaskInterface, DynamicCache
from transformers.masking_utils import sdpa_mask

from emobench_assets.llm.local.cache import Past, first_tokens, join
from emobench_assets.llm.local.drafts import Tokens
from emobench_assets.llm.local.rows import Row, Sampling, pad_left, to_model, write_next

# The tests hold each of these to the replies of `generate`.
TEXT_TYPES = ("granite", "llama", "mistral", "mixtral", "olmo2", "qwen2", "qwen3", "qwen3_moe", "smollm3")
MEDIA_TYPES = ("qwen2_audio", "smolvlm")

# A pass of its own reads every weight, which fewer tokens than this do not repay.
_WORTH_A_PASS = 16


def suits(model: Any) -> bool:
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
        mask = pad_left([[1] * length for length in lengths])
        cache = join(pasts)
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
            fresh = pad_left([[1] * len(tokens) for tokens in unread])
            mask = torch.cat([mask[live], fresh], dim=1)
            allowed = [draft.allowed() for draft in drafts]
            logits = self._forward(
                {token for tokens in allowed for token in tokens or ()} if all(allowed) else None,
                input_ids=pad_left(unread, self._pad),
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
        past = first_tokens(self._prefix_past, known) if known else []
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
