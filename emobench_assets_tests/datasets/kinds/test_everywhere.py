"""Each kind of task in the places that follow a run: comparing, drift, packs, Dagster, the report and the viewer."""

import os
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from sklearn.metrics import f1_score

from emobench_assets import compare
from emobench_assets.errors import EmobenchError
from emobench_assets.store.home import Home
from emobench_assets_tests.datasets.kinds.conftest import compared
from emobench_assets_tests.datasets.user.conftest import add_file, stored
from emobench_assets_tests.support.dagster_ui import catch_up, launch
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.servers import Tokens
from emobench_assets_tests.support.viewer import Visitor

SIZE = 40
KINDS = {
    "one": (["joy", "joy", "fear", "anger"], ()),
    "sets": (["joy,love", "anger", "joy", "anger,fear"], ("--multi-label",)),
    "rated": ([1, 2.5, 4, 5], ("--rating", 1, 5)),
    "words": (["happy, relaxed", "angry", "sad, worried", "afraid"], ("--open-vocabulary",)),
}
HEADLINES = {
    "one": "accuracy",
    "sets": "macro_f1",
    "rated": "pearson",
    "words": "wheel_f1",
    "EQ-Bench": "eq_bench",
}


def add_all(user, reference):
    user.run("data", "add", "emotion-wheels", reference / "data/ov-merd")
    user.run("data", "add", "eq-bench", reference / "data/eq-bench")
    for name, (answers, flags) in KINDS.items():
        rows = [(n, f"Line {n}", answers[n % 4], n // 20) for n in range(SIZE)]
        add_file(user, [("id", "text", "label", "half"), *rows], *flags, "--slice", "half", name=name)


def scripted(is_good):
    """Gives each sample's gold answer, or mostly that of the next."""
    replies = {}
    for name in HEADLINES:
        samples = stored(name)
        for n, sample in enumerate(samples):
            answer = (sample if is_good or n % 5 == 0 else samples[(n + 1) % len(samples)]).expected
            shares = dict.fromkeys(("joy", "fear", "anger"), 0.1) | {answer: 0.5 + n / 200}
            replies[sample.prompt] = Tokens([(answer, shares)]) if name == "one" else answer
    return replies.get


def test_every_kind_goes_everywhere(user, server, reference):
    add_all(user, reference)
    user.configure(models=[entry(server, name, probabilities=True) for name in ("good", "bad")])
    asked = "--dataset", *HEADLINES, "--limit", SIZE
    for model, round_, is_good in (("good", "first", True), ("bad", "first", True), ("bad", "second", False)):
        server.answer = scripted(is_good)
        user.run("run", "--model", model, *asked, "--round", round_)

    rows = compared(user, "good", "bad")
    assert {row["subject"]: (row["measure"], row["verdict"]) for row in rows} == {
        name: (metric, "B is lower") for name, metric in HEADLINES.items()
    }
    assert {row["subject"]: row["a"] for row in rows} == pytest.approx(
        dict.fromkeys(HEADLINES, 100) | {"rated": 1}
    )
    assert user.run("compare", "good", "bad", "--fail-if-worse", status=1).err.count("is worse") == 5
    user.run("compare", "bad", "good", "--fail-if-worse")
    assert "rated pearson" in user.run("compare", "good", "bad", "bad@first", "--format", "latex").out
    for subject, metric in user.sql(
        "SELECT DISTINCT dataset, metric FROM metrics WHERE metric != 'coverage'"
    ):
        (row,) = compare("good", "bad", datasets=subject, metric=metric).to_dicts()
        assert row["measure"] == metric and row["p"] is not None
    assert set(HEADLINES.items()) <= set(user.sql("SELECT subject, measure FROM drift WHERE changed"))
    assert set(user.sql("SELECT dataset, metric FROM slices")) == {(name, HEADLINES[name]) for name in KINDS}

    user.run("report", "--tables", "tables")
    page = BeautifulSoup((user.home / "report.html").read_text(), "html.parser")
    assert len(page.select("#errors figure")) == 4 and len(page.select("#calibration svg")) == 2
    assert "Pearson's r" in page.select_one("#scenarios").get_text()
    assert {"ratings.tex", "sets_of_labels.tex", "probabilities.tex"} <= {
        path.name for path in Path("tables").iterdir()
    }

    visitor = Visitor(Home.open())
    for name in HEADLINES:
        listing = visitor.open("/samples", dataset=name, model=["bad", "good"])
        cell = listing.html.select_one(".matrix a")
        assert 0 < len(visitor.open(cell["href"]).ids) <= int(cell.text)
        sample = visitor.open(listing.links(".samples th a")[1])
        assert ("Probabilities: joy" in sample.text, bool(listing.html.select(".plot svg"))) == (
            name == "one",
        ) * 2

    user.run("pack", "all.zip")
    tables = "metrics", "probabilities", "calibration", "errors", "slices", "drift"
    before = [user.sql(f"FROM {name} ORDER BY ALL") for name in tables]
    os.environ["EMOBENCH_HOME"] = str(user.folder / "other")
    user.home = user.folder / "other"
    add_all(user, reference)
    user.run("merge", "all.zip")
    assert [user.sql(f"FROM {name} ORDER BY ALL") for name in tables] == before


def test_the_job_of_the_ui_and_of_schedules_asks_every_kind(user, server, reference):
    add_all(user, reference)
    user.configure(models=[entry(server, "m")])
    server.answer = scripted(is_good=True)
    assert launch(datasets=list(HEADLINES), limit=8, overrides={"probabilities": True}).success
    catch_up()
    found = user.sql("SELECT dataset, metric FROM metrics WHERE value > 0.999")
    assert set(HEADLINES.items()) <= set(found) and user.sql("SELECT count(*) FROM probabilities") == [(24,)]


@pytest.fixture
def rivals(user, ask):
    """One model has the higher accuracy, and the other the higher macro F1."""
    gold = ["joy"] * 160 + ["fear"] * 20 + ["anger"] * 20
    given = {"blunt": ["joy"] * 200, "keen": ["fear"] * 60 + gold[60:]}
    add_file(user, gold)
    for model, labels in given.items():
        ask(model, "own", {f"Line {n}": label for n, label in enumerate(labels, 1)})
    return {model: 100 * f1_score(gold, labels, average="macro") for model, labels in given.items()}


def test_the_chosen_metric_decides_the_test_the_gate_and_the_ranks(user, rivals):
    (row,) = compared(user, "keen", "blunt", "--metric", "macro_f1")
    assert (row["a"], row["b"]) == pytest.approx((rivals["keen"], rivals["blunt"]))
    user.run("compare", "keen", "blunt", "--fail-if-worse")
    user.run("compare", "keen", "blunt", "--metric", "UAR", "--fail-if-worse", "--format", "json", status=1)
    with pytest.raises(EmobenchError, match="blunt is worse than keen on own: macro_f1"):
        compare("keen", "blunt", metric="macro_f1", fail_if_worse=True)
    assert "macro_f1" in user.run("compare", "keen", "blunt", "--metric", "pearson", status=2).err
    assert "--probabilities" in user.run("compare", "keen", "blunt", "--metric", "brier", status=2).err

    visitor = Visitor(Home.open())
    assert visitor.open("/", sort="own").texts(".results .model") == ["blunt", "keen"]
    ranked = visitor.open("/", sort="own", metric="macro_f1")
    assert ranked.texts(".results .model") == ["keen", "blunt"] and f"{rivals['keen']:.1f}" in ranked.text
    visitor.open("/", status=400, metric="nothing")

    path = Path(user.run("report", "--metric", "macro_f1").out.strip())
    page = BeautifulSoup(path.read_text(), "html.parser")
    assert [row.select_one("th, td").text for row in page.select("#table-scenarios tbody tr")] == [
        "keen",
        "blunt",
    ]
    assert f"scores {rivals['keen']:.1f} (" in page.select_one("#findings").get_text()
    assert path != user.home / "report.html"


def test_the_gate_never_passes_for_want_of_a_test(user, ask):
    add_file(user, [("text", "label", "who"), ("a", "joy", "x"), ("b", "fear", "x")], "--group", "who")
    for model in "ab":
        ask(model, "own", lambda _: "joy")
    assert "own could not be tested" in user.run("compare", "a", "b", "--fail-if-worse", status=2).err


@pytest.mark.parametrize(
    ("name", "typed", "answer"), [("sets", "Love; joy", "joy, love"), ("rated", "1,0", "1")]
)
def test_a_reading_is_corrected_in_the_viewer_by_typing_it(user, ask, name, typed, answer):
    add_file(user, KINDS[name][0], *KINDS[name][1])
    ask("m", "own", lambda _: "Hmm.")
    visitor = Visitor(Home.open())
    form = visitor.open("/sample", dataset="own", id="1").html.select_one(".correction")
    assert "is no answer for own" in visitor.submit(form, 400, label="nine").text
    visitor.submit(form, label=typed)
    assert user.sql("SELECT predicted FROM predictions WHERE read_by = 'person'") == [(answer,)]
