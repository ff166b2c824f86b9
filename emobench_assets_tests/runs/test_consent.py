"""What needs a yes, what does not, and the command that is offered instead."""

import json
import os
import pty
import shlex
import signal
import time

import pytest

from emobench_assets import InputError, evaluate
from emobench_assets.media.synthetic import write_clip
from emobench_assets.runs import importing
from emobench_assets.runs.consent import objections
from emobench_assets_tests.support.lab import PRICE, entry
from emobench_assets_tests.support.servers import ModelServer
from emobench_assets_tests.support.user import MODEL, answer_anything, state_of

TEXT = "--modalities", "text"
BOTH = {"edition": "starter", "datasets": ["MOSI", "smile"], "questionnaires": ["PANAS"], "repeat": 1}


def offered(said):
    return [shlex.split(line)[1:] for line in said.splitlines() if line.startswith("  emobench ")]


def refused(user, *command):
    """The commands that it offers, having changed nothing."""
    before = [state_of(user.home / name) for name in ("journal", "data")]
    said = user.run(*command, status=2).err
    assert before == [state_of(user.home / name) for name in ("journal", "data")]
    return offered(said)


def instead(lab, **flags):
    return [own.instead for own in objections(lab.workspace, lab.plan(**flags))]


def test_a_forgotten_flag_is_refused_with_the_command_that_goes_on(user, lab, server):
    user.add_dataset(size=4)
    user.run("run", "--max-tokens", 200, "--limit", 3)
    assert "buys 3 of its replies again. That needs --yes" in user.run("run", "--dry-run").err
    meant, anyway = refused(user, "run")
    assert (meant, anyway, len(server.calls)) == (["run", "--max-tokens", "200"], ["run", "--yes"], 3)
    user.run(*meant)
    assert len(server.calls) == 4
    user.run(*anyway)
    user.run("run")
    assert len(server.calls) == 8


def test_python_raises_with_the_whole_call(user, lab, server):
    user.add_dataset(size=2)
    lab.ask(temperature=0.5)
    with pytest.raises(InputError) as raised:
        evaluate(MODEL, datasets="MOSI")
    assert f"evaluate({MODEL!r}, datasets=['MOSI'], temperature=0.5)" in str(raised.value)
    assert evaluate(MODEL, datasets="MOSI", yes=True).new_replies == 2


@pytest.mark.parametrize(
    ("stored", "now", "meant"),
    [
        ({"max_tokens": 50, "temperature": 1}, {"temperature": 1}, [{"max_tokens": 50}]),
        ({"extra_body": {"seed": 1}, "prompt": "p"}, {}, [{"extra_body": {"seed": 1}, "prompt": "p"}]),
        ({"seed": 3}, {}, [{"seed": 3}]),
        ({"shuffle": False}, {}, [{"shuffle": False}]),
        ({"max_tokens": 50}, {"max_tokens": 60}, []),
        ({"max_tokens": 50}, {"temperature": 1}, []),
        ({"max_tokens": 50}, {"round": "new"}, []),
        ({"temperature": 1}, {"temperature": 0}, []),
        ({}, {"prompt": "p"}, []),
        ({}, {"control": True}, []),
        ({"control": True}, {}, []),
        ({"control": True, "shuffle": True}, {"emotion": "Anger"}, [{"shuffle": True}]),
    ],
)
def test_only_leaving_settings_out_needs_a_yes(user, lab, server, stored, now, meant):
    user.configure(models=[entry(server)], prompts={"p": {"system": "Be brief."}})
    lab.ask(**BOTH, limit=2, **stored)
    assert instead(lab, **BOTH, **now) == meant


def test_the_offered_command_names_only_the_model_and_subjects_that_had_the_settings(user, lab, server):
    user.configure(models=[entry(server, "a"), entry(server, "b")])
    for name in ("MOSI", "SIMS"):
        user.add_dataset(name, size=2)
    lab.ask(datasets=["SIMS"])
    lab.ask(models=["a"], datasets=["MOSI"], top_p=0.5, limit=1)
    meant, _ = refused(user, "run", "--model", "a", "b", "--dataset=MOSI", "--dataset", "SIMS", "--limit", 2)
    assert meant == ["run", "--limit", "2", "--model", "a", "--top-p", "0.5", "--dataset", "MOSI"]


