"""A repeated export removes its own earlier files, and none of the user's."""

import pytest

from emobench_assets.errors import InputError
from emobench_assets.report.export_folder import Export
from emobench_assets.report.released_tables import unlisted_tables

RELEASED = {
    ".md": "| Model | Cost |\n| --- | --- |\n| a | 1.50 |\n| \\_b \\| &lt;c\\\\ |  |\n\nCost. US dollars.\n",
    ".tex": "% Cost. US dollars.\n\\begin{tabular}{ll}\n\\hline\nModel & Cost \\\\\n\\hline\na & 1.50 \\\\\n"
    "\\_b \\textbar{} \\textless{}c\\textbackslash{} &  \\\\\n\\hline\n\\end{tabular}\n",
}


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


@pytest.mark.parametrize("edited", [r"\textbf{1.50}", "1.50$^{*}$", "-1.50"])
def test_the_releases_tables_are_replaced_unless_edited(tmp_path, edited):
    for stem in ("cost", "drift", "data", "cost_backup"):
        for suffix, text in RELEASED.items():
            (tmp_path / f"{stem}{suffix}").write_text(text)
    (tmp_path / "data.tex").write_text(RELEASED[".tex"].replace("a & 1.50", f"a & {edited}"))

    Export(tmp_path, "tables", {"cost.md": b"new", "cost.tex": b"new"}, unlisted_tables(tmp_path)).write()

    assert sorted(contents(tmp_path)) == [
        f"{stem}{suffix}" for stem in ("cost", "cost_backup", "data") for suffix in RELEASED
    ]
    assert contents(tmp_path)["cost.tex"] == "new"
