"""One row of a batch, and the choice of its next token."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from transformers import TopKLogitsWarper, TopPLogitsWarper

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


def pad_left(rows: Sequence[Sequence[int]], filler: int = 0) -> torch.Tensor:
    width = max(map(len, rows))
    return torch.tensor([[filler] * (width - len(row)) + list(row) for row in rows])
