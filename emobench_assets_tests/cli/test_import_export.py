import csv

import duckdb
import polars as pl
import pytest

from emobench_assets_tests.runs.test_importing import labelled, save
from emobench_assets_tests.support.user import MODEL

RESULTS = [
    ("gpt-3.5-turbo", "AGQ"),
    ("gpt-3.5-turbo", "BDI"),
    ("gpt-3.5-turbo", "BFNE"),
    ("gpt-3.5-turbo", "DASS-21"),
    ("gpt-3.5-turbo", "PANAS"),
    ("gpt-4", "PANAS"),
    ("llama3.1-8b", "PANAS"),
]


def expected_rows(path):
    def value(cell):
        try:
            return pytest.approx(float(cell), rel=1e-6, abs=1e-6)
        except ValueError:
            return {"True": True, "False": False, "": None}.get(cell, cell)

    header, *rows = csv.reader(path.read_text().splitlines())
    return ", ".join(f'"{name}"' for name in header), [tuple(map(value, row)) for row in sorted(rows)]


@pytest.mark.slow
def test_the_authors_files_give_the_expected_comparisons_and_alignment(user, reference):
    folder = reference / "data/emotionbench/results"
    last = user.run(
        "import",
        folder / "llama3.1-8b-PANAS-testing.csv",
        "--model",
        "llama3.1-8b",
        "--questionnaire",
        "PANAS",
    )
    assert "60 are blank or invalid" in last.out
    user.run("import", *folder.glob("gpt*"))
    # The same figures must come out whether or not the home has the situations.
    for add in ([], ["data", "add", "emotionbench", reference / "data/emotionbench"]):
        if add:
            user.run(*add)
        for model, questionnaire in RESULTS:
            columns, expected = expected_rows(
                reference / f"expected/emotionbench/{model}-{questionnaire}.csv"
            )
            query = (
                f"SELECT {columns} FROM comparisons WHERE model = ? AND questionnaire = ? ORDER BY 1, 2, 3"
            )
            assert user.sql(query, model, questionnaire) == expected
        columns, expected = expected_rows(reference / "expected/alignment.csv")
        assert (
            user.sql(f"SELECT {columns} FROM alignment WHERE source = 'measured' ORDER BY 1, 2") == expected
        )
    assert user.sql("SELECT count(DISTINCT model) FROM alignment WHERE source = 'published'") == [(22,)]
    assert "Positive Affect" in user.run("compare", "gpt-4", "gpt-3.5-turbo").out


def test_an_import_follows_its_flags_and_the_same_file_again_changes_nothing(user):
    path = save(user.folder / "r.jsonl", labelled(("neutral", "neutral"), ("positive", "negative")))
    command = ("import", path, "--model", MODEL, "--dataset", "MOSI", "--round", "old")
    assert "50.0%" in user.run(*command).out
    assert "already imported" in user.run(*command).out
    assert user.sql("SELECT model, round, dataset, correct FROM predictions ORDER BY sample_id") == [
        (MODEL, "old", "MOSI", True),
        (MODEL, "old", "MOSI", False),
    ]
    save(path, labelled(("happy", "neutral")))
    assert "r.jsonl, line 1" in user.run(*command, status=2).err


def test_export_then_import_loses_nothing(user, server):
    replies = iter(['=HYPERLINK("x") neutral', "", "他很开心\r\n;", "'+1", "I cannot.", "-positive"])
    answer = server.answer
    server.answer = lambda text: answer(text) if "Interested" in text else next(replies)
    user.configure()
    subjects = ("--dataset", "MOSI", "smile", "--questionnaire", "PANAS")
    user.ask(server, *subjects, "--edition", "starter", "--repeat", 2, "--limit", 3, "--modalities", "text")
    for ending, lines in (("csv", "csv"), ("json", "jsonl")):
        files = [
            user.folder / f"{ending}_{name}"
            for name in (f"MOSI.{ending}", f"smile.{ending}", f"PANAS.{lines}")
        ]
        for file, flag in zip(files, ("--dataset", "--dataset", "--questionnaire"), strict=True):
            user.run("export", file, "--model", MODEL, flag, file.stem.split("_")[1])
        user.run("import", *files, "--model", ending)
        for query in (
            "SELECT dataset, clip, status, reply, expected, predicted, correct FROM predictions",
            "SELECT factor_id, situation, repeat, status, answers FROM responses",
        ):
            original, copy = (
                user.sql(f"{query} WHERE model = ? ORDER BY ALL", model) for model in (MODEL, ending)
            )
            assert copy == original != []

    for ending in ("csv", "parquet"):
        user.run("export", f"all.{ending}", "--table", "predictions", "--model", MODEL)
    cells = [cell for row in csv.reader((user.folder / "all.csv").open(newline="")) for cell in row]
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)
    replies = user.sql("SELECT reply FROM predictions WHERE model = ?", MODEL)
    assert pl.read_parquet("all.parquet").select("reply").rows() == replies
    assert duckdb.sql("SELECT count(*) FROM 'all.csv'").fetchall() == [(6,)]
    assert "Choose one with --model" in user.run("export", "x.json", "--dataset", "MOSI", status=2).err
    assert 'Did you mean "metrics"' in user.run("export", "x.csv", "--table", "metric", status=2).err
