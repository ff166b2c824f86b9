import gzip
import io
import logging
import random
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emobench_assets.errors import InputError
from emobench_assets.files.decoding import decode
from emobench_assets.files.limits import MAX_BYTES, MAX_DEPTH
from emobench_assets.files.text import parse_json, read_json, read_text


def zipped(name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(name, "x")
    return buffer.getvalue()


@pytest.fixture
def warnings(caplog, monkeypatch):
    # A command that ran earlier in this process has turned it off.
    monkeypatch.setattr(logging.getLogger("emobench_assets"), "propagate", True)
    return caplog


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", ["video,text\n1,他很开心 😀\n", '[{"video": "a.mp4", "text": "café"}]'])
def test_unicode_is_read_with_or_without_a_mark(text, encoding, warnings):
    assert (decode(text.encode(encoding), "x"), warnings.messages) == (text, [])


@pytest.mark.parametrize(
    "text",
    ["", "\n", "[]", '{"format": 1}\n', "A=1\n", "KEY=sk-x_9Qz-7Lp\n", "models: {}", "charset=cp1252 é"],
)
def test_tiny_files_are_read_as_they_are(text, warnings):
    assert (decode(text.encode(), "x"), warnings.messages) == (text, [])


@pytest.mark.parametrize("reply", ["café", "“CAFÉ” – it’s 5 €…", "ação"])
def test_windows_1252_is_read_with_one_warning_that_shows_a_line(reply, tmp_path, warnings):
    text = f"video,predicted_value\r\na.mp4,happy\r\nb.mp4,{reply}\r\n"
    (tmp_path / "x.csv").write_bytes(text.encode("cp1252"))
    assert read_text(tmp_path / "x.csv") == read_text(tmp_path / "x.csv") == text
    (warning,) = warnings.messages
    assert all(part in warning for part in ("x.csv", "Windows-1252", f"line 3 ('b.mp4,{reply}')"))


def test_another_code_page_is_shown_as_it_was_read(warnings):
    decode("video,expected_value,predicted_value\na.mp4,happy,开心\n".encode("gbk"), "gbk.csv")
    assert "line 2 ('a.mp4,happy,¿ªÐÄ')" in warnings.text


@pytest.mark.parametrize("name", [".env", "emobench.yaml"])
def test_a_warning_shows_no_line_of_a_file_that_may_hold_keys(name, tmp_path, warnings):
    (tmp_path / name).write_bytes("OPENAI_API_KEY=made-up-key # from the café\n".encode("cp1252"))
    assert "café" in read_text(tmp_path / name)
    (warning,) = warnings.messages
    assert "line 1" in warning and "made-up" not in warning


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (zipped("xl/workbook.xml"), "an Excel workbook"),
        (zipped("results.json"), "a zip archive"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "an Excel workbook"),
        (gzip.compress(b"[]"), "a gzip archive"),
        (b"\0\0\0 ftypisom", "a video clip"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (random.Random(0).randbytes(5000), "binary data"),
        ("video,text\n1,こんにちは、元気ですか。".encode("shift_jis"), "not Unicode"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_text_is_named(data, cause):
    with pytest.raises(InputError, match=cause):
        decode(data, "x")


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
