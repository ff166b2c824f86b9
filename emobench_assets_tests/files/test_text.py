import pytest
from hypothesis import given
from hypothesis import strategies as st

from emobench_assets.errors import InputError
from emobench_assets.files.limits import MAX_BYTES, MAX_DEPTH
from emobench_assets.files.text import decode, parse_json, read_json, read_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", ["video,text\n1,他很开心 😀\n", '[{"video": "a.mp4", "text": "café"}]'])
def test_unicode_is_read_with_or_without_a_mark(text, encoding):
    assert decode(text.encode(encoding), "x") == text


@pytest.mark.parametrize(
    "text",
    [
        "",
        "\n",
        "[]",
        '{"format": 1}\n',
        "A=1\n",
        "KEY=sk-x_9Qz-7Lp\n",
        "models: {}",
        "A=¡Qué alegría verte!\n",
    ],
)
def test_tiny_files_are_read_as_they_are(text):
    assert decode(text.encode(), "x") == text


@given(
    st.text(st.characters(codec="utf-8", min_codepoint=1)),
    st.sampled_from(["é", "😀", "cafÃ© â€™", '<meta charset="gbk">é', "\x1b$Bé"]),
)
def test_utf_8_is_read_as_utf_8_whatever_it_holds(noise, odd):
    text = f"id,predicted_value\n1,{noise}{odd}"
    assert decode(text.encode(), "x") == text


@given(st.binary())
def test_any_bytes_give_storable_text_or_a_message(data):
    try:
        text = decode(data, "x.csv")
    except InputError as error:
        assert str(error).startswith("x.csv")
    else:
        assert text.encode().decode() == text


def test_a_missing_file_a_folder_and_a_huge_file(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    for name, cause in [("none", "no such file"), (".", "a folder"), ("huge", "limit of 256 MB")]:
        with pytest.raises(InputError, match=cause):
            read_text(tmp_path / name)


def test_nan_is_missing_and_half_an_emoji_is_replaced(tmp_path):
    (tmp_path / "x").write_text(r'{"a\udc00": [NaN, -Infinity, "\ud83d", "\ud83d\ude00", "\u0000"]}')
    assert read_json(tmp_path / "x") == {"a\ufffd": [None, None, "\ufffd", "😀", "\0"]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{}, {"a": {"b": 1, "b": 2}}]', 'record 2: the key "b" appears twice'),
        ('{\n"a": 1,\n}', "line 3, column 1: not valid JSON"),
        ('[{"a": "cut', "ends too soon"),
        ("{}\n\n{}", "line 3: a second JSON value"),
        (" ", "empty"),
        ("9" * 5000, "thousands of digits"),
        ("[" * (MAX_DEPTH + 1) + "]" * (MAX_DEPTH + 1), "limit of 64 levels"),
        ("[" * 1_000_000, "limit of 64 levels"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_json_is_refused_with_its_place(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_json(text, "x.json")


def test_nesting_up_to_the_limit_is_read():
    text = "[" * MAX_DEPTH + "]" * MAX_DEPTH
    assert str(parse_json(text, "x")) == text


def test_a_document_in_place_of_plain_text_is_named(tmp_path):
    (path := tmp_path / "situations.txt").write_bytes(b"%PDF-1.7\n1 0 obj")
    with pytest.raises(InputError, match=r"situations\.txt: this is a PDF document"):
        read_text(path)
