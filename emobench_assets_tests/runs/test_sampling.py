"""--sample, and the order that a cap takes."""

import json
import re
import time
from collections import Counter

import pytest

from emobench_assets.errors import InputError
from emobench_assets_tests.support.lab import PRICE, entry
from emobench_assets_tests.support.servers import QUOTA
from emobench_assets_tests.support.user import answer_anything

REPLY = 0.012


@pytest.fixture(autouse=True)
def _three_models(user, lab, server):
    user.configure(models=[entry(server, name, price=PRICE) for name in "abc"])
    user.add_dataset(size=30)


def asked(server, model):
    return [call.text for call in server.answered if call.model == model]


def test_a_draw_is_the_same_for_every_model_and_the_full_run_buys_the_rest(lab, server):
    assert lab.ask(sample=6) == 18
    assert asked(server, "a") == asked(server, "b") == asked(server, "c")
    assert sorted(Counter(lab.table("predictions").filter(model="a")["expected"]).values()) == [2, 2, 2]
    assert lab.sql("SELECT DISTINCT note FROM metrics") == [("Rests on a sample: 6 of 30 samples.",)]
    assert "Rests on a sample: OSA." in lab.sql("SELECT note FROM leaderboard WHERE model = 'a'")[0][0]
    assert (lab.ask(models=["a"], sample="50%"), lab.ask(models=["a"])) == (9, 15)
    assert lab.sql("SELECT DISTINCT note FROM metrics WHERE model = 'a'") == [(None,)]


def test_another_seed_is_another_draw(lab, server):
    lab.ask(models=["a"], sample=6)
    lab.ask(models=["b"], sample=6, seed=1)
    assert set(asked(server, "a")) != set(asked(server, "b"))


def test_a_draw_of_situations_has_every_emotion_and_all_of_the_control(lab):
    assert lab.ask(models=["a"], edition="starter", questionnaires=["PANAS"], repeat=3, sample=8) == 3 + 8 * 3
    assert lab.sql("SELECT count(DISTINCT emotion) FROM responses") == [(8,)]
    notes = lab.sql("SELECT DISTINCT note FROM comparisons WHERE scope = 'overall'")
    assert notes == [("Rests on a sample: 8 of 16 situations.",)]


def test_a_draw_is_counted_against_the_situations_that_it_chose_from(user, lab):
    flags = {"models": ["a"], "edition": "starter", "questionnaires": ["PANAS"], "repeat": 1}
    lines = [{"emotion": "Anger", "factor_id": "Anger-0", "text": f"Train {n} is late."} for n in range(5)]
    (user.folder / "own.jsonl").write_text("\n".join(map(json.dumps, lines)))
    lab.ask(round="file", sample=3, situation_source="own.jsonl", **flags)
    lab.ask(round="part", sample=1, emotion="Anger", **flags)
    lab.carry_out(round="whole", max_cost=1, emotion="Anger", **flags)
    assert lab.sql("SELECT DISTINCT round, sample_size, sampled_from FROM responses ORDER BY 1") == [
        ("file", 3, 5),
        ("part", 1, 2),
        ("whole", None, None),
    ]


def test_a_limit_and_a_draw_together_are_refused(lab):
    with pytest.raises(InputError, match="one of the two"):
        lab.plan(sample=5, limit=5)


def test_a_cap_leaves_every_model_the_same_draw_of_every_subject(user, lab, server):
    user.add_dataset("MOSEI", size=15)
    stops = lab.carry_out(max_cost=26.5 * REPLY)
    assert stops.keys() == set("abc") and all("budget" in stop for stop in stops.values())
    assert asked(server, "a") == asked(server, "b") == asked(server, "c")
    assert Counter(re.search(r"of (\w+)\.", text)[1] for text in asked(server, "a")) == {
        "MOSI": 6,
        "MOSEI": 3,
    }
    assert lab.ask(sample="20%") == 0
    assert lab.sql("SELECT DISTINCT note FROM metrics WHERE dataset = 'MOSI'") == [
        ("Rests on a sample: 6 of 30 samples.",)
    ]


