"""The parts of a report, by their names."""

from emobench_assets.views.report.blocks import Chart, Table
from emobench_assets.views.report.page import findings, sections


def blocks(results, kind):
    return [block for section in sections(results) for block in section.blocks if isinstance(block, kind)]


def charts_of(results):
    return {figure.name: figure for figure in blocks(results, Chart)}


def tables_of(results):
    return {table.name: table for table in blocks(results, Table)}


def rows_of(results):
    """Each table's rows, as the texts of their cells by column."""
    tables = {name: table.whole() for name, table in tables_of(results).items()}
    return {
        name: [dict(zip(table.header, map(str, row), strict=True)) for row in table.rows]
        for name, table in tables.items()
    }


def findings_of(results):
    return {finding.topic: " ".join(finding.sentences) for finding in findings(results)}
