"""With small limits in the place of the real ones."""

import json

import pytest

from emobench_assets.errors import InputError
from emobench_assets.files import delimited, grid, records, text
from emobench_assets.files.records import read_records

LIMITS = {"MAX_RECORDS": 4, "MAX_COLUMNS": 6, "MAX_CELLS": 12, "MAX_CELL_LENGTH": 30, "MAX_JSON_VALUES": 20}


@pytest.fixture
def read(tmp_path, monkeypatch):
    for module in (delimited, grid, records, text):
        for name in LIMITS.keys() & vars(module):
            monkeypatch.setattr(module, name, LIMITS[name])
    monkeypatch.setattr(text, "_PIECE", 7)

    def fields(content):
        (tmp_path / "x").write_bytes(content.encode())
        return [record.fields for record in read_records(tmp_path / "x", keys=["video"])]

    return fields


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        ("video\n" + "a\n" * 5, "4 records"),
        ("video\r" + "a\r" * 5, "4 records"),
        ("video,a,b,c\n" + "1\n" * 4, "12 cells"),
        ("video,a,b,c,d,e,f\n1", "6 columns"),
        ("video\n" + "1," * 6, "6 columns"),
        ("video,a\n1," + "x" * 31, "30 characters"),
        ('{"video": 1}\n' * 5, "4 records"),
        ('{"video": 1} ' * 5, "4 records"),
        (json.dumps([{"video": 1}] * 5), "4 records"),
        (json.dumps({"results": [{"video": 1}] * 5}), "4 records"),
        (json.dumps({"video": "\\", "a": [0] * 20}), "20 values"),
    ],
)
def test_past_a_limit_the_refusal_names_it(read, content, limit):
    with pytest.raises(InputError, match=f"x.*the limit of {limit}"):
        read(content)


@pytest.mark.parametrize(
    ("content", "limit"),
    [
        ("video,a,b,c\n1,2,3,4,too wide\n" + "1\n" * 3, "cells"),
        ('{"video": no JSON}\n' * 5, "records"),
        ("[no JSON" + ",0" * 20, "values"),
    ],
)
def test_a_file_is_measured_before_its_values_are_built(read, content, limit):
    with pytest.raises(InputError, match=rf"limit of \d+ {limit}"):
        read(content)


def test_a_file_at_the_limits_is_read(read):
    rows = [{"video": "x" * 30, "a": "1", "b": "2"}] * 4
    assert read("video,a,b\n" + f"{'x' * 30},1,2\n" * 4) == rows
    assert read(json.dumps(rows)) == read("\n".join(map(json.dumps, rows))) == rows


def test_empty_rows_and_what_stands_in_quotes_do_not_count(read):
    cell = 'a,"{[\\\n' * 4
    assert read('video,a\n"' + cell.replace('"', '""') + '",1\n' + ",\n" * 20) == [{"video": cell, "a": "1"}]
    assert read('video,a\n"' + "," * 20 + '",' + ";" * 20) == [{"video": "," * 20, "a": ";" * 20}]
    assert read(json.dumps([{"video": cell}] * 4)) == [{"video": cell}] * 4
