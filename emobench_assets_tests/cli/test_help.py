"""Help, mistyped names and Tab completion."""

import os
import shlex
import subprocess
import sys

import pytest

from emobench_assets.cli.main import COMMANDS, build_parser, parse
from emobench_assets_tests.support.user import imported_by, state_of

PARSERS = {parser.prog: parser for parser in build_parser(COMMANDS).with_subcommands()}


@pytest.mark.parametrize("name", PARSERS)
def test_every_example_parses_as_its_own_command(name):
    examples = PARSERS[name].example_commands()
    assert examples
    for example in examples:
        command = example.removeprefix('eval "$(').removesuffix(')"').removesuffix(" | source")
        assert command.startswith(f"{name} ") or command == name
        parse(shlex.split(command)[1:])


@pytest.mark.parametrize("name", PARSERS)
def test_help_opens_with_a_usage_line_and_examples_and_explains_every_flag(user, name):
    _, usage, examples, *_ = user.run("help", *name.split()[1:]).out.split("\n\n")
    assert usage.startswith(f"Usage: {name}") and "\n" not in usage
    assert examples.startswith("Examples:\n  # ")
    for action in PARSERS[name].arguments():
        assert action.help, action.dest
        is_needed = action.required or (action.option_strings or ["[C"])[0] in usage
        assert is_needed or action.nargs == 0 or "(default: " in action.help, action.dest


def test_the_first_help_groups_the_commands_and_imports_none_of_them():
    modules, text = imported_by("--help")
    assert {
        name for name in modules if name.startswith("emobench_assets.cli.") and ".shared" not in name
    } == {"emobench_assets.cli.main"}
    assert not {"argcomplete", "pydantic"} & modules
    scripts = text.partition("authors' scripts:\n")[2].partition("\n\n")[0]
    assert [line.split()[0] for line in scripts.splitlines()] == ["eval", "judge", "score", "analyze"]
    assert 'eval "$(emobench completion bash)"' in text


def test_help_run_is_run_help_with_the_common_flags_first(user, capsys):
    text = user.run("help", "run").out
    with pytest.raises(SystemExit, match="0"):
        parse(["run", "--help"])
    assert capsys.readouterr().out == text
    common = text.partition("Common flags:\n")[2].partition("\n\n")[0]
    assert all(f"  {flag} " in common for flag in ("--model", "--platform", "--dataset", "--dry-run"))
    assert text.index("Common flags") < text.index("--temperature")


@pytest.mark.parametrize(
    ("typed", "said"),
    [
        ("comapre a b", 'Did you mean "compare"?'),
        ("help rnu", 'Did you mean "run"?'),
        ("data ad", 'Did you mean "add"?'),
        ("data add datset f.csv", 'Did you mean "dataset"?'),
        ("eval clasification", 'Did you mean "classification"?'),
        ("remove --modle m", 'Did you mean "--model"?'),
        ("data add dataset f.csv --name n --lable=x", 'Did you mean "--label"?'),
        ("--verison", 'Did you mean "--version"?'),
        ("status --format jsno", 'Did you mean "json"?'),
        ("run --limit ten", '--limit cannot be "ten". Give a whole number.'),
        ("data add emotionbench --no-clips", "--no-clips is for emobench-m"),
        ("data add tweets.csv", "missing before the file:\n  emobench data add dataset tweets.csv\n"),
        ("compare a", "B is missing: the model to test"),
        ("export f.csv", "Give --table, --dataset or --questionnaire."),
        ("sql a b", 'Unknown argument "b". For example:\n  emobench sql'),
    ],
)
def test_a_slip_gets_the_nearest_name_or_an_example(user, typed, said):
    assert said in user.run(*typed.split(), status=2).err
    assert not user.home.exists()


def test_a_subcommand_may_follow_its_flags_and_have_capitals():
    args = parse(["data", "add", "--edition", "official", "EmoBench-M", "folder"])
    assert (args.benchmark, args.edition, str(args.path)) == ("emobench-m", "official", "folder")


def add_tweets(user):
    (user.folder / "tweets.csv").write_text("text,label\nOne,neutral\nTwo,joy\n")
    user.run("data", "add", "dataset", "tweets.csv", "--name", "tweets", "--label", "label")


def test_every_command_offers_the_nearest_model_dataset_or_questionnaire(user, server):
    user.configure(
        models=[{"name": n, "platform": "openkey", "base_url": server.url} for n in ("alpha", "beta")]
    )
    add_tweets(user)
    user.run("run", "--dataset", "tweets")
    user.run("run", "--questionnaire", "PANAS", "--edition", "starter", "--limit", "1", "--repeat", "2")
    (user.folder / "r.jsonl").write_text('{"id": "control", "responses": [{"1": 1}]}\n')
    commands = {
        "alpha": (
            "run --model alpah --dataset tweets",
            "run --model alpah --collect-batches",
            "status --model alpah",
            "compare alpah beta",
            "report --model alpah -o r.html",
            "export f.csv --table metrics --model alpah",
            "export f.csv --dataset tweets --model alpah",
            "rename alpah gamma",
            "remove --model alpah",
            "pack f.zip --model alpah",
            "doctor --model alpah",
        ),
        "tweets": (
            "run --dataset twets",
            "compare alpha beta --dataset twets",
            "export f.csv --dataset twets",
            "import tweets.csv --model m --dataset twets",
            "data remove twets",
        ),
        "PANAS": (
            "run --questionnaire PANSA",
            "compare alpha beta --questionnaire PANSA",
            "export f.csv --questionnaire PANSA",
            "import r.jsonl --model m --questionnaire PANSA",
            "score r.jsonl --questionnaire PANSA",
            "analyze --control-file r.jsonl --target-file r.jsonl --questionnaire PANSA",
        ),
    }
    for meant, typed in commands.items():
        for command in typed:
            assert f'Did you mean "{meant}"?' in user.run(*command.split(), status=2).err, command


def completions(user, *lines):
    """What a real bash offers for a Tab at the end of each line."""
    script = f'emobench() {{ {shlex.quote(sys.executable)} -m emobench_assets "$@"; }}\n'
    script += """
        eval "$(emobench completion bash)"
        completer=$(complete -p emobench | sed 's/.* -F \\([^ ]*\\) .*/\\1/')
        for COMP_LINE in "$@"; do
            COMP_POINT=${#COMP_LINE}; $completer emobench 2>/dev/null; echo "${COMPREPLY[@]}"
        done"""
    done = subprocess.run(
        ["bash", "-c", script, "bash", *lines], capture_output=True, text=True, check=True, env=os.environ
    )
    return [sorted(line.split()) for line in done.stdout.splitlines()]


def test_bash_completes_commands_flags_choices_files_and_the_homes_names(user):
    assert completions(user, "emobench re", "emobench run --model ") == [
        ["rebuild", "remove", "rename", "report"],
        [],
    ]
    assert not user.home.exists()
    user.configure(models=[{"name": name, "platform": "openai"} for name in ("alpha", "beta")])
    add_tweets(user)
    before = state_of(user.home)
    expected = {
        "emobench run --dry": ["--dry-run"],
        "emobench status --format m": ["markdown"],
        "emobench data add dataset tw": ["tweets.csv"],
        "emobench compare alpha ": ["alpha", "beta"],
        "emobench run --model alpha --dataset t": ["tweets"],
    }
    assert completions(user, *expected) == list(expected.values())
    assert state_of(user.home) == before
