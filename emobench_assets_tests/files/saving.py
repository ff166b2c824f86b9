"""A table as other programs save it."""

import csv
import io
import zipfile

from openpyxl import Workbook


def as_csv(rows, separator=",", quoting=csv.QUOTE_MINIMAL):
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator, quoting=quoting).writerows(rows)
    return buffer.getvalue()


def as_workbook(**sheets):
    """Each sheet is a list of rows; a dict of cells, such as {"B2": 1}, may stand for a row."""
    book, buffer = Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            if isinstance(row, dict):
                for address, value in row.items():
                    sheet[address] = value
            else:
                sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def zipped(entries):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
