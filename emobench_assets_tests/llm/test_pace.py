"""Finding a service's pace: against simulated services on a simulated clock, and over HTTP."""

import _thread
import heapq
import random
import signal
import threading
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from math import inf
from unittest import mock

import pytest
from dagster import DagsterExecutionInterruptedError

from emobench_assets.llm import threads
from emobench_assets.llm.base import LLMChat, RunStoppedError, ThrottledError, TimedOutError, TransientError
from emobench_assets.llm.budget import Budget
from emobench_assets.llm.pace import Pace
from emobench_assets.llm.rate_limits import allowances
from emobench_assets_tests.llm.asking import Run, questions
from emobench_assets_tests.support.user import wait_for
from emobench_assets_tests.support.wire_formats import OpenAI, Raw

pytestmark = pytest.mark.paced


@dataclass
class Simulation:
    """A service that works on `slots` requests at once, and refuses or queues the others."""

    requests: int
    slots: float = inf
    refuses: bool = False
    seconds: object = lambda n: 1.0
    timeout: float = 300.0
    now: float = 0.0
    work: float = 0.0
    refused: int = 0
    waits: list = field(default_factory=list)
    loads: list = field(default_factory=list)

    def run(self, given=None):
        pace, left, flying, free = Pace(given or 256, bool(given), self.requests), self.requests, [], []
        while left or flying:
            while left and len(flying) < pace.limit:
                call = pace.send(len(flying) + 1, self.timeout)
                if self.refuses and len(flying) >= self.slots:
                    self.refused += 1
                    pace.failed(ThrottledError("busy"))
                    continue
                begins = max(self.now, heapq.heappop(free)) if len(free) >= self.slots else self.now
                ends = begins + self.seconds(self.requests - left)
                heapq.heappush(free, ends)
                heapq.heappush(flying, (ends, call.number, call, self.now))
                self.work, left = self.work + ends - begins, left - 1
                self.loads.append(call.load)
            self.now, _, call, sent = heapq.heappop(flying)
            self.waits.append(self.now - sent)
            pace.answered(call, self.now - sent)
        return self

    @property
    def fullness(self):
        return self.work / self.now / min(self.slots, 256)


def varying(spread, seed=0):
    draw = random.Random(seed).lognormvariate
    return lambda n: draw(0, spread)


SEEDS = range(5)


@pytest.mark.parametrize("spread", [0, 0.3])
@pytest.mark.parametrize("refuses", [True, False])
@pytest.mark.parametrize(("slots", "requests"), [(1, 100), (4, 240), (13, 1000), (48, 3000), (150, 10_000)])
def test_a_service_is_kept_full_and_seldom_refuses(slots, requests, refuses, spread):
    for seed in SEEDS:
        run = Simulation(requests, slots, refuses, varying(spread, seed)).run()
        assert run.fullness > 0.85 and run.refused <= max(8, requests / 20)


@pytest.mark.parametrize("slots", [1, 2, 4, 16])
def test_a_queue_stays_short_and_within_the_timeout(slots):
    assert max(Simulation(500 * slots, slots).run().waits) <= 8
    assert max(Simulation(500 * slots, slots, timeout=4).run().waits) < 4


def test_replies_that_vary_widely_or_grow_longer_are_not_taken_for_a_queue():
    for seed in SEEDS:
        assert Simulation(20_000, seconds=varying(1, seed)).run().fullness > 0.6
    assert Simulation(20_000, seconds=lambda n: 1 if n < 10_000 else 10).run().fullness > 0.8


def test_a_given_number_is_used_at_once_never_passed_and_kept_in_a_queue():
    run = Simulation(400, slots=2).run(given=20)
    assert run.loads == [*range(1, 21), *[20] * 380]
    assert Simulation(3000, 48, refuses=True).run(given=200).refused < 300


@pytest.mark.parametrize(("error", "limit"), [(TransientError, 63), (TimedOutError, 32), (ThrottledError, 1)])
def test_an_outage_counts_once_unless_it_is_of_refusals_and_the_limit_comes_back(error, limit):
    pace = Pace(64, True, 1000)
    for _ in [pace.send(load, 300) for load in range(1, 65)]:
        pace.failed(error("down"))
    assert pace.limit == limit
    for _ in range(120):
        pace.answered(pace.send(pace.limit, 300), 1)
    assert pace.limit == 64


