import duckdb
import pytest

from emobench_assets.cli.main import COMMANDS, main
from emobench_assets.errors import EmobenchError, is_interruption, suggest

FLAGS = ["--version", "--frames", "--model", "--max-workers", "--limit"]


@pytest.mark.parametrize(
    ("word", "meant"),
    [
        ("rnu", "run"),
        ("stats", "status"),
        ("--modle", "--model"),
        ("-model", "--model"),
        ("--workers", "--max-workers"),
        ("upload", None),
        ("--variant", None),
        ("--sample", None),
        ("--list", None),
    ],
)
def test_only_a_near_name_is_suggested(word, meant):
    hint = suggest(word, FLAGS if word.startswith("-") else COMMANDS)
    assert hint.startswith(f'Did you mean "{meant}"?' if meant else "Choose from: ")


def test_ctrl_c_is_known_behind_a_librarys_error():
    wrapped = EmobenchError("cannot be written")
    wrapped.__context__ = KeyboardInterrupt()
    assert all(
        map(is_interruption, [wrapped, RuntimeError("Query interrupted"), duckdb.InterruptException()])
    )
    assert not any(map(is_interruption, [RuntimeError("other"), duckdb.IOException(), SystemExit()]))


@pytest.mark.parametrize(
    ("error", "words"), [(RuntimeError("Query interrupted"), "Stopped."), (MemoryError(), "out of memory")]
)
def test_a_command_that_is_cut_short_says_why(monkeypatch, capsys, error, words):
    def fail(args):
        raise error

    monkeypatch.setattr("emobench_assets.cli.sql.main", fail)
    assert main(["sql", "SELECT 1"]) == 1
    assert words in capsys.readouterr().err
