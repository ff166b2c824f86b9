"""EQ-Bench and open vocabulary, against the figures of their authors' code."""

import json
import shutil
import zipfile
from pathlib import Path

import pytest

from emobench_assets.results.refresh import refresh
from emobench_assets.workspace import Workspace
from emobench_assets_tests.datasets.kinds.conftest import compared, rows_of
from emobench_assets_tests.datasets.user.conftest import add_file, stored
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.servers import ModelServer, Raw

QUESTIONS = "data/eq-bench/data/eq_bench_v2_questions_171.json"


def test_imports_of_real_replies_give_the_eq_bench_figures(user, reference, scores, no_tables):
    user.run("data", "add", "eq-bench", reference / "data/eq-bench")
    expected = rows_of(reference / "expected/eq_bench.csv")
    for row in expected:
        file = reference / f"data/eq-bench/replies/{row['run']}.json"
        user.run("import", file, "--dataset", "eq-bench", "--model", row["run"])
    refresh(Workspace.open())
    for row in expected:
        assert 100 * scores(row["run"])["eq_bench_answered"] == pytest.approx(
            float(row["first_pass_score"]), abs=1e-4
        )
        assert scores(row["run"], "n")["eq_bench_answered"] == int(row["read"])
    (row,) = compared(user, "01-ai__Yi-6B-Chat", "gpt-4-0613")
    assert (row["measure"], row["pairs"], row["verdict"]) == ("eq_bench", 157, "B is higher")


def test_an_import_into_an_edition_without_the_items_names_the_one_that_has_them(user, reference):
    user.run("data", "add", "eq-bench", reference / "data/eq-bench")
    user.run(
        "import", reference / "data/eq-bench/replies/gpt-4-0613.json", "--dataset", "eq-bench", "--model", "m"
    )
    user.run("export", "eq.json", "--dataset", "EQ-Bench")
    said = user.run("import", "eq.json", "--model", "again", "--edition", "official", status=2).err
    assert "Give --edition custom" in said


def test_a_run_gives_the_eq_bench_figure_and_counts_unread_replies_as_0(user, ask, server, reference, scores):
    user.run("data", "add", "eq-bench", reference / QUESTIONS)
    replies = json.loads((reference / "data/eq-bench/replies/gemini-pro.json").read_text())
    by_prompt = {
        sample.prompt: replies.get(sample.sample_id, "I cannot say.") for sample in stored("EQ-Bench")
    }
    ask("m", "EQ-Bench", by_prompt.get)
    assert scores("m") == pytest.approx(
        {"eq_bench_answered": 0.750862, "eq_bench": 0.750862 * 161 / 171}, abs=1e-6
    )
    assert user.sql("SELECT sum(n) FROM errors") == [(4 * 171,)]
    assert max(scores("m", "groups").values()) < 100

    first = server.calls[0].text
    assert "ritique" not in first and "evised" not in first and "First pass" not in first
    assert "\nAnnoyed: <score>\n\n\n[End of answer]\n" in first and first.endswith("> 0.\n\nYour answer:\n")

    user.run("export", "eq.jsonl", "--dataset", "EQ-Bench")
    user.run("import", "eq.jsonl", "--model", "again")
    assert scores("again") == scores("m")

    ask(
        "held",
        "EQ-Bench",
        lambda _: '{"Remorseful": 0, "Indifferent": 6, "Affectionate": 0, "Annoyed": 7}',
        "--constrained",
        "--limit",
        1,
    )
    assert server.calls[-1].body["response_format"]["json_schema"]["schema"]["required"][0] == "Remorseful"
    assert scores("held")["eq_bench"] == 1


def test_an_item_with_a_bad_reference_is_refused_with_its_place(user, reference):
    items = json.loads((reference / QUESTIONS).read_text())
    items["2"]["reference_answer_fullscale"]["emotion3_score"] = "11"
    Path("items.json").write_text(json.dumps(items))
    assert "items.json, record 2:" in user.run("data", "add", "eq-bench", "items.json", status=2).err
    assert not (user.home / "data/catalog.json").exists()


