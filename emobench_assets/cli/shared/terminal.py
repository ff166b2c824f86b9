"""Writing to a terminal. Text from a model or a file must not move its cursor, recolour it or reorder a line."""

from typing import TextIO

from emobench_assets.files.display import UNPRINTABLE, Cell, DisplayTable, printable

_LONGEST_CELL = 200


def write(stream: TextIO, text: str, is_json: bool = False) -> None:
    """Exact to a pipe or a file, and escaped at a terminal. JSON keeps its value there too."""
    if not stream.isatty():
        stream.write(text)
    elif is_json:
        stream.write(UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text.rstrip("\n")) + "\n")
    else:
        stream.write(printable(text, kept="\n\t"))


def to_terminal(table: DisplayTable) -> str:
    """A row with a note gets a star in a last column, and the note stands below."""
    from tabulate import SEPARATING_LINE, Line, simple_separated_format, tabulate

    header, columns = list(table.header), [table.column(index) for index in range(len(table.header))]
    if table.row_notes:
        header.append("note")
        columns.append([Cell("*" if any(cell.note for cell in row) else "") for row in table.rows])
    grid = tabulate(
        # As `headers`, the names would widen their columns by two.
        [list(map(_one_line, header)), SEPARATING_LINE, *zip(*map(_texts, columns), strict=True)],
        tablefmt=simple_separated_format("  ")._replace(linebelowheader=Line("", "─", "  ", "")),
        colalign=[
            "right" if all(cell.is_number and not cell.interval for cell in cells) else "left"
            for cells in columns
        ],
        disable_numparse=True,
        preserve_whitespace=True,
    )
    below = [*(f"* {note}" for note in table.row_notes), *table.notes]
    return "\n".join([grid, *(printable(line, kept="") for line in below)])


def _texts(cells: list[Cell]) -> list[str]:
    """In a column with marks, a figure that has none leaves room for one."""
    padding = "  " if any(cell.mark for cell in cells) else ""
    return [_one_line(str(cell) + ("" if cell.mark else padding)) for cell in cells]


def _one_line(text: str) -> str:
    text = printable(text, kept="")
    return text if len(text) <= _LONGEST_CELL else text[: _LONGEST_CELL - 1] + "…"
