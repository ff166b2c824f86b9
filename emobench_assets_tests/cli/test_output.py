import json
from decimal import Decimal

from emobench_assets.cli.shared.output import render_table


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
