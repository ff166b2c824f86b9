import pytest

from emobench_assets.errors import InputError
from emobench_assets.runs.forecast import forecast
from emobench_assets_tests.support.lab import PRICE, entry
from emobench_assets_tests.support.servers import QUOTA, Raw
from emobench_assets_tests.support.user import MODEL, answer_anything
from emobench_assets_tests.support.wire_formats import OpenAI

COUNTS = "SELECT variant, count(*), count_if(status = 'ok') FROM predictions GROUP BY 1 ORDER BY 1"
USAGE = "SELECT variant, calls, round(cost, 3) FROM usage ORDER BY 1"


def cut_off(call, marks=("Line 3 ", "Line 8 "), below=100):
    if any(mark in call.text for mark in marks) and call.body.get("max_tokens", 0) < below:
        body = OpenAI.reply(call.model, "Let me think")
        body["choices"][0]["finish_reason"] = "length"
        return Raw(200, body)
    return None


@pytest.fixture(autouse=True)
def _ten_samples(user, lab, server):
    user.configure(models=[entry(server, price=PRICE)])
    user.add_dataset(size=10)
    server.fault = cut_off


def test_a_higher_limit_buys_only_what_was_truncated_and_copies_the_rest(lab):
    lab.ask(max_tokens=20)
    assert lab.ask(max_tokens=200, redo=["truncated"]) == 2
    assert lab.sql(COUNTS) == [("text,max_tokens=20", 10, 8), ("text,max_tokens=200", 10, 10)]
    assert lab.sql(USAGE) == [("text,max_tokens=20", 10, 0.12), ("text,max_tokens=200", 2, 0.024)]
    assert lab.sql("SELECT second_tries FROM evaluations ORDER BY variant") == [(0,), (2,)]
    notes = lab.sql("SELECT DISTINCT note FROM metrics ORDER BY 1")
    assert notes == [
        ("2 of 10 replies are second tries, asked again only where the model had failed.",),
        (None,),
    ]
    assert ("Second tries (2): OSA.",) in lab.sql("SELECT note FROM leaderboard")
    assert lab.ask(max_tokens=200, redo=["truncated"]) == lab.ask(max_tokens=200) == 0


def test_copies_that_were_cut_off_and_not_asked_again_are_noted(lab):
    lab.ask(max_tokens=20)
    lab.ask(max_tokens=200, redo=["unparsed"])
    notes = "SELECT DISTINCT note FROM metrics WHERE variant = 'text,max_tokens=200'"
    assert lab.sql(notes) == [("2 of 10 replies were cut off at a lower max_tokens, and not asked again.",)]


def test_the_redo_of_a_sample_is_one_too_in_every_table(lab):
    lab.ask(max_tokens=20, sample=9)
    lab.ask(max_tokens=200, redo=["truncated"])
    for table in ("metrics", "label_metrics", "confusion"):
        ((note,),) = lab.sql(f"SELECT DISTINCT note FROM {table} WHERE variant = 'text,max_tokens=200'")
        assert note.startswith("Rests on a sample: 9 of 10 samples.") and "asked again only where" in note


def test_a_redo_plans_no_more_responses_than_the_run_that_it_mends(lab):
    flags = {"edition": "starter", "questionnaires": ["PANAS"]}
    lab.ask(max_tokens=20, sample=4, repeat=2, **flags)
    lab.ask(max_tokens=200, redo=["truncated"], **flags)
    assert lab.sql("SELECT planned, answered FROM evaluations") == [(10, 10), (10, 10)]


def test_a_reply_that_was_cut_off_is_forecast_to_take_the_new_limit(lab):
    lab.ask(max_tokens=20)
    (line,) = forecast(lab.workspace, lab.plan(max_tokens=200, redo=["truncated"]))
    assert (line.calls, line.estimate.output_tokens) == (2, 400)


def test_it_starts_from_the_highest_lower_limit_with_the_same_other_settings(lab, server):
    for flags in (
        {"max_tokens": 10},
        {"max_tokens": 30},
        {"max_tokens": 900},
        {"max_tokens": 50, "top_p": 0.5},
        {},
    ):
        server.answer = lambda text, flags=flags: f"neutral ({flags})"
        lab.ask(**flags)
    lab.ask(max_tokens=200, redo=["truncated"])
    copied = "SELECT DISTINCT reply FROM predictions WHERE variant = 'text,max_tokens=200' AND sent NOT LIKE '%try%'"
    assert lab.sql(copied) == [("neutral ({'max_tokens': 30})",)]


