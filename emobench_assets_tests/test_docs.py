"""The manual's examples run, its reference is up to date, and it builds as a site."""

import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import dagster as dg
import pytest
import yaml
from bs4 import BeautifulSoup
from openai.types.shared import chat_model

from emobench_assets.cli.main import parse
from emobench_assets.defs.build import build_definitions
from emobench_assets.llm.registry import check_settings, platform_class
from emobench_assets.settings import Settings
from emobench_assets.store.home import Home
from emobench_assets.study.caveats import Kind
from emobench_assets_tests.conftest import ROOT
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.tables import TABLES

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def commands_in(text):
    """Each command of a page's examples, in order, with the output that is shown for it."""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text.replace("\\\n ", ""), re.DOTALL):
        if language == "sh":
            yield from ((line, "") for line in block.splitlines() if line and not line.startswith("#"))
        elif language == "console":
            yield from re.findall(r'^\$ ((?:"[^"]*"|[^"\n])*)\n((?:(?!\$ ).*\n)*)', block, re.MULTILINE)


def test_the_generated_reference_is_up_to_date():
    for path, text in runpy.run_path(str(DOCS / "generate_reference.py"))["pages"]().items():
        assert path.read_text() == text, f"{path.name} is stale: run `make docs`"


def test_the_reference_describes_every_table_caveat_and_setting():
    tables = (DOCS / "reference/tables.md").read_text()
    assert [name for name in (*TABLES, *get_args(Kind)) if f"`{name}`" not in tables] == []
    for page in ("commands", "settings", "tables", "python", "dagster"):
        assert re.findall(r"(?m)^.*\|  \|$", (DOCS / f"reference/{page}.md").read_text()) == []


def test_the_site_builds_with_every_page_and_needs_no_network(tmp_path):
    shutil.copytree(DOCS, tmp_path / "docs")
    settings = Path(shutil.copy(ROOT / "zensical.toml", tmp_path)).read_text()
    command = [sys.executable, "-m", "zensical", "build", "--strict"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert sorted(re.findall(r'"([\w/-]+\.md)"', settings)) == sorted(
        page.relative_to(DOCS).as_posix() for page in DOCS.rglob("*.md")
    )
    page = BeautifulSoup((tmp_path / "site/tutorial.html").read_text(), "html.parser")
    loaded = [tag.get("src") or tag["href"] for tag in page.select("[src], link[href]")]
    assert loaded and [address for address in loaded if "//" in address] == []


def test_links_lead_to_a_file_and_a_heading_on_a_code_host_too():
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in anchors, (page.name, name)


def test_the_code_names_only_pages_that_exist():
    sources = [*ROOT.glob("emobench_assets*/**/*.py"), *ROOT.glob("benchmarks/*.py")]
    named = {name for path in sources for name in re.findall(r"docs/[\w/-]+\.md", path.read_text())}
    assert named and [name for name in named if not (ROOT / name).exists()] == []


def test_every_command_that_is_shown_has_flags_that_exist():
    written = [page for page in PAGES if page.name != "commands.md"]
    shown = [command for page in written for command, _ in commands_in(page.read_text())]
    commands = [shlex.split(command.partition(" > ")[0], comments=True) for command in shown]
    assert len([parse(words[1:]) for words in commands if words[0] == "emobench"]) > 80


def test_each_query_gives_rows(user, server):
    user.configure()
    user.ask(server, "--edition", "starter", "--modalities", "text", "--repeat", 2)
    server.answer = lambda text: "Hmm."
    user.ask(server, "--edition", "starter", "--modalities", "text", "--dataset", "MELD", "--round", "second")
    queries = blocks("results.md", "sql")
    assert len(queries) == 6
    for query in queries:
        assert json.loads(user.run("sql", query, "--format", "json").out), query
    for page in PAGES:
        for query in re.findall(r'(?m)^emobench sql "(.*?)"', page.read_text()):
            user.run("sql", query)


def test_the_python_examples_run(user, capsys):
    user.configure()
    evaluating, _, adding, _ = blocks("python.md", "python")
    exec(evaluating, {})
    assert "always-joy" in capsys.readouterr().out
    exec(adding, {})
    assert user.sql("SELECT expected FROM annotations WHERE text = 'Thank you!'") == [("glad",)]


def test_the_example_of_your_own_data_runs(user, server):
    user.configure(models=[entry(server, "gpt-5.4")])
    Path("calls.csv").write_text(blocks("own-data.md", "csv")[0])
    Path("theirs.csv").write_text("call,guess\n1,angry\n2,pleased\n3,angry\n")
    Path("dev.tsv").write_text("Thanks, I love it\t0,1\ta\nSo kind\t0\tb\n")
    Path("emobank.csv").write_text("id,V,text\na,4.5,Lovely\nb,1.2,Awful\n")
    server.answer = lambda text: "angry"
    for command, _ in commands_in((DOCS / "own-data.md").read_text()):
        command = command.replace("--platform openai", "").replace("$(cat labels.txt)", "gratitude love")
        user.run(*shlex.split(command)[1:])
    assert user.sql("SELECT expected FROM annotations WHERE sample_id = 'a' ORDER BY 1") == [
        ("4.5",),
        ("gratitude, love",),
    ]
    scores = user.sql("SELECT model, value * 3 FROM metrics WHERE metric = 'accuracy' ORDER BY model")
    assert scores == [("gpt-5.4", 1), ("their-model", 2)]


def test_the_example_schedule_loads_and_the_launchpad_example_is_valid():
    launchpad, settings, _ = blocks("dagster.md", "yaml")
    home = Home.open(create=True)
    home.settings.write_text(settings)
    definitions = build_definitions(home)
    assert definitions.resolve_schedule_def("nightly").cron_schedule == "0 3 * * *"
    config = dg.validate_run_config(definitions.resolve_job_def("evaluate"), yaml.safe_load(launchpad))
    assert config["resources"]["selection"]["config"]["sample"] == 100


@pytest.mark.parametrize("page", ["benchmarks", "models", "cost", "results", "reference/servers"])
def test_the_example_entries_have_settings_that_their_platforms_take(page):
    examples = [Settings.model_validate(yaml.safe_load(block)) for block in blocks(f"{page}.md", "yaml")]
    entries = [spec for settings in examples for spec in settings.all_entries]
    assert {check_settings(platform_class(spec.platform), spec) for spec in entries} == {None}


def test_no_example_names_a_model_that_the_sdk_lists_for_shutdown():
    listed, _, ending = Path(chat_model.__file__).read_text().partition("Deprecated values")
    texts = [page.read_text() for page in PAGES] + [Home.open(create=True).settings.read_text()]
    words = {word for text in texts for word in re.findall(r"\bgpt-\d[\w.-]*\w", text)}
    named = {word for word in words if not word.endswith(".jsonl")}
    assert named and [name for name in named if f'"{name}"' not in listed or f'"{name}"' in ending] == []
