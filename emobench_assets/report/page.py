"""The report: one HTML file made from the snapshot."""

import base64
import hashlib
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import jinja2

from emobench_assets.files.writing import write_text
from emobench_assets.report.blocks import Section
from emobench_assets.report.charts.drawing import to_svg
from emobench_assets.report.findings import findings
from emobench_assets.report.paper_table import for_paper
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


def write_report(home: Home, path: Path) -> None:
    write_text(path, render(read_results(home)))


def sections(results: Results) -> list[Section]:
    return [section for module in _SECTIONS if (section := module.section(results)).blocks]


def render(results: Results, viewer: str | None = None) -> str:
    """`viewer` is the origin of the viewer that serves the page, or "" for links relative to it; None for a file."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "svg": to_svg,
        "for_paper": partial(for_paper, most_rows=_MOST_ROWS),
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
        round=results.round,
        is_served=viewer is not None,
        viewer=results.viewer_origin if viewer is None else viewer,
    )
    return printable(page)
