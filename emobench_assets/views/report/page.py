"""The report: one HTML file made from the snapshot, which opens with its findings in plain sentences."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import jinja2

from emobench_assets.files.display import count, listed, printable, to_html
from emobench_assets.files.writing import write_text
from emobench_assets.results.choice import TERMS
from emobench_assets.store.home import Home
from emobench_assets.store.table import STARTER_NOTE
from emobench_assets.views.charts import to_svg
from emobench_assets.views.report import (
    bookkeeping,
    datasets,
    differences,
    errors,
    item_checks,
    leaderboard,
    mistakes,
    questionnaires,
)
from emobench_assets.views.report.blocks import Block, Section, Table
from emobench_assets.views.report.data import ReportData, read_report

_SECTIONS = (
    leaderboard.section,
    datasets.scenarios_section,
    datasets.robustness_section,
    datasets.slices_section,
    errors.confusion_section,
    errors.errors_section,
    errors.calibration_section,
    questionnaires.section,
    differences.ablations_section,
    differences.drift_section,
    bookkeeping.coverage_section,
    mistakes.section,
    bookkeeping.settings_section,
)
_CONCLUSIONS = (
    ("Leaderboard", "leaderboard", leaderboard.ranked_findings),
    ("Not ranked", "leaderboard", leaderboard.unranked_findings),
    ("Reading emotion", "scenarios", datasets.scenario_findings),
    ("Other wordings", "robustness", datasets.robustness_findings),
    ("Reported feeling", "people", questionnaires.change_findings),
    ("Checks", "people", item_checks.verdict_findings),
    ("Likeness to people", "people", questionnaires.alignment_findings),
    ("Placebo", "people", questionnaires.placebo_findings),
    ("Video and sound", "ablations", differences.ablation_findings),
    ("Since the first round", "drift", differences.since_first_findings),
    ("Drift", "drift", differences.drift_findings),
)
"""Starter data allows none of these."""
_BOOKKEEPING = (
    ("Caveats", "coverage", bookkeeping.caveat_findings),
    ("Gaps", "coverage", bookkeeping.gap_findings),
    ("Cost", "coverage", bookkeeping.cost_findings),
)
_MOST_ROWS = 500
_PRINTED_LINE, _WIDEST_PRINTED_CELL = 156, 30
"""In characters of the printed page's tables."""


@dataclass(frozen=True)
class Finding:
    topic: str
    anchor: str
    """That of the section with the evidence."""
    sentences: Sequence[str]


def write_report(home: Home, path: Path) -> None:
    write_text(path, render(read_report(home)))


def sections(data: ReportData) -> list[Section]:
    def plain(block: Block) -> Block:
        return block.without_terms(data.distinctions) if isinstance(block, Table) else block

    made = (make(data) for make in _SECTIONS)
    return [replace(section, blocks=list(map(plain, section.blocks))) for section in made if section.blocks]


def findings(data: ReportData) -> list[Finding]:
    topics = _BOOKKEEPING if data.is_starter else (*_CONCLUSIONS, *_BOOKKEEPING)
    return [Finding(topic, anchor, found) for topic, anchor, find in topics if (found := list(find(data)))]


def render(data: ReportData, viewer: str | None = None) -> str:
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
        "html": to_html,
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
        models={evaluation.id.model for evaluation in data.shown},
        starter_note=STARTER_NOTE if data.is_starter else None,
        findings=findings(data),
        sections=sections(data),
        most_rows=_MOST_ROWS,
        printed_widths=(_PRINTED_LINE, _WIDEST_PRINTED_CELL),
        round=data.round,
        terms=list(filter(data.distinctions.shows, TERMS)),
        is_served=viewer is not None,
        viewer=data.viewer_origin if viewer is None else viewer,
    )
    return printable(page)
