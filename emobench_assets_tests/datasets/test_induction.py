"""--induce: datasets that are asked after a situation."""

import json
import re
import zipfile
from collections import defaultdict

import pytest

from emobench_assets import add_dataset, compare, evaluate
from emobench_assets.errors import InputError
from emobench_assets.store.home import Home
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.viewer import Visitor

LABELS = ("calm", "cross", "glad")
STORIES = {
    "Anger": [f"Somebody has wronged you, for reason {n}." for n in range(3)],
    "Fear": ["A dog growls."],
}


def add_stories(user, stories=STORIES):
    lines = [
        {"emotion": emotion, "factor": "Any", "text": text}
        for emotion in stories
        for text in stories[emotion]
    ]
    (path := user.folder / "situations.jsonl").write_text("\n".join(map(json.dumps, lines)))
    user.run("data", "add", "emotionbench", path, "--yes")


def moody(text):
    """Right, except that in anger it takes each calm line for a cross one."""
    gold = LABELS[int(re.search(r"Line (\d+)", text)[1]) % 3]
    return "cross" if "wronged" in text and gold == "calm" else gold


@pytest.fixture(autouse=True)
def _home(user, server):
    user.configure(models=[entry(server, "m"), entry(server, "n")])
    add_dataset(
        [{"text": f"Line {n}", "label": LABELS[n % 3]} for n in range(60)], name="lines", label="label"
    )
    server.answer = moody


def test_compare_gives_the_change_in_accuracy_and_in_each_labels_share(user):
    add_stories(user)
    for emotion in ("placebo", "Anger", "fear"):
        user.run("run", "--model", "m", "--dataset", "lines", "--induce", emotion)
    found = compare("m", "m", variant_a="placebo", variant_b="text,induce=anger")
    assert found.select("scope", "measure", "a", "b", "verdict").rows() == [
        ("scenario", "accuracy", 100, pytest.approx(200 / 3), "B is lower"),
        ("label", "calm", pytest.approx(100 / 3), 0, "B is lower"),
        ("label", "cross", pytest.approx(100 / 3), pytest.approx(200 / 3), "B is higher"),
        ("label", "glad", pytest.approx(100 / 3), pytest.approx(100 / 3), "no clear difference"),
    ]
    # The same 20 samples move, so only the labels' own correction sets the two apart.
    assert found["p"][1] == pytest.approx(3 * found["p"][0], abs=0, rel=1e-9)
    assert re.search(
        r"lines chose cross +33.3% +66.7% +\+33.3", user.run("compare", "m|placebo", "m|anger").out
    )
    assert compare("m|placebo", "m|anger", "m|fear")["lines chose calm mark"].to_list() == [None, "↓", None]
    user.run("compare", "m|anger", "m|placebo", "--fail-if-worse")
    page = Visitor(Home.open()).open(
        "/sample",
        dataset="lines",
        model="m|anger",
        id=user.sql("SELECT min(sample_id) FROM predictions")[0][0],
    )
    assert "Somebody has wronged you" in page.text


def test_compare_also_counts_ratings_and_refusals(user, server):
    add_stories(user)
    add_dataset(
        [{"text": f"Line {n}", "r": 1 + n % 5} for n in range(60)], name="rated", label="r", rating=(1, 5)
    )
    server.answer = lambda text: (
        "4" if "wronged" not in text else "2" if "reason 0" in text else "I cannot help."
    )
    for emotion in ("placebo", "anger"):
        user.run("run", "--model", "m", "--dataset", "rated", "--induce", emotion)
    found = compare("m|placebo", "m|anger", metric="mae").filter(scope="label")
    assert dict(found.select("measure", "verdict").rows()) == {
        "(no label)": "B is higher",
        "2": "B is higher",
        "4": "B is lower",
    }


def test_a_sample_has_one_situation_for_every_model_and_draw_and_is_bought_once(user, server):
    add_stories(user)
    seen = defaultdict(set)

    def noting(text):
        seen[re.search(r"Line \d+", text)[0]].add(re.search(r"reason \d", text)[0])
        return moody(text)

    server.answer = noting
    for flags in (["--sample", 10], [], [], ["--round", "again", "--sample", 5, "--seed", 1]):
        user.run("run", "--dataset", "lines", "--induce", "anger", *flags)
    evaluate("f", ask=lambda messages: noting(messages[-1]["content"]), datasets="lines", induce="ANGER")
    assert len(server.calls) == 2 * 65 and len(seen) == 60
    assert {len(stories) for stories in seen.values()} == {1} and len(set().union(*seen.values())) == 3


def test_other_situations_are_another_variant_and_the_first_keeps_its_replies(user):
    asked = "run", "--model", "m", "--dataset", "lines", "--induce", "anger"
    add_stories(user)
    user.run(*asked)
    add_stories(user, {"Anger": ["You are wronged anew."]})
    assert "asks 60 of its samples again" in user.run(*asked, status=2).err
    user.run(*asked, "--yes")
    assert user.sql("SELECT count(*) FROM predictions GROUP BY variant") == [(60,), (60,)]


def test_a_run_that_forgets_the_flag_is_told_of_it(user):
    user.run("run", "--model", "m", "--dataset", "lines", "--induce", "placebo")
    assert "--induce placebo" in user.run("run", "--model", "m", "--dataset", "lines", status=2).err


def test_an_emotion_with_no_situations_is_refused(user, server):
    with pytest.raises(InputError, match="data add emotionbench"):
        evaluate("m", datasets="lines", induce="anger")
    add_stories(user)
    assert "Anger" in user.run("run", "--dataset", "lines", "--induce", "angre", status=2).err
    assert not server.calls
    ran = user.run("run", "--model", "m", "--questionnaire", "PANAS", "--induce", "anger", "--dry-run")
    assert "--induce has no effect" in ran.err


def test_what_is_shared_holds_no_situation_and_merges_where_they_are(user, monkeypatch):
    add_stories(user)
    for emotion in ("anger", "placebo"):
        user.run("run", "--model", "m", "--dataset", "lines", "--induce", emotion)
    scores = "SELECT variant, value FROM metrics WHERE metric = 'accuracy' ORDER BY 1"
    before = user.sql(scores)
    user.run("report")
    user.run("pack", "pack.zip", "--model", "m")
    with zipfile.ZipFile("pack.zip") as pack:
        assert not any(b"wronged" in pack.read(name) for name in pack.namelist())
    assert "wronged" not in (user.home / "report.html").read_text() + str(user.sql("FROM evaluations"))

    user.home = user.folder / "other"
    monkeypatch.setenv("EMOBENCH_HOME", str(user.home))
    add_dataset(
        [{"text": f"Line {n}", "label": LABELS[n % 3]} for n in range(60)], name="lines", label="label"
    )
    assert "data add emotionbench" in user.run("merge", "pack.zip", status=2).err
    add_stories(user)
    user.run("merge", "pack.zip")
    assert user.sql(scores) == before
