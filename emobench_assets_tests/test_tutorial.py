"""The tutorial's commands, run in order with its real models."""

import re
import shlex
import shutil
from pathlib import Path
from urllib.request import HTTPCookieProcessor, build_opener

import pytest

from emobench_assets_tests.conftest import ROOT
from emobench_assets_tests.test_docs import commands_in

pytestmark = pytest.mark.slow


def shapes(text):
    """Lines without their figures and column widths, which depend on how the CPU rounds."""
    lines = (re.sub(r"[<+]?\d+(\.\d+)?|─+", "#", " ".join(line.split())) for line in text.splitlines())
    return [line for line in lines if line not in ("", "...")]


def test_the_tutorial(user, server, monkeypatch):
    shutil.copy(ROOT / "docs/data/messages.csv", user.folder)
    # The benchmarks' downloads, with which it ends, have tests of their own.
    text = (ROOT / "docs/tutorial.md").read_text().partition("## Go on to the benchmarks")[0]
    for command, shown in commands_in(text):
        program, *args = shlex.split(command)
        if program == "cat":
            printed = Path(*args).read_text()
        elif args == ["view"]:
            link = re.search(r"http://\S+", user.start("view", "--port", 0).stdout.readline())[0]
            printed = build_opener(HTTPCookieProcessor()).open(link).read().decode()
            assert "smol-360M" in printed
        elif program == "emobench":
            if "openai" in args and "--dry-run" not in args:
                monkeypatch.setenv("OPENAI_API_KEY", "sk-tutorial")
                monkeypatch.setenv("OPENAI_BASE_URL", server.url)
            result = user.run(*args)
            printed = result.out + result.err
        else:
            continue
        if args[0] == "sql":
            # Below the header, rounding can change the replies themselves.
            assert shapes(printed)[:2] == shapes(shown)[:2] and shapes(printed)[2:], command
        else:
            assert [line for line in shapes(shown) if line not in shapes(printed)] == [], printed

    assert len(server.calls) == 48
    readable = dict(user.sql("SELECT model, avg((status = 'ok')::INT) FROM predictions GROUP BY model"))
    accuracy = dict(user.sql("SELECT model, value FROM metrics WHERE metric = 'accuracy'"))
    assert readable["smol-135M"] < 0.5 and readable["smol-360M"] > 0.9
    assert accuracy["smol-135M"] < 0.2 and accuracy["smol-360M"] > 0.6
