import json
from pathlib import Path

import polars as pl
import pytest

from emobench_assets.datasets.annotations import samples_of
from emobench_assets.errors import InputError
from emobench_assets.workspace import own_name
from emobench_assets_tests.datasets.user.conftest import write_csv
from emobench_assets_tests.support.user import state_of

ROWS = [
    {"Text": "Late; again.", "Label": "fed up", "Speaker": "ann"},
    {"Text": "谢谢你", "Label": "感激", "Speaker": "bo"},
    {"Text": 'It "works".\nFine.', "Label": "content", "Speaker": "ann"},
]
HEADER = ("text", "label")


def stored(lab, name="own"):
    return samples_of(lab.catalog, "custom", name)


def test_every_format_gives_the_same_samples(lab, add):
    frame = pl.DataFrame(ROWS)
    writers = {
        "csv": frame.write_csv,
        "json": frame.write_json,
        "jsonl": frame.write_ndjson,
        "parquet": frame.write_parquet,
        "excel": lambda path: path.write_text(
            "Export\n\n" + frame.write_csv(separator=";"), "utf-16", newline="\r\n"
        ),
    }
    for name, write in writers.items():
        write(Path(name))
        add(Path(name), name)
        assert stored(lab, name) == stored(lab, "csv")
    assert [(s.text, s.expected, s.fields) for s in stored(lab, "csv")] == [
        (row["Text"], row["Label"], {"Speaker": row["Speaker"]}) for row in ROWS
    ]
    assert "- content\n- fed up\n- 感激" in stored(lab, "csv")[0].prompt


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        (
            [("text", "lable"), ("a", "x")],
            {"text": "text"},
            'no column "label", which --label names. Did you mean "lable"',
        ),
        ([HEADER, ("a", "x"), ("b", " ")], {}, 'line 3: "label" is empty'),
        ([HEADER, ("a", "x"), ("", "y")], {}, 'line 3: nothing in "text"'),
        ([("id", *HEADER), (7, "a", "x"), (7, "b", "y")], {}, 'line 3: the id "7" is also that of line 2'),
        ([("clip", "label"), ("../a.mp4", "x")], {}, 'line 2: "../a.mp4" leads outside'),
        ([("clip", "label"), ("/a.mp4", "x")], {}, 'line 2: "/a.mp4" leads outside'),
        ([("words", "label"), ("a", "x")], {}, "with --text or --clip"),
        ([HEADER, ("a", "x")], {"text": "label"}, "would be shown the answer"),
        ([(*HEADER, "c"), ("a", "1", "x|y")], {"choices": "c"}, "line 2: .* could count from 0 or from 1"),
        ([(*HEADER, "c"), ("a", "x", "x, y")], {"choices": "c"}, "line 2: .* two or more choices"),
        ([HEADER], {}, "no samples"),
    ],
)
def test_a_bad_file_is_refused_with_its_place_and_nothing_changes(lab, add, rows, flags, message):
    add([HEADER, ("a", "x"), ("b", "y")])
    before = state_of(lab.home.root / "data")
    with pytest.raises(InputError, match=f"own.csv.*{message}" if "answer" not in message else message):
        add(rows, **flags)
    assert state_of(lab.home.root / "data") == before


def test_a_cut_off_parquet_file_is_refused(add):
    pl.DataFrame(ROWS).write_parquet(path := Path("own.parquet"))
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"own\.parquet: a damaged or cut-off"):
        add(path)


def test_labels_that_differ_in_case_or_spaces_are_one_and_keep_their_spelling(lab, add, caplog):
    add([HEADER, ("a", "Joy"), ("b", " joy "), ("c", "joy"), ("d", "10"), ("e", "2")])
    assert [s.expected for s in stored(lab)] == ["joy", "joy", "joy", "10", "2"]
    assert '"Joy" as "joy"' in caplog.text and "- 2\n- 10\n- joy" in stored(lab)[0].prompt
    add([HEADER, ("a", "Joy"), ("b", "Joy"), ("c", "joy")])
    assert {s.expected for s in stored(lab)} == {"joy"}
    add([HEADER, ("a", "fed\N{NO-BREAK SPACE}up"), ("b", "fed up"), ("c", "fed up")])
    assert {s.expected for s in stored(lab)} == {"fed up"}


