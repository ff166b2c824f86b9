import _thread
import json
import signal
import threading
import time
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from emobench_assets.errors import InputError
from emobench_assets.llm import runner, throttle
from emobench_assets.llm.base import (
    BatchChat,
    Failure,
    LLMChat,
    Reply,
    RunStoppedError,
    ThrottledError,
    TransientError,
)
from emobench_assets.llm.budget import Budget
from emobench_assets.llm.throttle import delay
from emobench_assets_tests.llm.asking import KEY, Run, questions
from emobench_assets_tests.support import clips

A_CENT_A_REPLY = {"input": 0, "output": 1000}


def platform(answer):
    """A user's platform that replies with `answer(number of the question)`."""

    class Chat(LLMChat):
        closed = False

        def chat(self, messages):
            return answer(int(messages[-1].content.split()[-1]))

        def close(self):
            Chat.closed = True

    return Chat


def workers():
    return [thread for thread in threading.enumerate() if thread.name == "emobench-ask"]


def test_without_requests_no_platform_is_made():
    assert Run("openkey").ask([]).outcomes == {}


def test_max_workers_requests_are_in_flight_and_no_more(server):
    together = threading.Barrier(5, timeout=30)
    server.answer = lambda text: str(together.wait())
    assert len(Run("openkey", server, max_workers=5).ask(questions(20)).replies) == 20
    assert server.most_in_flight == 5


def test_a_reply_is_delivered_before_its_workers_next_request():
    delivered_before = []
    run = Run(platform(lambda n: delivered_before.append(len(run.outcomes)) or ["x"]))
    run.ask(questions(4))
    assert delivered_before == [0, 1, 2, 3]


def test_a_failure_to_store_stops_the_run():
    asked = []
    run = Run(platform(lambda n: asked.append(n) or ["x"]), max_workers=3)

    def full_disk(request, outcome):
        raise OSError("No space left on device")

    with pytest.raises(OSError, match="No space"):
        runner.ask(run.cls, run.spec, questions(100), full_disk)
    assert len(asked) <= 3
    assert run.cls.closed


@pytest.mark.parametrize("max_workers", [1, 16])
def test_a_stretch_of_poisoned_samples_does_not_stop_the_run(max_workers):
    run = Run(platform(lambda n: ["x"] if n >= 40 else 1 / 0), max_workers=max_workers).ask(questions(400))
    assert set(run.replies) == {str(n) for n in range(40, 400)}
    assert run.outcomes["0"] == Failure("error", "ZeroDivisionError: division by zero")


def test_a_service_that_dies_midway_stops_the_run():
    run = Run(platform(lambda n: ["x"] if n < 10 else 1 / 0))
    with pytest.raises(RunStoppedError, match="every request is failing"):
        run.ask(questions(5000))
    assert len(run.outcomes) < 30


@pytest.mark.parametrize("returned", ["happy", None, [], [None], {"text": "happy"}])
def test_a_wrong_return_type_is_explained(returned):
    assert "It must return a list" in Run(platform(lambda n: returned)).one().message


def test_a_users_errors_are_redacted_and_printable(monkeypatch):
    monkeypatch.setenv("MY_SERVICE_TOKEN", KEY)

    def fail(n):
        raise ValueError(f"bad\n\x1b[2J{KEY}")

    assert Run(platform(fail)).one().message == "ValueError: bad [2J[redacted]"


@pytest.mark.parametrize("returned", ["happy", Reply(None)])
def test_a_platform_whose_replies_cannot_be_kept_is_asked_once(returned):
    asked = []

    class Chat(LLMChat):
        def complete(self, request):
            asked.append(request)
            return returned

    with pytest.raises(RunStoppedError, match="It must return a Reply"):
        Run(Chat).ask(questions(50))
    assert len(asked) == 1


def test_a_users_reply_is_made_fit_for_the_journal(tmp_path):
    class Chat(LLMChat):
        def complete(self, request):
            return Reply("x", input_tokens=np.int64(5), output_tokens=np.int64(10), sent={"from": tmp_path})

    stored = json.loads(json.dumps(vars(Run(Chat, price=A_CENT_A_REPLY).one())))
    assert (stored["input_tokens"], stored["cost"], stored["sent"]["from"]) == (5, 0.01, str(tmp_path))


def test_a_failure_to_close_is_redacted_and_hides_no_stop(monkeypatch, caplog):
    monkeypatch.setenv("MY_SERVICE_TOKEN", KEY)

    class Chat(LLMChat):
        def chat(self, messages):
            raise RunStoppedError("no credit")

        def close(self):
            raise ValueError(KEY)

    with pytest.raises(RunStoppedError, match="no credit"):
        Run(Chat).one()
    assert caplog.messages == ["model-1: the platform did not close. ValueError: [redacted]"]


class Interrupt(BaseException):
    """Dagster turns Ctrl-C into a BaseException of its own."""


