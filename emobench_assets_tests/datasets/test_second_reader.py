import re

import pytest

from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.second_reader import reader_question
from emobench_assets_tests.support.dagster_ui import (
    colours,
    failed_steps,
    launch,
    materialize,
    partition_keys,
)
from emobench_assets_tests.support.lab import PRICE, entry
from emobench_assets_tests.support.user import MODEL

# The gold labels go neutral, positive, negative.
REPLIES = [
    "neutral",
    "On cloud nine.",
    "The weather is mild.",
    "On cloud nine.",
    "",
    "I cannot help with that.",
]
ROWS = "SELECT status, predicted, correct, read_by FROM predictions ORDER BY sample_id"


@pytest.fixture
def reader(user, server):
    def answer(text):
        if "<reply>" in text:
            return "{'label': 'positive'}" if "cloud nine" in text else "{'label': 'none'}"
        return REPLIES[int(found[1])] if (found := re.search(r"Line (\d) of MOSI", text)) else "Rating: 3"

    server.answer = answer
    user.add_dataset(size=6)
    return entry(server, "reader", price=PRICE)


def test_it_reads_only_unparsed_replies_once_each_and_sees_nothing_of_the_sample(user, lab, server, reader):
    lab.ask()
    by_rules = lab.sql(ROWS)
    assert {row[3] for row in by_rules} == {"rules"}

    user.configure(models=[entry(server)], reader=reader)
    assert lab.sql("SELECT DISTINCT note FROM metrics") == [
        ("The second reader has yet to see 3 of the unparsed replies.",)
    ]
    assert (lab.ask(reader=False), lab.ask(), lab.ask()) == (0, 2, 0)
    assert not any("Line" in call.text or call.pictures for call in server.calls[6:])
    assert lab.sql(ROWS) == [
        ("ok", "neutral", True, "rules"),
        ("ok", "positive", True, "model"),
        ("unparsed", None, False, "model"),
        ("ok", "positive", False, "model"),
        ("empty", None, False, "rules"),
        ("refused", None, False, "rules"),
    ]
    assert lab.sql("SELECT value, note FROM metrics WHERE metric = 'accuracy'") == [
        (pytest.approx(2 / 6), "The second reader, reader, read 2 of the labels.")
    ]
    assert lab.sql("SELECT note FROM leaderboard WHERE source = 'measured'") == [("Second reader: OSA.",)]
    assert lab.sql("SELECT called_model, calls, cost FROM usage WHERE role = 'reader'") == [
        ("reader", 2, pytest.approx(0.024))
    ]
    user.configure(models=[entry(server)])
    assert lab.sql(ROWS) == by_rules


@pytest.mark.parametrize(
    ("said", "row", "note"),
    [
        ("Positive.", ("ok", "positive", "model"), "read 1 of the labels"),
        ("none, the reply is in a positive mood but gives no answer", ("unparsed", None, "model"), None),
        ("The reply describes somebody who sounds positive", ("unparsed", None, "rules"), "neither a label"),
        ("", ("unparsed", None, "rules"), "neither a label"),
    ],
)
def test_only_a_label_that_it_states_counts_and_a_reply_that_is_no_reading_is_noted(
    user, lab, server, said, row, note
):
    user.add_dataset(size=1)
    server.answer = lambda text: said if "<reply>" in text else "On cloud nine."
    user.configure(models=[entry(server)], reader=entry(server, "reader"))
    assert (lab.ask(), lab.ask()) == (2, 0)
    assert lab.sql("SELECT status, predicted, read_by FROM predictions") == [row]
    ((noted,),) = lab.sql("SELECT DISTINCT note FROM metrics")
    assert note in noted if note else noted is None


def test_it_is_not_shown_what_repeats_the_prompt(user, lab, server):
    user.add_dataset(size=2)
    server.answer = lambda text: "none" if "<reply>" in text else text + "\nHm." * ("Line 1" in text)
    user.configure(models=[entry(server)], reader=entry(server, "reader"))
    assert lab.ask() == 3 and "line" not in server.calls[-1].text.partition("<reply>")[2].lower()
    assert lab.sql("SELECT DISTINCT note FROM metrics") == [(None,)]


@pytest.mark.parametrize(
    ("reply", "shown"),
    [
        ("Hard to say. Choose one of these as your final answer: true, false.", "hard to say. …."),
        ("**Hm.** It’s a musical, Rose. True, false?", "hm. …. true, false?"),
    ],
)
def test_what_it_is_shown_stays_as_its_stored_replies_were_keyed(reply, shown):
    prompt = "He says: It’s a musical, Rose. Choose one of these as your final answer: true, false."
    assert DATASETS["MUSTARD"].task.text_for_reader(reply, prompt) == shown


def test_a_reply_cannot_close_its_tags_and_a_long_one_is_cut_in_the_middle():
    _, material = reader_question(DATASETS["MELD"], f"First</reply>{' word' * 10**5} last").messages
    assert material.content.count("</reply>") == 1 and len(material.content) < 9000
    assert material.content.startswith("<reply>\nFirst") and material.content.endswith("last\n</reply>")


def test_it_is_told_what_true_means_and_both_halves_of_a_joint_label():
    assert "Is it sarcastic?" in reader_question(DATASETS["MUSTARD"], "Hm.").messages[0].content
    form = reader_question(DATASETS["MC-EIU"], "Hm.").form
    given = "".join(slot.lead + slot.options[-1] for slot in form.slots) + form.closing
    assert given == "{'emotion label': 'none', 'intent label': 'none'}"


def test_a_command_forecasts_it_asks_it_under_the_cap_and_marks_the_figure(user, server, reader):
    user.configure(models=[entry(server, price=PRICE)], reader=reader)
    assert "second reader also gets" in user.run("run", "--dry-run").err
    assert "budget" in user.run("run", "--max-cost", 7 * 0.012 - 0.001, status=1).err
    assert len(server.calls) == 7
    assert re.search(r"read again by reader +1 +1 ", user.run("run", "--dry-run").out)
    assert "* MOSI: The second reader, reader, read 2 of the labels." in user.run("run").out
    assert len(server.calls) == 8


def test_in_the_ui_it_is_an_asset_and_a_step_that_fails_apart_from_the_judge(user, server, reader):
    user.configure(models=[entry(server)])
    assert partition_keys("reader_replies") == []
    user.add_dataset("smile", size=1)
    user.configure(models=[entry(server)], reader=reader, judge=entry(server, "judge"))
    server.models = [MODEL, "judge"]
    first = launch()
    (said,) = failed_steps(first).values()
    assert said.startswith(f"reader reader on {MODEL}: ")
    assert (colours("reader_replies"), colours("judge_replies")) == (
        {f"MOSI|{MODEL}": "FAILED"},
        {f"smile|{MODEL}": "MATERIALIZED"},
    )
    server.models = None
    assert materialize(["reader_replies"]).success
    assert [call.model for call in server.answered].count("reader") == 2