@pytest.mark.parametrize("platform", ["openai", "anthropic", "gemini", "openkey"])
def test_with_no_number_a_service_gets_ever_more_at_once(server, platform):
    together = threading.Barrier(3, timeout=30)
    server.answer = lambda text: str(together.wait() if len(server.calls) <= 3 else time.sleep(0.1))
    assert len(Run(platform, server).ask(questions(40)).replies) == 40
    assert server.most_in_flight > 4


def test_a_platform_of_ones_own_is_asked_from_one_thread():
    seen = set()

    class Chat(LLMChat):
        def chat(self, messages):
            seen.add(threading.get_ident())
            if len(seen) == 1 and messages[-1].content.endswith(" 0") and not vars(self).get("has_failed"):
                self.has_failed = True
                raise TransientError("busy", retry_after=0.05)
            return ["x"]

    assert len(Run(Chat).ask(questions(30)).replies) == 30 and len(seen) == 1


def test_a_refusal_of_our_own_making_uses_up_no_retry(server):
    room = threading.Semaphore(4)
    server.latency = 0.02
    server.fault = lambda call: None if room.acquire(blocking=False) else 429
    server.answer = lambda text: room.release() or "x"
    assert len(Run("openkey", server, retries=2).ask(questions(120)).replies) == 120
    assert 120 < len(server.calls) <= 140


@pytest.mark.parametrize(("unit", "each"), [("requests", 1), ("tokens", 110)])
def test_announced_limits_are_kept_to_without_a_refusal(server, unit, each):
    """Ten requests in each fifth of a second."""
    began, windows, lock = time.monotonic(), {}, threading.Lock()

    def limited(call):
        with lock:
            window, past = divmod(time.monotonic() - began, 0.2)
            used = windows[window] = windows.get(window, 0) + 1
        headers = {
            f"X-RateLimit-Remaining-{unit}": each * max(10 - used, 0),
            f"X-RateLimit-Reset-{unit}": f"{int(1000 * (0.2 - past)) + 1}ms",
        }
        return Raw(200, OpenAI.reply(call.model, "x"), headers)

    server.fault = limited
    assert len(Run("openkey", server, max_workers=1).ask(questions(35)).replies) == 35
    assert max(windows.values()) <= 10


@pytest.mark.parametrize(
    ("name", "left", "reset", "expected"),
    [
        ("x-ratelimit-remaining-requests", "59", "6m0.5s", (59, 360.5)),
        ("x-ratelimit-remaining-tokens", "1000", "12ms", (9, 0.012)),
        ("anthropic-ratelimit-input-tokens-remaining", "1000", "2030-01-01T00:00:30Z", (10, 30)),
        ("anthropic-ratelimit-output-tokens-remaining", "1000", "2030-01-01T00:00:30Z", (100, 30)),
        ("ratelimit-remaining", "0", "2", (0, 2)),
        ("x-ratelimit-remaining", "3", "1893456005", (3, 5)),
        ("x-ratelimit-remaining", "3", "1893456005000", (3, 5)),
        *(("x-ratelimit-remaining", left, "1", None) for left in ("-1", "", "inf", "nan")),
        *(("x-ratelimit-remaining", "1", reset, None) for reset in ("soon", "", "1" * 500 + "x", None)),
    ],
)
def test_rate_limit_headers(monkeypatch, name, left, reset, expected):
    monkeypatch.setattr(time, "time", datetime(2030, 1, 1, tzinfo=UTC).timestamp)
    headers = {name: left} | ({} if reset is None else {name.replace("remaining", "reset"): reset})
    found = [(requests, seconds) for _, requests, seconds in allowances(headers, 100, 10)]
    assert found == ([pytest.approx(expected)] if expected else [])


@pytest.mark.parametrize("cents", [1, 2, 7, 90])
def test_a_cap_is_passed_by_one_request_at_most_and_the_first_questions_are_the_ones_asked(server, cents):
    server.latency = 0.01
    run = Run("openkey", server, price={"input": 0, "output": 1000})
    with pytest.raises(RunStoppedError, match="is spent"):
        run.ask(questions(200), budget=Budget(cents / 100 - 0.005))
    assert sorted(map(int, run.replies)) == list(range(cents)) and len(server.calls) == cents
    assert (server.most_in_flight > 2) == (cents == 90)


