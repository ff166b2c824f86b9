"""Batches from the first request to the tables, with each provider's SDK against the loopback server."""

import json
import os
import shutil
import signal
from collections import Counter
from types import SimpleNamespace

import dagster as dg
import pytest

from emobench_assets import evaluate
from emobench_assets.defs.jobs import collect_ended_batches
from emobench_assets.errors import InputError
from emobench_assets.llm import throttle
from emobench_assets.llm.hosted.openai_api import OpenAIBatches
from emobench_assets.llm.registry import KEY_VARIABLES
from emobench_assets.runs import batches, execute
from emobench_assets.runs.batches import cancel
from emobench_assets.runs.forecast import forecast
from emobench_assets.sharing.renaming import rename_model
from emobench_assets.store.open_batches import all_open_batches
from emobench_assets.workspace import Workspace
from emobench_assets_tests.support.batch_servers import CUT
from emobench_assets_tests.support.lab import PRICE
from emobench_assets_tests.support.servers import QUOTA, RESET, Error, Raw
from emobench_assets_tests.support.user import answer_anything
from emobench_assets_tests.support.wire_formats import OpenAI

KEY = "sk-batch-0123456789abcdef"
SHARES = {"openai": 0.5, "anthropic": 0.5, "gemini": 0.5, "deepinfra": 0.8}
REPLY = 0.012
everywhere = pytest.mark.parametrize("platform", SHARES)


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def _quickly(monkeypatch):
    monkeypatch.setattr(execute, "FIRST_POLL_SECONDS", 0.001)
    monkeypatch.setattr(batches, "SECONDS_TO_APPEAR", 0)
    monkeypatch.setattr(throttle, "FIRST_DELAY", 0.001)
    for variables in KEY_VARIABLES.values():
        monkeypatch.setenv(variables[0], KEY)


@pytest.fixture
def at(user, lab, server):
    def entry(platform, name, **more):
        return {
            "name": name,
            "platform": platform,
            "base_url": server.base_url(platform),
            "price": PRICE,
            **more,
        }

    def configure(platform="openai", models="m", judge=False, **more):
        more = {"modalities": ["text"], **more}
        listed = [entry(platform, name, **more) for name in models]
        user.configure(models=listed, judge=entry(platform, "judge") if judge else None)

    user.add_dataset(size=9)
    configure()
    return configure


def times_paid(server):
    return Counter(Counter((call.model, call.text) for call in server.answered).values())


def answered(lab):
    return lab.sql("SELECT count(*) FROM predictions WHERE status = 'ok'")[0][0]


@everywhere
def test_both_benchmarks_and_the_judge_complete_through_failures_and_an_expiry(at, lab, server, platform):
    at(platform, judge=True, modalities=["text", "video"], frames=2)
    server.answer = lambda text: "Rating: 4" if "Rating: N" in text else answer_anything(text)
    server.batches.endings = ["expired", "completed", "failed"]
    server.fault = lambda call: (
        500 if call.batch and len(server.calls) % 7 == 0 and call.attempt == 1 else None
    )
    flags = {
        "edition": "starter",
        "datasets": ["MOSI", "MC-EIU", "smile"],
        "questionnaires": ["PANAS"],
        "repeat": 1,
    }
    assert lab.carry_out(batch=True, **flags) == {} and lab.problems == []
    assert lab.sql("SELECT count(*) FROM evaluations WHERE answered = planned") == [(4,)]
    assert lab.sql("SELECT count(*) FROM judgments WHERE total = 8") == [(3,)]
    # One more call shows that this server gives every request one count, and not too few for the clips.
    assert len(server.answered) == 9 + 17 + 6 + 1 and len(server.batches.billed) == 9 + 17 + 6 - 2
    assert sum(bool(call.pictures or call.videos) for call in server.batches.billed) == 8
    cost = pytest.approx(REPLY * (3 + 30 * SHARES[platform]))
    assert lab.sql("SELECT sum(calls), sum(batch_calls), sum(cost) FROM usage") == [(32, 30, cost)]
    assert (server.batches.inputs, all_open_batches(lab.journal)) == ([], [])
    assert not any(KEY.encode() in path.read_bytes() for path in lab.home.root.rglob("*.json*"))


