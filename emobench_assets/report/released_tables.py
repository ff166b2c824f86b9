"""Recognizes the tables that release 0.1 exported, which kept no list of its files."""

import re
from pathlib import Path

from emobench_assets.files.markup import markdown_text
from emobench_assets.store.table import EDITIONS

_NAMES = (
    *(f"leaderboard_{edition}" for edition in EDITIONS),
    *("scenarios", "alignment", "changes", "factors", "ablations", "drift"),
    *("coverage", "cost", "settings", "data", "software"),
)
_RELEASED_TEX = re.compile(
    r"% (.*)\n\\begin\{tabular\}\{l+\}\n\\hline\n(.* \\\\\n\\hline\n(?:.* \\\\\n)+)\\hline\n\\end\{tabular\}\n"
)


def unlisted_tables(folder: Path) -> list[Path]:
    """Pairs with its names and in its form. One that was edited no longer says the same in both files."""
    found = []
    for tex in (folder / f"{name}.tex" for name in _NAMES):
        if not (tex.is_file() and (md := tex.with_suffix(".md")).is_file()):
            continue
        latex = _RELEASED_TEX.fullmatch(tex.read_text("utf-8", "replace"))
        rows, _, note = md.read_text("utf-8", "replace").partition("\n\n")
        if latex and note == f"{markdown_text(latex[1])}\n" and _words(rows) == _words(latex[2]):
            found += [tex, md]
    return found


def _words(table: str) -> list[str]:
    """Without the escapes and rules that the release wrote."""
    escapes = r"\\(?:hline|text(?:backslash|ascii\w+|less|greater|bar))|&(?:amp|lt|gt);"
    return re.findall(r"[^\W_]+", re.sub(escapes, " ", table))