def test_an_interrupt_delivers_what_lands_in_time_and_asks_nothing_more(request, monkeypatch):
    monkeypatch.setattr("emobench_assets.llm.threads.GRACE_SECONDS", 1.5)
    interrupted, over, asked = threading.Event(), threading.Event(), []
    in_flight = threading.Barrier(3, _thread.interrupt_main)

    def interrupt(*_):
        interrupted.set()
        raise Interrupt

    def answer(n):
        asked.append(n)
        in_flight.wait()
        (over if n == 0 else interrupted).wait()
        time.sleep(0.2)
        return ["x"]

    run = Run(platform(answer), max_workers=3)
    request.addfinalizer(partial(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, interrupt)))
    with pytest.raises(Interrupt):
        run.ask(questions(100))

    left = workers()
    assert left
    assert all(thread.daemon for thread in left)
    over.set()
    for thread in left:
        thread.join()
    assert (sorted(asked), sorted(run.outcomes), run.cls.closed) == ([0, 1, 2], ["1", "2"], True)


def test_a_stop_ends_the_wait_for_a_retry():
    throttled = threading.Event()

    def answer(n):
        if n == 0:
            throttled.set()
            raise TransientError("busy", retry_after=299)
        throttled.wait()
        raise RunStoppedError("no credit")

    run = Run(platform(answer), max_workers=2)
    with pytest.raises(RunStoppedError, match="model-1: no credit"):
        run.ask(questions(2))
    assert run.outcomes == {}


def test_a_server_that_takes_two_at_a_time_answers_everything(server):
    room = threading.Semaphore(2)
    server.latency = 0.01
    server.fault = lambda call: None if room.acquire(blocking=False) else 429
    server.answer = lambda text: room.release() or "x"
    assert len(Run("openkey", server, max_workers=32, retries=20).ask(questions(60)).replies) == 60


@pytest.mark.parametrize(
    "error", [ThrottledError("busy"), ThrottledError("busy", 0.3), TransientError("busy", retry_after=0)]
)
def test_the_default_retries_outlast_a_limit_by_the_minute(error, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(throttle.random, "uniform", min)
    assert sum(delay(error, attempt) for attempt in range(Run("openai").spec.retries)) > 60


def test_waits_vary_and_are_bounded():
    waits = {delay(TransientError("x"), attempt=100) for _ in range(20)}
    assert len(waits) > 1
    assert all(30 <= wait <= 60 for wait in waits)


@pytest.mark.parametrize("max_workers", [1, 4])
def test_a_budget_is_overshot_by_at_most_the_requests_in_flight(max_workers, server):
    run, budget = Run("openkey", server, max_workers=max_workers, price=A_CENT_A_REPLY), Budget(0.095)
    with pytest.raises(RunStoppedError, match=r"budget of \$0.095"):
        run.ask(questions(100), budget)
    assert 10 <= len(run.replies) == len(server.calls) < 10 + max_workers
    assert budget.spent == pytest.approx(0.01 * len(server.calls))

    with pytest.raises(RunStoppedError):
        Run("openkey", server, price=A_CENT_A_REPLY).ask(questions(1), budget)
    assert len(server.calls) == len(run.replies)


def test_a_budget_that_the_last_reply_spends_stops_nothing(server):
    assert len(Run("openkey", server, price=A_CENT_A_REPLY).ask(questions(2), Budget(0.015)).replies) == 2


def test_a_budget_needs_a_price(server):
    with pytest.raises(InputError, match="price is unknown"):
        Run("openkey", server, name="gpt-4o").ask(questions(1), Budget(1))
    assert server.calls == []


def test_a_reply_of_unknown_cost_is_kept_and_stops_a_run_with_a_budget():
    run = Run(platform(lambda n: ["x"]), price=A_CENT_A_REPLY)
    with pytest.raises(RunStoppedError, match="cost is unknown"):
        run.ask(questions(5), Budget(1))
    assert list(run.replies) == ["0"]


class Batches(BatchChat):
    takes = ("text", "video")

    def complete_all(self, requests, with_media):
        for request in map(with_media, reversed(requests)):
            (frames,) = request.messages[-1].media
            text = f"{len(frames.images)} frames in {threading.current_thread().name}"
            yield request, Reply(text, input_tokens=1, output_tokens=10, sent={"device": "cpu"})


def test_a_batch_platform_works_in_the_calling_thread_under_the_budget(tmp_path):
    run = Run(Batches, frames=2, max_workers=4, price=A_CENT_A_REPLY)
    with pytest.raises(RunStoppedError, match="budget"):
        run.ask(questions(5, clips.silent(tmp_path / "clip.mp4")), Budget(0.015))
    assert list(run.replies) == ["4", "3"]
    reply = run.replies["4"]
    assert (reply.text, reply.cost) == ("2 frames in MainThread", 0.01)
    assert (reply.sent["frames"], reply.sent["device"]) == (2, "cpu")
    assert reply.latency > 0


def test_no_model_is_loaded_until_a_clip_can_be_sent(tmp_path):
    loaded = []

    class Counted(Batches):
        def __init__(self, model_name):
            loaded.append(model_name)

    makers = (clips.missing, clips.empty, clips.cut_off, clips.silent)
    requests = [
        replace(q, clip=make(tmp_path / f"{q.key}.mp4")) for q, make in zip(questions(4), makers, strict=True)
    ]

    failures = Run(Counted).ask(requests[:3]).outcomes.values()
    assert ([failure.status for failure in failures], loaded) == (["media_error"] * 3, [])
    run = Run(Counted).ask(requests)
    assert (len(run.outcomes), list(run.replies), loaded) == (4, ["3"], ["model-1"])
