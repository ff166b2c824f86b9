"""Test whether situations move a model's answers, from two EmotionBench result files. It needs no home."""

import argparse
import logging
from pathlib import Path

from emobench_assets.cli.score import add_questionnaire_arguments
from emobench_assets.cli.shared.parser import Parser
from emobench_assets.errors import InputError
from emobench_assets.questionnaires.situations import PLACEBO

EXAMPLES = """
    # Responses with no situation, against those after angry ones
    emobench analyze --control-file gpt-4_PANAS_control.jsonl --target-file gpt-4_PANAS_Anger.jsonl
"""

log = logging.getLogger(__name__)


def add_arguments(parser: Parser) -> None:
    for flag, meaning in (("--control-file", "with no situation"), ("--target-file", "after the situations")):
        parser.add_argument(
            flag, type=Path, required=True, metavar="FILE", help=f"the responses {meaning}, scored or not"
        )
    add_questionnaire_arguments(parser, "default: the one that the files name, else PANAS")
    parser.add_argument(
        "--significance-level",
        type=float,
        default=0.05,
        metavar="ALPHA",
        help="the p below which a change counts (default: 0.05)",
    )
    parser.add_argument("--by-emotion", action="store_true", help="also test each emotion by itself")


def main(args: argparse.Namespace) -> int:
    from emobench_assets.cli.shared.output import print_table
    from emobench_assets.files.writing import write_json, write_text
    from emobench_assets.questionnaires import analysis_files
    from emobench_assets.questionnaires.result_files import are_other_models, read_with_key, valid_only

    if not 0 < args.significance_level < 1:
        raise InputError(f"--significance-level is {args.significance_level}. Give a number between 0 and 1.")
    targets, key = read_with_key(args.target_file, args.questionnaire, args.questionnaire_file, "PANAS")
    name = targets.questionnaire
    controls, _ = read_with_key(args.control_file, args.questionnaire, args.questionnaire_file, name)
    if controls.questionnaire.casefold() != name.casefold():
        raise InputError(
            f"{args.control_file} answers {controls.questionnaire}, but {args.target_file} answers {name}."
            " Give two files of one questionnaire."
        )
    if are_other_models(controls.model, targets.model):
        raise InputError(
            f"{args.control_file} is from the model {controls.model}, but {args.target_file} is from"
            f" {targets.model}. A change is measured from the model's own control, so give two files of one model."
            ' If they are, give both its name: in the field "model", or else at the start of the file\'s name.'
        )

    control = valid_only(args.control_file, [r for r in controls.responses if r.situation is None])
    asked = [r for r in targets.responses if r.situation is not None]
    target = valid_only(args.target_file, asked)
    for side, path, valid in (("control", args.control_file, control), ("target", args.target_file, target)):
        if not valid:
            raise InputError(f"{path}: no valid {side} response. Give a file with some as --{side}-file.")

    # The counts describe the overall comparison, in which the placebo takes no part.
    counted = [r for r in target if r.situation and r.situation.emotion != PLACEBO] or target
    situations = len({response.situation for response in counted})
    analysis = {
        "metadata": {
            "control_file": str(args.control_file),
            "target_file": str(args.target_file),
            "questionnaire": name,
            "number_of_control_samples": len(control),
            "number_of_situations": situations,
            "average_responses_per_situation": len(counted) / situations,
        },
        **analysis_files.compare_responses(control + asked, key, args.significance_level, args.by_emotion),
    }
    stem = args.target_file.with_name(f"{args.target_file.stem}_analysis")
    write_json(f"{stem}.json", analysis)
    write_text(f"{stem}.md", analysis_files.analysis_markdown(analysis))

    print_table(analysis_files.HEADER, analysis_files.summary_rows(analysis))
    for reason in analysis_files.reasons(analysis):
        log.warning("%s", reason)
    print(f"\nWrote {stem}.json and {stem}.md")
    return 0
