import json
import random
from pathlib import Path

import polars as pl
import pytest
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from emobench_assets import add_dataset
from emobench_assets.errors import InputError
from emobench_assets_tests.datasets.kinds.conftest import compared, rows_of
from emobench_assets_tests.datasets.user.conftest import add_file, gold, offered, write_csv
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.user import state_of


def by_sklearn(expected, predicted):
    marks = MultiLabelBinarizer().fit([*expected, *predicted])
    pair = marks.transform(expected), marks.transform(predicted)
    return {
        "accuracy": metrics.accuracy_score(*pair),
        "micro_f1": metrics.f1_score(*pair, average="micro"),
        "macro_f1": metrics.f1_score(*pair, average="macro", labels=pair[0].any(axis=0).nonzero()[0]),
        "jaccard": metrics.jaccard_score(*pair, average="samples", zero_division=1),
    }


def test_goemotions_is_added_asked_exported_and_imported(user, ask, scores, reference):
    folder, chance = reference / "data/goemotions", random.Random(0)
    names = (folder / "labels.txt").read_text().split()
    columns = "--no-header", "--text", 1, "--label", 2, "--id", 3
    add_file(user, folder / "dev.tsv", *columns, "--multi-label", "--labels", *names, name="go")
    rows = rows_of(folder / "dev.tsv", fieldnames=["text", "codes", "id"], delimiter="\t")[:200]
    expected = [{names[int(code)] for code in row["codes"].split(",")} for row in rows]
    given = [
        {label for label in labels if chance.random() < 0.7} | {*chance.sample(names, n % 2)}
        for n, labels in enumerate(expected)
    ]
    replies = {
        row["text"].strip(): ", ".join(labels) or "Hard to say."
        for row, labels in zip(rows, given, strict=True)
    }

    said = ask("m", "go", replies, "--limit", 200).out
    assert scores("m") == pytest.approx(by_sklearn(expected, given))
    assert "macro_f1" in said and "counts as the empty set" in said
    usual = by_sklearn(expected, [{"neutral"}] * 200)
    assert scores("m", "majority") == pytest.approx(usual)
    guesses = [by_sklearn(expected, [{name}] * 200) for name in names]
    for name in ("accuracy", "jaccard"):
        assert scores("m", "chance")[name] == pytest.approx(sum(guess[name] for guess in guesses) / 28)

    pairs = list(zip(expected, given, strict=True))
    assert dict(user.sql("SELECT predicted, n FROM errors WHERE expected = 'neutral'")) == {
        outcome: sum(("neutral" in a, "neutral" in b) == found for a, b in pairs)
        for outcome, found in {"found": (True, True), "missed": (True, False), "added": (False, True)}.items()
    }
    assert not user.sql("FROM confusion")
    assert user.sql("SELECT sum(support) FROM label_metrics") == [(sum(map(len, expected)),)]

    for ending in ("json", "csv"):
        user.run("export", f"go.{ending}", "--dataset", "go", "--model", "m")
        user.run("import", f"go.{ending}", "--model", ending)
        assert scores(ending) == scores("m")
    coded = [
        {"key": row["id"], "guess": [*map(names.index, labels)]}
        for row, labels in zip(rows, given, strict=True)
    ]
    Path("coded.json").write_text(json.dumps(coded))
    user.run(
        "import", "coded.json", "--model", "coded", "--dataset", "go", "--id", "key", "--prediction", "guess"
    )
    assert scores("coded") == scores("m")
    (row,) = compared(user, "m", "coded")
    assert (row["measure"], row["diff"], row["pairs"]) == ("macro_f1", 0, 200)

    Path("coded.json").write_text(json.dumps([{"id": rows[0]["id"], "predicted_value": [4, 28]}]))
    said = user.run("import", "coded.json", "--model", "other", "--dataset", "go", status=2).err
    assert 'record 1: "28" is no code of go' in said


@pytest.mark.parametrize(
    "cells",
    [
        ["joy,love", "anger", "[]"],
        ["Love; Joy", "anger;anger", "(none)"],
        ["joy | love", " anger ", "{}"],
        ["['joy', 'love']", '["anger"]', "[ ]"],
        ["['joy' 'love']", "('anger',)", "()"],
        ["1,2", "0", "[]"],
        ["[1 2]", "[0.0]", "[]"],
    ],
)
def test_each_way_to_write_a_set_gives_the_same_dataset(user, no_tables, cells):
    add_file(user, cells, "--multi-label", "--labels", "anger", "joy", "love", "awe")
    assert (gold(), offered()) == (["joy, love", "anger", "(none)"], ["anger", "awe", "joy", "love"])


