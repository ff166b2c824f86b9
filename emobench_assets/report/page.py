"""The report: one HTML file made from the snapshot, and its tables as files."""

import base64
import hashlib
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import jinja2

from emobench_assets.files.markup import latex_table, markdown_table, markdown_text
from emobench_assets.files.writing import write_text
from emobench_assets.report.blocks import Section, Table
from emobench_assets.report.charts.drawing import to_svg
from emobench_assets.report.findings import findings
from emobench_assets.report.results import Results, read_results
from emobench_assets.report.sections import (
    ablations,
    confusion,
    coverage,
    drift,
    leaderboard,
    people,
    replies,
    robustness,
    scenarios,
    settings,
    slices,
)
from emobench_assets.report.wording import count, listed, printable
from emobench_assets.store.home import Home
from emobench_assets.store.table import STARTER_NOTE

_SECTIONS = (
    leaderboard,
    scenarios,
    robustness,
    slices,
    confusion,
    people,
    ablations,
    drift,
    coverage,
    replies,
    settings,
)
_MOST_ROWS = 500


def write_report(home: Home, path: Path, models: Sequence[str] = ()) -> None:
    """Of these models, or of all."""
    write_text(path, render(read_results(home, models)))


def write_tables(home: Home, folder: Path, models: Sequence[str] = ()) -> list[Table]:
    """Each of the report's tables, whole, as NAME.md and NAME.tex."""
    results = read_results(home, models)
    tables = [
        block
        for section in sections(results)
        for block in section.blocks
        if isinstance(block, Table) and block.rows
    ]
    for table in tables:
        cells = [[printable(cell) for cell in row] for row in table.cells]
        note = f"{table.title}. {table.note} {STARTER_NOTE if results.is_starter else ''}".strip()
        write_text(
            folder / f"{table.name}.md", f"{markdown_table(table.header, cells)}\n\n{markdown_text(note)}\n"
        )
        write_text(folder / f"{table.name}.tex", f"% {note}\n{latex_table(table.header, cells)}\n")
    return tables


def sections(results: Results) -> list[Section]:
    return [section for module in _SECTIONS if (section := module.section(results)).blocks]


def render(results: Results) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "svg": to_svg,
        "count": count,
        "listed": listed,
        "kind": lambda block: type(block).__name__,
    }
    style = files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    page = environment.get_template("page.html.j2").render(
        style=style,
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        version=version("emobench"),
        now=datetime.now(UTC),
        models={row["model"] for row in results.shown},
        starter_note=STARTER_NOTE if results.is_starter else None,
        findings=findings(results),
        sections=sections(results),
        most_rows=_MOST_ROWS,
    )
    return printable(page)
