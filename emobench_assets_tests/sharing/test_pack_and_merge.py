import shutil
from pathlib import Path

import dagster as dg
import pytest

from emobench_assets.cli.doctor import find_damage
from emobench_assets.datasets.user.adding import add_dataset
from emobench_assets.datasets.user.reading import Columns
from emobench_assets.defs import sensors
from emobench_assets.defs.instance import open_instance
from emobench_assets.errors import InputError
from emobench_assets.runs.importing import ImportOptions, import_files
from emobench_assets.sharing.renaming import rename_model
from emobench_assets.store.home import Home
from emobench_assets.workspace import Workspace
from emobench_assets_tests.conftest import ROOT
from emobench_assets_tests.sharing.homes import (
    SITUATIONS,
    add_situations,
    at_each_step,
    files_of,
    import_labels,
    merge,
    move_to,
    open_a_batch,
    pack,
    rows,
    save,
    situation_file,
    stored,
)
from emobench_assets_tests.support.dagster_ui import sense
from emobench_assets_tests.support.lab import PRICE, entry
from emobench_assets_tests.support.servers import Error
from emobench_assets_tests.support.tables import TABLES
from emobench_assets_tests.support.user import MODEL, state_of

REFERENCE = "The waiter slipped on the word soup."
OWN_TEXTS = [f"I never thought that day {n} would come." for n in range(4)]
FROM_FILE = "Somebody scratches your new bicycle."