def test_batched_and_ordinary_replies_fill_one_evaluation_each_at_its_own_sample(at, lab, server):
    server.answer = lambda text: f"neutral, says {text.split(' of ')[0].strip()}"
    lab.ask(limit=3)
    lab.carry_out(batch=True, limit=7)
    assert (len(server.calls), len(server.batches.billed), lab.ask()) == (7, 4, 2)
    rows = lab.sql("SELECT variant, sample_id, reply FROM predictions")
    assert rows == [("text", str(n), f"neutral, says Line {n}") for n in range(9)]


def test_a_listed_price_is_halved(user, lab, server, at):
    user.configure(
        models=[{"name": "gpt-4o-mini", "platform": "openai", "base_url": server.url, "batch": True}]
    )
    lab.carry_out(modalities=["text"])
    # OpenAI's list: $0.15 a million tokens in and $0.60 out.
    assert lab.sql("SELECT cost FROM usage") == [
        (pytest.approx((100 * 0.15 + 10 * 0.6) / 1e6 * (1 + 8 / 2)),)
    ]


def test_a_setting_that_the_model_rejects_is_found_by_one_ordinary_call(at, lab, server):
    server.reasoning = True
    assert lab.carry_out(batch=True, max_tokens=50) == {} and answered(lab) == 9
    assert {("temperature" in c.body, c.body["max_completion_tokens"]) for c in server.batches.billed} == {
        (False, 50)
    }


def test_a_subject_is_split_at_the_providers_limits(at, lab, server, monkeypatch):
    monkeypatch.setattr(OpenAIBatches, "most_requests", 3)
    lab.carry_out(batch=True)
    monkeypatch.setattr(OpenAIBatches, "most_bytes", 500)
    server.batches.most_requests, server.batches.most_bytes = 3, 500
    lab.carry_out(batch=True, round="second")
    assert [len(batch.requests) for batch in server.batches.all] == [3, 3, 2] + [2] * 4 and answered(
        lab
    ) == 18


def test_an_open_batch_is_neither_submitted_again_nor_bought_by_an_ordinary_run(at, lab, server):
    server.batches.hold = True
    for _ in range(2):
        assert lab.carry_out(batch=True, no_wait=True, limit=6) == {}
    assert [(line.calls, line.in_batches) for line in forecast(lab.workspace, lab.plan())] == [(3, 5)]
    assert lab.carry_out() == {} and (len(server.batches.all), len(server.calls), answered(lab)) == (1, 4, 4)
    server.batches.release()
    lab.carry_out()
    assert (times_paid(server), answered(lab)) == ({1: 9}, 9)


def test_every_model_is_submitted_before_any_is_waited_for(at, lab, server):
    at(models="ab")
    server.batches.hold = True
    server.batches.hook = lambda moment, _: server.batches.release() if moment == "before poll" else None
    lab.carry_out(batch=True)
    assert [bool(call.batch) for call in server.calls] == [False] * 2 + [True] * 16 and answered(lab) == 18


def test_a_line_that_is_rejected_is_reported_and_asked_by_the_next_run(at, lab, server):
    server.fault = lambda call: Error(400, f"Bad input for {KEY}.") if "Line 4" in call.text else None
    lab.carry_out(batch=True)
    assert "1 of 9 ended in error" in lab.problems[0] and KEY not in lab.problems[0]
    server.fault = lambda call: None
    lab.carry_out(batch=True)
    assert ([len(batch.requests) for batch in server.batches.all], answered(lab)) == ([8, 1], 9)


def test_a_batch_that_keeps_failing_is_submitted_three_times(at, lab, server):
    server.batches.endings = ["failed"] * 9
    lab.carry_out(batch=True)
    assert len(server.batches.all) == 3 and "8 of 9 ended in error" in lab.problems[0]


