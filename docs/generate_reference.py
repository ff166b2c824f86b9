"""Writes the pages of docs/reference/ that are made from the code. `make docs` runs it.

It reads declarations, and never argparse's or Python's own formatting, which vary by terminal and version.
"""

import ast
import html
import inspect
import json
import re
import tempfile
import textwrap
from pathlib import Path

from pydantic import BaseModel

import emobench_assets
from emobench_assets.cli.main import parsers_by_group
from emobench_assets.datasets.emobench_m.judge import JudgePrompts
from emobench_assets.defs.build import build_definitions
from emobench_assets.defs.resources import ApiModels, LocalModels
from emobench_assets.llm import base
from emobench_assets.llm.spec import SETTINGS, ModelSpec, Price
from emobench_assets.media import parts
from emobench_assets.results.graph import RECIPES
from emobench_assets.results.health import CHECKS
from emobench_assets.settings import BertScoreSettings, Cluster, Schedule, Settings
from emobench_assets.store.home import Home
from emobench_assets.store.table import RESULT
from emobench_assets.study.caveats import MEANINGS
from emobench_assets.study.prompts import Example, Prompt
from emobench_assets.study.selection import Selection

FOLDER = Path(__file__).parent / "reference"
NOTICE = "<!-- Generated from the code by docs/generate_reference.py. Edit the code and run `make docs`. -->"


def code(text):
    # Markdown readers disagree on how to escape a bar between backticks in a table.
    return f"<code>{html.escape(text).replace('|', '&#124;')}</code>" if "|" in text else f"`{text}`"


def prose(text):
    """Plain text as Markdown, on one line. Flags and whatever is between backticks become code."""
    pieces = re.split(r"(`[^`]+`|(?<![\w-])--[a-z][\w-]*)", " ".join(text.split()))
    return "".join(
        code(piece.strip("`")) if place % 2 else re.sub(r"([|*\[\]])", r"\\\1", piece).replace("<", "&lt;")
        for place, piece in enumerate(pieces)
    )


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def fenced(text, language):
    return f"```{language}\n{textwrap.dedent(text).strip()}\n```"


def paragraphs(text):
    return [prose(paragraph) for paragraph in re.split(r"\n\s*\n", text or "") if paragraph.strip()]


def definition(thing):
    """The source of a class or function, and its syntax tree."""
    source = textwrap.dedent(inspect.getsource(thing))
    return source, ast.parse(source).body[0]


def attributes(cls):
    """The name, type and docstring of each attribute that a class declares."""
    source, node = definition(cls)
    for line, following in zip(node.body, [*node.body[1:], None], strict=True):
        if isinstance(line, ast.AnnAssign):
            text = following.value.value if isinstance(following, ast.Expr) else ""
            yield line.target.id, ast.get_source_segment(source, line.annotation), text


def command(parser):
    yield f"### {parser.prog}"
    yield from paragraphs(parser.description)
    yield fenced(parser.examples, "sh")
    for title, remark, rows in parser.sections():
        if rows and title != "Commands":
            yield from paragraphs(remark)
            yield table((title, "Meaning"), [(code(term), prose(text)) for term, text in rows])
    yield from paragraphs(parser.epilog)


def commands():
    yield "# Commands"
    yield "Every command and flag of `emobench`. `emobench COMMAND --help` shows the same in a terminal."
    for title, parsers in parsers_by_group().items():
        yield f"## {title}"
        for parser in (each for top in parsers for each in top.with_subcommands()):
            yield from command(parser)


def setting_rows(model):
    docstrings = {name: text for name, _, text in attributes(model)}
    for name, field in model.model_fields.items():
        setting = SETTINGS.get(name) if model is ModelSpec else None
        flag_help = f"{setting.help[0].upper()}{setting.help[1:]}." if setting else ""
        meaning = docstrings[name] or field.description or flag_help
        if field.is_required():
            default = "Required"
        elif field.default in (None, (), [], {}) or isinstance(field.default, BaseModel):
            default = ""
        else:
            default = code(field.default if isinstance(field.default, str) else json.dumps(field.default))
        yield code(name), default, prose(meaning)


def setting_table(model, keep=lambda _: True):
    rows = [row for row in setting_rows(model) if keep(row[0].strip("`"))]
    return table(("Setting", "Default", "Meaning"), rows)


def names_variant(name):
    return name in SETTINGS and SETTINGS[name].in_key != "never"


def settings():
    yield "# Settings"
    yield (
        "Everything that `emobench.yaml` may hold. The file is in the [home](../concepts.md), may have up to"
        " 1 MB, and never holds an API key. Every block is optional."
    )
    yield setting_table(Settings)
    yield "## Models"
    yield (
        "An entry of `models`, and also `judge` and `reader`, has these settings. Most are flags of"
        " `emobench run` too (`max_workers` is `--max-workers`), and a flag overrides the entry."
    )
    yield setting_table(ModelSpec, lambda name: not names_variant(name))
    yield "The next settings can change an answer, so they become part of the variant's name."
    yield setting_table(ModelSpec, names_variant)
    blocks = {
        "Prices": ("A model's `price`", Price),
        "Prompts": ("An entry of `prompts`", Prompt),
        "Worked examples": ("An entry of a prompt's `examples`", Example),
        "Judge prompts": ("`judge.prompts`", JudgePrompts),
        "BERTScore": ("`bertscore`", BertScoreSettings),
        "Schedules": ("An entry of `schedules`", Schedule),
        "Cluster": ("`cluster`", Cluster),
    }
    for title, (place, model) in blocks.items():
        yield from (f"## {title}", f"{place} has:", setting_table(model))


