"""A loaded chat model answering requests, in order of length."""

import copy
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from math import inf

from emobench_assets.llm.base import Failure, Form, Reply, Request
from emobench_assets.llm.local.batching import Batcher, Outcome, WithMedia, ahead
from emobench_assets.llm.local.decoding import (
    FastDecoder,
    PlainDecoder,
    Row,
    Sampling,
    is_time,
    suits_fast_decoder,
)
from emobench_assets.llm.local.drafts import Draft, FormDraft, FreeDraft, Vocabulary, spell_form
from emobench_assets.llm.local.families import is_omni
from emobench_assets.llm.local.likelihoods import AnswerTree
from emobench_assets.llm.local.loading import Held
from emobench_assets.llm.local.prompts import Prompter, Template, template_variables
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.media.parts import Frames
from emobench_assets.store.journal_entries import Mark

DEFAULT_MAX_TOKENS = 512


class Engine(Batcher[Row]):
    way_to_fit = "Send fewer or smaller frames, or lower precision."

    def __init__(self, held: Held, spec: ModelSpec) -> None:
        super().__init__(held, spec)
        model, processor = held.model, held.processor
        template = Template(processor, template_variables(processor, spec), spec.id)
        self._prompter = Prompter(processor, template, model.config, spec.frame_size)
        self._sent |= {"temperature": spec.temperature, **spec.parameters}
        self._had_other_times = is_omni(model.config) or held.precision != "float32"
        self._context = getattr(model.config.get_text_config(), "max_position_embeddings", None) or inf
        self._encoding = threading.Lock()
        self._sends_clips = spec.modalities != ("text",)
        # Another thread encodes the next clips' prompts while this one decodes replies.
        tokenizer = copy.deepcopy(self._prompter.tokenizer) if self._sends_clips else self._prompter.tokenizer
        self._vocabulary = Vocabulary(tokenizer, model.generation_config.eos_token_id)
        self._steps = cache(
            partial(
                spell_form, encode=self._vocabulary.encode, prompt=template.ending, opening=template.opening
            )
        )
        decoder = FastDecoder if suits_fast_decoder(model) else PlainDecoder
        self._decoder = decoder(
            model, Sampling(spec.temperature, spec.top_k, spec.top_p), self._vocabulary.pad
        )

    def close(self) -> None:
        self._decoder.close()
        del self._decoder

    def answer(self, requests: Sequence[Request], with_media: WithMedia) -> Generator[Outcome, None, None]:
        """Each request's outcome, those without a clip first."""
        ranks = {task: rank for rank, task in enumerate(dict.fromkeys(map(self._task, requests)))}
        texts, clips = [], []
        for request in requests:
            if request.clip and self._sends_clips:
                clips.append(request)
            elif isinstance(row := self._prepare(request, with_media), Row):
                texts.append(row)
            else:
                yield row
        # The repeats of a situation have one length, so this also puts shared prefixes side by side.
        texts.sort(key=lambda row: (ranks[self._task(row.request)], len(row.tokens), row.tokens))
        yield from self._in_batches(texts)

        clips.sort(key=lambda request: (ranks[self._task(request)], len(request.messages[-1].content)))
        depth = int(min(self._capacity.rows, max(self._capacity.frames / self._spec.frames, 1)))
        with closing(ahead(lambda r: self._prepare(r, with_media), clips, depth, self._threads)) as rows:
            yield from self._in_batches(rows)

    def _task(self, request: Request) -> tuple[Form | None, bool]:
        """The form of the reply, if it has one, and whether all of its answers are scored. A set has too many."""
        labels = request.labels if request.wants_probabilities else None
        if labels and labels.slots[0].if_empty is None:
            return labels, True
        return request.form if self._spec.constrained else None, False

    def _encode(self, request: Request, with_media: WithMedia) -> Row | Failure:
        messages = with_media(request).messages
        # A tokenizer changes its own settings as it encodes.
        with self._encoding:
            inputs = self._prompter.encode(messages)
            tokens = tuple(inputs.pop("input_ids")[0].tolist())
            draft = self._draft(request, len(tokens))
        if draft.limit < 1 or len(tokens) + draft.limit > self._context:
            return Failure(
                "error",
                f"The prompt has {len(tokens):,} tokens, which leaves no room for the reply in the model's "
                f"context of {self._context:,}. Send fewer or smaller frames, or use a model with more room.",
            )
        inputs.pop("attention_mask", None)
        parts = [part for message in messages for part in message.media]
        frames = sum(len(part.images) for part in parts if isinstance(part, Frames))
        sent = self._prompter.sound_cut(parts, inputs)
        if self._had_other_times and any(map(is_time, inputs)):
            sent[Mark.TRUE_TIMES] = True
        if len(parts) > 1 and not inputs.get("use_audio_in_video"):
            sent[Mark.SOUND_APART] = True
        free = isinstance(draft, FreeDraft)
        sent |= {"constrained": not free, "max_tokens": draft.limit if free else None}
        return Row(request, tokens, sent, inputs, draft, frames=frames)

    def _draft(self, request: Request, prompt_length: int) -> Draft:
        words = self._vocabulary
        form, _ = self._task(request)
        if form:
            return FormDraft(self._steps(form), words.stops)
        wanted = request.max_tokens or self._spec.max_tokens or DEFAULT_MAX_TOKENS
        return FreeDraft(words.decode, words.stops, int(min(wanted, self._context - prompt_length)))

    def _kind(self, row: Row) -> object:
        # Rows of one form advance in step, so that none is padded to another's fixed text.
        return self._task(row.request), self._decoder.kind(row)

    def _replies(self, batch: Sequence[Row], leave: int) -> Iterator[tuple[Row, Reply]]:
        form, is_scored = self._task(batch[0].request)
        if not (form and is_scored):
            return ((row, row.draft.reply()) for row in self._decoder.decode(batch, leave))
        tree = AnswerTree(form.answers, self._steps(form), self._vocabulary.stops)
        return zip(batch, map(tree.reply, self._decoder.score(batch, tree)), strict=True)

    def _restarted(self, row: Row) -> Row:
        return replace(row, draft=self._draft(row.request, len(row.tokens)))