def test_a_doubtful_reply_is_believed_at_its_third_coming(at, lab, server):
    nothing = OpenAI.reply("m", None)
    server.fault = lambda call: Raw(200, nothing) if "Line 4" in call.text else None
    lab.carry_out(batch=True)
    assert lab.sql("SELECT status FROM predictions WHERE sample_id = '4'") == [("empty",)]
    assert lab.sql("SELECT calls, failed_calls FROM usage") == [(9, 2)]


def test_a_form_that_a_batch_ignores_is_noted(at, lab):
    lab.carry_out(batch=True, constrained=True)
    assert "did not hold 9 of 9 replies to the form" in lab.sql("SELECT note FROM metrics")[0][0]


def test_a_redo_goes_in_a_batch_and_is_collected_without_a_third_try(at, lab, server):
    server.answer = lambda text: "Hmm." if "Line 4" in text else "neutral"
    lab.ask()
    server.batches.hold = True
    lab.carry_out(batch=True, no_wait=True, redo=["unparsed"])
    server.batches.release()
    lab.carry_out(batch=True, no_wait=True, redo=["unparsed"])
    assert (len(server.batches.all), lab.sql("SELECT second_tries FROM evaluations")) == (1, [(1,)])


@everywhere
@pytest.mark.parametrize(
    ("moment", "fault"),
    [("before create", 500), ("after create", RESET), ("before poll", 503), ("after results", CUT)],
)
def test_a_lost_answer_buys_nothing_twice(at, lab, server, platform, moment, fault):
    at(platform)
    faults = [fault]
    server.batches.hook = lambda now, _: faults.pop() if now == moment and faults else None
    assert lab.carry_out(batch=True) == {}
    assert (faults, len(server.batches.all), times_paid(server), answered(lab)) == ([], 1, {1: 9}, 9)


@pytest.mark.parametrize("platform", ["openai", "anthropic", "gemini"])
def test_a_stop_before_any_write_to_the_journal_buys_nothing_twice(at, lab, server, platform, monkeypatch):
    at(platform)
    append = batches.JournalWriter.append
    # The plan, the intent, the batch's id, three replies and its end.
    for stop_at in range(7):
        lab.ask(round=f"r{stop_at}", limit=1)
        left, before = iter(range(stop_at + 1)), len(server.answered)

        def dying(*arguments, left=left, stop_at=stop_at):
            if next(left, stop_at) == stop_at:
                raise Killed
            append(*arguments)

        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(batches.JournalWriter, "append", dying)
            lab.carry_out(batch=True, round=f"r{stop_at}", limit=4)
        assert lab.carry_out(batch=True, round=f"r{stop_at}", limit=4) == {}
        assert (len(server.answered) - before, all_open_batches(lab.journal)) == (3, [])
    assert lab.sql("SELECT sum(calls), sum(failed_calls) FROM usage") == [(28, 0)]


@pytest.mark.slow
def test_a_process_that_is_killed_at_each_step_in_turn_buys_nothing_twice(at, user, server):
    at("anthropic")
    for moment in ("before create", "after create", "after results"):
        process = user.start("run", "--batch")

        def kill(now, _, moment=moment, process=process):
            if now != moment:
                return None
            os.kill(process.pid, signal.SIGKILL)
            return RESET

        server.batches.hook = kill
        assert process.wait(120) == -signal.SIGKILL, process.stdout.read()
    server.batches.hook = lambda *_: None
    user.run("run", "--batch")
    assert (len(server.batches.all), times_paid(server)) == (1, {1: 9})
    assert user.sql("SELECT answered FROM evaluations") == [(9,)]


def unconfirmed(lab, server, monkeypatch, **flags):
    """A run is stopped when the provider has created its batch, and has not yet said so."""
    server.batches.hold = True

    def stop(*_):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr("emobench_assets.runs.submitting.note_id", stop)
        lab.carry_out(batch=True, **flags)


