"""What a command says besides its figures: terms only where needed, hints once, and one next step."""

import json
import re
import shlex

import pytest

from emobench_assets.store.home import Home
from emobench_assets.views.report.data import read_report
from emobench_assets.views.report.page import render
from emobench_assets_tests.support.lab import PRICE, entry

TERMS = re.compile(r"\b(round|variant|edition|journal|subject)s?\b", re.IGNORECASE)
ADD = ("data", "add", "dataset", "moods.csv", "--name", "moods", "--label", "label", "--id", "id")
RUN = ("run", "--dataset", "moods", "--model")


@pytest.fixture(autouse=True)
def _moods(user, server):
    user.configure(models=[entry(server, name, price=PRICE) for name in ("alpha", "it's beta")])
    rows = (f"{n},Line {n},{'neutral' if n % 3 else 'glad'}\n" for n in range(6))
    (user.folder / "moods.csv").write_text("".join(["id,text,label\n", *rows]))
    user.run(*ADD)


def next_step(result):
    """The command in the last line, which is the only one that is offered."""
    assert result.err.count("Next") == 1
    program, *words = shlex.split(result.err.splitlines()[-1])
    assert program == "emobench"
    return words


def test_a_report_on_ones_own_data_has_no_published_model_and_says_dataset(user):
    user.run(*RUN, "alpha")
    page = render(read_report(Home.open()))
    assert "Scores by dataset" in page and not re.search("Gemini|Scenario|Subject", page)


def test_a_home_with_one_round_variant_and_edition_shows_none_of_the_words(user):
    for command in (
        ADD,
        ("data", "list"),
        (*RUN, "alpha", "--dry-run", "--verbose"),
        (*RUN, "alpha", "--limit", 2),
        ("status",),
        (*RUN, "alpha", "it's beta"),
        ("status", "--format", "markdown"),
    ):
        result = user.run(*command)
        assert not TERMS.findall((result.out + result.err).replace(str(user.home), "")), command
    assert next(iter(json.loads(user.run("status", "--format", "json").out))).keys() > {
        *("round", "variant", "edition", "subject")
    }
    assert user.run("status", "--format", "csv").out.startswith("model,round,variant,edition,subject,state")


def test_an_import_shows_none_either(user):
    (user.folder / "theirs.csv").write_text("id,answer\n0,glad\n1,neutral\n")
    flags = ("--model", "m", "--dataset", "moods", "--id", "id", "--prediction", "answer")
    result = user.run("import", "theirs.csv", *flags)
    assert "100.0%" in result.out and not TERMS.findall(result.out + result.err)
    assert next_step(result) == ["view"]


def test_each_term_appears_with_its_second_value(user):
    user.run(*RUN, "alpha")
    assert "\nalpha (variant text,temperature=1.0)\n" in user.run(*RUN, "alpha", "--temperature", 1).out
    assert user.run("status").out.split()[:3] == ["model", "variant", "dataset"]
    assert user.run(*RUN, "alpha", "--round", "june", "--dry-run").out.split()[:3] == [
        "model",
        "round",
        "dataset",
    ]


def test_a_dry_run_names_the_variants_of_a_model_that_has_two(user, server):
    user.configure(models=[entry(server, "alpha"), entry(server, "alpha", temperature=1)])
    shown = user.run(*RUN, "alpha", "--dry-run", "--verbose").out
    assert "First request to alpha, variant text,temperature=1.0, on moods:" in shown
    assert ["alpha", "text,temperature=1.0", "moods"] in [line.split()[:3] for line in shown.splitlines()]


def test_the_export_of_an_empty_table_says_where_the_scores_are(user):
    user.run(*RUN, "alpha")
    assert "in metrics" in user.run("export", "f.csv", "--table", "scores").err
    assert not user.run("export", "f.csv", "--table", "metrics").err


def test_a_run_ends_with_its_cost_and_a_step_that_works_when_pasted(user):
    first = user.run(*RUN, "alpha")
    assert "\n6 new replies for $0.0720; 0 reused.\n\nNext" in first.err and next_step(first) == ["view"]
    for flags, sides in (
        (["it's beta"], ["alpha", "it's beta"]),
        (["alpha", "--temperature", 1], ["alpha|text", "alpha|text,temperature=1.0"]),
        (["it's beta", "--round", "june"], ["alpha|text", "it's beta@june"]),
    ):
        step = next_step(user.run(*RUN, *flags))
        assert step == ["compare", *sides]
        assert "B - A" in user.run(*step).out


def test_a_cost_is_called_unknown_only_for_a_hosted_model_with_no_price(user, server):
    from emobench_assets_tests.llm.local import tiny

    (folder := user.folder / "tiny").mkdir()
    tiny.text_model(folder)
    said = user.run(*RUN, "tiny", "--platform", "local", "--limit", 1, "--max-tokens", 2).err
    assert "\n1 new reply; 0 reused." in said and "price" not in said
    said = user.ask(server, "--dataset", "moods").err
    assert "\n6 new replies at an unknown cost; 0 reused." in said and "`price: " in said


def test_compare_is_not_offered_where_it_would_find_nothing_to_compare(user):
    panas = ("run", "--edition", "starter", "--questionnaire", "PANAS", "--repeat", 2)
    assert next_step(user.run(*panas, "--control", "--shuffle")) == ["view"]
    step = next_step(result := user.run(*panas, "--limit", 2))
    assert "measures nothing" in result.out and step == ["compare", "alpha", "it's beta"]
    assert "Positive Affect" in user.run(*step).out


def test_a_hint_shows_once_and_a_warning_every_time(user, server):
    server.answer = lambda text: "Hard to say."
    first, second = (user.run(*RUN, "alpha") for _ in range(2))
    assert 'Hint: "chance" is' in first.err and "Hint" not in second.err
    assert all("no readable label" in result.out for result in (first, second))


def test_export_and_remove_take_a_part_of_a_variant(user):
    for flags in ([], ["--system", "Be kind."], ["--system", "Be kind.", "--temperature", 1]):
        user.run(*RUN, "alpha", *flags)
    for what in (["--table", "predictions"], ["--dataset", "moods"]):
        said = user.run("export", "f.csv", *what, "--variant", "temperature=1.0").out
        assert re.search(r" 6 \w+ of the variant text,temperature=1.0,system=", said)
        assert (
            "text,temperature=1.0,system"
            in user.run("export", "f.csv", *what, "--variant", "system", status=2).err
        )
    removed = user.run("remove", "--model", "alpha", "--variant", "temperature=1.0", "--yes").out
    assert "text,temperature=1.0,system=" in removed
    assert user.sql("SELECT count(*) FROM evaluations") == [(2,)]
