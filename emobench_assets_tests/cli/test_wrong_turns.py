"""The wrong turns of a first hour with a file of one's own, and what each is told."""

import csv
import shlex
from pathlib import Path

import pytest

from emobench_assets.api import add_dataset
from emobench_assets.cli.main import parse
from emobench_assets.errors import InputError, as_flags
from emobench_assets_tests.support.lab import entry

ADD = shlex.split("data add dataset tickets.csv --name tickets --text 'Customer Message' --label Tag")
ROWS = [[f"T{n}", f"=Message number {n}", "neutral" if n % 3 else "glad", "AB"[n % 2]] for n in range(6)]


@pytest.fixture(autouse=True)
def _file(user, server):
    user.configure(models=[entry(server, "a")])
    with Path("tickets.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["Ticket", "Customer Message", "Tag", "Status"], *ROWS])


@pytest.fixture
def asked(user):
    assert "--slice Status" in user.run(*ADD).err
    return user.run("run", "--dataset", "tickets")


def offered(result):
    return [shlex.split(line)[1:] for line in result.err.splitlines() if line.startswith("  emobench")]


def test_the_same_samples_under_other_ids_are_never_doubled_without_a_yes(user, server, asked):
    with_ids = [*ADD, "--id", "Ticket", "--slice", "Status"]
    refused = user.run(*with_ids, status=2)
    assert "--append" not in refused.err
    assert "count twice" in user.run(*with_ids, "--append", status=2).err
    with pytest.raises(InputError, match="6 samples that you are appending"):
        add_dataset(
            "tickets.csv", name="tickets", text="Customer Message", label="Tag", id="Ticket", append=True
        )

    user.run(*(kept := offered(refused)[0]))
    assert "Next" not in user.run("run", "--dataset", "tickets").err and len(server.calls) == 6
    assert user.sql("SELECT value, n FROM slices ORDER BY 1") == [("A", 3), ("B", 3)]
    assert "tickets is unchanged" in user.run(*kept).err
    user.run(*with_ids, "--append", "--yes")
    assert user.sql("SELECT count(*) FROM annotations") == [(12,)]


def test_no_output_takes_the_place_of_the_file_that_data_came_from(user, asked):
    before = Path("tickets.csv").read_bytes()
    Path("link.zip").symlink_to("tickets.csv")
    for command in (
        "export tickets.csv --table predictions",
        "pack link.zip",
        "report --output link.zip",
        "score link.zip -o tickets.csv",
    ):
        assert "tickets was added from" in user.run(*command.split(), status=2).err
    assert Path("tickets.csv").read_bytes() == before
    export = ("export", "p.csv", "--table", "predictions", "--dataset", "Tickets")
    assert [user.run(*export).out for _ in range(2)] == [
        "Wrote 6 rows to p.csv\n",
        "Replaced p.csv with 6 rows\n",
    ]
    assert 'dataset "other"' in user.run(*export[:-1], "other", status=2).err
    assert "--format latex" in user.run("export", "t.tex", "--table", "comparisons", status=2).err
    assert not Path("t.tex").exists()


def test_exported_answers_have_their_text_and_slices_and_import_whole(user):
    user.run(*ADD, "--id", "Ticket", "--slice", "Status")
    user.run("run", "--dataset", "tickets")
    user.run("export", "p.csv", "--dataset", "tickets")
    header, *rows = csv.reader(Path("p.csv").read_text().splitlines())
    assert header[:4] == ["id", "text", "sample_Status", "expected_value"] and header[-1] == "video"
    assert sorted(row[:4] for row in rows) == [
        [id_, f"'{text}", status, tag] for id_, text, tag, status in ROWS
    ]
    user.run("import", "p.csv", "--model", "b")
    same = "SELECT count(*) FROM predictions GROUP BY sample_id, expected, predicted, status, reply"
    assert user.sql(same) == [(2,)] * 6


def test_sql_names_the_tables_and_columns_that_there_are(user, asked):
    assert "scores on each dataset" in user.run("sql").out
    assert "  metrics: A model's scores" in user.run("sql", "FROM results", status=2).err
    for query in ("SELECT text FROM predictions", "SELECT p.text FROM predictions p"):
        said = user.run("sql", query, status=2).err
        assert '"text" is a column of: annotations' in said and "predictions has: model, " in said


def test_a_compare_that_would_be_refused_is_not_offered(user, server, asked):
    for flags in (["--model=-m"], ["--model", "a@old"]):
        user.run("run", "--dataset", "tickets", *flags, "--platform", "openkey", "--base-url", server.url)
    for command in offered(user.run("run", "--dataset", "tickets", "--model", "a", "--round", "old")):
        assert command == ["view"] or "round old" in user.run(*command).out
    assert offered(user.run("run", "--dataset", "tickets", "--model=-m", "--round", "new")) == [["view"]]


def test_an_offered_value_may_start_with_a_dash():
    args = parse(["run", *as_flags({"models": ["-m", "n"], "round": "-x", "seed": -1})])
    assert (args.models, args.round, args.seed) == (["-m", "n"], "-x", -1)


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("run --system-prompt hi", 'Did you mean "--system" or "--prompt"?'),
        ("run --model m --platform vllm", "openkey: any OpenAI-compatible server, such as vLLM"),
        ("run --model m --base-url URL", "openkey: any OpenAI-compatible server, such as vLLM"),
        ("run --model a,b --platform openai", "not commas: --model a b."),
        ("run acme/big --limit 2", "emobench run --model acme/big --limit 2"),
        ("compare a b -o t.tex", "`> FILE`"),
        (
            "data add dataset tickets.csv --name t --text Customer Message --label Tag",
            "--text 'Customer Message'",
        ),
        ("data add dataset tickets.csv --name t --text Tag --label customer_message", "seem to be swapped"),
    ],
)
def test_a_slip_is_told_its_correction(user, monkeypatch, typed, said):
    monkeypatch.setattr("emobench_assets.cli.shared.tables.refresh_tables", lambda *_: None)
    user.run(*ADD)
    words = typed.split()
    assert said in user.run(*words, *["--dataset", "tickets"] * (words[0] == "run"), status=2).err


def test_a_home_in_a_folder_above_is_mentioned(user, monkeypatch):
    user.run(*ADD)
    monkeypatch.setenv("EMOBENCH_HOME", str(user.folder / "below" / "home"))
    assert f"there is one at {user.home}" in user.run("status", status=2).err