def test_where_anthropic_leaves_a_batch_in_doubt_it_stops_until_the_results_show(
    at, user, lab, server, monkeypatch
):
    at("anthropic")
    unconfirmed(lab, server, monkeypatch)
    server.batches.add_foreign("anthropic", 8)
    assert "Nothing is submitted again" in lab.carry_out(batch=True)["m"]
    assert lab.carry_out() == {} and "With --yes" in user.run("run", "--cancel-batches", status=1).err
    assert len(server.batches.open) == 2
    server.batches.release()
    assert lab.carry_out(batch=True) == {} and (len(server.batches.all), times_paid(server)) == (2, {1: 9})


def test_a_batch_in_doubt_can_be_given_up_and_is_not_cancelled(at, user, lab, server, monkeypatch):
    at("anthropic")
    unconfirmed(lab, server, monkeypatch)
    assert "Gave up" in user.run("run", "--cancel-batches", "--yes").err
    assert (len(server.batches.open), lab.ask()) == (1, 8)


def test_a_spent_quota_stops_the_run_and_leaves_nothing_open(at, lab, server):
    server.batches.hook = lambda moment, _: QUOTA if moment == "before create" else None
    assert "quota" in lab.carry_out(batch=True)["m"]
    assert (all_open_batches(lab.journal), server.batches.inputs) == ([], [])


def test_a_provider_that_stays_away_ends_the_wait_and_the_batch_stays_open(at, lab, server):
    server.batches.hook = lambda moment, _: 503 if moment == "before poll" else None
    assert "It stays open" in lab.carry_out(batch=True, retries=2)["m"]
    assert len(all_open_batches(lab.journal)) == 1


def test_what_is_cancelled_under_a_waiting_run_is_not_submitted_again_by_it(at, lab, server):
    server.batches.hold = True
    server.batches.hook = lambda now, _: server.batches.release("cancelled") if now == "before poll" else None
    lab.carry_out(batch=True)
    assert len(server.batches.all) == 1 and "4 of 9 ended in error" in lab.problems[0]


def while_waiting(monkeypatch, *steps):
    """One step in place of each sleep, and the last in place of all further ones."""
    left = list(steps)
    sleep = lambda _: (left.pop(0) if len(left) > 1 else left[0])()  # noqa: E731
    monkeypatch.setattr(execute, "time", SimpleNamespace(sleep=sleep))


def test_a_run_that_waits_for_anothers_batches_stops_when_they_are_cancelled(at, lab, server, monkeypatch):
    at(models="ab")
    server.batches.hold = True
    lab.carry_out(batch=True, no_wait=True)
    while_waiting(
        monkeypatch, lambda: [cancel(lab.journal, own, "c") for own in all_open_batches(lab.journal)]
    )
    stops = lab.carry_out(batch=True)
    assert ["a batch was cancelled" in stops[name] for name in "ab"] == [True, True]
    assert len(server.batches.all) == 2 and all_open_batches(lab.journal) == []


def test_a_batch_is_not_given_up_for_want_of_a_key(at, user, lab, server, monkeypatch):
    server.batches.hold = True
    lab.carry_out(batch=True, no_wait=True)
    monkeypatch.delenv("OPENAI_API_KEY")
    assert "stays open" in user.run("run", "--cancel-batches", "--yes", status=1).err
    assert len(all_open_batches(lab.journal)) == 1


def test_the_retries_end_though_the_sensor_collects_first(at, lab, server, monkeypatch):
    server.batches.endings = ["failed"] * 9
    context = dg.build_op_context({"home": lab.home})
    while_waiting(monkeypatch, lambda: collect_ended_batches(context))
    lab.carry_out(batch=True)
    assert len(server.batches.all) == 3 and "8 of 9 ended in error" in lab.problems[0]


@pytest.mark.parametrize(
    "take", [lambda lab: rename_model(Workspace(lab.home), "a", "ours"), lambda lab: lab.journal.remove("a")]
)
def test_a_model_that_is_renamed_or_removed_beside_a_waiting_run_is_not_bought_again(
    at, lab, server, monkeypatch, take
):
    at(models="ab")
    server.batches.hold = True
    steps = lambda: server.batches.end(server.batches.all[0]), lambda: take(lab), server.batches.release
    while_waiting(monkeypatch, *steps)
    assert list(lab.carry_out(batch=True)) == ["a"] and times_paid(server) == {1: 18}


