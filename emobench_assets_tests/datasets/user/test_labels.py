"""Labels mean what the user thinks."""

import csv
import json
import random
import re
import shlex
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from emobench_assets.datasets.gold import as_known_ids, gold_key
from emobench_assets_tests.datasets.user.conftest import add_file, gold, offered, stored, write_csv

pytestmark = pytest.mark.usefixtures("no_tables")
QUESTION = ("--question", "How strong is the feeling?")


def as_json(labels):
    records = [{"id": n, "text": f"Line {n}", "label": label} for n, label in enumerate(labels, 1)]
    (path := Path("own.json")).write_text(json.dumps(records))
    return path


def from_the_hub(codes, names):
    features = {"label": {"names": names, "_type": "ClassLabel"}}
    table = pa.table({"text": [f"Line {n} of {codes}" for n in range(len(codes))], "label": codes})
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(table.replace_schema_metadata(metadata), path := Path("own.parquet"))
    return path


@pytest.mark.parametrize(
    ("column", "labels", "expected", "prompt"),
    [
        (["joy", "Anger"], "joy anger fear", ["joy", "anger"], ["anger", "fear", "joy"]),
        ([2, 0, "2.0"], "sad joy love", ["love", "sad", "love"], ["joy", "love", "sad"]),
        ([0, "love", 1], "sad joy love", ["sad", "love", "joy"], ["joy", "love", "sad"]),
        ([1, 2], "1=ironic 2=literal", ["ironic", "literal"], ["ironic", "literal"]),
        ([-1, 0, "+1"], "-1=bad 0=plain 1=good", ["bad", "plain", "good"], ["bad", "good", "plain"]),
        (["LABEL_1", "no"], "LABEL_0=no LABEL_1=yes maybe", ["yes", "no"], ["maybe", "no", "yes"]),
        (["TRUE", "False"], "true=ironic false=literal", ["ironic", "literal"], ["ironic", "literal"]),
        ([0, 1, 10], "10 1 0", ["0", "1", "10"], ["0", "1", "10"]),
        (["N/A", "joy"], "joy N/A", ["N/A", "joy"], ["joy", "N/A"]),
        (["2.50", "a|b", ">=3"], "2.5 a|b >=3", ["2.5", "a|b", ">=3"], ["2.5", ">=3", "a|b"]),
    ],
)
def test_the_list_names_every_label(user, column, labels, expected, prompt):
    add_file(user, column, "--labels", *labels.split())
    assert (gold(), offered()) == (expected, prompt)


@pytest.mark.parametrize(
    ("column", "flags", "message"),
    [
        ([1, 2], "--labels a b", 'line 2: "1" in "label" is none of the labels.*--labels 1=ironic 2=literal'),
        ([0, 2], "--labels a b", 'line 3: "2" in "label" is none of the labels'),
        ([0, -1], "--labels a b", 'line 3: "-1" in "label" is none of the labels'),
        ([0, 1, 2], "--labels 1 2 3", 'line 2: "0" in "label" is none of the labels'),
        (["a", "c"], "--labels a b", 'line 3: "c" in "label" is none of the labels'),
        (["a", "NA"], "--labels a b", "line 3: .* missing label"),
        (["a"], "--labels a b A", 'the name "a" twice'),
        (["a"], "--labels 1=a 1.0=b", 'the code "1" twice'),
        (["a"], "--labels a ' '", "blank name"),
        (["a"], "--labels 1=a 2=", "blank name"),
        ([0], "--labels 0=1 1=2", "one label's code and another's name"),
        (["a"], "--labels a --free-text", "exclude each other"),
        (["a"], "--labels a --choices text", "exclude each other"),
        ([0, 1], "", 'line 2: "0" in "label" seems to be a code.*--labels'),
        (list(range(7)), "", "seems to be a code"),
        ([-1, 0, 1], "", "seems to be a code"),
        (["0.0", "1.0", "unsure"], "", "seems to be a code"),
        (["LABEL_0", "LABEL_1"], "", "seems to be a code"),
        (["It hurt.", "nan"], "--free-text", "line 3: .* missing answer"),
    ],
)
def test_what_the_labels_do_not_settle_is_refused(user, column, flags, message):
    assert re.search(message, add_file(user, column, *shlex.split(flags), status=2).err)
    assert stored() == []


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        *((word, "missing label") for word in ("NA", "nan", "null", "N/A", "#N/A", "<NA>", "NaN")),
        *((word, "a set") for word in ("4,27", "4, 27", "joy,anger", "joy, pride", "joy; fear", "a|b")),
        *((word, "a set") for word in ("['joy', 'anger']", "[4 27]", "[]", "joy/anger", ["joy"], [4, 27])),
        *((word, "a rating") for word in ("2.8", -0.5)),
    ],
)
def test_a_missing_value_a_set_or_a_rating_is_no_class_in_any_format(user, answer, cause):
    column = ["joy", "anger", answer]
    for source, place in ((column, "own.csv, line 4"), (as_json(column), "own.json, record 3")):
        error = add_file(user, source, *QUESTION, status=2).err
        assert place in error and cause in error and "--labels" in error


