"""Never pay twice: every test here counts a server's calls."""

import shutil

import pytest

from emobench_assets.llm.base import RunStoppedError
from emobench_assets.media.synthetic import write_clip
from emobench_assets.results.usage import spending
from emobench_assets.runs.worklists import bought_in, reused_in
from emobench_assets_tests.support.servers import RESET, STALL, Error, ModelServer
from emobench_assets_tests.support.user import answer_anything


def test_a_worklist_tells_what_is_stored_pending_and_bought(user, lab):
    user.add_dataset(size=6)
    assert lab.ask(limit=2) == 2
    first_run = lab.run
    lab.server.fault = lambda call: 400 if "Line 5" in call.text else None
    assert lab.ask(max_workers=3) == 4
    (own,) = lab.lists
    tally, bought = own.tally(lab.run), spending(bought_in([own], lab.run))
    assert (tally.total, tally.answered, bought.calls, reused_in([own], lab.run)) == (6, 5, 3, 2)
    assert [question.item for question in own.pending.values()] == [f.item for f in tally.failures] == ["5"]
    assert [reply.item for reply in own.bought_by(first_run)] == ["0", "1"]
    assert own.problems(first_run) == []


def test_raising_repeat_asks_only_for_the_new_responses(lab):
    panas = {"questionnaires": ["panas"], "edition": "starter", "limit": 3}
    assert lab.ask(**panas, repeat=2) == 2 * (3 + 1)
    assert lab.ask(**panas, repeat=3) == 3 + 1
    assert len({call.text for call in lab.server.calls}) == 12
    assert lab.sql("SELECT DISTINCT control_n, target_n FROM comparisons WHERE scope = 'overall'") == [(3, 9)]


def test_a_changed_prompt_or_setting_is_asked_anew_and_the_old_one_is_not(user, lab):
    variants = "SELECT variant, count(*) FROM predictions GROUP BY 1 ORDER BY 1"
    user.add_dataset(size=3)
    assert lab.ask() == 3
    assert lab.ask(temperature=0.5) == 3
    user.add_dataset(size=3, says="Other line")
    assert lab.ask(limit=1) == 1
    assert lab.sql(variants) == [("text", 1)]
    user.add_dataset(size=3)
    assert lab.ask() == 0
    assert lab.sql(variants) == [("text", 3), ("text,temperature=0.5", 3)]
    assert lab.sql("SELECT sum(calls) FROM usage") == [(7,)]


def test_a_changed_clip_is_asked_anew_and_a_broken_one_costs_nothing(user, lab):
    video = {"modalities": ["video"], "frames": 2}
    user.add_dataset(size=3)
    clips = user.write_clips(2)
    write_clip(clips[0], color=(200, 0, 0))
    clips[1].write_bytes(b"")
    original = clips[0].read_bytes()
    assert lab.ask(**video) == 1
    assert len(lab.server.calls[0].pictures) == 2
    assert "2 of 3 ended in media_error" in lab.problems[0]
    assert lab.table("predictions")["status"].to_list() == ["ok", "media_error", "media_error"]
    user.write_clips(3)
    assert lab.ask(**video) == 3
    clips[0].write_bytes(original)
    assert lab.ask(**video) == 0
    shutil.rmtree(user.folder / "bench")
    assert (lab.ask(**video), lab.problems) == (0, [])
    assert lab.ask() == 3
    assert lab.sql("SELECT variant, base_variant, pairs FROM ablations WHERE measure = 'accuracy'") == [
        ("text+video,frames=2", "text", 3)
    ]


def test_the_same_data_in_another_edition_or_at_another_address_is_not_bought_again(user, lab):
    user.add_dataset(size=3)
    lab.ask()
    user.add_dataset(size=3, edition="official")
    with ModelServer(answer_anything) as moved:
        lab.ask(base_url=moved.url, yes=True)
        assert moved.calls == []
    assert lab.sql("SELECT edition, count(*) FROM predictions GROUP BY 1 ORDER BY 1") == [
        ("custom", 3),
        ("official", 3),
    ]


def test_one_name_on_two_platforms_is_never_pooled(user, lab, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789")
    user.add_dataset(size=2)
    lab.ask()
    assert lab.ask(platform="openai", base_url=lab.server.url) == 2
    assert lab.sql("SELECT DISTINCT variant FROM metrics ORDER BY 1") == [
        ("text",),
        ("text,platform=openai",),
    ]


def test_our_failures_lower_coverage_and_are_asked_again_but_a_models_are_not(user, lab, server):
    user.add_dataset(size=4)
    server.answer = lambda text: "No idea." if "Line 3" in text else "neutral"
    server.fault = lambda call: 500 if "Line 1" in call.text else None
    lab.ask(retries=0)
    assert "1 of 4 ended in error" in lab.problems[0]
    figures = dict(lab.sql("SELECT metric, value FROM metrics"))
    assert [figures[name] for name in ("accuracy", "accuracy_answered", "coverage")] == pytest.approx(
        [1 / 3, 1 / 2, 3 / 4]
    )
    server.fault = lambda call: None
    assert (lab.ask(), lab.problems) == (1, [])


def test_with_many_first_attempts_failing_every_sample_is_answered_once(user, lab, server):
    user.add_dataset(size=50)
    faults = [Error(429, headers={"Retry-After": "0"}), 500, 503, RESET, STALL]

    def fault(call):
        number = int(call.text.split()[1])
        return faults[number // 10] if call.attempt == 1 and number % 10 < 3 else None

    server.fault = fault
    lab.ask(max_workers=8, timeout=2)
    assert lab.sql("SELECT count(*) FROM predictions WHERE status = 'ok'") == [(50,)]
    assert (len(server.answered), len(server.calls)) == (50, 65)


def test_a_run_refused_at_its_first_request_leaves_nothing(user, lab, server):
    user.add_dataset(size=3)
    server.models = ["another"]
    with pytest.raises(RunStoppedError):
        lab.ask()
    assert (len(server.calls), lab.journal.models()) == (1, [])
