"""Score answers that another program collected, and add them to the results. No model is called.

It reads the files of EmoBench-M's and EmotionBench's scripts, and any table of answers. Add the dataset first,
with `emobench data add`.
"""

import argparse
from functools import partial
from pathlib import Path

from emobench_assets.cli.shared.consent import add_yes, confirm
from emobench_assets.cli.shared.flags import add_file_options, add_verbose, file_options
from emobench_assets.cli.shared.hints import print_next
from emobench_assets.cli.shared.parser import Parser

EXAMPLES = """
    # A table with a row for each sample
    emobench import answers.csv --model bert --dataset tweets --id id --prediction answer
    # Files from the benchmark authors' scripts
    emobench import MELD.json --model qwen3-omni
    emobench import gpt-4_PANAS_control.jsonl gpt-4_PANAS_Anger.jsonl
"""


def add_arguments(parser: Parser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE", help="the files of answers")
    parser.add_argument(
        "--model",
        help="the model that answered (default: from the file's name, as in MODEL_PANAS_Anger.jsonl)",
    )
    subject = parser.add_mutually_exclusive_group()
    for kind in ("dataset", "questionnaire"):
        subject.add_argument(f"--{kind}", help=f"the {kind} that was answered (default: what the file shows)")
    parser.add_argument(
        "--id",
        metavar="COLUMN",
        help="the column with each sample's id or clip (default: as in eval.py's files)",
    )
    parser.add_argument(
        "--prediction",
        metavar="COLUMN",
        help="the column with the model's answer (default: as in eval.py's files)",
    )
    parser.add_argument(
        "--round",
        help="the round to put them in; a new name keeps earlier imports (default: the model's latest)",
    )
    parser.add_argument(
        "--edition",
        choices=("official", "custom"),
        default="custom",
        help="which copy of the data was answered: official (downloaded) or custom (default: custom)",
    )
    add_file_options(parser)
    add_yes(parser, "replace results that were imported earlier")
    add_verbose(parser)
    parser.put_first("--model", "--dataset", "--questionnaire", "--id", "--prediction")


def main(args: argparse.Namespace) -> int:
    from emobench_assets.datasets.emobench_m.result_files import ResultColumns
    from emobench_assets.runs.importing import ImportOptions, import_files
    from emobench_assets.study.variants import IMPORTED
    from emobench_assets.workspace import Workspace, has_judged_answers

    workspace = Workspace.open(create=True)
    # Bad settings are refused before anything is stored.
    has_judge = workspace.settings.judge is not None
    columns = ResultColumns(args.id, args.prediction)
    options = ImportOptions(
        args.model, args.dataset, args.questionnaire, args.round, args.edition, columns, file_options(args)
    )
    done = import_files(
        workspace, args.files, options, partial(confirm, is_agreed=args.yes, if_not="Nothing was imported.")
    )
    for account in done.values():
        print(account, flush=True)

    from emobench_assets.cli.shared.summary import print_results
    from emobench_assets.cli.shared.tables import refresh_tables
    from emobench_assets.results.records import EvaluationId

    refresh_tables(workspace.home)
    ids = [EvaluationId(p.model, p.round, IMPORTED, args.edition, p.subject) for p in done]
    step = print_results(workspace, ids)
    if has_judge and has_judged_answers(workspace.home, (place.subject for place in done)):
        print_next("have the judge grade these answers", "run", "--judge-only")
    elif step:
        print_next(*step)
    return 0
