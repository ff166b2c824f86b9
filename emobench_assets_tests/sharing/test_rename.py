import pytest
import yaml

from emobench_assets.cli.doctor import find_damage
from emobench_assets.datasets.emobench_m.judge import JudgeSpec
from emobench_assets.errors import EmobenchError, InputError
from emobench_assets.results.health import Finding, unreported_changes
from emobench_assets.runs.judged_files import judge_pairs
from emobench_assets.runs.same_model import renamed_to
from emobench_assets.sharing.renaming import rename_model, renamed_in, stored_name
from emobench_assets.views.webhook import is_posted, post_once
from emobench_assets.workspace import Workspace
from emobench_assets_tests.sharing.homes import add_situations, at_each_step, open_a_batch, rows, stored
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.user import MODEL, state_of
from emobench_assets_tests.support.webhook import webhook


def test_a_renamed_model_keeps_its_replies_rounds_and_id(user, lab, server):
    user.configure(judge=entry(server, "judge"), reader=entry(server, "reader"))
    user.add_dataset("smile", 2, labels=("A pun.",))
    add_situations(lab)
    server.answer = lambda text, usual=server.answer: "Hmm." if "Line 1 of MOSI" in text else usual(text)
    flags = {"modalities": ["text"], "repeat": 1}
    lab.ask(models=[MODEL], platform="openkey", base_url=server.url, **flags)
    lab.ask(models=[MODEL], round="second", datasets=["MOSI"], limit=2, **flags)
    names = ("predictions", "judgments", "responses", "evaluations")
    before, lines = {name: rows(lab, name, "model") for name in names}, stored(lab)
    assert {line.get("role") for line in lines} == {"model", "judge", "reader"}

    rename_model(Workspace(lab.home), MODEL, "b")
    assert renamed_to(lab.journal, MODEL) == "b"
    rename_model(Workspace(lab.home), "b", "c")
    assert lab.journal.models() == ["c"] and find_damage(lab.home) == []
    assert {name: rows(lab, name, "model") for name in names} == before
    assert all(line in stored(lab) for line in lines)
    assert lab.ask(models=["c"], round="initial", **flags) == 0
    assert lab.ask(models=["c"], datasets=["MOSI"], **flags) == 4
    assert server.calls[-1].model == MODEL
    with pytest.raises(InputError, match="may be another model"):
        lab.ask(models=["c"], model_id="c", **flags)


def test_a_run_of_the_old_name_is_told_the_new(user, lab, server):
    user.configure()
    lab.ask(models=["old"], platform="openkey", base_url=server.url, modalities=["text"], limit=1)
    rename_model(Workspace(lab.home), "old", "new")
    with pytest.raises(InputError, match="Give --model new"):
        lab.plan(models=["old"])


def test_a_function_goes_on_under_the_new_name(lab):
    from emobench_assets import evaluate

    calls = []

    def ask(messages):
        calls.append(messages)
        return "neutral"

    evaluate("step-1", ask=ask, datasets=["MOSI"], limit=1)
    rename_model(Workspace(lab.home), "step-1", "ours")
    assert (
        evaluate("ours", ask=ask, datasets=["MOSI"], limit=2, resume=True).predictions.height
        == len(calls)
        == 2
    )


def test_the_settings_follow_with_their_comments(user, lab, server):
    text = (
        f"models:  # ours\n  - name: old  # the first\n    platform: openkey\n    base_url: {server.url}\n"
        f"  - {{name: old, platform: openkey, base_url: '{server.url}', temperature: 1}}\n"
        "schedules:\n  - {name: s, cron: 0 3 * * *, models: [old]}\n"
    )
    lab.home.settings.write_text(text)
    lab.home.settings.chmod(0o600)
    assert lab.ask(modalities=["text"]) == 12
    assert "now has the new name" in rename_model(Workspace(lab.home), "old", "new")[0]
    assert lab.home.settings.read_text() == (
        text.replace("old  # the first", "new  # the first\n    model_id: old")
        .replace("name: old,", "name: new, model_id: old,")
        .replace("[old]", "[new]")
    )
    assert lab.home.settings.stat().st_mode & 0o777 == 0o600
    assert lab.ask(modalities=["text"]) == 0


