"""Markdown from plain rows, for the callers that do not use `DisplayTable` yet."""

from collections.abc import Sequence

from emobench_assets.files.display import DisplayTable, to_markdown
from emobench_assets.files.display import markdown_text as markdown_text


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    return to_markdown(DisplayTable.of(header, rows))