def column_table(columns):
    # The ends of a figure's interval are said once, above the tables.
    names = {column.name for column in columns}
    rows = {}
    for column in columns:
        figure, _, end = column.name.rpartition("_")
        if end in ("low", "high") and figure in names:
            rows[figure][0] += f", {code(column.name)}"
        else:
            kind = "list" if column.type.endswith("[]") else column.type.lower()
            rows[column.name] = [code(column.name), kind, prose(column.comment)]
    return table(("Column", "Type", "Meaning"), rows.values())


def tables():
    declared = dict(sorted((name, recipe.table) for name, recipe in RECIPES.items()))
    yield "# Tables"
    yield "The tables of `emobench.duckdb`. [Looking at results](../results.md) shows how to query them."
    yield table(
        ("Table", "Holds"), [(f"[`{name}`](#{name})", prose(t.comment)) for name, t in declared.items()]
    )
    yield (
        "Tables of results begin with the four columns below. **Group by all four**, or a query will mix"
        " different evaluations. Columns ending in `_low` and `_high` are the ends of a 95% interval."
    )
    yield column_table(RESULT)
    for name, declaration in declared.items():
        yield from (f"## {name}", prose(declaration.comment))
        columns = declaration.columns
        if columns[: len(RESULT)] == RESULT:
            yield f"It has {', '.join(code(column.name) for column in RESULT)}, and:"
            columns = columns[len(RESULT) :]
        yield column_table(columns)
    yield "## Kinds of caveat"
    yield (
        "These are the values of `kind` in the table `caveats`, and in the `caveats` column of other tables."
        " n is the caveat's count."
    )
    yield table(("Kind", "Meaning"), [(code(kind), prose(text)) for kind, text in MEANINGS.items()])


def python_name(thing, level="###", name=None, members=None):
    """A function, or a class with its documented attributes and the given methods."""
    source, node = definition(thing)
    yield f"{level} {code(name or thing.__name__)}"
    heading = "\n".join(source.splitlines()[node.lineno - 1 : node.body[0].lineno - 1])
    yield fenced(heading.rstrip().removesuffix(":"), "python")
    yield from paragraphs(ast.get_docstring(node))
    if isinstance(node, ast.ClassDef):
        rows = [
            (code(attribute), code(re.sub(r"^ClassVar\[(.*)\]$", r"\1", kind)), prose(text))
            for attribute, kind, text in attributes(thing)
            if members is None or attribute in members
        ]
        if rows:
            yield table(("Attribute", "Type", "Meaning"), rows)
        for method in members or ():
            if callable(member := getattr(thing, method, None)):
                yield from python_name(member, f"{level}#", f"{thing.__name__}.{method}")
            elif isinstance(member, property):
                yield from python_name(member.fget, f"{level}#", f"{thing.__name__}.{method}")


def python():
    yield "# Python interface"
    yield "## Evaluating"
    yield "Import these from `emobench_assets`. [Using Python](../python.md) has examples."
    for name in sorted(emobench_assets.__all__, key=lambda name: (name.endswith("Error"), name.istitle())):
        yield from python_name(getattr(emobench_assets, name))
    yield "## Writing a platform"
    yield "Import these from `emobench_assets.llm.base`. [Using Python](../python.md) has an example."
    public = {
        base.LLMChat: ("takes", "takes_settings", "__init__", "chat", "complete"),
        base.Message: None,
        base.Request: ("messages", "schema"),
        base.Reply: ("text", "stop", "input_tokens", "output_tokens", "model_version", "reasoning"),
        base.TransientError: ("__init__",),
        base.RunStoppedError: None,
    }
    for thing, members in public.items():
        yield from python_name(thing, members=members)
    yield "## Media"
    yield "A message's `media` holds objects of these classes."
    for thing in (parts.Frames, parts.Sound):
        yield from python_name(thing)


def dagster():
    with tempfile.TemporaryDirectory() as folder:
        definitions = build_definitions(Home(Path(folder)))
    specs = {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}
    yield "# Dagster definitions"
    yield "[Automating with Dagster](../dagster.md) shows how to use these."
    yield "Each of the [tables](tables.md) is an asset of the same name. The other assets are listed here."
    for title, things in {
        "Asset": {name: spec for name, spec in specs.items() if name not in RECIPES},
        "Job": {job.name: job for job in definitions.jobs},
        "Sensor": {sensor.name: sensor for sensor in definitions.sensors},
    }.items():
        # What follows the first paragraph may link into the running UI.
        texts = {name: (it.description or it.__doc__).split("\n\n")[0] for name, it in sorted(things.items())}
        yield f"## {title}s"
        yield table((title, "Description"), [(code(name), prose(text)) for name, text in texts.items()])
    yield "## Checks"
    yield "A check warns and never blocks. It looks at each model's latest round."
    yield table(
        ("Asset", "Check", "Passes when", "If it warns"),
        [(code(c.table), code(c.name), prose(c.description), prose(c.advice)) for c in CHECKS],
    )
    yield "## Launchpad settings"
    for name, model in {"selection": Selection, "api": ApiModels, "local": LocalModels}.items():
        yield from (f"`resources.{name}.config` has:", setting_table(model))


def pages():
    """The text of each generated page, by its path."""
    return {
        FOLDER / f"{page.__name__}.md": "\n\n".join([NOTICE, *page()]) + "\n"
        for page in (commands, settings, tables, python, dagster)
    }


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8", newline="\n")
