"""The setting `system`: a system message with no entry under `prompts`."""

import json
import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

import emobench_assets as emobench
from emobench_assets.study.prompts import prompt_in, render, system_as_sent
from emobench_assets_tests.defs.test_automation import tick
from emobench_assets_tests.study.test_prompts import PANAS, VARIANTS, add, prompts, turns  # noqa: F401
from emobench_assets_tests.support.dagster_ui import execute, instance, materialize
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.user import MODEL

pytestmark = pytest.mark.usefixtures("prompts")
KIND = "You are kind. {{ 7 * 7 }} 50% ../\\input{x}"


def systems(server):
    return [dict(turns(call)).get("system") for call in server.calls]


@given(st.text("{}%#-+\"' a\\\n\r\x0b\x85\u2028"))
def test_the_stored_text_is_the_one_sent_and_is_never_run_as_a_template(text):
    stored = system_as_sent(text)
    assert render(prompt_in({"system": stored})["system"], {}) == stored == system_as_sent(stored)
    assert stored.split() == text.split()


def test_texts_that_are_sent_alike_are_one_variant(lab, server):
    texts = ("A\r\nB\n", "A\nB", "A\rB\n\n", "", " \n")
    assert [lab.ask(datasets=["own"], system=text) for text in texts] == [2, 0, 0, 2, 0]
    stored = sorted(json.loads(text)["system"] for (text,) in lab.sql("SELECT settings FROM evaluations"))
    assert stored == ["", "A\nB"] and systems(server) == ["A\nB", "A\nB", None, None]


@pytest.mark.parametrize(
    ("flags", "calls"),
    [(["--votes", 3, "--temperature", 1], 6), (["--constrained"], 2), (["--robustness"], 10)],
)
def test_it_goes_with_other_flags_and_system_alone_chooses_it(user, server, flags, calls):
    user.configure(models=[entry(server)])
    for _ in range(2):
        user.run("run", "--dataset", "own", "--system", "Be kind.", *flags)
        assert systems(server) == ["Be kind."] * calls
    assert "Wrote 2 " in user.run("export", "f.csv", "--table", "predictions", "--variant", "system").out


def test_compare_shows_the_whole_variant_and_the_text_and_never_widens_a_name(user, lab, server):
    user.configure(models=[entry(server, name) for name in "abc"])
    user.run("run", "--dataset", "own", "--system", "Be kind.")
    ((variant,),) = user.sql("SELECT DISTINCT variant FROM evaluations")
    assert f'Did you mean "{variant}"?' in user.run("compare", "a|text", "b", status=2).err
    two = user.run("compare", "a|system", "b").out
    assert f"A: a (variant {variant})" in two and f'System message of {variant}: "Be kind."' in two
    three = user.run("compare", "a", "b|system", "c", "--format", "markdown").out
    assert f"| b\\|{variant} |" in three and '"Be kind."' in three


def test_it_is_sent_as_written_names_a_variant_and_is_guarded_when_left_out(user, server):
    user.configure(models=[entry(server)])
    user.run("run", "--dataset", "own", "--system", KIND)
    assert systems(server) == [KIND] * 2
    ((variant, settings),) = user.sql("SELECT variant, settings FROM evaluations")
    assert re.fullmatch(r"text,system=[0-9a-f]{8}", variant)
    assert json.loads(settings)["system"] == KIND

    refusal = user.run("run", "--dataset", "own", status=2).err
    offered = next(line for line in refusal.splitlines() if "--system" in line)
    assert "0 new replies" in user.run(*shlex.split(offered)[1:]).err
    assert len(server.calls) == 2


def test_two_texts_that_begin_alike_are_two_variants(user, lab, server):
    texts = [f"You are a kind and patient therapist, who is {age} years old." for age in (30, 60)]
    assert [lab.ask(datasets=["own"], system=text) for text in (*texts, "你很善良", "你很严厉")] == [2] * 4
    assert [count for _, count in lab.sql(VARIANTS)] == [2] * 4


def test_it_shares_a_named_prompts_replies_and_replaces_its_system_message(user, lab, server):
    named = {"kind": {"system": "Be kind."}, "terse": {"system": "Be terse.", "template": "So? {{ prompt }}"}}
    user.configure(models=[entry(server)], prompts=named)
    assert lab.ask(datasets=["own"], prompt="kind") == 2
    assert lab.ask(datasets=["own"], system="Be kind.") == 0
    assert lab.ask(datasets=["own"], prompt="terse", system="Be kind.") == 2
    assert systems(server) == ["Be kind."] * 4 and turns(server.calls[-1])[1][1].startswith("So? ")
    assert [count for _, count in lab.sql(VARIANTS)] == [2] * 3


def test_questionnaires_and_every_rewording_get_it(lab, server):
    assert lab.ask(**PANAS, system="Be kind.") == 2
    assert lab.sql("SELECT DISTINCT variant[:-9] FROM responses") == [("shuffled,system=",)]
    # The two samples, in three more wordings and the one other order of two labels.
    assert lab.ask(datasets=["own"], robustness=True, system="Be kind.") == 2 * 5
    assert set(systems(server)) == {"Be kind."}
    assert lab.ask(**PANAS, system="") == 2 and systems(server)[-1] is None


def test_the_launchpad_takes_it(user, server):
    user.configure(models=[entry(server, "a")])
    user.run("status")
    assert materialize(["replies"], overrides={"system": "Be kind."}).success
    assert systems(server) == ["Be kind."] * 2


def test_a_schedule_sends_it(user, server):
    nightly = {"name": "nightly", "cron": "0 3 * * *", "enabled": True, "datasets": ["own"]}
    user.configure(models=[entry(server, "a", system="Be kind.\n")], schedules=[nightly])
    user.run("status")
    with instance() as opened:
        assert execute(tick(opened, 1), "evaluate") == [True]
    assert systems(server) == ["Be kind."] * 2


def test_a_judge_never_gets_it(user, server):
    user.add_dataset("smile", 1, labels=("They laughed at a pun.",))
    user.configure(models=[entry(server, system="Be kind.")], judge=entry(server, "judge"))
    user.run("run", "--dataset", "smile", status=0)
    assert [call.model for call in server.calls if "Be kind." in json.dumps(call.body)] == [MODEL]
    assert len(server.calls) == 3
    user.configure(judge=entry(server, "judge", system="Be kind."))
    assert "system is only for the entries of `models`" in user.run("run", status=2).err


@pytest.mark.parametrize("text", [KIND, 'Say "cross" to: My train left without me again'])
def test_python_takes_it_and_a_pack_carries_it(user, server, monkeypatch, text):
    user.configure(models=[entry(server)])
    assert emobench.evaluate(MODEL, datasets="own", system=text).new_replies == 2
    stored = user.sql("SELECT variant, settings, answered FROM evaluations")
    user.run("pack", "pack.zip")
    user.run("remove", "--model", MODEL, "--yes")
    user.run("merge", "pack.zip")
    assert user.sql("SELECT variant, settings, answered FROM evaluations") == stored
    assert emobench.evaluate(MODEL, datasets="own", system=text, yes=True).new_replies == 0
