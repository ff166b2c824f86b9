"""Running samples through a loaded model, in batches that shrink when memory runs out."""

import logging
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any, ClassVar, Generic, TypeVar

from emobench_assets.llm.base import Failure, Reply, Request, RunStoppedError
from emobench_assets.llm.local.drafts import Tokens
from emobench_assets.llm.local.hardware import is_device_fault, is_out_of_memory, offloaded, release_memory
from emobench_assets.llm.local.loading import Held
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.media.parts import MediaError

logger = logging.getLogger(__name__)

Outcome = tuple[Request, Reply | Failure]
WithMedia = Callable[[Request], Request]


@dataclass(frozen=True, eq=False)
class Sample:
    """A request as the model sees it."""

    request: Request
    tokens: Tokens
    sent: Mapping[str, Any]
    """How the model was given it, where that needs saying."""
    frames: int = field(default=0, kw_only=True)

    @property
    def room(self) -> int:
        """The tokens set aside for its reply."""
        return 0


S = TypeVar("S", bound=Sample)
T = TypeVar("T")
U = TypeVar("U")


@dataclass(frozen=True)
class Capacity:
    """The most that a batch may hold, with room for the replies. A single row is always let through."""

    rows: int
    tokens: float = inf
    frames: float = inf

    def holds(self, batch: Sequence[Sample]) -> bool:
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


class Batcher(Generic[S]):
    """What a chat model and a classifier share. A subclass writes each method that raises NotImplementedError."""

    way_to_fit: ClassVar[str]
    """What to do about a sample that does not fit in memory alone."""

    def __init__(self, held: Held, spec: ModelSpec) -> None:
        self._spec = spec
        self._version = held.version
        self._sent: dict[str, Any] = {"device": str(held.device), "precision": held.precision}
        if elsewhere := offloaded(getattr(held.model, "hf_device_map", {}), held.device):
            self._sent["offloaded"] = elsewhere
            where = " and the ".join("CPU" if place == "cpu" else place for place in elsewhere)
            logger.warning(
                "%s does not fit on its device. Layers are kept on the %s, which is slow.", spec.name, where
            )
        self._capacity = Capacity(spec.batch_size) if spec.batch_size else CAPACITY[held.device.type]
        self._threads = 1 if held.device.type == "cpu" else 4

    def answer(self, requests: Sequence[Request], with_media: WithMedia) -> Generator[Outcome, None, None]:
        raise NotImplementedError

    def close(self) -> None:
        """Let go of the model."""
        raise NotImplementedError

    def _encode(self, request: Request, with_media: WithMedia) -> S | Failure:
        raise NotImplementedError

    def _kind(self, row: S) -> object:
        """Equal for rows that may share a batch."""
        raise NotImplementedError

    def _replies(self, batch: Sequence[S], leave: int) -> Iterable[tuple[S, Reply]]:
        """Up to `leave` rows may be left for the next batch."""
        raise NotImplementedError

    def _restarted(self, row: S) -> S:
        """The row as it was before a batch that failed."""
        return row

    def _prepare(self, request: Request, with_media: WithMedia) -> S | Outcome:
        try:
            row = self._encode(request, with_media)
        except MediaError as error:
            return request, Failure("media_error", str(error))
        except Exception as error:  # Chat templates and a model's own code raise classes of their own.
            return request, Failure("error", f"The model's processor refused the request: {error}")
        return (request, row) if isinstance(row, Failure) else row

    def _in_batches(self, rows: Iterable[S | Outcome]) -> Iterator[Outcome]:
        batch: list[S] = []
        for row in rows:
            if isinstance(row, tuple):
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

    def _run(self, batch: Sequence[S], leave: int = 0) -> Generator[Outcome, None, list[S]]:
        """The batch's outcomes, but for up to `leave` rows, which it returns.

        After an error, the rows still open are tried again in halves.
        """
        left = list(batch)
        try:
            for row, reply in self._replies(batch, leave):
                left.remove(row)
                sent = {**self._sent, **row.sent, **reply.sent}
                yield (
                    row.request,
                    replace(
                        reply, input_tokens=len(row.tokens) or None, model_version=self._version, sent=sent
                    ),
                )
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
                cause = f"out of memory with this sample alone. {self.way_to_fit}"
            yield batch[0].request, Failure("error", f"The model failed: {cause}")
            return []
        half = len(batch) // 2
        if out_of_memory:
            self._capacity = replace(self._capacity, rows=min(half, self._capacity.rows))
            logger.warning("Out of memory; going on with batches of %d.", self._capacity.rows)
        left = list(map(self._restarted, left))
        for start in range(0, len(left), half):
            yield from self._in_batches(left[start : start + half])
        return []
