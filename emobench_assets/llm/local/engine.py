"""A loaded model answering requests: in order of length, in batches that shrink when memory runs out."""

import copy
import logging
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from math import inf
from typing import Any, TypeVar

from emobench_assets.llm.base import Failure, Form, Reply, Request, RunStoppedError
from emobench_assets.llm.local.decoding import (
    FastDecoder,
    PlainDecoder,
    Row,
    Sampling,
    is_time,
    suits_fast_decoder,
)
from emobench_assets.llm.local.drafts import Draft, FormDraft, FreeDraft, Steps, Vocabulary, spell_form
from emobench_assets.llm.local.families import is_omni
from emobench_assets.llm.local.hardware import is_device_fault, is_out_of_memory, offloaded, release_memory
from emobench_assets.llm.local.loading import Held
from emobench_assets.llm.local.prompts import Prompter, Template, template_variables
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.media.parts import Frames, MediaError
from emobench_assets.store.journal_entries import Mark

T = TypeVar("T")
U = TypeVar("U")


@dataclass(frozen=True)
class Capacity:
    """The most that a batch may hold, with room for the replies. A single row is always let through."""

    rows: int
    tokens: float = inf
    frames: float = inf

    def holds(self, batch: Sequence[Row]) -> bool:
        return (
            len(batch) <= self.rows
            and len(batch) * max(len(row.tokens) + row.room for row in batch) <= self.tokens
            and sum(row.frames for row in batch) <= self.frames
        )


# A CPU gains little from more, and a kill loses the batch in progress.
CAPACITY = {
    "cpu": Capacity(rows=32, tokens=16_384, frames=16),
    "mps": Capacity(rows=16, tokens=16_384, frames=64),
    "cuda": Capacity(rows=64, tokens=65_536, frames=256),
}


