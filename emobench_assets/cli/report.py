"""Write the report: one HTML file with the findings, charts and tables, which opens with no network."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from emobench_assets.cli.shared.flags import add_verbose
from emobench_assets.cli.shared.parser import Parser
from emobench_assets.errors import InputError

if TYPE_CHECKING:
    from emobench_assets.views.report.data import ReportData
    from emobench_assets.views.report.exports import Export

EXAMPLES = """
    # Write the report, and print where it is
    emobench report
    # The tables and charts for a paper
    emobench report --tables paper/tables --figures paper/figures
"""

_CHARTS = "--figures DIR writes each chart as SVG, PDF and PNG."
_TABLES = "--tables DIR writes each table as Markdown and LaTeX."
_NOT_HTML = {
    **dict.fromkeys((".png", ".svg", ".jpg", ".jpeg", ".gif", ".webp", ".eps", ".tif", ".tiff"), _CHARTS),
    **dict.fromkeys((".tex", ".md", ".csv", ".tsv", ".json", ".xlsx", ".docx"), _TABLES),
    ".pdf": f"A browser prints the report to PDF, and {_CHARTS}",
}


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "--tables",
        type=Path,
        metavar="DIR",
        help="write each table here, as LaTeX and Markdown (default: none)",
    )
    parser.add_argument(
        "--figures",
        type=Path,
        metavar="DIR",
        help="write each chart here, as PDF, SVG and PNG (default: none)",
    )
    parser.add_argument(
        "--output",
        "-o",
        type=Path,
        metavar="FILE",
        help="write the report here (default: report.html in the home)",
    )
    parser.add_argument(
        "--model",
        action="append",
        default=[],
        help="only this model in the three above; may be repeated (default: all)",
    )
    parser.add_argument("--round", help="report this round (default: each model's latest)")
    parser.add_argument(
        "--metric",
        help="score and rank the models by this metric, such as macro_f1, on each dataset that has it (default:"
        " each one's main metric)",
    )
    add_verbose(parser)


def main(args: argparse.Namespace) -> int:
    from emobench_assets.cli.shared.tables import refresh_tables
    from emobench_assets.files.display import count
    from emobench_assets.files.writing import write_text
    from emobench_assets.results.opening import open_tables
    from emobench_assets.store.digests import slug
    from emobench_assets.store.home import Home
    from emobench_assets.views.report.data import read_report
    from emobench_assets.views.report.page import render

    _check(args)
    home = Home.open()
    is_home_report = home.is_writable and not args.model and args.round is None and args.metric is None
    has_folder = bool(args.tables or args.figures)
    if home.is_writable:
        refresh_tables(home, with_report=is_home_report)
    elif args.output or has_folder:
        home = open_tables(home)
    else:
        raise InputError(f"{home.root} is read-only. Give --output FILE to write the report elsewhere.")
    data = (
        read_report(home, args.model, args.round, args.metric) if has_folder or not is_home_report else None
    )
    # Every folder is checked before anything is written.
    exports = _exports(args, data) if data and has_folder else []
    path = args.output
    if is_home_report:
        if path:
            write_text(path, home.report.read_bytes().decode())
        print(path or home.report)
    elif data and (path or not has_folder):
        path = path or home.report.with_stem(
            "-".join(["report", *map(slug, filter(None, (args.round, data.metric)))])
        )
        write_text(path, render(data))
        print(path)
    for export, (noun, suffix, formats) in exports:
        export.write()
        written = sum(name.endswith(suffix) for name in export.files)
        print(f"Wrote {count(written, noun)} as {formats} to {export.folder}")
    return 0


def _check(args: argparse.Namespace) -> None:
    if args.model and not (args.output or args.tables or args.figures):
        raise InputError(
            "The home's own report covers every model. With --model, give --output FILE, --tables DIR or --figures DIR."
        )
    if args.output and args.output.is_dir():
        raise InputError(f"{args.output} is a folder. Give --output a file name, such as report.html.")
    if args.output and (instead := _NOT_HTML.get(args.output.suffix.lower())):
        raise InputError(
            f"{args.output}: the report is HTML, so give --output a name such as report.html. {instead}"
        )
    for flag, folder in (("--tables", args.tables), ("--figures", args.figures)):
        for path in (folder, *folder.parents) if folder else ():
            if path == args.output or (path.exists() and not path.is_dir()):
                raise InputError(f"{path} is a file. Give {flag} a folder.")


def _exports(args: argparse.Namespace, data: ReportData) -> list[tuple[Export, tuple[str, str, str]]]:
    """Each with what it holds, the suffix by which those are counted, and its formats."""
    from emobench_assets.views.report.blocks import Section
    from emobench_assets.views.report.exports import Export, chart_files, table_files
    from emobench_assets.views.report.page import sections
    from emobench_assets.views.report.ranking import first_chart

    content, exports = sections(data), []
    if args.tables:
        tables = Export(args.tables, "tables", table_files(data, content))
        exports.append((tables, ("table", ".md", "Markdown and LaTeX")))
    if args.figures:
        first = Section("findings", "Findings", list(filter(None, [first_chart(data)])))
        figures = Export(args.figures, "figures", chart_files(data, [first, *content]))
        exports.append((figures, ("chart", ".svg", "SVG, PDF and PNG")))
    for export, _ in exports:
        export.check()
    return exports