def add_all_data(user, lab):
    user.add_dataset()
    user.add_dataset("smile", 2, labels=(REFERENCE,))
    add_situations(lab)
    records = [
        {"text": t, "label": ("neutral", "sad")[n % 2], "sex": "fm"[n // 2]} for n, t in enumerate(OWN_TEXTS)
    ]
    add_dataset(lab.catalog, "own", save("own.jsonl", records), Columns("label", "text", slice=["sex"]))


def import_panas(lab, text):
    responses = [dict.fromkeys(map(str, range(1, 21)), value) for value in (2, 3)]
    record = {"situation_id": "anger-0/scenario-0", "emotion": "Anger", "text": text, "responses": responses}
    import_files(
        lab.workspace, [save("panas.jsonl", [record])], ImportOptions("theirs", questionnaire="PANAS")
    )


def test_a_pack_gives_the_same_tables_in_another_home_and_holds_nothing_private(
    user, lab, server, monkeypatch
):
    monkeypatch.setenv("OPENKEY_API_KEY", "sk-0123456789abcdef")
    examples = [{"user": f"Someone says: {OWN_TEXTS[0]}", "assistant": "neutral"}]
    prompts = {"shots": {"template": "{{ prompt }} Be brief.", "examples": examples}}
    settings = {"judge": entry(server, "judge"), "reader": entry(server, "reader"), "prompts": prompts}
    user.configure(models=[entry(server, price=PRICE, retries=0)], **settings)
    add_all_data(user, lab)
    server.answer = lambda text, usual=server.answer: "Hmm." if "Line 1 of MOSI" in text else usual(text)
    server.fault = lambda call: (
        Error(400, f"Cannot take {OWN_TEXTS[3]}") if OWN_TEXTS[3] in call.text else None
    )
    lab.ask(datasets=["MOSI", "smile", "own"], questionnaires=["PANAS"], repeat=2)
    lab.ask(datasets=["MOSI"], prompt="shots", votes=3, temperature=1, limit=3)
    lab.ask(situation_source=str(situation_file("mine.jsonl", [FROM_FILE])), repeat=2)
    lab.ask(datasets=["MOSI"], round="second", robustness=True, limit=2)
    import_labels(lab, "neutral", "neutral", folder=f"{user.folder}/", model="theirs")
    import_panas(lab, SITUATIONS[0].replace("takes", "took"))
    explained = [{"video": "videos/smile/clip0.mp4", "reference": REFERENCE, "prediction": "Soup."}]
    import_files(lab.workspace, [save("smile.jsonl", explained)], ImportOptions("theirs", "smile"))
    with open_instance(lab.home) as instance:
        instance.report_runless_asset_event(dg.AssetMaterialization("replies", partition=f"MOSI|{MODEL}"))
    user.run("rename", MODEL, "ours")
    sense(sensors.home_partitions)
    with open_instance(lab.home) as instance:
        assert "MOSI|ours" in instance.get_materialized_partitions(dg.AssetKey("replies"))

    def tables():
        return {name: user.sql(f"FROM {name} ORDER BY ALL") for name in TABLES.keys() - {"sources"}}

    before = tables()
    assert {name for name, found in before.items() if not found} <= {"ablations", "errors"}
    assert "may quote the data" in user.run("pack", "paper.zip").err
    text = "".join(files_of("paper.zip").values())
    private = (
        *SITUATIONS,
        *OWN_TEXTS,
        REFERENCE,
        FROM_FILE,
        " seat",
        "of MOSI",
        "127.0.0.1",
        "sk-0",
        str(user.folder),
    )
    assert [words for words in private if words in text] == []
    assert "Nothing to merge" in user.run("merge", "paper.zip").out

    other = move_to(user, server, "other", **settings | {"models": []})
    add_all_data(user, other)
    calls = len(server.calls)
    assert "--model-id" in user.run("merge", "paper.zip").err
    assert tables() == before and find_damage(other.home) == []
    state = state_of(user.home / "journal"), user.home.joinpath("emobench.duckdb").stat().st_mtime_ns
    for origin in ("paper.zip", "home"):
        assert "Nothing to merge" in user.run("merge", origin).out
    assert (
        state_of(user.home / "journal"),
        user.home.joinpath("emobench.duckdb").stat().st_mtime_ns,
    ) == state
    other.ask(models=["ours"], **entry(server, model_id=MODEL), datasets=["MOSI", "smile"], round="initial")
    assert len(server.calls) == calls

    assert (
        "setups that --robustness"
        in user.run("remove", "--model", "ours", "--round", "second", "--variant", "text", "--yes").err
    )
    assert user.sql("SELECT DISTINCT round FROM evaluations") == [("initial",)]


def test_another_home_is_only_read_and_its_rounds_fall_in_by_time(user, lab, server):
    lab.ask(round="first", limit=1)
    other = move_to(user, server, "other")
    user.add_dataset()
    other.ask(round="second", limit=1)
    lab.ask(round="third", limit=2)
    other.ask(round="third", temperature=1, limit=1)
    lab.ask(round="third", limit=3)
    next(lab.home.root.glob("journal/*/platform.json")).unlink()
    shutil.rmtree(lab.home.locks)
    state, began = state_of(lab.home.root), lab.journal.rounds(MODEL)["first"]
    merge(other.home, lab.home.root)
    assert state_of(lab.home.root) == state
    assert list(other.journal.rounds(MODEL)) == ["first", "second", "third"]
    assert other.journal.rounds(MODEL)["first"] == began
    assert other.ask(limit=3) == 0
    lab.ask(round="third", limit=4)
    merge(other.home, lab.home.root)
    assert other.sql("SELECT variant, calls FROM usage WHERE round = 'third' ORDER BY 1") == [
        ("text", 4),
        ("text,temperature=1.0", 1),
    ]


def test_a_round_keeps_its_place_after_one_that_began_later_here(user, lab, server):
    lab.ask(limit=1)
    lab.ask(round="second", limit=1)
    other = move_to(user, server, "other")
    user.add_dataset()
    other.ask(temperature=1, limit=1)
    merge(other.home, lab.home.root)
    assert list(other.journal.rounds(MODEL)) == ["initial", "second"]


def test_a_model_named_by_a_path_is_packed_without_it(user, lab, server):
    folder = str(user.folder / "secret project" / "step-200")
    user.configure(models=[entry(server, folder, retries=0)], judge=entry(server, "judge"))
    user.add_dataset("smile", 1, labels=(REFERENCE,))
    add_situations(lab)
    message = f"{folder}/x.bin at {server.url}/chat, gpu7.corp:80 or 10.1.2.3 for org-A1b2C3d4."
    server.fault = lambda call: Error(400, message) if "Line 5" in call.text else None
    lab.ask(repeat=1)
    with pytest.raises(InputError, match="emobench rename"):
        pack(lab)
    rename_model(Workspace(lab.home), folder, "ours")
    path, _ = pack(lab)
    text = "".join(files_of(path).values())
    assert [word for word in ("secret", "project", "127.", "corp", "10.1.2", "A1b2") if word in text] == []
    assert not merge(lab.home, path).added
    other = move_to(
        user, server, "other", models=[entry(server, "ours", model_id=folder)], judge=entry(server, "judge")
    )
    add_all_data(user, other)
    user.add_dataset("smile", 1, labels=(REFERENCE,))
    merge(other.home, path)
    for name in ("metrics", "judgments", "scores", "usage"):
        assert rows(other, name, "^model_version.*$") == rows(lab, name, "^model_version.*$")
    server.fault = lambda call: None
    assert other.ask(repeat=1) == 1


@pytest.mark.parametrize("address", ["https://guard.example/v1", "lab@guard.example"])
def test_a_setting_with_an_address_is_found_again_in_the_settings(user, lab, server, address):
    models = [entry(server, extra_body={"user": address})]
    user.configure(models=models)
    lab.ask(limit=1)
    path, warnings = pack(lab)
    assert "guard.example" in warnings[0] and "guard.example" not in "".join(files_of(path).values())
    other = move_to(user, server, "other")
    user.add_dataset()
    with pytest.raises(InputError, match="extra_body holds an address"):
        merge(other.home, path)
    user.configure(models=models)
    merge(other.home, path)
    assert other.ask(limit=1) == 0


def test_a_backfill_takes_no_setting_from_a_merged_plan(user, lab, server):
    lab.ask(extra_body={"user": "theirs"}, limit=1)
    other = move_to(user, server, "other", models=[])
    user.add_dataset()
    user.add_dataset("MOSEI")
    merge(other.home, lab.home.root)
    assert other.plan_partitions((MODEL, "MOSI")).model_runs == []
    other.ask(models=[MODEL], **entry(server), datasets=["MOSEI"], limit=1)
    tasks = other.plan_partitions((MODEL, "MOSI"), (MODEL, "MOSEI")).model_runs
    assert [task.spec.extra_body for task in tasks] == [{}]


def test_without_the_data_it_says_what_to_add_and_makes_no_home(user, lab, server, monkeypatch):
    add_all_data(user, lab)
    lab.ask(datasets=["MOSI", "own"], questionnaires=["PANAS"], repeat=1, limit=1)
    Path("in").mkdir()
    lab.ask(situation_source=str(situation_file("in/mine.jsonl", [FROM_FILE])), repeat=1)
    path, _ = pack(lab)
    monkeypatch.setenv("EMOBENCH_HOME", "new")
    error = user.run("merge", path, status=2).err
    assert "MOSI (6 in the custom edition): emobench data add emobench-m PATH --edition custom" in error
    assert "data add dataset FILE --name own" in error and "data add emotionbench PATH" in error
    assert not Path("new").exists()
    other = move_to(user, server, "other")
    add_all_data(user, other)
    with pytest.raises(InputError, match=r'"mine.jsonl".*beside the pack'):
        merge(other.home, path)
    user.add_dataset(labels=("positive", "neutral", "negative"))
    with pytest.raises(InputError, match=r"other data.*MOSI"):
        merge(other.home, path)
    assert other.journal.models() == []


def test_replies_to_clips_need_those_clips(user, lab, server):
    clips = user.write_clips(1)
    user.add_dataset()
    lab.ask(modalities=["text", "video"], limit=1)
    path, _ = pack(lab)
    clips[0].rename("aside.mp4")
    other = move_to(user, server, "other")
    user.add_dataset()
    with pytest.raises(InputError, match=r"1 of 1 replies .* clips are missing"):
        merge(other.home, path)
    Path("aside.mp4").rename(clips[0])
    user.add_dataset()
    assert merge(other.home, path).added


def test_starter_data_and_imports_without_data_need_nothing_added(user, server):
    lab = move_to(user, server, "first")
    lab.ask(edition="starter", datasets=["MOSI"], questionnaires=["PANAS"], repeat=1, limit=1)
    import_labels(lab, "neutral", "neutral")
    import_panas(lab, "Nobody has added this situation.")
    path, warnings = pack(lab)
    assert len(warnings) == 2 and all("stay in the pack" in warning for warning in warnings)
    merge(Home(user.folder / "new"), path)
    other = move_to(user, server, "new")
    for name in ("predictions", "responses", "evaluations"):
        assert rows(other, name) == rows(lab, name)


def test_samples_second_tries_and_copies_come_along(user, lab, server):
    server.answer = lambda text: ""
    lab.ask(max_tokens=5, sample="3")
    server.answer = lambda text: "neutral"
    lab.ask(max_tokens=5, sample="4")
    lab.ask(max_tokens=50, sample="4", redo=["empty"])
    other = move_to(user, server, "other")
    user.add_dataset()
    merge(other.home, pack(lab)[0])
    assert "copy" in {line["kind"] for line in stored(other)}
    for name in ("predictions", "metrics", "usage"):
        assert rows(other, name) == rows(lab, name)


def test_a_home_of_the_first_release_can_be_packed(user, server):
    shutil.copytree(ROOT / "emobench_assets_tests/store/format_1", "old")
    shutil.copytree("old/data", "new/data")
    old, new = (move_to(user, server, name) for name in ("old", "new"))
    merge(new.home, pack(old)[0])
    for name in ("predictions", "judgments", "responses", "evaluations", "usage"):
        assert rows(new, name) == rows(old, name) != []


def other_reply(lab):
    lab.server.answer = lambda text: "negative"
    lab.ask(limit=1)


def other_prompt(lab):
    lab.home.settings.write_text(lab.home.settings.read_text().replace("Be brief", "Be long"))
    lab.ask(prompt="p", round="later", limit=1)


def other_platform(lab):
    lab.ask(platform="togetherai", base_url=lab.server.url, round="later", limit=1)


def other_order(lab):
    lab.ask(round="second", limit=1)
    lab.ask(round="initial", limit=1)


@pytest.mark.parametrize(
    ("differ", "words"),
    [
        (
            other_reply,
            r'round initial, MOSI: 1 questions have different replies.*"neutral" there, "negative" here',
        ),
        (other_prompt, 'The prompt "p" has another text'),
        (other_platform, "first asked on openkey there and on togetherai here"),
        (other_order, "in another order"),
        (
            lambda lab: lab.ask(model_id="x", temperature=1, limit=1),
            'round initial has the id .* there and "x" here',
        ),
        (lambda lab: import_labels(lab, "positive"), "other results were imported.*--variant imported"),
    ],
)
def test_a_disagreement_is_refused_whole(user, lab, server, monkeypatch, differ, words):
    monkeypatch.setenv("TOGETHER_API_KEY", "for-the-test")
    prompts = {"p": {"template": "{{ prompt }} Be brief."}}
    user.configure(models=[entry(server)], prompts=prompts)
    lab.ask(limit=2)
    import_labels(lab, "neutral")
    lab.ask(prompt="p", round="second", limit=1)
    path, _ = pack(lab)
    other = move_to(user, server, "other", prompts=prompts)
    user.add_dataset()
    differ(other)
    before = state_of(user.home / "journal")
    with pytest.raises(InputError, match=words):
        merge(other.home, path)
    assert state_of(user.home / "journal") == before
    if differ is not other_prompt:
        rename_model(Workspace(other.home), MODEL, "mine")
        assert merge(other.home, path).added


def test_equal_replies_that_were_bought_twice_keep_both_costs(user, lab, server):
    user.configure(models=[entry(server, "old", model_id=MODEL)])
    lab.ask(limit=2)
    rename_model(Workspace(lab.home), "old", MODEL)
    import_labels(lab, "neutral")
    user.configure(models=[entry(server, price=PRICE)])
    path, _ = pack(lab)
    other = move_to(user, server, "other")
    user.add_dataset()
    other.ask(limit=1, price=PRICE)
    import_labels(other, "neutral")
    merge(other.home, path)
    assert other.sql("SELECT calls, round(cost, 6) FROM usage") == [(3, 0.036)]
    assert other.ask(limit=2) == 0 and not merge(other.home, path).added


def test_a_merge_that_is_killed_is_finished_by_the_next(user, lab, server, monkeypatch):
    lab.ask(limit=1)
    lab.ask(limit=2)
    rename_model(Workspace(lab.home), MODEL, "new")
    path, _ = pack(lab)
    other = move_to(user, server, "other")
    user.add_dataset()
    for _ in at_each_step(monkeypatch, lambda: merge(other.home, path)):
        merge(other.home, path)
        assert (
            sum(line["kind"] == "reply" for line in stored(other)) == other.table("predictions").height == 2
        )
        shutil.rmtree(other.home.root / "journal")


def test_an_open_batch_stays_behind_with_a_warning(user, lab, server, caplog):
    lab.ask(limit=1)
    open_a_batch(lab)
    other = move_to(user, server, "other")
    user.add_dataset()
    path, _ = pack(lab)
    merge(other.home, path)
    assert "1 open batches" in caplog.text
    assert [line["kind"] for line in stored(other)] == ["plan", "reply"]