def test_a_call_that_was_free_or_never_made_says_nothing_of_what_the_next_costs():
    budget, stopping, (free, cheap, lost, *clips) = Budget(1.0), threads.Stopping(), questions(9)

    def starting(requests, forecast):
        """How many of them start without a wait, which here stops them."""
        with mock.patch.object(threading.Condition, "wait", lambda *_: stopping.set()):
            started = [request for request in requests if budget.reserve(request, forecast, 1, stopping)]
        stopping.clear()
        for request in started:
            budget.release(request)
        return len(started)

    budget.add(0.0, 0.001)
    assert starting(clips, 0.5) == 1 and starting([free, cheap], 0.0) == 2
    budget.add(0.001, 0.001)
    assert starting([lost], 0.5) == 1 == starting(clips, 0.5) and starting(clips, 0.001) == 6


def test_a_given_number_starts_no_more_than_the_cap_covers_by_the_forecast():
    budget, stopping = Budget(1.0), threads.Stopping()
    with mock.patch.object(threading.Condition, "wait", lambda *_: stopping.set()):
        started = [request for request in questions(100) if budget.reserve(request, 0.1, 100, stopping)]
    assert len(started) == 3


@pytest.mark.parametrize(
    "failing", [range(0, 200, 16), range(12)], ids=["spread", "first, as in a resumed run"]
)
def test_samples_on_which_the_server_always_fails_hold_up_no_others(server, monkeypatch, failing):
    """They rest until all the others are answered."""
    run, rest, rested = Run("openkey", server, retries=1), threads.Stopping.wait, []

    def wait(stopping, _):
        wait_for(lambda: len(run.replies) == 200 - len(failing), 60, "the other samples")
        rested.append(True)
        return rest(stopping, 0)

    monkeypatch.setattr(threads.Stopping, "wait", wait)
    server.fault = lambda call: Raw(500, {}) if int(call.text.split()[-1]) in failing else None
    assert len(run.ask(questions(200)).outcomes) == 200 == len(run.replies) + len(failing)
    assert len(rested) == len(failing)


def test_a_run_with_nothing_left_to_send_does_not_wait_for_a_rate_limit(server):
    headers = {"X-RateLimit-Remaining-Requests": 0, "X-RateLimit-Reset-Requests": "200s"}
    server.fault = lambda call: Raw(200, OpenAI.reply(call.model, "x"), headers)
    asking = threading.Thread(target=(run := Run("openkey", server)).one, daemon=True)
    asking.start()
    asking.join(100)
    assert not asking.is_alive() and len(run.replies) == 1


def test_a_run_goes_on_with_the_threads_that_the_system_gives(server, monkeypatch):
    start = threading.Thread.start

    def limited(thread):
        if thread.name == "emobench-ask" and threading.current_thread().name == thread.name:
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", limited)
    assert len(Run("openkey", server, max_workers=8).ask(questions(20)).replies) == 20


def test_a_dagster_run_that_is_interrupted_again_still_waits_for_its_replies(request):
    def interrupt(*_):
        raise DagsterExecutionInterruptedError

    request.addfinalizer(partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt)))
    stopping, stored = threads.Stopping(), []
    stopping.reply_seconds = 60

    def ask():
        for _ in range(2):
            time.sleep(0.2)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            stopping.wait(30)
        time.sleep(0.2)
        stored.append("reply")

    with pytest.raises(DagsterExecutionInterruptedError):
        threads.Threads().run([ask], [stopping])
    assert stored == ["reply"]


def test_an_interrupt_waits_as_long_as_replies_have_been_taking(server, request, monkeypatch, caplog):
    monkeypatch.setattr(threads, "GRACE_SECONDS", 0.0)
    request.addfinalizer(
        partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
    )

    def answer(text):
        if text.endswith(" 3"):
            _thread.interrupt_main()
        time.sleep(0.6)
        return "x"

    server.answer, run = answer, Run("openkey", server)
    with pytest.raises(KeyboardInterrupt):
        run.ask(questions(100))
    assert 3 < len(run.replies) == len(server.calls) < 100 and "Ctrl-C again" in caplog.text