def test_sets_are_seen_where_no_label_stands_alone(user):
    assert "a set" in add_file(user, ["joy, anger", "anger, fear"], status=2).err


def test_real_classes_stay_classes(user):
    labels = [
        "anger, mild",
        "anger, strong",
        "calm, mild",
        "happy/excited",
        "None",
        "not sad",
        "sad",
        "[sigh]",
    ]
    add_file(user, labels)
    assert gold() == labels


def test_goemotions_and_emobank_are_refused_for_what_they_hold(user, reference):
    names = (reference / "data/goemotions/labels.txt").read_text().split()
    flags = ("--no-header", "--text", "1", "--label", "2", "--id", "3")
    for more in ((), QUESTION, ("--labels", *names)):
        error = add_file(user, reference / "data/goemotions/dev.tsv", *flags, *more, status=2).err
        assert 'line 2: "4,27" in "2" seems to be a set' in error
    error = add_file(user, reference / "data/emobank/dev.csv", "--label", "V", *QUESTION, status=2).err
    assert 'line 2: "3.25" in "V" seems to be a rating' in error


def test_a_number_or_a_boolean_is_one_label_however_it_is_written(user):
    for source in (["1", "1.0", "01", "+1", "1e0", "-0.0"], as_json([1, 1.0, "1", 1, 1, 0])):
        assert "warning" not in add_file(user, source, *QUESTION).err
        assert (gold(), offered()) == (["1"] * 5 + ["0"], ["0", "1"])
    add_file(user, [("id", "text", "label"), ("1.0", "Line 1", "1.00"), (7, "More", "2.0")], "--append")
    assert (len(gold()), offered()) == (7, ["0", "1", "2"])
    add_file(user, ["True", "TRUE", "False"], name="typed")
    add_file(user, as_json([True, True, False]), name="json")
    assert stored("typed") == stored("json")


def test_a_full_stop_or_wide_letters_make_no_other_label(user):
    add_file(user, ["joy.", "joy", "ｊｏｙ", "愤怒，轻微"])
    assert gold() == ["joy", "joy", "joy", "愤怒，轻微"]
    assert "seems to be a code" in add_file(user, ["０", "１"], status=2).err


def test_ids_that_were_saved_as_floats_keep_their_replies_even_after_removal(user, lab):
    def add(*ids):
        add_file(
            user,
            [("id", "text", "label"), *((own, f"Line {n}", "joy") for n, own in enumerate(ids))],
            "--yes",
        )
        return [sample.sample_id for sample in stored()]

    assert add("5.0", "6.0") == ["5", "6"]
    assert add("1.0", "2.0", "x") == ["1.0", "2.0", "x"]
    lab.ask(datasets=["own"])
    assert add(1, 2, "x") == ["1.0", "2.0", "x"]
    user.run("data", "remove", "own", "--yes")
    assert (add("1.0", "2.0"), lab.ask(datasets=["own"])) == (["1.0", "2.0"], 0)


