"""The setting `system`: a system message with no entry under `prompts`."""

import json
import re
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

import emobench_assets as emobench
from emobench_assets.study.prompts import prompt_in, render
from emobench_assets_tests.study.test_prompts import PANAS, VARIANTS, add, prompts, turns  # noqa: F401
from emobench_assets_tests.support.dagster_ui import materialize
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.user import MODEL

pytestmark = pytest.mark.usefixtures("prompts")
KIND = "You are kind. {{ 7 * 7 }} 50% ../\\input{x}"


def systems(server):
    return [dict(turns(call)).get("system") for call in server.calls]


@given(st.text("{}%#-+\"' a\\\n").map(lambda text: f"{text}."))
def test_the_text_is_never_run_as_a_template(text):
    assert render(prompt_in({"system": text})["system"], {}) == text


def test_it_is_sent_as_written_names_a_variant_and_is_guarded_when_left_out(user, server):
    user.configure(models=[entry(server)])
    user.run("run", "--dataset", "own", "--system", KIND)
    assert systems(server) == [KIND] * 2
    ((variant, settings),) = user.sql("SELECT variant, settings FROM evaluations")
    assert re.fullmatch(r"text,system=you-are-kind-7-7@[0-9a-f]{8}", variant)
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
    assert lab.sql("SELECT DISTINCT variant[:24] FROM responses") == [("shuffled,system=be-kind@",)]
    # The two samples, in three more wordings and the one other order of two labels.
    assert lab.ask(datasets=["own"], robustness=True, system="Be kind.") == 2 * 5
    assert set(systems(server)) == {"Be kind."}
    assert lab.ask(**PANAS, system="") == 2 and systems(server)[-1] is None


def test_the_launchpad_takes_it(user, server):
    user.configure(models=[entry(server, "a")])
    user.run("status")
    assert materialize(["replies"], overrides={"system": "Be kind."}).success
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