@pytest.mark.parametrize("cell", ['["Stay", "Go, now"]', "['Stay', 'Go, now']", "Stay | Go, now"])
def test_choices_are_taken_as_people_write_them_and_the_gold_by_text_or_letter(lab, add, cell):
    add([(*HEADER, "c"), ("a", "go, NOW", cell), ("b", "A", cell)], choices="c")
    assert [s.expected for s in stored(lab)] == ["Go, now", "Stay"]
    assert "A) Stay\nB) Go, now" in stored(lab)[0].prompt


def test_sorting_adding_or_appending_rows_buys_only_what_is_new(lab, add):
    rows = [("a", "x"), ("b", "y"), ("a", "x")]
    add([HEADER, *rows], question="Which?")
    assert lab.ask(datasets=["own"]) == 3
    add([HEADER, ("new", "y"), *reversed(rows)], question="Which?")
    assert lab.ask(datasets=["own"]) == 1
    add([HEADER, ("b", "y"), ("newer", "X")], append=True)
    assert (lab.ask(datasets=["own"]), len(stored(lab))) == (1, 5)
    with pytest.raises(InputError, match="with labels, and these samples with free text"):
        add([HEADER, ("c", "x")], append=True, free_text=True)


def test_a_new_label_is_named(add, caplog):
    rows = [HEADER, ("a", "angry"), ("b", "calm")]
    add(rows)
    assert not caplog.text
    add([*rows, ("c", "angyr")])
    assert 'own did not have: "angyr"' in caplog.text


def test_a_dataset_with_results_loses_its_groups_or_slices_only_with_a_yes(user, lab):
    (user.folder / "own.csv").write_text("text,label,who\na,x,one\nb,y,two\n")
    command = "data", "add", "dataset", "own.csv", "--name", "own", "--label", "label"
    user.run(*command, "--group", "who", "--slice", "who")
    lab.ask(datasets=["own"])
    assert "--label label --group who --slice who\n" in user.run(*command, status=2).err
    assert "--group who --slice who\n" in user.run(*command, "--group", "who", status=2).err


def test_an_appended_sample_never_takes_anothers_place_and_is_grouped_as_they_are(lab, add):
    add([(*HEADER, "who"), ("ok", "x", "ann")], group="who")
    add([(*HEADER, "who"), ("ok", "x", "bo"), ("ok", "x", "ann")], append=True)
    assert [sample.group for sample in stored(lab)] == ["ann", "bo"]
    for batch in ("one", "two"):
        Path(batch).mkdir()
        Path(batch, "1.wav").write_text(batch)
        add(write_csv([("clip", "label"), ("1.wav", "x")], f"{batch}/f.csv"), "sounds", append=True)
    assert [Path(sample.path).parent.name for sample in stored(lab, "sounds")] == ["one", "two"]
    add([("id", *HEADER), (1, "a", "x")], "named")
    with pytest.raises(InputError, match='another sample with the id "1"'):
        add([("id", *HEADER), (1, "b", "x")], "named", append=True)


@pytest.mark.parametrize("name", ["meld", "MPDER", "panas", "EA-en", "judge", "a|b", ""])
def test_a_name_that_something_else_has_is_refused(lab, name):
    with pytest.raises(InputError):
        own_name(lab.catalog, name)


def test_an_emobench_m_records_other_columns_are_kept(user, lab):
    path = user.write_dataset(size=1) / "benchmark_json/MOSI.json"
    path.write_text(json.dumps([json.loads(path.read_text())[0] | {"Speaker Age": 31, "tags": ["a"]}]))
    user.run("data", "add", "emobench-m", path)
    assert user.sql("SELECT fields->>'Speaker Age', fields->>'$.tags[0]' FROM annotations") == [("31", "a")]
