"""What a run tells while it goes: a bar in a terminal, or a line now and then in a log."""

from __future__ import annotations

import logging
import sys
import threading
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING

import rich.progress
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn
from rich.text import Text

if TYPE_CHECKING:
    from emobench_assets.runs.plan import ModelRun
    from emobench_assets.runs.worklists import Worklist

SECONDS_BETWEEN_LINES = 15

Counting = Callable[[str, int], AbstractContextManager[Callable[[], None]]]
"""Given a label and a total, it yields the function that counts one more done; any thread may call that."""

log = logging.getLogger(__name__)


@contextmanager
def repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    """Calls `action` from a thread of its own for as long as the block lasts."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def bar_or_lines(label: str, total: int) -> AbstractContextManager[Callable[[], None]]:
    """A bar where stderr is a terminal."""
    return log_lines(label, total, sys.stderr.isatty())


@contextmanager
def log_lines(label: str, total: int, is_drawn: bool = False) -> Iterator[Callable[[], None]]:
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        _RateColumn(),
    )
    bar = rich.progress.Progress(
        *columns, console=Console(stderr=True), transient=True, redirect_stdout=False
    )
    task = bar.add_task(label, total=total, times=(times := list[float]()))

    def advance() -> None:
        times.append(bar.get_time())
        bar.advance(task)

    def say(is_over: bool = False) -> None:
        if total:
            log.info(
                "%s: %s", label, f"{int(bar.tasks[0].completed)}/{total}, {_rate(bar.tasks[0], is_over)}"
            )

    if not is_drawn:
        say()
    with nullcontext() if not total else bar if is_drawn else repeating(say, SECONDS_BETWEEN_LINES):
        yield advance
    if times:
        say(is_over=True)


@contextmanager
def plain_bar(label: str, total: int) -> Iterator[Callable[[], None]]:
    """For a notebook or another program, where stderr is no terminal or has other bars."""
    from tqdm import tqdm

    counting = threading.Lock()
    with tqdm(desc=label, total=total, unit="reply", disable=not total) as bar:

        def advance() -> None:
            with counting:
                bar.update()

        yield advance


@dataclass
class Progress:
    """Counts a run's replies. A subclass also passes on which partitions are being asked, and how they end."""

    counting: Counting = log_lines

    def begin(self, model_runs: Sequence[ModelRun]) -> None:
        """These are about to be asked."""

    def end(self, lists: Sequence[Worklist]) -> None:
        """Their asking has ended, in whatever way, and has left these worklists."""


class _RateColumn(rich.progress.ProgressColumn):
    def render(self, task: rich.progress.Task) -> Text:
        return Text(_rate(task))


def _rate(task: rich.progress.Task, is_over: bool = False) -> str:
    """With the time left. Both go by the latter half of the time so far, as a run takes a while to find its pace."""
    if not task.completed:
        return "starting"
    elapsed, left = max(task.elapsed or 0, 1e-3), 0 if is_over else task.remaining or 0
    lately = len(times := task.fields["times"]) - bisect(times, task.get_time() - elapsed / 2)
    rate = 2 * lately / elapsed if left and lately else task.completed / elapsed
    speed = f"{rate:.1f}/s" if rate >= 1 else f"{60 * rate:.1f}/min"
    if not left:
        return f"{speed}, took {timedelta(seconds=round(elapsed))}"
    return f"{speed}, {timedelta(seconds=round(left / rate))} left"
