"""Tables as Markdown and LaTeX, in which every cell stays text."""

import re
from collections.abc import Collection, Sequence

_MARKDOWN = re.compile(r"[\\`*|\[\]~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")
_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # After a line break, LaTeX would read these as that command's options.
        "[": "{[}",
        "*": "{*}",
    }
)


def markdown_text(text: str) -> str:
    escaped = _MARKDOWN.sub(lambda found: "\\" + found[0], " ".join(text.split()))
    return escaped.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def latex_text(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)


def markdown_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], bold: Collection[tuple[int, int]] = ()
) -> str:
    """`bold` has the row and column of cells, from 0."""
    lines = [[markdown_text(cell) for cell in row] for row in (header, *rows)]
    for row, column in bold:
        lines[row + 1][column] = f"**{lines[row + 1][column]}**"
    lines.insert(1, ["---"] * len(header))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def latex_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """A plain `tabular`, which needs no package."""
    first, *rest = (" & ".join(map(latex_text, row)) + r" \\" for row in (header, *rows))
    opening = r"\begin{tabular}{" + "l" * len(header) + "}"
    return "\n".join([opening, r"\hline", first, r"\hline", *rest, r"\hline", r"\end{tabular}"])