def test_a_fast_model_is_never_further_ahead_than_its_requests_in_flight(user, lab, server):
    user.configure(models=[entry(server, "a", price=PRICE, max_workers=4), entry(server, "b", price=PRICE)])
    leads = []

    def watch(call):
        if call.model == "a":
            leads.append(sum(own.model == "a" for own in server.calls) - len(asked(server, "b")))
        time.sleep(0.01 * (call.model == "b"))

    server.fault = watch
    assert lab.carry_out(max_cost=1) == {}
    assert len(leads) == 30 and 1 < max(leads) <= 4


@pytest.mark.paced
@pytest.mark.parametrize("workers", [2, None])
def test_models_in_step_end_level_and_pass_the_cap_by_one_request(user, lab, server, workers):
    user.configure(models=[entry(server, name, price=PRICE, max_workers=workers) for name in "abc"])
    server.fault = lambda call: time.sleep(0.06 if call.model == "a" else 0.02)
    lab.carry_out(max_cost=60.5 * REPLY)
    assert sorted(len(asked(server, name)) for name in "abc") == [20, 20, 21] and server.most_in_flight > 2


def test_a_model_that_is_behind_catches_up_before_another_goes_on(lab, server):
    lab.ask(models=["a"], sample=9)
    lab.carry_out(models=["a", "b"], max_cost=(9 + 5.5) * REPLY)
    assert asked(server, "b") == asked(server, "a")[:6] and len(asked(server, "a")) == 9


def test_a_model_that_stops_or_fails_holds_up_no_other_and_no_failure_is_asked_twice(lab, server):
    server.fault = lambda call: QUOTA if call.model == "a" else 400 if "Line 7 " in call.text else None
    assert list(lab.carry_out(max_cost=1)) == ["a"]
    assert [sum(call.model == name for call in server.calls) for name in "bc"] == [30, 30]
    assert len(lab.problems) == 2


def test_a_spent_cap_does_not_hide_what_stopped_a_model(lab, server):
    server.fault = lambda call: QUOTA if call.model == "b" else None
    stops = lab.carry_out(max_cost=5 * REPLY)
    assert ["quota" in stops[name] for name in "abc"] == [False, True, False]


def test_variants_in_step_buy_what_they_share_once(user, lab, server):
    user.configure(models=[entry(server, "a", price=PRICE, votes=votes) for votes in (1, 2)])
    assert lab.carry_out(max_cost=1) == {} and len(server.calls) == 60
    assert lab.sql("SELECT variant, count(*) FROM predictions GROUP BY 1 ORDER BY 1") == [
        ("text", 30),
        ("text,votes=2", 30),
    ]


def test_a_questionnaire_that_is_stopped_early_has_control_and_several_emotions(lab):
    lab.carry_out(models=["a"], edition="starter", questionnaires=["PANAS"], max_cost=41.5 * REPLY)
    assert lab.sql("SELECT count(*) - count(emotion), count(DISTINCT emotion) FROM responses") == [(10, 4)]


def test_the_judge_goes_in_step_too(user, lab, server):
    user.configure(
        models=[entry(server, name, price=PRICE) for name in "ab"], judge=entry(server, "j", price=PRICE)
    )
    server.answer = lambda text: "Rating: 4" if "Rating" in text else answer_anything(text)
    lab.carry_out(edition="starter", datasets=["smile"], max_cost=(6 + 3.5) * REPLY)
    judged = lab.sql("SELECT list(sample_id) FROM judgments WHERE status = 'ok' GROUP BY model")
    assert len(judged) == 2 and judged[0] == judged[1] and len(judged[0][0]) == 1


def test_the_command_stops_with_figures_that_can_be_compared(user, server):
    result = user.run("run", "--max-cost", 17.5 * REPLY, status=1)
    assert result.out.count("Rests on a sample: 6 of 30 samples.") == 3 and result.err.count("budget") == 3
    (row,) = json.loads(user.run("compare", "a", "c", "--format", "json").out)
    assert row["pairs"] == 6 and "Rests on a sample" in row["note"]
    for models, form in [("ac", "latex"), ("ac", "markdown"), ("abc", "markdown"), ("abc", "csv")]:
        assert "Rests on a sample" in user.run("compare", *models, "--format", form).out, form
    assert "Rests on a sample" in user.run("export", "a.json", "--dataset", "MOSI", "--model", "a").err