def test_an_appended_group_that_became_a_float_is_the_same_group(user):
    add_file(user, [("text", "label", "who"), ("a", "joy", 7)], "--group", "who")
    add_file(user, [("text", "label", "who"), ("b", "joy", 7.0), ("c", "joy", "007")], "--append")
    assert [sample.group for sample in stored()] == ["7", "7", "007"]


def test_every_spelling_of_a_number_has_its_key_and_no_other_numbers():
    chance = random.Random(0)
    for _ in range(2000):
        whole, tenths = chance.randrange(-300, 300), chance.choice([0, 0, chance.randrange(10)])
        sign = "-" if whole < 0 else chance.choice(["", "+"])
        fraction = f".{tenths}{'0' * chance.randrange(3)}" if tenths or chance.random() < 0.5 else ""
        written = f"{' ' * chance.randrange(2)}{sign}{'0' * chance.randrange(3)}{abs(whole)}{fraction}"
        assert gold_key(written) == f"{float(written):g}"


def test_any_codes_in_any_format_and_order_give_the_same_dataset_as_their_names(user):
    chance, words = random.Random(1), ["joy", "fed up", "感激", "None", "anger, mild", "Calm"]
    for _ in range(8):
        names = chance.sample(words, chance.randint(2, 6))
        counts = chance.random() < 0.5
        codes = range(len(names)) if counts else chance.sample(range(-5, 20), len(names))
        places = [0, *chance.choices(range(len(names)), k=5)]
        column = [chance.choice([int, float, str, "{:+}".format])(codes[place]) for place in places]
        flags = names if counts else [f"{code}={name}" for code, name in zip(codes, names, strict=True)]
        add_file(user, chance.choice([list, as_json])(column), "--labels", *flags, name="coded")
        add_file(user, [names[place] for place in places], "--labels", *reversed(names), name="named")
        assert stored("coded") == stored("named") and gold("coded") == [names[place] for place in places]


def test_only_an_id_that_became_a_float_is_another_ids_spelling():
    assert as_known_ids(["1.0", "2", "7", "1.1", "3.0"], ["1", "2.0", "007", "1.10", "3", "3.0"]) == [
        *("1", "2.0", "7", "1.1", "3.0")
    ]


def test_a_hub_files_own_names_need_no_flag(user):
    names = ["sadness", "joy", "love"]
    assert '"sadness" for 0' in add_file(user, from_the_hub([1, 2], names)).out
    assert (gold(), offered()) == (["joy", "love"], ["joy", "love", "sadness"])
    add_file(user, [("text", "label"), ("More", 0)], "--append")
    add_file(user, from_the_hub([0], ["love", "joy"]), "--append")
    assert gold() == ["joy", "love", "sadness", "love"]
    for labels, expected in (("joy love sadness fear", ["joy", "love"]), ("sad glad love", ["glad", "love"])):
        add_file(user, from_the_hub([1, 2], names), "--labels", *labels.split())
        assert gold() == expected
    error = add_file(user, from_the_hub([0, -1], names), status=2).err
    assert 'row 2: "-1" in "label" stands for a missing label' in error
    assert "seems to be a code" in add_file(user, from_the_hub([0, 1], ["LABEL_0", "LABEL_1"]), status=2).err


def test_a_hub_file_is_renamed_aloud_and_a_dataset_of_its_codes_keeps_them(user):
    path = from_the_hub([0, 1], ["pos", "neg"])
    assert 'Read "pos" as "bad" and "neg" as "good"' in add_file(user, path, "--labels", "bad", "good").err
    add_file(user, [("text", "label"), ("a", 0), ("b", 1)], "--question", "0 or 1?", name="coded")
    add_file(user, path, "--append", name="coded")
    assert (offered("coded"), gold("coded")) == (["0", "1"], ["0", "1", "0", "1"])


def test_names_before_their_codes_and_shares_are_refused(user):
    assert "Turn them round" in add_file(user, [0, 1], "--labels", "sad=0", "joy=1", status=2).err
    assert "a rating" in add_file(user, ["20%", "35%"], status=2).err
    assert "missing label" in add_file(user, ["joy", "#VALUE!"], status=2).err


def test_a_guessed_code_page_is_named(user):
    Path("gbk.csv").write_bytes("text,label\n我今天很开心,joy\n这个电影太糟糕了,anger\n".encode("gbk"))
    assert "gbk.csv: read as GB18030" in add_file(user, Path("gbk.csv")).err


