"""Add each situation's mean scores to an EmotionBench result file. It needs no home."""

import argparse
from pathlib import Path

from emobench_assets.cli.shared.output import print_table
from emobench_assets.cli.shared.parser import Parser
from emobench_assets.errors import InputError
from emobench_assets.questionnaires.result_files import (
    read_with_key,
    valid_only,
    with_model,
    write_lines,
)

EXAMPLES = """
    # Writes gpt-4_PANAS_Anger_eval.jsonl
    emobench score gpt-4_PANAS_Anger.jsonl
"""

_SHOWN = 20


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "input_file", type=Path, metavar="FILE", help="the responses, as JSON lines, JSON or CSV"
    )
    parser.add_argument(
        "-o",
        "--output",
        "--output-file",
        type=Path,
        metavar="FILE",
        help="the file to write (default: the input's name with _eval.jsonl)",
    )
    add_questionnaire_arguments(parser, "default: the one that the file names")


def add_questionnaire_arguments(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument("--questionnaire", help=f"the questionnaire that was answered ({default})")
    parser.add_argument(
        "--questionnaire-file",
        type=Path,
        metavar="FILE",
        help="a questionnaires.json that defines one of your own (default: the built-in ones)",
    )


def main(args: argparse.Namespace) -> int:
    source: Path = args.input_file
    results, key = read_with_key(source, args.questionnaire, args.questionnaire_file)
    output: Path = args.output or source.with_name(f"{source.stem}_eval.jsonl")
    if output.exists() and output.samefile(source):
        raise InputError(f"{output}: this is the input file. Give -o another name.")
    lines = results.scored_lines(key)
    write_lines(output, with_model(output, lines, results.model, results.questionnaire))

    categories = [name for name, _ in key.categories]
    rows = [
        [line.get("situation_id") or line["id"], *line["scores"].values(), line["valid_responses"]]
        for line in lines[:_SHOWN]
    ]
    print_table(["situation", *categories, "valid responses"], rows)
    if len(lines) > _SHOWN:
        print(f"... and {len(lines) - _SHOWN} more")
    valid = valid_only(source, results.responses)
    print(f"\nScored {len(valid)} of {len(results.responses)} responses. Wrote {output}")
    return 0