def test_in_one_variant_the_second_try_stands_and_both_are_paid_for(lab, server):
    server.fault, server.answer = lambda call: None, lambda text: "Hmm." if "Line 1 " in text else "neutral"
    lab.ask(limit=5)
    server.answer = lambda text: "positive"
    assert lab.ask(redo=["unparsed", "empty"]) == 1
    assert lab.sql("SELECT reply, count(*) FROM predictions GROUP BY 1 ORDER BY 1") == [
        ("neutral", 4),
        ("positive", 1),
    ]
    assert lab.sql(USAGE) == [("text", 6, 0.072)]
    assert "1 of 5 replies is a second try" in lab.sql("SELECT note FROM metrics")[0][0]


def test_a_redo_that_was_stopped_is_finished_before_anything_gets_a_third_try(lab, server):
    lab.ask(max_tokens=20)
    server.fault = lambda call: QUOTA if "Line 8 " in call.text else cut_off(call)
    assert "quota" in lab.carry_out(max_tokens=50, redo=["truncated"])[MODEL]
    assert lab.sql(COUNTS)[1] == ("text,max_tokens=50", 10, 8)
    server.fault = cut_off
    assert [lab.ask(max_tokens=50, redo=["truncated"]) for _ in range(2)] == [1, 2]


def test_a_second_try_that_fails_is_reported_and_leaves_the_first_reply(lab, server):
    lab.ask()
    server.fault = lambda call: 400
    lab.ask(redo=["truncated"])
    assert "2 of 10 ended in error" in lab.problems[0] and lab.sql(COUNTS) == [("text", 10, 8)]


def test_our_own_failures_can_be_named_and_are_no_second_tries(lab, server):
    server.fault = lambda call: 400 if "Line 1 " in call.text else cut_off(call)
    lab.ask(limit=5)
    server.fault = lambda call: None
    assert lab.ask(redo=["error"]) == 1
    assert lab.sql("SELECT answered, second_tries FROM evaluations") == [(5, 0)]


def test_what_the_second_reader_has_read_is_not_unparsed(user, lab, server):
    user.configure(models=[entry(server)], reader=entry(server, "reader"))
    server.fault = lambda call: None
    server.answer = lambda text: (
        ("{'label': 'neutral'}" if "Meh" in text else "none")
        if "<reply>" in text
        else "Meh."
        if "Line 0" in text
        else "Hm."
    )
    lab.ask(limit=3)
    assert lab.ask(redo=["unparsed"], reader=False) == 2


def test_votes_and_questionnaires_are_redone_reply_by_reply(lab, server):
    server.fault = lambda call: cut_off(call) if call.attempt == 2 else None
    lab.ask(votes=3, max_tokens=20)
    assert lab.ask(votes=3, max_tokens=200, redo=["truncated"]) == 2
    assert any(
        "2 of 30 replies are second tries" in (note or "") for (note,) in lab.sql("SELECT note FROM metrics")
    )
    flags, before = {"edition": "starter", "questionnaires": ["PANAS"], "repeat": 2}, len(server.calls)
    server.answer = lambda text: (
        "I cannot." if len(server.calls) - before in (1, 9, 20) else answer_anything(text)
    )
    lab.ask(**flags)
    assert lab.ask(**flags, redo=["refused"]) == 3
    assert all("3 of 34 replies are second" in note for (note,) in lab.sql("SELECT note FROM comparisons"))


@pytest.mark.parametrize(
    ("flags", "words"), [({"redo": ["ok"]}, "no status"), ({"redo": ["truncate"]}, '"truncated"')]
)
def test_other_statuses_are_refused(lab, flags, words):
    with pytest.raises(InputError, match=words):
        lab.plan(**flags)


def test_the_command_says_so_everywhere_and_the_copies_outlive_their_variant(user, lab, server):
    lab.ask(max_tokens=20, round="old")
    lab.ask(max_tokens=200, round="old", redo=["truncated"])
    lab.ask(max_tokens=20, round="new")
    flags = ("run", "--max-tokens", 200, "--redo", "TRUNCATED")
    assert "\n2 calls to make" in user.run(*flags, "--dry-run").out
    result = user.run(*flags)
    assert (
        "2 of 10 replies are second tries" in result.out
        and "2 new replies for $0.0240; 8 reused" in result.err
    )
    assert "again as" not in result.err
    assert all(
        "second tries" in note for (note,) in user.sql("SELECT note FROM drift WHERE variant LIKE '%200'")
    )
    user.run("remove", "--model", MODEL, "--variant", "text,max_tokens=20", "--yes")
    assert user.sql(COUNTS) == [("text,max_tokens=200", 20, 20)]
    user.run("report")
    assert "second tries" in (user.home / "report.html").read_text()