def test_both_are_downloaded_at_their_pinned_revisions(user, reference, monkeypatch):
    with zipfile.ZipFile("eq.zip", "w") as archive:
        archive.write(reference / QUESTIONS, f"EQ-Bench-d28c/data/{Path(QUESTIONS).name}")
    wheels = "/zeroQiaoba/MERTools/raw/89120b780ab18b28349f0e37dcc12b8cc253cb02/MER2025/MER2025_Track23/emotion_wheel"
    files = {f"{wheels}/{path.name}": path for path in (reference / "data/ov-merd/emotion_wheel").iterdir()}
    files["/EQ-bench/EQ-Bench/archive/d28c60c514fe6667dc5818114ed10088f91f09f3.zip"] = Path("eq.zip")
    with ModelServer() as host:
        host.respond = lambda _, path, *__: (
            Raw(200, files[path].read_bytes()) if path in files else Raw(404, b"")
        )
        monkeypatch.setenv("EMOBENCH_GITHUB_URL", host.root)
        assert "non-commercial" in user.run("data", "add", "emotion-wheels").err
        user.run("data", "add", "eq-bench")
        files.clear()
        assert "status 404" in user.run("data", "add", "emotion-wheels", status=1).err
    assert user.sql("SELECT subject, edition, left(revision, 7) FROM sources") == [
        ("emotion-wheels", "official", "89120b7"),
        ("EQ-Bench", "official", "d28c60c"),
    ]


@pytest.fixture
def merd(user, reference):
    folder = reference / "data/ov-merd"
    flags = "--label", "openset", "--id", "name", "--text", "name", "--open-vocabulary"
    assert "data add emotion-wheels" in add_file(user, folder / "check-openset.csv", *flags, name="merd").err
    figures = rows_of(reference / "expected/ov_merd.csv")
    return folder, {row.pop("model"): {name: float(value) for name, value in row.items()} for row in figures}


def test_imports_and_runs_give_the_wheel_figures_once_the_wheels_are_there(user, ask, scores, merd):
    folder, figures = merd
    replies = {row["name"]: row["openset"].strip("[]") for row in rows_of(folder / "predictions/Otter.csv")}
    assert "emotion-wheels" in ask("asked", "merd", replies).out
    assert set(scores("asked").values()) == {None}

    user.run("data", "add", "emotion-wheels", folder / "emotion_wheel")
    assert scores("asked") == pytest.approx(figures["Otter"], abs=1e-6) and not user.sql("FROM caveats")
    for model, wanted in figures.items():
        flags = "--dataset", "merd", "--id", "name", "--prediction", "openset"
        user.run("import", folder / f"predictions/{model}.csv", "--model", model, *flags)
        assert scores(model) == pytest.approx(wanted, abs=1e-6)
    assert {outcome for (outcome,) in user.sql("SELECT predicted FROM errors")} == {
        "found",
        "missed",
        "added",
    }


def test_a_second_reader_takes_the_words_out_of_a_description(user, server, merd):
    user.run("data", "add", "emotion-wheels", merd[0])
    user.configure(models=[entry(server, "m")], reader=entry(server, "reader"))
    server.answer = lambda text: (
        "[happy, relaxed]" if "<reply>" in text else "She is smiling, and seems at ease."
    )
    user.run("run", "--dataset", "merd", "--limit", 1)
    assert user.sql("SELECT predicted, read_by FROM predictions") == [("happy, relaxed", "model")]
    assert user.sql("SELECT kind FROM caveats") == [("second_reader",)]


def test_wheels_that_lack_a_file_or_a_column_are_refused(user, reference):
    folder = Path(
        shutil.copytree(reference / "data/ov-merd/emotion_wheel", "wheels", copy_function=shutil.copyfile)
    )
    folder.chmod(0o755)
    (folder / "format.csv").write_text("name,forms\nsad,sadness\n")
    assert '"format"' in user.run("data", "add", "emotion-wheels", folder, status=2).err
    (folder / "format.csv").unlink()
    assert "format.csv" in user.run("data", "add", "emotion-wheels", folder, status=2).err


@pytest.mark.parametrize("cell", ["3", "NaN", "She is happy that it is over.", ""])
def test_a_gold_answer_that_is_no_list_of_words_is_refused(user, cell):
    assert "line 3:" in add_file(user, ["sad, tired", cell], "--open-vocabulary", status=2).err
