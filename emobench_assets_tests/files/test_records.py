import csv
import io
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emobench_assets.errors import InputError
from emobench_assets.files import grid
from emobench_assets.files.records import is_csv, read_grid, read_records, require_field
from emobench_assets.files.text import FileOptions

KEYS = ("video", "expected_value", "predicted_value")
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
SPELLINGS = st.sampled_from(
    [str, str.upper, lambda key: f"{key.title()} ", lambda key: key.replace("_", " ")]
)
CELLS = st.lists(st.sampled_from([*'ab1 ,;|\t"\n{[\\', "café ", "it’s"]), max_size=8).map("".join)
ROWS = st.lists(st.tuples(CELLS.map("{}.mp4".format), CELLS, CELLS), min_size=1, max_size=5)


@pytest.fixture(autouse=True, scope="module")
def _in_a_scratch_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("records"))
        yield


def read(text, encoding="utf-8"):
    Path("x").write_bytes(text.encode(encoding))
    # A few random letters are too little to tell one code page from another.
    return read_records(Path("x"), keys=KEYS, options=FileOptions(encoding if encoding == "cp1252" else None))


def fields(text):
    return [record.fields for record in read(text)]


@st.composite
def saved_as_csv(draw, header, rows):
    separator = draw(st.sampled_from(",;\t|"))
    titles = draw(
        st.sampled_from([[], [["Results, run 2; final"], []], [["[draft] Results"], ["Video", "720p"]]])
    )
    left, right = (draw(st.sampled_from([[], [""], ["", ""]])) for _ in range(2))
    gap = draw(st.sampled_from([[], [[]], [["", " ", ""]]]))
    ragged = draw(st.booleans())
    buffer = io.StringIO()
    buffer.write(draw(st.sampled_from(["", f"sep={separator}\n"])))
    # Only a quoted header tells a cell whose lines all have a row's width from rows with bare quotes.
    looks_like_rows = any("\n" in cell for row in rows for cell in row if separator in "".join(row))
    quoting = csv.QUOTE_ALL if looks_like_rows else draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
    writer = csv.writer(buffer, delimiter=separator, quoting=quoting, lineterminator="\n")
    writer.writerows([*titles, left + header + right])
    for row in rows:
        cells = [*left, *row, *right]
        while ragged and not cells[-1]:
            cells.pop()
        writer.writerows([cells, *gap])
    return buffer.getvalue()


@st.composite
def saved_as_json(draw, header, rows):
    objects = [dict(zip(header, row, strict=True)) for row in rows]
    style = {"indent": draw(st.sampled_from([None, 2])), "ensure_ascii": draw(st.booleans())}
    lines = "\n\n".join(json.dumps(item, **style) for item in objects)
    return draw(st.sampled_from([lines, json.dumps(objects, **style), json.dumps({"results": objects})]))


@pytest.mark.parametrize("saved", [saved_as_csv, saved_as_json])
@given(
    rows=ROWS, spell=SPELLINGS, encoding=ENCODINGS, end=st.sampled_from(["\n", "\r\n", "\r"]), data=st.data()
)
def test_no_way_of_saving_changes_the_records(saved, rows, spell, encoding, end, data):
    text = data.draw(saved(list(map(spell, KEYS)), rows))
    records = read(text.replace("\n", end), encoding)
    assert [record.fields for record in records] == [dict(zip(KEYS, row, strict=True)) for row in rows]
    assert is_csv(Path("x")) == (saved is saved_as_csv)


@given(st.lists(st.sampled_from([*',;\t"\n\r{}[]:1 \0', "video", '"video"', "sep="])).map("".join))
def test_any_text_gives_records_or_a_message_that_names_the_file(text):
    try:
        places = [record.place for record in read(text)]
    except InputError as error:
        places = [str(error)]
    assert all(place.startswith(("x, ", "x: ")) for place in places)


@pytest.mark.parametrize(
    "text",
    [
        'video, predicted_value\na, "b, c"',
        ' Video , Predicted_Value \na,"b, c"',
        '"video", "predicted_value"\n"a", "b, c"',
        ',video,predicted_value\n0,a,"b, c"',
        "sep=|\nvideo|predicted_value\na|b, c",
        'video,predicted_value\nVideo,Predicted Value\na,"b, c"',
        'video,predicted_value\n\ufeffvideo,predicted_value\na,"b, c"',
    ],
)
def test_typed_indexed_and_joined_files(text):
    assert fields(text) == [{"video": "a", "predicted_value": "b, c"}]


