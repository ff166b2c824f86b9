"""The parts of a report, by their names."""

from emobench_assets.report.blocks import Figure, Table
from emobench_assets.report.findings import findings
from emobench_assets.report.page import sections


def blocks(results, kind):
    return [block for section in sections(results) for block in section.blocks if isinstance(block, kind)]


def figures_of(results):
    return {figure.name: figure for figure in blocks(results, Figure)}


def tables_of(results):
    return {table.name: table for table in blocks(results, Table)}


def findings_of(results):
    return {finding.topic: " ".join(finding.sentences) for finding in findings(results)}
