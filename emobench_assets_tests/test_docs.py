"""The manual's examples run, and its links lead somewhere."""

import json
import re
import runpy
from pathlib import Path

import dagster as dg
import pytest
import yaml
from openai.types.shared import chat_model

from emobench_assets.defs.build import build_definitions
from emobench_assets.llm.registry import check_settings, platform_class
from emobench_assets.settings import Settings
from emobench_assets.store.home import Home
from emobench_assets_tests.conftest import ROOT
from emobench_assets_tests.support.tables import TABLES

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_each_of_the_ten_queries_gives_rows(user, server):
    user.configure()
    user.ask(server, "--edition", "starter", "--modalities", "text", "--repeat", 2)
    server.answer = lambda text: "Hmm."
    user.ask(server, "--edition", "starter", "--modalities", "text", "--dataset", "MELD", "--round", "second")
    queries = blocks("tables.md", "sql")
    assert len(queries) == 10
    for query in queries:
        assert json.loads(user.run("sql", query, "--format", "json").out), query


def test_the_python_example_runs(user, capsys):
    user.configure()
    exec(blocks("python.md", "python")[0], {})
    assert "always-joy" in capsys.readouterr().out


def test_the_generated_reference_is_up_to_date():
    pages = runpy.run_path(str(ROOT / "docs/generate_reference.py"))["pages"]()
    for path, text in pages.items():
        assert path.read_text() == text, f"{path.name} is stale: run `make docs`"


def test_every_table_is_in_the_manual():
    text = (ROOT / "docs/tables.md").read_text()
    assert [name for name in TABLES if f"`{name}`" not in text] == []


def test_the_example_settings_load_and_the_launchpad_example_is_valid():
    home = Home.open(create=True)
    home.settings.write_text(blocks("settings.md", "yaml")[0])
    definitions = build_definitions(home)
    assert definitions.resolve_schedule_def("nightly").cron_schedule == "0 3 * * *"
    config = dg.validate_run_config(
        definitions.resolve_job_def("evaluate"), yaml.safe_load(blocks("dagster.md", "yaml")[0])
    )
    assert config["resources"]["selection"]["config"]["sample"] == 100


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings
            ]


@pytest.mark.parametrize("page", ["request-settings.md", "servers.md", "platforms.md"])
def test_the_example_entries_have_settings_that_their_platforms_take(page):
    for entry in Settings.model_validate(yaml.safe_load(blocks(page, "yaml")[0])).models:
        assert check_settings(platform_class(entry.platform), entry) is None


def test_no_example_names_a_model_that_the_sdk_lists_for_shutdown():
    listed, _, ending = Path(chat_model.__file__).read_text().partition("Deprecated values")
    texts = [page.read_text() for page in PAGES] + [Home.open(create=True).settings.read_text()]
    named = {name for text in texts for name in re.findall(r"\bgpt-\d[\w.-]*\w", text)}
    assert named and [name for name in named if f'"{name}"' not in listed or f'"{name}"' in ending] == []
