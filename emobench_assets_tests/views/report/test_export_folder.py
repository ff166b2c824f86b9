"""A repeated export removes its own earlier files, and none of the user's."""

import pytest

from emobench_assets.errors import InputError
from emobench_assets.views.report.exports import Export


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if not path.name.startswith(".")}


def test_only_its_own_unchanged_files_go(tmp_path, caplog):
    Export(tmp_path, "tables", dict.fromkeys(("kept.md", "old.md", "edited.md"), b"first")).write()
    Export(tmp_path, "figures", {"chart.svg": b"chart"}).write()
    for name in ("edited.md", "drift.md"):
        (tmp_path / name).write_text("mine")

    Export(tmp_path, "tables", {"kept.md": b"second"}).write()

    assert contents(tmp_path) == {
        "kept.md": "second",
        "edited.md": "mine",
        "drift.md": "mine",
        "chart.svg": "chart",
    }
    assert "edited.md is from an earlier export" in caplog.text


def test_a_file_in_the_way_stops_the_export_before_it_writes(tmp_path):
    (tmp_path / "cost.tex").write_text("mine")

    with pytest.raises(InputError, match=r"would overwrite cost\.tex"):
        Export(tmp_path, "tables", {"a.tex": b"new", "cost.tex": b"new"}).write()

    assert contents(tmp_path) == {"cost.tex": "mine"}
