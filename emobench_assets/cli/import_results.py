"""Bring results made elsewhere into the tables: eval.py's inputs, EmotionBench's, or any file of predictions."""

import argparse
import logging
from functools import partial
from pathlib import Path

from emobench_assets.cli.shared.consent import add_yes, confirm
from emobench_assets.cli.shared.flags import add_file_options, add_verbose, file_options

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE")
    parser.add_argument("--model", help="default: from the file's name, as in MODEL_PANAS_Anger.jsonl")
    subject = parser.add_mutually_exclusive_group()
    subject.add_argument("--dataset", help="needed where the file does not show it")
    subject.add_argument("--questionnaire", help="needed where the file does not show it")
    parser.add_argument("--round", help="default: the model's latest")
    parser.add_argument("--edition", choices=("official", "custom"), default="custom", help="default: custom")
    parser.add_argument(
        "--id", metavar="COLUMN", help="in someone else's file: each sample's id, or its clip"
    )
    parser.add_argument("--prediction", metavar="COLUMN", help="in someone else's file: the model's answer")
    add_file_options(parser)
    add_yes(parser, "replacing results that were imported earlier")
    add_verbose(parser)


def main(args: argparse.Namespace) -> int:
    from emobench_assets.datasets.emobench_m.result_files import ResultColumns
    from emobench_assets.runs.importing import ImportOptions, import_files
    from emobench_assets.settings import load_settings
    from emobench_assets.store.home import Home
    from emobench_assets.study.variants import IMPORTED

    home = Home.open(create=True)
    has_judge = load_settings(home).judge is not None
    columns = ResultColumns(args.id, args.prediction)
    options = ImportOptions(
        args.model, args.dataset, args.questionnaire, args.round, args.edition, columns, file_options(args)
    )
    done = import_files(
        home, args.files, options, partial(confirm, is_agreed=args.yes, if_not="Nothing was imported.")
    )
    for account in done.values():
        print(account, flush=True)

    from emobench_assets.cli.shared.summary import print_results
    from emobench_assets.cli.shared.tables import refresh_tables
    from emobench_assets.results.records import EvaluationId
    from emobench_assets.workspace import has_free_text

    refresh_tables(home)
    print_results(home, [EvaluationId(p.model, p.round, IMPORTED, args.edition, p.subject) for p in done])
    if has_judge and has_free_text(home, (place.subject for place in done)):
        log.info("\nAn import calls no model. `emobench run --judge-only` judges these explanations.")
    return 0