def test_a_merge_waits_for_an_open_batch_on_the_same_subject(at, user, lab, server):
    lab.ask(limit=1)
    shutil.copytree(lab.home.root, user.folder / "ours")
    lab.ask()
    lab.home.root.rename(user.folder / "theirs")
    (user.folder / "ours").rename(lab.home.root)
    lab.carry_out(batch=True, no_wait=True)
    assert "has an open batch" in user.run("merge", "theirs", status=1).err and answered(lab) == 1


def test_a_cap_is_kept_by_estimate_for_all_models_alike_and_while_it_is_collected(at, lab, server):
    at(models="ab")
    server.batches.hold, flags = (
        True,
        {"batch": True, "no_wait": True, "max_cost": 2 * REPLY + 7.5 * REPLY / 2},
    )
    assert lab.carry_out(**flags) == lab.carry_out(**flags) == {}
    assert [len(batch.requests) for batch in server.batches.all] == [3, 3]
    server.batches.release()
    stops = lab.carry_out(**flags)
    assert stops.keys() == {"a", "b"} and "budget" in stops["b"] and len(server.batches.all) == 2
    assert lab.ask(sample=4) == 0


def test_capped_batches_can_be_collected_without_buying_the_rest(at, user, lab, server):
    lab.carry_out(batch=True, no_wait=True, max_cost=2.6 * REPLY)
    printed = user.run("run", "--collect-batches").out
    assert "1 of 1 batches are collected" in printed and "Rests on a sample: 4 of 9" in printed
    assert "budget" in lab.carry_out(batch=True, max_cost=2.6 * REPLY)["m"] and times_paid(server) == {1: 4}


def test_a_cap_that_the_estimate_left_unspent_is_used_by_a_further_batch(at, lab, server):
    dear = OpenAI.reply("m", "neutral")
    dear["usage"] = {"prompt_tokens": 400, "completion_tokens": 40}
    server.fault = lambda call: None if call.batch else Raw(200, dear)
    assert "budget" in lab.carry_out(batch=True, max_cost=4 * REPLY + 0.05)["m"]
    assert len(server.batches.all) > 1 and lab.sql("SELECT cost FROM usage")[0][0] <= 4 * REPLY + 0.05


def test_a_platform_without_batches_is_refused_and_such_a_judge_is_asked_as_usual(
    at, user, lab, server, caplog
):
    with pytest.raises(InputError, match="openkey has no batch API"):
        lab.plan(batch=True, platform="openkey", base_url=server.url)
    model = {"name": "m", "platform": "openai", "base_url": server.url}
    user.configure(models=[model], judge={"name": "j", "platform": "openkey", "base_url": server.url})
    plan = lab.plan(batch=True, edition="starter", datasets=["smile"])
    assert [task.spec.batch for task in plan.with_reviewers] == [
        True,
        False,
    ] and "ordinary calls" in caplog.text


def test_the_commands_submit_show_cancel_and_complete(at, user, server):
    server.batches.hold = True
    assert "with --batch" in user.run("run", "--dry-run").out
    assert "8 requests are waiting in open batches" in user.run("run", "--batch", "--no-wait").err
    assert server.batches.all[0].id in user.run("status").out
    assert [row["state"] for row in json.loads(user.run("status", "--format", "json").out)] == ["in batch"]
    assert "No batch is open" in user.run("run", "--cancel-batches", "--questionnaire", "PANAS").out
    assert "1 of 1 batches are closed" in user.run("run", "--cancel-batches").out
    assert user.sql("SELECT answered, failed FROM evaluations") == [(5, 0)]
    result = evaluate("m", batch=True, no_wait=True)
    assert (result.in_batches, result.new_replies) == (4, 0)
    server.batches.release()
    assert "4 new replies for $0.0240; 5 reused" in user.run("run", "--batch", "--no-wait").err
    assert times_paid(server) == {1: 9} and "Open batches" not in user.run("status").out