def test_odd_characters_and_long_cells_stay_whole():
    odd = "a\u2028b\x85c" + "x" * 1_000_000
    assert fields(f'{{"video": "{odd}"}}\n{{"video": "b"}}') == fields(f"video\n{odd}\nb")
    assert fields(f"video\n{odd}\0") == [{"video": odd + "\0"}]


def test_places():
    assert read('[{"video": 1},\n\n{"video": 2}]')[1].place == "x, record 2"
    assert read('{"video": 1}\n\n{"video": 2}')[1].place == "x, line 3"
    assert read('sep=,\nTitle\nvideo\n"two\nlines"\n\nb')[1].place == "x, line 7"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "video,Predicted Value,predicted_value\n",
            r'line 1: "predicted_value" appears twice \(also as "Pred',
        ),
        ('[{"video": 1, "Video": 2}]', 'record 1: "Video" appears twice'),
        ('{"video": 1}\n{"video": 1, "video": 2}', 'line 2: the key "video" appears twice'),
        ('video,text\na,b\nc,"d\ne,f\n', "line 3: a quote is not closed"),
        ('video,text\na,"b\nc,"d"\n', "line 2: a quote is not closed"),
        ('Title\n"video,text\na,b\n', "line 2: a quote is not closed"),
        ("video,text,\na,yes, really\n", 'line 2: " really" lies beyond the header\'s 2 columns'),
        ("a.mp4,happy,sad\n", r'no header row with any of "video".*line 1 has: "a.mp4", "happy"'),
        ("video,a,b\n1,2,3\nvideo,b,a\n4,6,5\n", "line 3: a second header has its columns in another order"),
        ("é \x1b[2J\n", r'"é \\x1b\[2J"'),
        ('[{"video": 1}, null]', "record 2: this is null"),
        ('{"video": 1}\n{"video": ', "line 2, column 11: .* ends too soon"),
        ("```csv\nvideo\na\n```", "a code fence"),
        ('// run 2\n[{"video": 1}]', "a comment"),
        ("\n\n", "empty"),
    ],
)
def test_what_is_ambiguous_is_refused(text, cause):
    with pytest.raises(InputError, match=f"^x.*{cause}"):
        read(text)


def test_short_rows_under_a_wide_header_cannot_fill_the_memory(monkeypatch):
    monkeypatch.setattr(grid, "MAX_CELLS", 10)
    with pytest.raises(InputError, match="limit of 10 cells"):
        read("video,a,b\n" + "1\n" * 5)


def test_a_record_gives_text():
    (record,) = read(
        '{"Video": 7, "expected-value": true, "pred": " a ", "none": null, "blank": " ", "list": []}'
    )
    assert (record.text("video"), record.text("expected_value")) == ("7", "true")
    assert record.text("absent", "blank", "pred") == " a "
    assert record.optional_text("absent", "none", "blank") is None
    assert next(iter(record.original)) == "Video"
    for name, cause in [("blank", "is empty"), ("none", "is empty"), ("list", "is a list")]:
        with pytest.raises(InputError, match=f'x, line 1: "{name}" {cause}'):
            record.text(name)


def test_a_missing_field_says_what_to_rename():
    records = read('[{"video": "a", "pred": "b"}, {"expected_value": null}]')
    require_field(records, "expected_value")
    with pytest.raises(InputError) as caught:
        require_field(records, "predicted_value")
    assert str(caught.value) == (
        'x, record 1: no "predicted_value" (found: "video", "pred"). Rename "pred" to "predicted_value".'
    )
    with pytest.raises(InputError, match='Add "predicted_value"'):
        records[1].text("predicted_value")


def test_a_cell_may_hold_json():
    (record,) = read('video,turns,blank,number\na,"[{""from"": ""gpt""}]",,3')
    assert record.nested("turns") == [{"from": "gpt"}]
    assert record.nested("blank") is record.nested("absent") is None
    for name, cause in [("video", "not valid JSON"), ("number", "is a number")]:
        with pytest.raises(InputError, match=f"^x, line 2.*{cause}"):
            record.nested(name)


def test_the_authors_wide_file_reads_the_same_from_a_spreadsheet(reference):
    with (reference / "data/emotionbench/results/gpt-4-PANAS-testing.csv").open(
        newline="", encoding="utf-8"
    ) as file:
        expected = list(csv.reader(file))
    with Path("wide").open("w", newline="", encoding="utf-16") as file:
        csv.writer(file, delimiter=";").writerows(
            [["PANAS, GPT-4"], [], *(["", *row, ""] for row in expected)]
        )
    rows = read_grid(Path("wide"), is_header=lambda cells: cells[0].startswith("question-"))
    assert [row.cells for row in rows] == expected
    assert (rows[0].line, len(rows[0].cells)) == (3, 1802)
