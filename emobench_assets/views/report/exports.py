"""The report's tables and charts as files for a paper, in a folder that may also hold the user's own files."""

import hashlib
import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import vl_convert

from emobench_assets.errors import InputError
from emobench_assets.files.display import DisplayTable, listed, printable, to_markdown
from emobench_assets.files.latex import to_latex
from emobench_assets.files.text import well_formed
from emobench_assets.files.writing import atomic_path, reporting_write_errors, write_json
from emobench_assets.sharing.privacy import with_texts
from emobench_assets.store.damage import read_replaceable
from emobench_assets.store.digests import digest
from emobench_assets.store.table import STARTER_NOTE
from emobench_assets.views.charts import FONT, Panel, Sheet
from emobench_assets.views.report.blocks import Chart, Section, Table
from emobench_assets.views.report.data import MARK, ReportData
from emobench_assets.views.wording import joined

_SIDE_BY_SIDE, _PNG_SCALE, _LONGEST_STEM, _MOST_CAVEATS = 2, 3, 120, 8

log = logging.getLogger(__name__)


def table_files(data: ReportData, sections: Sequence[Section]) -> dict[str, bytes]:
    """NAME.md is whole, and NAME.tex short. Where that leaves columns out, NAME_full.tex has them all."""

    def captioned(table: Table, form: DisplayTable) -> DisplayTable:
        caption = joined([f"{table.title}.", *form.notes, STARTER_NOTE if data.is_starter else ""])
        return with_texts(replace(form, notes=[caption]), printable)

    files = {}
    for table in (block for section in sections for block in section.blocks if isinstance(block, Table)):
        if table.rows:
            short, full = table.for_paper(is_short=True), table.for_paper()
            files[f"{table.name}.md"] = to_markdown(captioned(table, table.whole()))
            files[f"{table.name}.tex"] = to_latex(captioned(table, short))
            if short != full:
                files[f"{table.name}_full.tex"] = to_latex(captioned(table, full))
    return {name: well_formed(f"{text}\n").encode() for name, text in files.items()}


def chart_files(data: ReportData, sections: Sequence[Section]) -> dict[str, bytes]:
    charts = [block for section in sections for block in section.blocks if isinstance(block, Chart)]
    if partial := [chart.name for chart in charts if chart.left_out]:
        log.warning(
            "There are too many results to draw all in %s. --model chooses among them.", listed(partial, 12)
        )
    drawings = {stem: sheet.svg() for chart in charts for stem, sheet in _sheets(data, chart)}
    if lacking := _without_font("".join(drawings.values())):
        log.warning(
            "No installed font has %s, so the PDF and PNG charts show boxes there. Install a font that does, such as"
            " Noto, and export again.",
            listed(lacking, 8),
        )
    files = {}
    for stem, svg in drawings.items():
        files[f"{stem}.svg"] = svg.encode()
        files[f"{stem}.pdf"] = vl_convert.svg_to_pdf(svg)
        files[f"{stem}.png"] = vl_convert.svg_to_png(svg, scale=_PNG_SCALE)
    return files


def _without_font(text: str) -> list[str]:
    """The characters that are drawn just like one that Unicode has not assigned. vl-convert does not report them."""

    def drawn(character: str) -> bytes:
        return vl_convert.svg_to_png(
            '<svg xmlns="http://www.w3.org/2000/svg" width="24" height="24">'
            f'<text y="18" font-family="{FONT}" font-size="16">{character}</text></svg>'
        )

    box = drawn("\u0378")
    return [
        sign for sign in sorted(set(text)) if not sign.isascii() and not sign.isspace() and drawn(sign) == box
    ]


