"""A model that was named only on the command line goes on as it was last asked."""

import pytest

from emobench_assets.runs.notes import with_last_settings
from emobench_assets_tests.support.lab import entry, selection
from emobench_assets_tests.support.servers import ModelServer

MODEL = "unlisted"


@pytest.fixture
def ask(user, lab, server):
    user.add_dataset(size=3)
    user.add_dataset("SIMS", size=2)
    named = {"models": [MODEL], "platform": "openkey", "base_url": server.url, "modalities": ["text"]}
    return lambda **flags: lab.ask(**named | flags)


def test_each_subject_keeps_its_own_settings_so_a_backfill_buys_nothing(lab, ask):
    ask(datasets=["MOSI"], temperature=0.3)
    ask(datasets=["SIMS"], max_tokens=7)
    ask(control=True)
    assert lab.ask(lab.plan_partitions((MODEL, "MOSI"), (MODEL, "SIMS"))) == 0
    assert [own.variant for own in lab.lists] == ["text,temperature=0.3", "text,max_tokens=7"]


def test_a_questionnaire_keeps_its_order_seed_and_starter_data(lab, ask):
    ask(questionnaires=["PANAS"], edition="starter", seed=7, limit=1, repeat=2)
    ask(datasets=["MOSI"], temperature=0.3)
    assert lab.ask(lab.plan_partitions((MODEL, "PANAS"), limit=1, repeat=2)) == 0
    assert [(own.variant, own.subject.edition) for own in lab.lists] == [("shuffled,seed=7", "starter")]


def test_a_subject_asked_on_another_platform_keeps_that_platforms_address(lab, ask, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789")
    ask(datasets=["MOSI"])
    with ModelServer() as other:
        ask(datasets=["SIMS"], platform="openai", base_url=other.url)
    last = with_last_settings(lab.journal, MODEL, "MOSI", selection()).overrides
    assert (last["platform"], last["base_url"]) == ("openkey", lab.server.url)


def test_what_the_run_or_an_entry_gives_comes_first(user, lab, ask, server):
    ask(datasets=["MOSI"], temperature=0.3, max_tokens=7)
    last = with_last_settings(lab.journal, MODEL, "MOSI", selection(temperature=1)).overrides
    assert (last["temperature"], last["max_tokens"]) == (1, 7)
    user.configure(models=[entry(server, MODEL)])
    (task,) = lab.plan_partitions((MODEL, "MOSI")).model_runs
    assert (task.spec.temperature, task.spec.max_tokens) == (0, None)


def test_a_command_takes_only_the_address_from_the_last_run(lab, ask):
    ask(datasets=["MOSI"], temperature=0.3)
    (task,) = lab.plan(models=[MODEL]).model_runs
    assert (task.spec.platform, task.spec.base_url, task.spec.temperature) == ("openkey", lab.server.url, 0)