def test_lists_in_a_frame_and_more_samples_later(user):
    frame = pl.DataFrame({"text": ["a", "b"], "feelings": [["joy", "love"], []]})
    add_dataset(frame, name="own", label="feelings", multi_label=True)
    more = add_dataset(
        [{"text": "c", "l": ["Joy", "awe"]}], name="own", label="l", multi_label=True, append=True
    )
    assert more["expected"].to_list() == ["joy, love", "(none)", "awe, joy"]
    with pytest.raises(InputError, match="answered with sets of labels, and these samples with labels"):
        add_dataset([{"text": "d", "l": "joy"}], name="own", label="l", append=True)


@pytest.mark.parametrize(
    ("cells", "flags", "words"),
    [
        (["joy", "joy,awe"], ["--labels", "joy", "love"], 'line 3: "awe" in "label" is none of the labels'),
        (["0", "1,7"], ["--labels", "joy", "love"], 'line 3: "7" in "label" is none of the labels'),
        (["0,1", "1"], [], 'line 2: "0" in "label" seems to be a code'),
        (["joy", ""], [], 'line 3: "label" is empty. Fill it in, write []'),
        (["joy", "NaN"], [], 'line 3: "NaN" in "label" stands for a missing label'),
        (["joy", "love", "joy love"], [], "commas, semicolons or bars"),
        (["[]", "[]"], [], "no sample has a label"),
        (["0", "1"], ["--labels", "joy, mild", "love"], "could not be told from other labels"),
        (
            ["[0,1,0]", "[0,0,0]"],
            ["--labels", "joy", "love", "awe"],
            'line 2: "[0,1,0]" seems to have a 0 or 1',
        ),
        (['{"joy": 1, "love": 0}'], [], "seems to have a 0 or 1"),
        (["joy"], ["--free-text"], "exclude each other"),
    ],
)
def test_a_set_that_does_not_fit_is_refused_with_its_place(user, cells, flags, words):
    add_file(user, ["joy"], name="first")
    before = state_of(user.home / "data")
    assert words in add_file(user, cells, "--multi-label", *flags, status=2).err
    assert state_of(user.home / "data") == before


def test_an_import_refuses_vectors_and_names_words_that_are_no_label(user, scores):
    add_file(user, ["joy", "love,awe"], "--multi-label", "--labels", "joy", "love", "awe")
    command = "import", "r.csv", "--model", "m", "--dataset", "own"
    write_csv([("id", "predicted_value"), (1, "[1,0,0]"), (2, "[0,1,1]")], "r.csv")
    assert 'line 2: "[1,0,0]" seems to have a 0 or 1' in user.run(*command, status=2).err
    write_csv([("id", "predicted_value"), (1, "joy"), (2, "love, awed")], "r.csv")
    assert 'more than labels of own, such as "love, awed"' in " ".join(user.run(*command).err.split())
    assert scores("m")["jaccard"] == 0.75


def test_an_unread_reply_is_the_empty_set(user, ask, scores):
    add_file(user, ["[]", "joy", "[]", "joy,love"], "--multi-label")
    ask("m", "own", {"Line 1": "Hmm.", "Line 2": "Hmm.", "Line 3": "none", "Line 4": "love"})
    assert scores("m") == pytest.approx(
        by_sklearn([[], ["joy"], [], ["joy", "love"]], [[], [], [], ["love"]])
    )
    assert user.sql("SELECT correct FROM predictions") == [(True,), (False,), (True,), (False,)]


def test_a_constrained_set_is_an_array_of_labels(user, ask, server, scores):
    add_file(user, ["joy,love", "anger"], "--multi-label")
    ask("m", "own", lambda _: '{"labels": ["love", "joy"]}', "--constrained")
    schema = server.calls[0].body["response_format"]["json_schema"]["schema"]["properties"]
    assert schema == {
        "labels": {"type": "array", "items": {"type": "string", "enum": ["anger", "joy", "love"]}}
    }
    assert scores("m")["accuracy"] == 0.5 and not user.sql("FROM caveats")


def test_votes_other_orders_and_a_second_reader_work_on_sets(user, server, scores):
    add_file(user, ["joy,love", "anger"], "--multi-label")
    user.configure(models=[entry(server, "m")], reader=entry(server, "reader"))
    server.answer = lambda text: "joy, love" if "<reply>" in text else "It warms the heart."
    user.run("run", "--dataset", "own", "--votes", 2, "--temperature", 1, "--robustness")
    assert user.sql("SELECT setups, low, high FROM robustness") == [(7, 0.5, 0.5)]
    assert len({call.text for call in server.calls if "Line 1" in call.text}) == 7
    assert not user.sql("FROM probabilities")
