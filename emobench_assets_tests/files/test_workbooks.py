import struct
from datetime import date, datetime, time

import pytest

from emobench_assets.errors import InputError
from emobench_assets.files import grid, workbooks
from emobench_assets_tests.files.saving import as_workbook, unzipped, zipped

ROWS = [["text", "label"], ["so glad", "joy"], ["so sad", "grief"]]
FIELDS = [{"text": "so glad", "label": "joy"}, {"text": "so sad", "label": "grief"}]
SHEET = "xl/worksheets/sheet1.xml"


def edited(old, new):
    parts = unzipped(as_workbook(Data=ROWS))
    assert old in parts[SHEET]
    return zipped(parts | {SHEET: parts[SHEET].replace(old, new)})


def test_titles_gaps_and_margins_are_passed_over(records_in):
    header, first, second = ([None, *row] for row in ROWS)
    records = records_in(as_workbook(Empty=[], Data=[["Study 2"], [], header, first, [None, " "], second]))
    assert [record.fields for record in records] == FIELDS
    assert records[1].place == 'x, sheet "Data", row 6'


def test_cells_are_the_text_that_a_csv_has(fields_in):
    cells = [
        *[(1, "1"), (2.0, "2"), (2.5, "2.5"), (123456789012, "123456789012"), ("007", "007"), (True, "TRUE")],
        *[(date(2024, 5, 1), "2024-05-01"), (datetime(2024, 5, 1, 9, 30), "2024-05-01 09:30:00")],
        *[(time(9, 30), "09:30:00"), ("#N/A", ""), (None, ""), ("a_x000D_\nb", "a\nb")],
    ]
    records = fields_in(as_workbook(Data=[ROWS[0], *(["a", value] for value, _ in cells)]))
    assert [record["label"] for record in records] == [text for _, text in cells]


def test_a_wrongly_stated_size_loses_no_row(fields_in):
    assert fields_in(edited(b'ref="A1:B3"', b'ref="A1:A2"')) == FIELDS


def test_one_of_several_sheets_must_be_named(fields_in):
    book = as_workbook(Notes=[["Read me"]], Empty=[], Test=ROWS)
    assert fields_in(book, sheet="TEST") == FIELDS
    for sheet, cause in [(None, "several sheets"), ("dev", 'no sheet "dev" with data')]:
        with pytest.raises(InputError, match=f'^x: {cause}. Choose one with --sheet: "Notes", "Test".$'):
            fields_in(book, sheet=sheet)


def understated():
    data = bytearray(edited(b"<sheetData>", b"<sheetData>" + b" " * 1_000_000))
    # In the directory, an entry's unpacked size stands 22 bytes before its name.
    struct.pack_into("<I", data, data.rindex(SHEET.encode()) - 22, 500)
    return bytes(data)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: as_workbook(Data=[]), "the workbook is empty"),
        (
            lambda: as_workbook(Data=ROWS[1:]),
            r'sheet "Data": no header row.*row 1 has: "so glad".*--no-header',
        ),
        (lambda: as_workbook(Data=[*ROWS, {"XFD1048576": "x"}]), 'row 1048576: "x" lies beyond'),
        (lambda: as_workbook(Data=ROWS)[:-200], "damaged"),
        (lambda: edited(b"</sheetData>", b""), "damaged"),
        (lambda: zipped({"xl/workbook.bin": "x"}), "another kind than .xlsx"),
        (understated, "damaged"),
    ],
)
def test_what_cannot_be_read_is_refused(make, message, records_in):
    with pytest.raises(InputError, match=message):
        records_in(make())


@pytest.mark.parametrize(
    ("limit", "value", "what"),
    [
        ("MAX_BYTES", 5000, "bytes once unpacked"),
        ("MAX_XML_ELEMENTS", 100, "XML elements"),
        ("MAX_CELLS", 5, "cells"),
        ("MAX_RECORDS", 1, "records"),
        ("MAX_CELL_LENGTH", 6, "characters in a cell"),
    ],
)
def test_the_limits_hold(limit, value, what, records_in, monkeypatch):
    for module in (grid, workbooks):
        monkeypatch.setattr(module, limit, value, raising=False)
    with pytest.raises(InputError, match=f"limit of {value:,} {what}"):
        records_in(as_workbook(Data=ROWS))
