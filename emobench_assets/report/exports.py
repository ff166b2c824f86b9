"""The report's tables and charts as files for a paper."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import vl_convert

from emobench_assets.files.markup import markdown_table, markdown_text
from emobench_assets.files.text import well_formed
from emobench_assets.report.blocks import Figure, Section, Table
from emobench_assets.report.charts.drawing import FONT, Panel
from emobench_assets.report.charts.sheet import Sheet
from emobench_assets.report.paper_table import for_paper
from emobench_assets.report.results import Results
from emobench_assets.report.wording import listed, printable
from emobench_assets.store.digests import digest
from emobench_assets.store.table import STARTER_NOTE

_SIDE_BY_SIDE, _PNG_SCALE, _LONGEST_STEM, _MOST_CAVEATS = 2, 3, 120, 8

log = logging.getLogger(__name__)


def table_files(results: Results, sections: Sequence[Section]) -> dict[str, bytes]:
    """NAME.md is whole, and NAME.tex short. Where that leaves columns out, NAME_full.tex has them all."""
    files, warning = {}, STARTER_NOTE if results.is_starter else ""
    for table in (
        block for own in sections for block in own.blocks if isinstance(block, Table) and block.rows
    ):
        cells = [[printable(cell) for cell in row] for row in table.cells]
        note = markdown_text(printable(f"{table.title}. {table.note} {warning}"))
        files[f"{table.name}.md"] = f"{markdown_table(table.header, cells)}\n\n{note}"
        short, full = for_paper(table, is_short=True, warning=warning), for_paper(table, warning=warning)
        files[f"{table.name}.tex"] = short.latex(table.title)
        if short != full:
            files[f"{table.name}_full.tex"] = full.latex(table.title)
    return {name: well_formed(f"{text}\n").encode() for name, text in files.items()}


def figure_files(results: Results, sections: Sequence[Section]) -> dict[str, bytes]:
    files = {}
    figures = [block for own in sections for block in own.blocks if isinstance(block, Figure)]
    if partial := [figure.name for figure in figures if figure.left_out]:
        log.warning(
            "There are too many results to draw all in %s. --model chooses among them.", listed(partial, 12)
        )
    for figure in figures:
        for stem, sheet in _sheets(results, figure):
            svg = sheet.svg()
            files[f"{stem}.svg"] = svg.encode()
            files[f"{stem}.pdf"] = vl_convert.svg_to_pdf(svg)
            files[f"{stem}.png"] = vl_convert.svg_to_png(svg, scale=_PNG_SCALE)
    if lacking := _without_font(
        b"".join(own for name, own in files.items() if name.endswith(".svg")).decode()
    ):
        log.warning(
            "No installed font has %s, so the PDF and PNG charts show boxes there. Install a font that does, such as"
            " Noto, and export again.",
            listed(lacking, 8),
        )
    return files


def _without_font(text: str) -> list[str]:
    """vl-convert does not tell, so each character is set against one that Unicode has not assigned."""

    def drawn(character: str) -> bytes:
        return vl_convert.svg_to_png(
            '<svg xmlns="http://www.w3.org/2000/svg" width="24" height="24">'
            f'<text y="18" font-family="{FONT}" font-size="16">{character}</text></svg>'
        )

    box = drawn("\u0378")
    return [own for own in sorted(set(text)) if not own.isascii() and not own.isspace() and drawn(own) == box]


def _sheets(results: Results, figure: Figure) -> Iterator[tuple[str, Sheet]]:
    """Each with the stem of its files."""

    def sheet(panels: Sequence[Panel]) -> Sheet:
        caveats = list(dict.fromkeys(own for panel in panels for own in panel.caveats))
        said = [
            figure.caption,
            not figure.is_exported_apart and figure.left_out,
            results.round is not None and f"Round {results.round}.",
            results.is_starter and STARTER_NOTE,
            caveats and f"Caveats. {' '.join(caveats[:_MOST_CAVEATS])}",
            len(caveats) > _MOST_CAVEATS and f"The tables' notes have {len(caveats) - _MOST_CAVEATS} more.",
        ]
        caption = " ".join(text for text in said if text)
        return Sheet(figure.title, figure.key_of([own.plot for own in panels]), panels, caption)

    if figure.wide:
        yield figure.name, sheet([replace(figure.panels[0], plot=figure.wide.on_paper())])
    elif figure.is_exported_apart:
        stems = [_stem(figure, panel) for panel in figure.panels]
        for stem, panel in zip(stems, figure.panels, strict=True):
            # Each of several gets the hash, so that no name passes from one result to another at the next export.
            is_telling = stems.count(stem) == 1 and panel.title.isascii()
            yield (
                stem if is_telling else f"{stem}-{digest(panel.title, panel.detail, panel.name)[:8]}",
                sheet([panel]),
            )
    else:
        for number, start in enumerate(range(0, len(figure.panels), _SIDE_BY_SIDE), 1):
            stem = figure.name if number == 1 else f"{figure.name}-{number}"
            yield stem, sheet(figure.panels[start : start + _SIDE_BY_SIDE])


def _stem(figure: Figure, panel: Panel) -> str:
    words = re.findall("[a-z0-9]+", f"{panel.title} {panel.name}".lower())
    return "-".join([figure.name, *words])[:_LONGEST_STEM]
