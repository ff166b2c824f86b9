import pytest

from emobench_assets.files.records import read_records
from emobench_assets.files.text import FileOptions


@pytest.fixture
def records_in(tmp_path, monkeypatch):
    """Saves text or bytes as the file "x", and reads it."""
    monkeypatch.chdir(tmp_path)

    def read(content, keys=("text", "label"), **options):
        (tmp_path / "x").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_records("x", keys=keys, options=FileOptions(**options))

    return read


@pytest.fixture
def fields_in(records_in):
    return lambda *args, **options: [record.fields for record in records_in(*args, **options)]
