"""The report: one HTML file made from the snapshot, which opens with its findings in plain sentences."""

import base64
import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from importlib.metadata import version
from importlib.resources import files
from itertools import islice
from pathlib import Path

import jinja2

from emobench_assets.files.display import count, listed, printable, to_html
from emobench_assets.files.writing import write_text
from emobench_assets.results.choice import TERMS
from emobench_assets.results.records import grouped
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
    ranking,
    standouts,
    training,
)
from emobench_assets.views.report.blocks import Block, Hint, Section, Table
from emobench_assets.views.report.data import ReportData, read_report

_SECTIONS = (
    leaderboard.section,
    datasets.scenarios_section,
    training.section,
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
_Find = Callable[[ReportData], Iterable[str]]
_FOR_THE_FIRST_SCREEN: tuple[tuple[str, str, _Find], ...] = (
    ("Best", "", ranking.best_findings),
    ("Other datasets", "scenarios", ranking.other_findings),
    ("Training", "curves", training.curve_findings),
    ("Rounds", "drift", differences.change_findings),
    ("Video and sound", "ablations", differences.ablation_findings),
    ("Checks", "people", item_checks.verdict_findings),
    ("Slices", "slices", standouts.standout_findings),
    ("Reading emotion", "scenarios", datasets.scenario_findings),
    ("Likeness to people", "people", questionnaires.alignment_findings),
    ("Other wordings", "robustness", datasets.robustness_findings),
)
"""Each one's first sentence has to stand alone. The first five that have one are shown there."""
_CONCLUSIONS: tuple[tuple[str, str, _Find], ...] = (
    *_FOR_THE_FIRST_SCREEN[1:],
    ("Leaderboard", "leaderboard", leaderboard.ranked_findings),
    ("Not ranked", "leaderboard", leaderboard.unranked_findings),
    ("Reported feeling", "people", questionnaires.change_findings),
    ("Placebo", "people", questionnaires.placebo_findings),
    ("Since the first round", "drift", differences.since_first_findings),
    ("Drift", "drift", differences.drift_findings),
)
"""Starter data allows none of these."""
_BOOKKEEPING = (
    ("Caveats", "coverage", bookkeeping.caveat_findings),
    ("Gaps", "coverage", bookkeeping.gap_findings),
    ("Cost", "coverage", bookkeeping.cost_findings),
)
_MOST_FINDINGS = 5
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
    titles = {name: dataset.title for name, dataset in data.datasets.items()}

    def plain(block: Block) -> Block:
        return (
            block.without_terms(data.distinctions).with_titles(titles) if isinstance(block, Table) else block
        )

    made = (make(data) for make in _SECTIONS)
    return [replace(section, blocks=list(map(plain, section.blocks))) for section in made if section.blocks]


def findings(data: ReportData) -> list[Finding]:
    topics = _BOOKKEEPING if data.is_starter else (*_CONCLUSIONS, *_BOOKKEEPING)
    return [Finding(topic, anchor, found) for topic, anchor, find in topics if (found := list(find(data)))]


def first_findings(data: ReportData) -> list[Finding]:
    """Those of the first screen, with a sentence each. Where the best is of the leaderboard, it leads there."""
    standing = data.main_standing
    of_best = "scenarios" if standing and standing.best.subject else "leaderboard"
    topics = () if data.is_starter else _FOR_THE_FIRST_SCREEN
    found = (Finding(topic, anchor or of_best, list(islice(find(data), 1))) for topic, anchor, find in topics)
    distinct = grouped(
        (finding for finding in found if finding.sentences), lambda finding: finding.sentences[0]
    )
    return [first for first, *_ in distinct.values()][:_MOST_FINDINGS]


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
    made = sections(data)
    to_run = [section for section in made if all(isinstance(block, Hint) for block in section.blocks)]
    page = environment.get_template("page.html.j2").render(
        style=style,
        style_hash=base64.b64encode(hashlib.sha256(style.encode()).digest()).decode(),
        version=version("emobench"),
        now=datetime.now(UTC),
        models={evaluation.id.model for evaluation in data.shown},
        starter_note=STARTER_NOTE if data.is_starter else None,
        first_chart=ranking.first_chart(data),
        first_findings=first_findings(data),
        findings=grouped(findings(data), lambda finding: finding.anchor),
        sections=[section for section in made if section not in to_run],
        to_run=to_run,
        most_rows=_MOST_ROWS,
        printed_widths=(_PRINTED_LINE, _WIDEST_PRINTED_CELL),
        round=data.round,
        terms=list(filter(data.distinctions.shows, TERMS)),
        is_served=viewer is not None,
        viewer=data.viewer_origin if viewer is None else viewer,
    )
    return printable(page)
