"""What is said or refused before a run pays."""

import json
import shutil
from dataclasses import replace

import pytest

from emobench_assets.errors import InputError
from emobench_assets.media.synthetic import write_clip
from emobench_assets.runs.importing import ImportOptions, import_files
from emobench_assets.runs.preflight import remarks
from emobench_assets_tests.support.dagster_ui import materialize
from emobench_assets_tests.support.lab import entry, selection
from emobench_assets_tests.support.user import MODEL

NIGHTLY = {"name": "nightly", "cron": "0 3 * * *"}


def said(lab, **flags):
    return list(remarks(lab.workspace, lab.plan(**flags)))


def import_into(lab, round_, dataset="MOSI"):
    path = lab.home.root.parent / f"{dataset}.json"
    record = {"video": "a.mp4", "expected_value": "neutral", "predicted_value": "neutral"}
    path.write_text(json.dumps([record]))
    import_files(lab.workspace, [path], ImportOptions(MODEL, dataset, round=round_))


@pytest.mark.parametrize("later", ["paper", "nightly-20300101T0300Z", "nightly-1", "gone-20300101T0300Z"])
def test_an_import_or_a_schedule_does_not_move_a_run_to_its_round(user, lab, server, later):
    user.configure(models=[entry(server)], schedules=[NIGHTLY])
    user.add_dataset(size=4)
    lab.ask(round="mine", limit=3)
    import_into(lab, later) if later == "paper" else lab.ask(round=later, limit=1)
    (remark,) = said(lab)
    assert "asking in round mine" in remark and later in remark
    assert lab.ask() == 1
    assert lab.plan_partitions((MODEL, "MOSI")).model_runs[0].round == "mine"
    assert lab.journal.latest_round(MODEL) == later


def test_a_round_of_imports_is_asked_in_where_there_is_no_other_and_from_then_on(user, lab):
    user.add_dataset(size=2)
    import_into(lab, "paper")
    assert (lab.plan().model_runs[0].round, said(lab)) == ("paper", [])
    lab.ask()
    import_into(lab, "another")
    assert lab.plan().model_runs[0].round == "paper"


def test_judging_alone_passes_over_a_round_whose_calls_all_failed(user, lab, server):
    user.add_dataset("smile", size=2)
    lab.ask()
    server.fault = lambda call: None if call.model == "judge" else 400
    user.run("run", "--round", "failed", status=1)
    user.configure(models=[entry(server)], judge=entry(server, "judge"))
    assert lab.ask(judge_only=True) == 2 * 2
    assert lab.sql("SELECT round FROM usage WHERE role = 'judge'") == [("initial",)]


def test_judging_alone_keeps_the_latest_round_and_finds_starter_data(user, lab, server):
    user.configure(models=[entry(server)])
    for round_ in ("mine", "old-20300101T0300Z"):
        lab.ask(edition="starter", datasets=["smile"], round=round_)
    user.configure(models=[entry(server)], judge=entry(server, "judge"))
    assert lab.ask(judge_only=True) == 3 * 2
    assert lab.sql("SELECT round, edition FROM usage WHERE role = 'judge'") == [
        ("old-20300101T0300Z", "starter")
    ]


@pytest.mark.parametrize(
    ("flags", "idle"),
    [
        ({"datasets": ["MOSI"], "repeat": 5, "seed": 1, "shuffle": True}, ["repeat", "shuffle", "seed"]),
        ({"datasets": ["MOSI"], "frames": 2, "frame_size": 512}, ["frames"]),
        ({"datasets": ["MOSI"], "frames": 2, "modalities": ["video"]}, []),
        ({"control": True, "repeat": 2, "seed": 1}, ["seed"]),
        ({"repeat": 2, "seed": 1, "shuffle": True}, []),
    ],
)
def test_a_flag_with_no_effect_is_named(lab, flags, idle):
    assert [text.split()[0] for text in said(lab, edition="starter", **flags)] == [f"--{n}" for n in idle]


def test_an_import_counts_the_predictions_that_are_no_label(user):
    records = [
        {"video": f"{n}.mp4", "expected_value": "anger", "predicted_value": said}
        for n, said in enumerate(["anger", "{'emotion': 'anger'}", "angry"])
    ]
    (user.folder / "MELD.json").write_text(json.dumps(records))
    said = user.run("import", "MELD.json", "--model", "elsewhere").err
    assert '1 predictions are no label of MELD, such as "angry"' in said


def test_data_without_clips_is_asked_by_text_and_data_with_clips_as_before(user, server):
    user.write_clips(2, "SIMS")
    for name in ("MOSI", "SIMS"):
        user.add_dataset(name, size=2)
    assert "no clips of MOSI, so only the text is sent" in user.ask(server).err
    stored = [("MOSI", "text", 2, 0), ("SIMS", "text+video", 2, 0)]
    assert user.sql("SELECT subject, variant, answered, failed FROM evaluations ORDER BY 1") == stored
    shutil.rmtree(user.folder / "bench/dataset")
    user.ask(server)
    assert materialize(["replies"]).success and len(server.calls) == 4
    assert "media_error" in user.ask(server, "--modalities", "text,video", status=1).err


def test_silent_clips_are_not_scored_as_heard(user, lab, server, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "test-key")
    user.configure(models=[{"name": "m", "platform": "gemini", "base_url": server.root}])
    for clip in user.write_clips(2):
        write_clip(clip, tone=None)
    user.add_dataset(size=2)
    for modalities in (None, ["text", "audio"], ["text", "video", "audio"]):
        lab.ask(modalities=modalities)
    assert lab.sql("SELECT DISTINCT variant, status FROM predictions ORDER BY 1") == [
        ("text+audio", "ok"),
        ("text+video", "ok"),
        ("text+video+audio", "ok"),
    ]
    assert lab.sql("SELECT DISTINCT variant, note FROM metrics WHERE note NOT NULL ORDER BY 1") == [
        (variant, "2 of 2 replies are about a clip that has no sound track.")
        for variant in ("text+audio", "text+video+audio")
    ]


def test_two_entries_that_differ_only_in_their_server_are_refused(user, lab, server):
    user.add_dataset(size=1)
    elsewhere = {"base_url": f"{server.root}/other/v1"}
    user.configure(models=[entry(server), entry(server, **elsewhere)])
    with pytest.raises(InputError, match=r"differ only in base_url.*a name of its own"):
        lab.plan()
    assert all(task.refusal for task in lab.plan_partitions((MODEL, "MOSI")).model_runs)
    assert len(lab.plan(base_url=server.url, round="one").model_runs) == 1
    user.configure(models=[entry(server), entry(server, temperature=1, **elsewhere)])
    assert len(lab.plan().model_runs) == 2


def test_two_servers_are_refused_only_where_they_would_share_replies(user, lab, server):
    elsewhere = {"base_url": f"{server.root}/other/v1"}
    user.configure(
        models=[entry(server, modalities=["text"]), entry(server, modalities=["video"], **elsewhere)]
    )
    assert len(lab.plan(edition="starter", datasets=["MOSI"]).model_runs) == 2
    with pytest.raises(InputError, match="for PANAS differ only in base_url"):
        lab.plan(edition="starter")


def test_a_run_that_stays_in_its_older_round_hears_nothing_of_the_latest(user, lab):
    user.add_dataset(size=2)
    older = lab.plan(round="first")
    assert (lab.ask(older), lab.ask(round="second")) == (2, 2)
    assert list(remarks(lab.workspace, replace(older, selection=selection()))) == []