def _sheets(data: ReportData, chart: Chart) -> Iterator[tuple[str, Sheet]]:
    """Each with the stem of its files."""

    def sheet(panels: Sequence[Panel]) -> Sheet:
        caveats = list(dict.fromkeys(caveat for panel in panels for caveat in panel.caveats))
        caption = [
            chart.caption,
            "" if chart.is_exported_apart else chart.left_out,
            "" if data.round is None else f"Round {data.round}.",
            STARTER_NOTE if data.is_starter else "",
            f"{MARK} Caveats. {' '.join(caveats[:_MOST_CAVEATS])}" if caveats else "",
            f"The tables' notes have {len(caveats) - _MOST_CAVEATS} more."
            if len(caveats) > _MOST_CAVEATS
            else "",
        ]
        return Sheet(chart.title, chart.key_of([panel.plot for panel in panels]), panels, joined(caption))

    if chart.wide:
        yield chart.name, sheet([replace(chart.panels[0], plot=chart.wide.on_paper())])
    elif chart.is_exported_apart:
        stems = [_stem(chart, panel) for panel in chart.panels]
        for stem, panel in zip(stems, chart.panels, strict=True):
            # All that share a stem get a hash, so that no name passes from one result to another at the next export.
            is_unique = stems.count(stem) == 1 and panel.title.isascii()
            suffix = "" if is_unique else f"-{digest(panel.title, panel.detail, panel.name)[:8]}"
            yield stem + suffix, sheet([panel])
    else:
        for number, start in enumerate(range(0, len(chart.panels), _SIDE_BY_SIDE), 1):
            stem = chart.name if number == 1 else f"{chart.name}-{number}"
            yield stem, sheet(chart.panels[start : start + _SIDE_BY_SIDE])


def _stem(chart: Chart, panel: Panel) -> str:
    words = re.findall("[a-z0-9]+", f"{panel.title} {panel.name}".lower())
    return "-".join([chart.name, *words])[:_LONGEST_STEM]


@dataclass(frozen=True)
class Export:
    """A hidden list in the folder has the hash of each exported file. No other file is replaced or deleted."""

    folder: Path
    kind: str
    """Tables and figures have a list each, so that they can share a folder."""
    files: Mapping[str, bytes]

    def check(self) -> None:
        taken = [
            name
            for name, content in self.files.items()
            if (path := self.folder / name).exists()
            and not self._is_exported(path)
            and _hash_of(path) != _hash(content)
        ]
        if taken:
            raise InputError(
                f"{self.folder}: the export would overwrite {listed(taken)}, which emobench did not write or which"
                " someone has changed since. Rename or delete what is in the way, or choose another folder."
            )

    def write(self) -> None:
        self.check()
        hashes = {name: [_hash(content)] for name, content in self.files.items()}
        # Listed first, so that an export which is interrupted leaves no file that the next would take for the user's.
        write_json(
            self._list,
            self._listed | {name: [*new, *self._listed.get(name, ())] for name, new in hashes.items()},
        )
        for name, content in self.files.items():
            with atomic_path(self.folder / name) as temporary:
                temporary.write_bytes(content)
        removed = []
        for path in sorted(self.folder.iterdir()):
            if path.name in self.files or path.name not in self._listed:
                continue
            if self._is_exported(path):
                with reporting_write_errors(path):
                    path.unlink()
                removed.append(path.name)
            else:
                log.warning(
                    "%s is from an earlier export. It was changed since, so it is kept as it is.", path
                )
        write_json(self._list, hashes)
        if removed:
            log.info("Removed from %s what only the earlier export had: %s.", self.folder, listed(removed))

    @property
    def _list(self) -> Path:
        return self.folder / f".emobench-{self.kind}.json"

    @cached_property
    def _listed(self) -> dict[str, list[str]]:
        found = read_replaceable(self._list, _is_list, "The files of the earlier export count as yours.")
        return found or {}

    def _is_exported(self, path: Path) -> bool:
        return path.is_file() and _hash_of(path) in self._listed.get(path.name, ())


def _is_list(value: object) -> bool:
    return isinstance(value, dict) and all(isinstance(hashes, list) for hashes in value.values())


def _hash(content: bytes) -> str:
    # Git may change the line ends of a paper's files.
    return hashlib.sha256(content.replace(b"\r\n", b"\n")).hexdigest()


def _hash_of(path: Path) -> str:
    return _hash(path.read_bytes()) if path.is_file() else ""
