"""Recognizes the tables that release 0.1 exported, which kept no list of its files."""

import html
import re
from pathlib import Path

from emobench_assets.files.markup import latex_table, markdown_table, markdown_text
from emobench_assets.store.table import EDITIONS

_NAMES = (
    *(f"leaderboard_{edition}" for edition in EDITIONS),
    *("scenarios", "robustness", "slices", "alignment", "changes", "factors", "ablations", "drift"),
    *("coverage", "cost", "settings", "prompts", "data", "software"),
)


def unlisted_tables(folder: Path) -> list[Path]:
    """Pairs with its names and in its form. One that was edited no longer says the same in both files."""
    pairs = ([folder / f"{name}{suffix}" for suffix in (".tex", ".md")] for name in _NAMES)
    return [
        path
        for pair in pairs
        if all(own.is_file() for own in pair)
        and _is_untouched(*(own.read_text("utf-8", "replace") for own in pair))
        for path in pair
    ]


def _is_untouched(latex: str, markdown: str) -> bool:
    lines = markdown.partition("\n\n")[0].split("\n")
    header, *rows = (
        [html.unescape(re.sub(r"\\(.)", r"\1", cell)) for cell in line[2:-2].split(" | ")] for line in lines
    )
    note = latex.partition("\n")[0].removeprefix("% ")
    return (latex, markdown) == (
        f"% {note}\n{latex_table(header, rows[1:])}\n",
        f"{markdown_table(header, rows[1:])}\n\n{markdown_text(note)}\n",
    )
