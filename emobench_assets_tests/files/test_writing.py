import csv
import errno
import io
import json
import os
from datetime import date
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emobench_assets.errors import EmobenchError, InputError
from emobench_assets.files.records import read_records
from emobench_assets.files.writing import atomic_path, csv_text, write_json, write_records, write_text

AWKWARD = st.text("=+-@'\t\r\n\0 \",;a1\ufeff\u2028＝")
TEXTS = st.lists(AWKWARD | st.text(), min_size=1, max_size=5)


@pytest.mark.parametrize("suffix", [".csv", ".json", ".jsonl"])
@given(texts=TEXTS)
def test_any_text_survives_writing_and_reading(tmp_path_factory, suffix, texts):
    path = tmp_path_factory.getbasetemp() / f"round-trip{suffix}"
    rows = [{"video": "videos/MELD/1.mp4", "reply": text, "again": text} for text in texts]
    write_records(path, rows)
    assert [record.fields for record in read_records(path, keys=["video"])] == rows


@given(TEXTS)
def test_no_text_opens_as_a_formula(texts):
    header, row = csv.reader(io.StringIO(csv_text(texts, [texts]), newline=""))
    assert len(header) == len(row) == len(texts)
    for cell in header + row:
        assert not cell.startswith(("\t", "\r"))
        assert not cell.lstrip().startswith(("=", "+", "-", "@"))


def test_only_text_is_guarded():
    row = [-1, -0.5, np.float64(-2), Decimal("-3.0"), "-1", "'tis", "'=1", None, float("nan"), True, [1, 2]]
    assert csv_text(["a"], [row]) == "a\n-1,-0.5,-2.0,-3.0,'-1,'tis,''=1,,,true,\"[1, 2]\"\n"


def test_json_is_strict_and_one_record_is_one_line(tmp_path):
    row = {
        "p": float("nan"),
        "n": np.int64(3),
        "ok": np.True_,
        "on": date(2026, 1, 2),
        "text": "开\u2028\ud83d",
    }
    write_records(tmp_path / "x.JSONL", [row])
    (line,) = (tmp_path / "x.JSONL").read_text("utf-8").splitlines()
    assert json.loads(line) == {"p": None, "n": 3, "ok": True, "on": "2026-01-02", "text": "开\u2028\ufffd"}


def test_a_csv_has_the_keys_of_all_rows(tmp_path):
    write_records(tmp_path / "x.csv", [{"a": 1}, {"b": "\ud83d"}])
    assert (tmp_path / "x.csv").read_text("utf-8") == "a,b\n1,\n,\ufffd\n"


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "new" / "x.json"
    write_json(path, [1])
    with pytest.raises(EmobenchError, match="Free some space") as caught, atomic_path(path) as temporary:
        temporary.write_text("[2")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert caught.value.exit_status == 1
    assert (json.loads(path.read_text()), list(path.parent.iterdir())) == ([1], [path])


def test_a_link_and_a_pipe_are_written_through(tmp_path):
    (tmp_path / "link").symlink_to("real")
    write_text(tmp_path / "link", "a")
    assert (tmp_path / "real").read_text() == "a"
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        write_text(tmp_path / "pipe", "b")
        assert pipe.read() == "b"


@pytest.mark.parametrize(
    ("name", "cause"),
    [("folder.csv", "a folder"), ("file/x.csv", "cannot be written"), ("x.xlsx", "End it with")],
)
def test_a_bad_output_path_is_refused(tmp_path, name, cause):
    (tmp_path / "folder.csv").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=cause):
        write_records(tmp_path / name, [{"a": 1}])
