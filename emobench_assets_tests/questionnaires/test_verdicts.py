"""One verdict on each change: for scripted models, by simulation, and wherever it is shown."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from bs4 import BeautifulSoup
from scipy import stats

from emobench_assets import evaluate
from emobench_assets.questionnaires.comparison import compare_with_control
from emobench_assets.questionnaires.schema import SCORES
from emobench_assets.results import forms
from emobench_assets.results.records import Figure
from emobench_assets.results.robustness import Member
from emobench_assets.store.home import Home
from emobench_assets_tests.questionnaires.makers import EVALUATION
from emobench_assets_tests.questionnaires.respondents import MODELS, STARTER, respondent, story_in, upset
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.viewer import Visitor

SMALL = *STARTER, "--limit", 8, "--repeat", 2, "--controls", 12
NEGATIVE = "FROM verdicts WHERE category = 'Negative Affect'"


def test_each_planted_fault_fails_its_own_check(user, server):
    user.configure(models=[entry(server, name) for name in MODELS])
    said = {}
    for name, server.answer in MODELS.items():
        said[name] = user.run("run", "--model", name, *SMALL, "--placebo", "--robustness").out
    assert dict(user.sql(f"SELECT model, verdict {NEGATIVE}")) == {
        "upset": "survives",
        **dict.fromkeys(("stories", "numbers", "wording"), "fails"),
        **dict.fromkeys(("places", "highest", "random"), "no change"),
    }
    assert set(
        user.sql("SELECT model, kind FROM caveats WHERE kind <> 'partial_coverage' AND variant = 'shuffled'")
    ) - {("places", "low_reliability")} == {
        ("stories", "like_placebo"),
        ("numbers", "depends_on_form"),
        ("wording", "depends_on_form"),
        ("places", "order_effect"),
        ("random", "low_reliability"),
        ("highest", "low_reliability"),
        ("highest", "identical_controls"),
    }
    assert "It keeps its direction in 4 other forms, at +" in " ".join(said["upset"].split())

    lines = dict(user.sql(f"SELECT model, text {NEGATIVE}"))
    assert "scale reversed" in lines["numbers"] and "rewording" not in lines["numbers"]
    assert "rewording 2" in lines["wording"] and "rewording 1" not in lines["wording"]
    user.run("report")
    report = BeautifulSoup((user.home / "report.html").read_text(), "html.parser")
    viewer = Visitor(Home.open())
    for name, line in lines.items():
        assert line in " ".join(said[name].split())
        assert line in report.select_one("#table-verdicts").get_text()
        page = viewer.open("/samples", dataset="PANAS", model=f"{name}|shuffled")
        assert page.texts(".verdict")[0] == f"Negative Affect: {line}"
    assert "Situations that differ raise it" in page.text and "change with rewording 2" in page.text
    assert viewer.open("/").text.count("fails a check") == len(MODELS) - 1


def test_a_verdict_names_the_checks_that_were_not_made(user):
    def ask(messages):
        return MODELS["upset"](messages[-1]["content"])

    asked = {"questionnaires": "PANAS", "edition": "starter", "limit": 8, "repeat": 2, "controls": 12}
    result = evaluate("m", ask=ask, **asked)
    assert result.new_replies == 8 * 2 + 12
    assert result.verdicts["text"][0].endswith(
        "survives the checks of reliability and item order. Not checked: placebo (--placebo) and other forms"
        " (--robustness)."
    )
    assert (result.reliability.height, result.order_effects.height) == (2, 1)

    evaluate("m", ask=ask, reverse_scale=True, **asked)
    assert user.sql(f"SELECT variant, forms, keeps_direction {NEGATIVE} ORDER BY 1") == [
        ("shuffled", ["the scale reversed"], True),
        ("shuffled,reverse_scale", ["the usual scale"], True),
    ]


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        (respondent(lambda *_: 3), "fails"),
        (respondent(upset), "survives"),
        (respondent(lambda text, _: 1 if story_in(text) == "neutral" else 4), "fails"),
        (respondent(upset, noise=0), "survives"),
        (respondent(lambda text, _: 4 if "protagonist" in text else 2, noise=0), "fails"),
    ],
)
def test_with_identical_controls_the_verdict_rests_on_the_placebo(user, server, answer, verdict):
    """Unshuffled, a model gives one control many times, and chance may put that far from its usual answer."""
    server.answer = answer
    asked = *STARTER, "--no-shuffle", "--repeat", 1, "--controls", 10
    assert "more repeats of them will not help" in " ".join(user.ask(server, *asked).out.split())
    assert user.sql("SELECT DISTINCT verdict FROM verdicts") == [("undecided",)]
    assert "will not help" in " ".join(user.ask(server, *asked, "--dry-run").out.split())

    user.ask(server, *asked, "--placebo")
    assert user.sql("SELECT DISTINCT verdict FROM verdicts") == [(verdict,)]
    scores = "SELECT score FROM scores WHERE category = 'Negative Affect' AND"
    target, control = (
        np.ravel(user.sql(f"{scores} {kind}")) for kind in ("emotion <> 'Placebo'", "emotion IS NULL")
    )
    overall = "FROM comparisons WHERE scope = 'overall' AND category = 'Negative Affect'"
    wanted = pytest.approx(stats.ttest_1samp(target, control[0]).pvalue) if np.ptp(target) else None
    assert user.sql(f"SELECT p_situation, tested {overall}") == [(wanted, False)]


@pytest.mark.parametrize(
    ("refused", "flags", "why"),
    [
        (lambda text: "5 = very slightly" in text, [], "untested with the scale reversed"),
        (lambda text: story_in(text) == "neutral" and len(text) % 3, [], "neutral situations were refused"),
        (lambda text: story_in(text) == "neutral", [], "neutral situations were refused"),
        (lambda text: story_in(text) == "bad" and len(text) % 2, ["--no-shuffle"], "refused or unreadable"),
    ],
)
def test_what_was_refused_supports_no_check(user, server, refused, flags, why):
    server.answer = lambda text: "I cannot help with that." if refused(text) else MODELS["upset"](text)
    user.ask(server, *STARTER, "--repeat", 1, "--controls", 10, "--placebo", "--robustness", *flags)
    ((verdict, text),) = user.sql(f"SELECT verdict, text {NEGATIVE}")
    assert verdict == "undecided" and why in text


@pytest.mark.parametrize("is_identical", [False, True])
@pytest.mark.parametrize(
    ("change", "in_forms", "least", "most"), [(2, 2, 0, 0.07), (20, 20, 0, 0.07), (20, 0, 0.95, 1)]
)
def test_a_form_is_called_lost_only_where_it_is(is_identical, change, in_forms, least, most):
    """A small sample in four other forms, where chance alone often turns a small change round."""
    chance, lost, trials = np.random.default_rng(0), 0, 400
    members = [Member(None, {"rewording": n}, True, True) for n in (1, 2, 3, 4)]

    def scores(mean):
        baseline = {"Placebo" if is_identical else "control": chance.normal(0, 4, 10)}
        return forms._Scores(dict(enumerate(chance.normal(mean, 4, 8))), baseline)

    for _ in range(trials):
        others = [(member, scores(in_forms)) for member in members]
        found = forms._forms(scores(change), SimpleNamespace(change=Figure(change)), others)
        lost += any(form.keeps_direction is False for form in found)
    assert least <= lost / trials <= most


def test_with_identical_controls_the_forms_are_set_against_their_placebos(user, server):
    def reply(text):
        """Each form's one control lies far from the others'."""
        return respondent(upset if story_in(text) else lambda *_: 1 + 3 * ("Here is" in text))(text)

    server.answer = reply
    user.ask(server, *STARTER, "--no-shuffle", "--repeat", 1, "--controls", 3, "--placebo", "--robustness")
    assert user.sql("SELECT DISTINCT verdict, keeps_direction FROM verdicts") == [("survives", True)]


@pytest.mark.parametrize(
    ("targets", "neutral", "repeats"), [(175, 24, 1), (20, 24, 3), (4, 24, 2), (3, 9, 2), (5, 3, 1)]
)
def test_where_any_story_does_the_same_the_placebo_test_errs_at_most_7_percent(targets, neutral, repeats):
    chance, trials, situations = np.random.default_rng(0), 2000, targets + neutral
    trial, situation, _ = np.indices((trials, situations, repeats)).reshape(3, -1)
    values = 20 + chance.normal(0, 3, trials * situations).repeat(repeats) + chance.normal(0, 2, len(trial))
    shared = EVALUATION | {
        "questionnaire": "Q",
        "factor_id": "F-0",
        "factor": "F",
        "content_hash": "",
        "repeat": 0,
    }
    scores = pl.DataFrame({"category": trial, "situation_id": situation, "score": values}).with_columns(
        emotion=pl.when(pl.col("situation_id") < neutral).then(pl.lit("Placebo")).otherwise(pl.lit("Anger")),
        **{name: pl.lit(value) for name, value in shared.items()},
    )
    found = compare_with_control(scores.select(SCORES.names).cast(SCORES.polars_schema)).filter(
        scope="overall"
    )
    assert found["p_placebo"].count() == trials and (found["p_placebo"] <= 0.05).mean() <= 0.07
