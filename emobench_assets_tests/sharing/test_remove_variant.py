import pytest

from emobench_assets.cli.doctor import find_damage
from emobench_assets.errors import EmobenchError, InputError
from emobench_assets.sharing.renaming import rename_model
from emobench_assets.workspace import Workspace
from emobench_assets_tests.sharing.homes import (
    add_situations,
    at_each_step,
    import_labels,
    remove_variant,
    rows,
    stored,
)
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.user import MODEL, state_of


def remove(lab, variant, model=MODEL):
    remove_variant(lab, variant, model)
    assert find_damage(lab.home) == []


def figures(lab, table, variant):
    return sorted(lab.table(table).filter(variant=variant).rows(), key=repr)


def test_replies_that_another_variant_shows_stay(lab):
    assert (lab.ask(temperature=1, votes=3), lab.ask(temperature=1), lab.ask()) == (18, 0, 6)
    before = figures(lab, "predictions", "text,temperature=1.0")
    remove(lab, "text,temperature=1.0,votes=3")
    assert figures(lab, "predictions", "text,temperature=1.0") == before
    assert lab.sql("SELECT variant, calls FROM usage ORDER BY 1") == [
        ("text", 6),
        ("text,temperature=1.0", 6),
    ]
    assert (lab.ask(temperature=1), lab.ask(temperature=1, votes=3)) == (0, 12)


def test_responses_that_another_variant_shows_stay(user, lab, server):
    user.configure(models=[entry(server)], prompts={"same": {"template": "{{ prompt }}"}})
    add_situations(lab)
    flags = {"questionnaires": ["PANAS"], "repeat": 2}
    assert (lab.ask(**flags), lab.ask(**flags, prompt="same", limit=1)) == (6, 0)
    before = figures(lab, "responses", "shuffled,prompt=same")
    remove(lab, "shuffled")
    assert rows(lab, "responses") == before and len(before) == 6


def test_its_verdicts_go_and_the_others_stay_also_after_a_rename(user, lab, server):
    user.configure(models=[entry(server)], judge=entry(server, "judge"))
    user.add_dataset("smile", 2, labels=("A pun.",))
    lab.ask(datasets=["smile"])
    server.answer = lambda text, usual=server.answer: "A fall." if "Line 1" in text else usual(text)
    lab.ask(datasets=["smile"], temperature=1)
    rename_model(Workspace(lab.home), MODEL, "new")
    before = figures(lab, "judgments", "text")
    remove(lab, "text,temperature=1.0", "new")
    assert rows(lab, "judgments") == before
    assert lab.sql("SELECT role, calls FROM usage ORDER BY 1") == [("judge", 2), ("model", 2)]
    assert lab.ask(datasets=["smile"]) == 0
    remove(lab, "judge", "new")
    assert lab.sql("SELECT role, calls FROM usage") == [("model", 2)]


def test_a_part_never_means_a_judge(user, lab, server):
    user.configure(models=[entry(server)], judge=entry(server, "judge", temperature=0.5))
    user.add_dataset("smile", 2, labels=("A pun.",))
    lab.ask(datasets=["smile"])
    command, before = ("remove", "--model", MODEL, "--yes", "--variant"), state_of(user.home / "journal")
    assert 'no variant "temperature=0.5"' in user.run(*command, "temperature=0.5", status=2).err
    assert state_of(user.home / "journal") == before
    user.run(*command, "judge,temperature=0.5")
    assert lab.sql("SELECT role, calls FROM usage") == [("model", 2)]


def test_its_robustness_setups_imports_and_emptied_rounds_go(lab):
    lab.ask(robustness=True, limit=2)
    lab.ask(temperature=1, limit=2)
    import_labels(lab, "neutral")
    lab.ask(round="second", limit=1)
    remove(lab, "text")
    assert lab.sql("SELECT round, variant FROM evaluations ORDER BY 2") == [
        ("initial", "imported"),
        ("initial", "text,temperature=1.0"),
    ]
    assert list(lab.journal.rounds(MODEL)) == ["initial"]
    remove(lab, "imported")
    assert [line["kind"] for line in stored(lab)] == ["plan", "reply", "reply"]
    remove(lab, "text,temperature=1.0")
    assert list((lab.home.root / "journal").iterdir()) == []


def test_the_copies_that_redo_made_outlive_their_variant(lab, server):
    server.answer = lambda text: "" if "Line 0" in text else "neutral"
    lab.ask(max_tokens=5)
    server.answer = lambda text: "neutral"
    assert lab.ask(max_tokens=50, redo=["empty"]) == 1
    remove(lab, "text,max_tokens=5")
    assert lab.sql("SELECT variant, status, count(*) FROM predictions GROUP BY ALL") == [
        ("text,max_tokens=50", "ok", 6)
    ]


def test_a_backfill_does_not_buy_it_again(user, lab, server):
    user.configure()
    access = {"models": [MODEL], "platform": "openkey", "base_url": server.url, "modalities": ["text"]}
    lab.ask(**access, max_tokens=9)
    lab.ask(**access, temperature=1)
    remove(lab, "text,temperature=1.0")
    assert lab.ask(lab.plan_partitions((MODEL, "MOSI"))) == 0


def test_a_kill_at_any_step_leaves_it_whole_or_gone(lab, monkeypatch, restore):
    lab.ask(temperature=1, votes=2, limit=2)
    lab.ask(temperature=1, limit=2)
    restore()
    variant = "text,temperature=1.0,votes=2"
    for _ in at_each_step(monkeypatch, lambda: remove_variant(lab, variant)):
        assert find_damage(lab.home) == []
        found = lab.sql("SELECT (SELECT count(*) FROM predictions), (SELECT sum(calls) FROM usage)")
        assert found in ([(4, 4)], [(2, 2)]) and lab.ask(temperature=1, limit=2) == 0
        lab.journal.remove(MODEL, "initial", "MOSI")
        assert lab.journal.places() == []
        restore()


def test_damage_a_wrong_name_and_a_no_change_nothing(user, lab, monkeypatch):
    lab.ask()
    lab.ask(temperature=1)
    before = state_of(user.home / "journal")
    with pytest.raises(InputError, match=r'no variant "txet". Did you mean "text"'):
        remove(lab, "txet")
    monkeypatch.setattr("sys.stdin.readline", lambda: "n")
    assert "6 replies" in user.run("remove", "--model", MODEL, "--variant", "text", status=1).err
    assert state_of(user.home / "journal") == before
    with next(user.home.glob("journal/*/*/*/000002*")).open("a") as file:
        file.write("half a reply\n")
    with pytest.raises(EmobenchError, match="line 8 is damaged"):
        remove(lab, "text")