@pytest.mark.parametrize("new", ["new", "1.5", "no", "a: b, #c", "2024-13-01", "名 😀"])
@pytest.mark.parametrize(
    "text",
    [
        "models:\r\n- platform: p\r\n  name: 'old'\r\n",
        "# 😀\nmodels:\n  - name:\n      old\n    model_id:\n    platform: p",
        "models:\n  - &one\n    name: old\n    platform: p\n  - <<: *one\n    votes: 3\n",
        '{"models": [{"name": "old", "platform": "p"}]}',
    ],
)
def test_any_layout_and_name_gives_the_same_entries(text, new):
    entries = yaml.safe_load(renamed_in(text, ["old"], new))["models"]
    assert {(own["name"], own["model_id"], own["platform"]) for own in entries} == {(new, "old", "p")}


def test_an_entry_that_others_share_is_left_to_the_user(lab, server):
    first = f"models:\n  - &one {{name: old, platform: openkey, base_url: '{server.url}'}}\n"
    lab.home.settings.write_text(first + "  - {<<: *one, name: other}\n")
    lab.ask(models=["old"], modalities=["text"])
    before = state_of(lab.home.root / "journal")
    with pytest.raises(InputError, match=r"anchor.*model_id: old"):
        rename_model(Workspace(lab.home), "old", "new")
    assert state_of(lab.home.root / "journal") == before
    lab.home.settings.write_text(first.replace("name: old", "name: new, model_id: old"))
    rename_model(Workspace(lab.home), "old", "new")
    assert lab.ask(modalities=["text"]) == 0


def test_a_kill_at_any_step_buys_nothing(lab, monkeypatch, restore):
    lab.ask()
    before = rows(lab, "predictions", "model")
    restore()
    for _ in at_each_step(monkeypatch, lambda: rename_model(Workspace(lab.home), MODEL, "new")):
        assert rows(lab, "predictions", "model") == before and find_damage(lab.home) == []
        try:
            assert lab.ask() == 0
        except InputError as error:
            assert "emobench rename" in str(error)
        rename_model(Workspace(lab.home), stored_name(lab.journal, MODEL), "new")
        assert (lab.journal.models(), lab.ask()) == (["new"], 0)
        restore()


def test_what_is_refused_changes_nothing(user, lab, server):
    user.configure(models=[entry(server), entry(server, "asked"), entry(server, "listed")])
    lab.ask(models=[MODEL, "asked"], limit=1)
    open_a_batch(lab)
    before = state_of(user.home / "journal")
    for new, words in {
        "asked": "already has",
        "listed": "another model",
        "a|b": "cannot name",
        "x": "--cancel-batches",
    }.items():
        with pytest.raises(EmobenchError, match=words):
            rename_model(Workspace(lab.home), MODEL, new)
    assert "Did you mean" in user.run("rename", "askde", "x", status=2).err
    assert "--cancel-batches" in user.run("remove", "--model", MODEL, "--yes", status=1).err
    assert state_of(user.home / "journal") == before


def test_a_judge_of_that_name_keeps_its_verdicts(user, lab, server):
    user.configure(models=[entry(server)], judge=entry(server))
    user.add_dataset("smile", 1, labels=("A pun.",))
    judge, pairs = JudgeSpec(**entry(server)), [("A joke.", "A pun.")]
    lab.ask()
    judge_pairs(lab.workspace, judge, pairs, lambda objections: None)
    calls = len(server.calls)
    assert any("judge keeps" in remark for remark in rename_model(Workspace(lab.home), MODEL, "new"))
    judge_pairs(lab.workspace, judge, pairs, lambda objections: None)
    lab.ask()
    assert len(server.calls) == calls == sum(lab.table("usage")["calls"])


def test_a_change_that_was_reported_is_no_news_under_the_new_name(lab, monkeypatch):
    for name in ("initial", "second", "third"):
        lab.ask(round=name, limit=1)
    began = str(lab.journal.rounds(MODEL)["second"])
    with webhook() as (url, _):
        monkeypatch.setenv("EMOBENCH_WEBHOOK_URL", url)
        post_once(Workspace(lab.home), ("drift", MODEL, "second", began), {"text": "changed"})
    change = Finding(MODEL, "second", "text", "custom", "MOSI", "changed")
    assert unreported_changes(lab.home, [change], {MODEL: "second"})
    rename_model(Workspace(lab.home), MODEL, "new")
    assert is_posted(lab.home, "drift", "new", "second", began)
    change = Finding("new", "second", "text", "custom", "MOSI", "changed")
    assert unreported_changes(lab.home, [change], {"new": "third"}) == []