def test_entries_side_by_side_and_a_new_judge_are_deliberate_but_a_judges_lost_setting_is_not(
    user, lab, server
):
    user.configure(models=[entry(server, temperature=1)], judge=entry(server, "judge", temperature=1))
    lab.ask(**BOTH, limit=1)
    user.configure(models=[entry(server, temperature=1), entry(server)], judge=entry(server, "other"))
    assert instead(lab, **BOTH) == []
    user.configure(models=[entry(server, temperature=1)], judge=entry(server, "judge"))
    assert instead(lab, **BOTH) == [{}]


def test_a_round_opened_for_something_else_does_not_make_the_same_command_pay(lab):
    asked = {"edition": "starter", "datasets": ["MOSI"]}
    lab.ask(**asked, limit=2)
    lab.ask(edition="starter", datasets=["MELD"], round="trial")
    assert instead(lab, **asked) == [{"round": "initial"}]
    assert instead(lab, **asked, round="trial") == instead(lab, **asked, round="initial") == []


def test_another_address_needs_a_yes_that_is_remembered_for_its_round(user, server):
    for name in ("MOSI", "SIMS"):
        user.add_dataset(name, size=2)
    user.ask(server, *TEXT, "--dataset", "MOSI")
    with ModelServer(answer_anything) as second, ModelServer() as third:
        command = *user.run_command(second), *TEXT
        refused(user, *command, "--dataset", "SIMS")
        apart, same = refused(user, *command, "--dataset", "MOSI")
        user.run(*same)
        assert second.calls == []
        user.run(*command)
        assert len(second.calls) == 2
        refused(user, *user.run_command(third), *TEXT)
        user.run(*apart)
        assert len(second.calls) == 4 and third.calls == []
        refused(user, *user.run_command(server), *TEXT, "--dataset", "MOSI")
        user.run(*user.run_command(third), *TEXT, "--round", "third")
        there, _ = refused(user, "run", "--model", MODEL, *TEXT, "--round", "round-2")
        assert there[-2:] == ["--base-url", second.url]


@pytest.mark.parametrize("sharing", [{"votes": 3}, {"max_tokens": 40, "redo": ["unparsed"]}])
def test_so_does_a_new_variant_that_takes_replies_from_the_other_address(user, lab, server, sharing):
    user.add_dataset(size=2)
    lab.ask(max_tokens=20)
    elsewhere = {"base_url": f"{server.root}/other/v1"}
    assert instead(lab, **{"max_tokens": 20} | sharing | elsewhere) == [{"round": "round-2"}]
    assert instead(lab, max_tokens=40, **elsewhere) == []


def test_no_command_is_offered_for_a_prompt_that_has_been_edited_since(user, lab, server):
    user.add_dataset(size=2)
    user.configure(models=[entry(server)], prompts={"p": {"system": "Be brief."}})
    lab.ask(prompt="p")
    user.configure(models=[entry(server)], prompts={"p": {"system": "Be long."}})
    assert refused(user, "run") == [["run", "--yes"]]


def test_a_judge_at_another_address_needs_one_too(user, lab, server):
    user.configure(models=[entry(server)], judge=entry(server, "judge"))
    lab.ask(**BOTH, limit=1)
    user.configure(models=[entry(server)], judge=entry(server, "judge", base_url=f"{server.root}/other/v1"))
    assert refused(user, "run", "--judge-only") == [["run", "--judge-only", "--yes"]]


def test_the_check_is_made_again_under_the_lock(user, lab, server):
    user.add_dataset(size=2)
    plan = lab.plan()
    lab.ask(max_tokens=9)
    assert "--max-tokens 9" in "".join(lab.execute(plan).errors())
    assert len(server.calls) == 2


def test_data_that_would_hide_replies_needs_a_yes_and_the_same_data_none(user, lab, server):
    user.add_dataset(size=3)
    user.run("run")
    user.run("data", "add", "emobench-m", user.write_dataset(size=3))
    assert refused(user, "data", "add", "emobench-m", user.write_dataset(size=2))[0][-1] == "--append"
    (anyway,) = refused(user, "data", "add", "emobench-m", user.write_dataset(size=3, says="Other"))
    assert user.sql("SELECT count(*) FROM predictions") == [(3,)]
    user.run(*anyway)
    user.run("run")
    assert len(server.calls) == 6


