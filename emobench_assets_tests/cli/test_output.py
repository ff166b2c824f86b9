import json
import sys
from decimal import Decimal

import pytest

from emobench_assets.cli.shared.output import FORMATS, print_table, render_table


def test_numbers_stand_right_and_wide_characters_line_up():
    assert render_table(["model", "score"], [["开心", 0.5], [" a", None], ["007", "12%"]], "table") == (
        "model  score\n─────  ─────\n开心     0.5\n a      NULL\n007      12%\n"
    )


def test_a_table_without_rows_shows_its_header():
    assert render_table(["a", "bc"], [], "table") == "a  bc\n─  ──\n"


def test_a_reply_stays_text_on_one_line_however_narrow_the_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    replies = ["\x1b[31m[red]a[/]\nb :smile:", "\x01", "word " * 30 + "end", "x" * 300]
    lines = render_table(["reply"], [[reply] for reply in replies], "table").splitlines()
    assert lines[2:] == [r"\x1b[31m[red]a[/]\nb :smile:", r"\x01", replies[2], "x" * 199 + "…"]


def test_json_is_strict():
    text = render_table(["a", "b"], [[Decimal("1.5"), [float("nan")]]], "json")
    assert json.loads(text) == [{"a": 1.5, "b": [None]}]


@pytest.mark.parametrize("form", FORMATS)
def test_a_reply_cannot_steer_a_terminal_and_is_exact_in_a_pipe(form, capsys, monkeypatch):
    reply = "a\x1b[2J\0\x9b\x7f\u202eb"
    print_table(["reply"], [[reply]], form)
    piped = capsys.readouterr().out
    assert piped == render_table(["reply"], [[reply]], form)
    assert form != "csv" or piped == f"reply\n{reply}\n"
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    print_table(["reply"], [[reply]], form)
    shown = capsys.readouterr().out
    assert shown.replace("\n", "").isprintable() and shown.count("\n") == piped.count("\n")
    assert json.loads(shown) == [{"reply": reply}] if form == "json" else r"a\x1b" in shown


def test_each_part_of_a_wide_table_in_latex_repeats_what_tells_its_rows_apart():
    header = ["model", "dataset", *(f"column {number}" for number in range(30))]
    latex = render_table(header, [["m", name, *range(30)] for name in ("MELD", "MOSI")], "latex")
    assert latex.count("m & MELD") == latex.count("m & MOSI") == latex.count(r"\toprule") > 1
