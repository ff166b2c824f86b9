import json
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow
import pytest
from pyarrow.parquet import write_table

from emobench_assets.errors import InputError
from emobench_assets.files.parquet import label_names
from emobench_assets.files.records import records_of


def test_rows_in_memory_get_the_values_of_json():
    cases = [
        *[(missing, None) for missing in (float("nan"), pd.NA, pd.NaT, np.datetime64("NaT", "ns"), b"clip")],
        *[(np.int64(3), 3), (np.float32(0.1), 0.1), (np.bool_(True), True), (np.str_("a"), "a")],
        *[(np.array([1.5, np.nan]), [1.5, None]), (np.array(["a"], object), ["a"]), ({"b", "a"}, ["a", "b"])],
        *[
            (date(2024, 5, 1), "2024-05-01"),
            (pd.Timestamp("2024-05-01"), "2024-05-01"),
            (Decimal("1.5"), "1.5"),
        ],
        *[(np.datetime64("2024-05-01T09:30", "ns"), "2024-05-01 09:30:00"), ("\ud83d", "\ufffd")],
    ]
    records = records_of([{0: value} for value, _ in cases], "data")
    assert json.dumps([record.fields for record in records]) == json.dumps(
        [{"0": plain} for _, plain in cases]
    )
    assert records[2].place == "data, row 3"


def test_bad_rows_in_memory_are_refused():
    loop = {}
    loop["again"] = loop
    for row, cause in [
        (loop, "nested deeper"),
        ("joy", "this is text"),
        ({1: 0, "1": 0}, '"1" appears twice'),
    ]:
        with pytest.raises(InputError, match=f"^data, row 1: {cause}"):
            records_of([row], "data")


def test_the_names_of_a_class_label_come_from_the_metadata(tmp_path):
    classes = {"names": ["sadness", "joy"], "_type": "ClassLabel"}
    features = {"text": {"dtype": "string"}, "Label": classes, "labels": {"feature": classes}}
    table = pyarrow.table({"text": ["a"], "Label": [1], "labels": [[0, 1]]})
    write_table(table, tmp_path / "plain")
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    write_table(table.replace_schema_metadata(metadata), tmp_path / "hub")
    (tmp_path / "csv").write_text("label\n1\n")
    assert (
        label_names(tmp_path / "hub", "label")
        == label_names(tmp_path / "hub", "labels")
        == ["sadness", "joy"]
    )
    for name, column in [("hub", "text"), ("hub", "absent"), ("plain", "label"), ("csv", "label")]:
        assert label_names(tmp_path / name, column) is None