def ahead(work: Callable[[T], U], items: Iterable[T], depth: int, threads: int) -> Generator[U, None, None]:
    """`map`, with up to `depth` results made in other threads before they are asked for."""
    pool = ThreadPoolExecutor(threads, thread_name_prefix="emobench-clips")
    waiting: deque[Future[U]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > depth:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


logger = logging.getLogger(__name__)

DEFAULT_MAX_TOKENS = 512

Outcome = tuple[Request, Reply | Failure]


class Engine:
    def __init__(self, held: Held, spec: ModelSpec) -> None:
        model, processor, device, precision = held.model, held.processor, held.device, held.precision
        self._template = Template(processor, template_variables(processor, spec), spec.id)
        self._prompter = Prompter(processor, self._template, model.config, spec.frame_size)
        self._spec = spec
        self._version = held.version
        self._sent: dict[str, Any] = {
            "device": str(device),
            "precision": precision,
            "temperature": spec.temperature,
        }
        self._sent |= spec.parameters
        if elsewhere := offloaded(getattr(model, "hf_device_map", {}), device):
            self._sent["offloaded"] = elsewhere
            where = " and the ".join("CPU" if place == "cpu" else place for place in elsewhere)
            logger.warning(
                "%s does not fit on its device. Layers are kept on the %s, which is slow.", spec.name, where
            )
        self._had_other_times = is_omni(model.config) or precision != "float32"
        self._context = getattr(model.config.get_text_config(), "max_position_embeddings", None) or inf
        self._capacity = Capacity(spec.batch_size) if spec.batch_size else CAPACITY[device.type]
        self._threads = 1 if device.type == "cpu" else 4
        self._encoding = threading.Lock()
        self._sends_clips = spec.modalities != ("text",)
        # Another thread encodes the next clips' prompts while this one decodes replies.
        tokenizer = copy.deepcopy(self._prompter.tokenizer) if self._sends_clips else self._prompter.tokenizer
        self._vocabulary = Vocabulary(tokenizer, model.generation_config.eos_token_id)
        self._steps: dict[Form, Steps] = {}
        decoder = FastDecoder if suits_fast_decoder(model) else PlainDecoder
        self._decoder = decoder(
            model, Sampling(spec.temperature, spec.top_k, spec.top_p), self._vocabulary.pad
        )

    def close(self) -> None:
        self._decoder.close()
        del self._decoder

    def answer(
        self, requests: Sequence[Request], with_media: Callable[[Request], Request]
    ) -> Generator[Outcome, None, None]:
        """Each request's outcome, those without a clip first."""
        forms = {form: rank for rank, form in enumerate(dict.fromkeys(map(self._form, requests)))}
        texts, clips = [], []
        for request in requests:
            if request.clip and self._sends_clips:
                clips.append(request)
            elif isinstance(row := self._prepare(request, with_media), Row):
                texts.append(row)
            else:
                yield row
        # The repeats of a situation have one length, so this also puts shared prefixes side by side.
        texts.sort(key=lambda row: (forms[self._form(row.request)], len(row.tokens), row.tokens))
        yield from self._in_batches(texts)

        clips.sort(key=lambda request: (forms[self._form(request)], len(request.messages[-1].content)))
        depth = int(min(self._capacity.rows, max(self._capacity.frames / self._spec.frames, 1)))
        with closing(ahead(lambda r: self._prepare(r, with_media), clips, depth, self._threads)) as rows:
            yield from self._in_batches(rows)

    def _form(self, request: Request) -> Form | None:
        return request.form if self._spec.constrained else None

    def _prepare(self, request: Request, with_media: Callable[[Request], Request]) -> Row | Outcome:
        try:
            messages = with_media(request).messages
            # A tokenizer changes its own settings as it encodes.
            with self._encoding:
                inputs = self._prompter.encode(messages)
                tokens = tuple(inputs.pop("input_ids")[0].tolist())
                draft = self._draft(request, len(tokens))
        except MediaError as error:
            return request, Failure("media_error", str(error))
        except Exception as error:  # Chat templates and a model's own code raise classes of their own.
            return request, Failure("error", f"The model's processor refused the request: {error}")
        if draft.limit < 1 or len(tokens) + draft.limit > self._context:
            return request, Failure(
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
        return Row(request, tokens, inputs, frames, draft, sent)

    def _draft(self, request: Request, prompt_length: int) -> Draft:
        words = self._vocabulary
        if (form := self._form(request)) is None:
            wanted = request.max_tokens or self._spec.max_tokens or DEFAULT_MAX_TOKENS
            limit = min(wanted, self._context - prompt_length)
            return FreeDraft(words.decode, words.stops, int(limit))
        if form not in self._steps:
            ending, opening = self._template.ending, self._template.opening
            self._steps[form] = spell_form(form, words.encode, ending, opening, words.stops)
        return FormDraft(self._steps[form])

    def _in_batches(self, rows: Iterable[Row | Outcome]) -> Iterator[Outcome]:
        batch: list[Row] = []
        for row in rows:
            if not isinstance(row, Row):
                yield row
                continue
            while batch and not (
                (is_alike := self._kind(row) == self._kind(batch[0])) and self._capacity.holds([*batch, row])
            ):
                # Or one long reply would have the model to itself.
                batch = yield from self._run(batch, len(batch) // 2 if is_alike else 0)
            batch.append(row)
        if batch:
            yield from self._run(batch)

    def _kind(self, row: Row) -> object:
        # Rows of one form advance in step, so that none is padded to another's fixed text.
        return self._form(row.request), self._decoder.kind(row)

    def _run(self, batch: Sequence[Row], leave: int = 0) -> Generator[Outcome, None, list[Row]]:
        """The batch's outcomes, but for up to `leave` rows, which it returns.

        After an error, the rows still open are tried again in halves.
        """
        left = list(batch)
        try:
            for row in self._decoder.decode(batch, leave):
                left.remove(row)
                yield row.request, self._reply(row)
            return left
        except Exception as error:
            # The traceback holds the batch's tensors, so the next try waits until this block has ended.
            out_of_memory, cause = is_out_of_memory(error), str(error)
            if is_device_fault(error):
                first_line = cause.partition("\n")[0]
                raise RunStoppedError(
                    f"{self._spec.name}: the GPU failed ({first_line}). "
                    "Run again to go on; if it recurs, try another precision or device."
                ) from None
        if out_of_memory:
            release_memory()
        if len(batch) == 1:
            if out_of_memory:
                cause = (
                    "out of memory with this sample alone. Send fewer or smaller frames, or lower precision."
                )
            yield batch[0].request, Failure("error", f"The model failed: {cause}")
            return []
        half = len(batch) // 2
        if out_of_memory:
            self._capacity = replace(self._capacity, rows=min(half, self._capacity.rows))
            logger.warning("Out of memory; going on with batches of %d.", self._capacity.rows)
        left = [replace(row, draft=self._draft(row.request, len(row.tokens))) for row in left]
        for start in range(0, len(left), half):
            yield from self._in_batches(left[start : start + half])
        return []

    def _reply(self, row: Row) -> Reply:
        free = isinstance(row.draft, FreeDraft)
        return replace(
            row.draft.reply(),
            input_tokens=len(row.tokens),
            model_version=self._version,
            sent={
                **self._sent,
                **row.sent,
                "constrained": not free,
                "max_tokens": row.draft.limit if free else None,
            },
        )
