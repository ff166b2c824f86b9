"""Empty replies in a row: the samples' doing, or the service's."""

import threading
import time
from contextlib import nullcontext
from itertools import count

import pytest

from emobench_assets.llm.base import DoubtfulReplyError, LLMChat, Reply, RunStoppedError, TransientError
from emobench_assets_tests.llm.asking import Run, questions


def platform(is_empty):
    """`is_empty` is given the number of the question and of the call. Each call bills one token."""
    calls = count()

    class Chat(LLMChat):
        def complete(self, request):
            if is_empty(int(request.key), next(calls)):
                raise DoubtfulReplyError(Reply("", "stop", 1, 0))
            return Reply("x", "stop", 1, 0)

    return Chat, calls


def empty(run):
    return {int(key) for key, reply in run.replies.items() if not reply.text}


@pytest.mark.parametrize(("max_workers", "good_calls"), [(1, 0), (1, 20), (100, 0), (16, 20)])
def test_a_long_streak_stops_the_run_and_none_of_it_is_scored(max_workers, good_calls):
    chat, calls = platform(lambda n, call: call >= good_calls and n >= good_calls)
    run = Run(chat, max_workers=max_workers)
    with pytest.raises(RunStoppedError, match=r"sent an empty reply .* None of these is scored"):
        run.ask(questions(100))
    assert (len(run.replies), empty(run)) == (good_calls, set())
    assert len(run.attempts) + len(run.replies) == next(calls)


def test_the_samples_of_a_long_streak_are_asked_anew_when_it_ends():
    chat, calls = platform(lambda n, call: 0 < call <= 9 * 3)
    run = Run(chat, max_workers=1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("emobench_assets.llm.backlog.PROBES", 20)
        run.ask(questions(30))
    assert (len(run.replies), empty(run), len(run.attempts), next(calls)) == (30, set(), 27, 57)


@pytest.mark.parametrize("max_workers", [1, 8])
def test_samples_that_always_get_nothing_are_stored_among_the_rest(max_workers):
    chat, calls = platform(lambda n, call: n < 20)
    run = Run(chat, max_workers=max_workers).ask(questions(200))
    assert (len(run.replies), empty(run), next(calls)) == (200, set(range(20)), 180 + 20 * 3)


@pytest.mark.parametrize(("empty_ones", "is_outage"), [(range(0, 36, 3), False), (range(28, 40), True)])
def test_empty_replies_in_the_last_wave_are_an_outage_only_if_no_later_request_is_answered(
    empty_ones, is_outage
):
    """All forty are in flight at once, and the real replies come last."""
    all_sent, tries = threading.Barrier(40, timeout=30), []

    class Chat(LLMChat):
        def complete(self, request):
            if request.key not in tries:
                all_sent.wait()
            tries.append(request.key)
            if int(request.key) in empty_ones:
                raise DoubtfulReplyError(Reply("", "stop", 1, 0))
            while len(tries) < 40 + 2 * len(empty_ones):
                time.sleep(0.01)
            return Reply("x", "stop", 1, 0)

    run = Run(Chat, max_workers=40)
    with pytest.raises(RunStoppedError, match="None of these is scored") if is_outage else nullcontext():
        run.ask(questions(40))
    assert (len(run.replies), empty(run)) == ((28, set()) if is_outage else (40, set(empty_ones)))


def test_without_retries_empty_replies_are_stored_and_a_streak_still_stops_the_run():
    run = Run(platform(lambda n, call: True)[0], retries=0)
    with pytest.raises(RunStoppedError, match="scored as wrong"):
        run.ask(questions(100))
    assert (len(empty(run)), run.attempts) == (9, [])


def test_an_empty_reply_of_a_users_platform_is_its_reply():
    class Chat(LLMChat):
        def chat(self, messages):
            return [""]

    run = Run(Chat).ask(questions(20))
    assert (len(empty(run)), run.attempts) == (20, [])


def test_a_users_platform_can_say_what_a_failed_attempt_cost():
    class Chat(LLMChat):
        def complete(self, request):
            raise TransientError("cut", billed=Reply("hap", cost=0.5))

    run = Run(Chat, retries=1).ask(questions(1))
    assert [(a.text, a.cost, a.reason) for a in run.attempts] == [("hap", 0.5, "cut")] * 2
    assert run.replies == {}
