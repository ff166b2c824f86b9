"""A loaded classifier of text or sound answering requests."""

from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import torch

from emobench_assets.llm.base import Failure, Form, Reply, Request
from emobench_assets.llm.local.batching import Batcher, Capacity, Outcome, Sample, WithMedia, ahead
from emobench_assets.llm.local.decoding import to_model
from emobench_assets.llm.local.drafts import SET_SEPARATOR
from emobench_assets.llm.local.hardware import in_float32
from emobench_assets.llm.local.heads import Head
from emobench_assets.llm.local.loading import Held
from emobench_assets.llm.local.prompts import sound_cut, waveform
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.media.parts import Sound
from emobench_assets.store.journal_entries import Mark


@dataclass(frozen=True, eq=False)
class Encoded(Sample):
    inputs: Mapping[str, torch.Tensor]


class Classifier(Batcher[Encoded]):
    """Nothing is padded, since padding changes what many of these models answer."""

    way_to_fit = "Use shorter samples, or lower precision."

    def __init__(self, held: Held, spec: ModelSpec, head: Head) -> None:
        super().__init__(held, spec)
        self._model, self._processor, self._head = held.model, held.processor, head
        self._targets: dict[Form | None, list[str | None]] = {}
        # A decoder finds a text's last token by the padding token, and refuses a batch if it has none.
        if head.takes_sound or getattr(held.model.config.get_text_config(), "pad_token_id", None) is None:
            self._capacity = Capacity(rows=1)
        self._limit = None if head.takes_sound else _token_limit(held.model, held.processor)

    def close(self) -> None:
        del self._model

    def answer(self, requests: Sequence[Request], with_media: WithMedia) -> Generator[Outcome, None, None]:
        for labels in dict.fromkeys(request.labels for request in requests):
            self._targets[labels] = self._head.targets(self._spec, "the data", labels)
        if self._head.takes_sound:
            threads = self._threads
            with closing(ahead(lambda r: self._prepare(r, with_media), requests, threads, threads)) as clips:
                yield from self._in_batches(clips)
        else:
            rows = [self._prepare(request, with_media) for request in requests]
            yield from self._in_batches(
                sorted(rows, key=lambda r: 0 if isinstance(r, tuple) else len(r.tokens))
            )

    def _encode(self, request: Request, with_media: WithMedia) -> Encoded | Failure:
        return (self._hear if self._head.takes_sound else self._read)(with_media(request))

    def _read(self, request: Request) -> Encoded | Failure:
        if not (request.text or "").strip():
            return Failure("error", "The sample has no text, and the model classifies only text.")
        inputs = self._processor(request.text, return_tensors="pt")
        sent: dict[str, Any] = {}
        if self._limit and inputs["input_ids"].shape[1] > self._limit:
            inputs = self._processor(
                request.text, return_tensors="pt", truncation=True, max_length=self._limit
            )
            sent[Mark.TEXT_CUT] = True
        return Encoded(request, tuple(inputs["input_ids"][0].tolist()), sent, dict(inputs))

    def _hear(self, request: Request) -> Encoded | Failure:
        extractor = self._processor
        sounds = [part for part in request.messages[-1].media if isinstance(part, Sound)]
        if not sounds:
            return Failure("media_error", "The sample has no sound, and the model classifies only sound.")
        rate = extractor.sampling_rate
        inputs = extractor(waveform(sounds[0], rate), sampling_rate=rate, return_tensors="pt")
        return Encoded(request, (), sound_cut(extractor, sounds, inputs), dict(inputs))

    def _kind(self, row: Encoded) -> object:
        return len(row.tokens)

    def _replies(self, batch: Sequence[Encoded], leave: int) -> Iterator[tuple[Encoded, Reply]]:
        inputs = {name: torch.cat([row.inputs[name] for row in batch]) for name in batch[0].inputs}
        with torch.inference_mode():
            logits = in_float32(self._model(**to_model(inputs, self._model)).logits).cpu().double()
        return zip(batch, map(self._reply, (row.request for row in batch), logits), strict=True)

    def _reply(self, request: Request, logits: torch.Tensor) -> Reply:
        assert request.labels
        [slot], targets = request.labels.slots, self._targets[request.labels]
        lands = torch.tensor([[target == option for target in targets] for option in slot.options])
        by_option = logits.where(lands, -torch.inf)
        is_multi_label = self._head.is_multi_label
        scores = by_option.amax(1).sigmoid() if is_multi_label else by_option.logsumexp(1).softmax(0)
        shares = dict(zip(slot.options, scores.tolist(), strict=True))
        if is_multi_label and slot.if_empty is not None:
            chosen = (option for option, share in shares.items() if share >= 0.5)
            return Reply(SET_SEPARATOR.join(chosen) or slot.if_empty, output_tokens=0)
        is_distribution = slot.if_empty is None and not is_multi_label
        top = slot.options[int(scores.argmax())]
        return Reply(top, output_tokens=0, probabilities=shares if is_distribution else None)


def _token_limit(model: Any, tokenizer: Any) -> int:
    """Many tokenizers are saved without their model's limit."""
    limits = [int(tokenizer.model_max_length)]
    if (positions := getattr(model.config.get_text_config(), "max_position_embeddings", None) or 0) > 0:
        table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
        padding = getattr(table, "padding_idx", None)
        # RoBERTa and its kin count positions from after the padding token's number.
        limits.append(positions if padding is None else positions - padding - 1)
    return min(limits)