def test_appending_keeps_the_list_and_its_codes(user):
    def append(label, *flags, status=0):
        return add_file(
            user, [("text", "label"), (f"More {label}", label)], "--append", *flags, status=status
        )

    add_file(user, [0, 1], "--labels", "sad", "joy", "love")
    append(2)
    assert "none of the labels" in append("fear", status=2).err
    append(3, "--labels", "sad", "joy", "love", "fear")
    assert gold() == ["sad", "joy", "love", "fear"]
    assert 'has samples of "fear" and "love"' in append("joy", "--labels", "joy", "sad", status=2).err
    add_file(user, ["sad", "joy"], *QUESTION)
    assert "seems to be a code" in append(1, status=2).err


def test_a_definition_without_a_list_is_stored_as_it_always_was(user):
    add_file(user, ["b", "a"])
    [source] = json.loads((user.home / "data/catalog.json").read_text())
    assert json.dumps(source["definition"]) == (
        '{"kind": "labels", "labels": ["a", "b"], "question": null, "modalities": ["text"],'
        ' "slices": [], "group": null}'
    )


def test_listing_the_labels_that_a_dataset_has_buys_nothing(user, lab):
    add_file(user, ["Joy", "anger", "fear"])
    assert lab.ask(datasets=["own"]) == 3
    add_file(user, [0, 2, 1], "--labels", "joy", "fear", "anger")
    assert lab.ask(datasets=["own"]) == 0


def as_released(user, labels):
    """Earlier releases kept a number as the file spelled it."""
    add_file(user, labels, "--labels", *dict.fromkeys(labels), *QUESTION)
    [source] = json.loads((path := user.home / "data/catalog.json").read_text())
    del source["definition"]["listed"]
    path.write_text(json.dumps([source]))


def test_a_stored_spelling_of_a_number_is_kept(user, lab):
    as_released(user, ["1.0", "2.0"])
    assert lab.ask(datasets=["own"]) == 2
    add_file(user, [1, 2], *QUESTION)
    add_file(user, [("id", "text", "label"), (3, "More", 2)], "--append")
    assert (gold(), lab.ask(datasets=["own"])) == (["1.0", "2.0", "2.0"], 1)
    results = write_csv([("id", "predicted_value"), (1, 1), (2, 2), (3, 1)], "r.csv")
    user.run("import", results, "--model", "other", "--dataset", "own")
    assert lab.sql("SELECT predicted, correct FROM predictions WHERE model = 'other' ORDER BY sample_id") == [
        *(("1.0", True), ("2.0", True), ("1.0", False))
    ]


def test_dropping_a_slice_or_the_codes_needs_a_yes(user, lab):
    rows = [("text", "label", "a", "b"), ("One", "bad", 1, 1), ("Two", "good", 1, 2)]
    add_file(user, rows, "--slice", "a", "b", "--labels", "-1=bad", "1=good")
    lab.ask(datasets=["own"])
    error = add_file(
        user, rows, "--labels", "-1=bad", "1=good", "--slice", "B", "--encoding", "utf-8", status=2
    ).err
    assert "--labels -1=bad 1=good --encoding utf-8 --slice a B\n" in error
    assert "--slice a b --labels -1=bad 1=good\n" in add_file(user, rows, "--slice", "a", "b", status=2).err
    add_file(user, rows, "--slice", "b", "a", "--labels", "good", "bad")
    add_file(user, rows, "--slice", "a", "b")


def test_the_flags_for_files_reach_the_reader(user):
    with Path("own.txt").open("w", encoding="cp1251", newline="") as file:
        csv.writer(file).writerows([("да", "рад"), ("нет", "зол")])
    add_file(user, Path("own.txt"), "--no-header", "--encoding", "cp1251", "--text", "1", "--label", "2")
    assert [(sample.text, sample.expected) for sample in stored()] == [("да", "рад"), ("нет", "зол")]
    assert "is for dataset" in user.run("data", "add", "emotionbench", "x", "--sheet", "a", status=2).err