def test_a_clip_that_has_changed_on_the_disk_needs_a_yes(user, server):
    first, _ = user.write_clips(2)
    user.add_dataset(size=2)
    user.ask(server)
    first.touch()
    user.ask(server)
    write_clip(first, color=(255, 0, 0))
    (anyway,) = refused(user, *user.run_command(server))
    user.run(*anyway)
    assert len(server.calls) == 3


def write_results(path, *labels):
    path.parent.mkdir(parents=True, exist_ok=True)
    records = [{"video": f"{n}.mp4", "expected_value": "joy", "predicted_value": said} for n, said in labels]
    path.write_text(json.dumps(records))
    return path


def test_a_second_import_needs_a_yes_unless_it_is_the_same(user):
    user.add_dataset()
    command = "import", write_results(user.folder / "MELD.json", (0, "joy"), (1, "fear")), "--model", "m"
    user.run(*command)
    write_results(user.folder / "MELD.json", (1, "fear"), (0, "joy"))
    assert "already imported" in user.run(*command).out
    write_results(user.folder / "MELD.json", (0, "anger"))
    both, anyway = refused(user, *command)
    user.run(*anyway)
    assert user.sql("SELECT round, predicted FROM predictions") == [("initial", "anger")]
    assert both[-2:] == ["--round", "round-2"]


def test_the_inbox_sets_such_a_file_aside_with_the_command_that_takes_it(user, lab):
    importing.import_dropped(lab.workspace, write_results(lab.home.inbox / "m_MELD.json", (0, "joy")))
    for label in ("fear", "anger"):
        with pytest.raises(InputError):
            importing.import_dropped(lab.workspace, write_results(lab.home.inbox / "m_MELD.json", (0, label)))
    assert lab.sql("SELECT predicted FROM predictions") == [("joy",)]
    user.run(*offered((lab.home.inbox / "refused/m_MELD-2.json.reason.txt").read_text())[-1])
    assert user.sql("SELECT model, predicted FROM predictions") == [("m", "anger")]


def at_a_terminal(user, answer, *command):
    ours, theirs = pty.openpty()
    os.write(ours, answer)
    process = user.start(*command, stdin=theirs, stderr=theirs)
    printed = process.communicate(timeout=120)[0]
    shown = os.read(ours, 2**16).decode()
    os.close(ours), os.close(theirs)
    return process.returncode, "Go on? [y/N]" in shown, printed + shown


@pytest.mark.slow
def test_at_a_terminal_it_asks(user, lab, server):
    user.add_dataset(size=3)
    lab.ask(max_tokens=50)
    assert (*at_a_terminal(user, b"\n", "run")[:2], len(server.calls)) == (1, True, 3)
    assert (*at_a_terminal(user, b"y\n", "run")[:2], len(server.calls)) == (0, True, 6)


@pytest.mark.slow
def test_ctrl_c_ends_the_question(user, lab):
    user.add_dataset(size=1)
    lab.ask(max_tokens=50)
    ours, theirs = pty.openpty()
    process, shown = user.start("run", stdin=theirs, stderr=theirs), b""
    while b"[y/N]" not in shown:
        shown += os.read(ours, 2**16)
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 1
    os.close(ours), os.close(theirs)


@pytest.mark.slow
def test_a_dear_run_with_no_cap_shows_its_forecast_and_asks_only_at_a_terminal(user, server):
    user.configure(models=[entry(server, price=PRICE)], max_cost=0.02)
    user.add_dataset(size=9)
    status, has_asked, shown = at_a_terminal(user, b"n\n", "run")
    assert (status, has_asked, server.calls) == (1, True, [])
    assert "calls to make" in shown and "emobench run --max-cost 0.02" in shown
    assert at_a_terminal(user, b"", "run", "--max-cost", 1, "--limit", 4)[:2] == (0, False)
    user.run("run")
    assert len(server.calls) == 9
