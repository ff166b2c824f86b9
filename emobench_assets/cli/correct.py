"""Correct how replies were read, from a file with the columns model, round, dataset, sample_id and label.

Add `variant`, `edition` or `vote` where there are several. The label "(no label)" says that a reply gives none. If any
row is wrong, nothing is stored.
"""

import argparse
from pathlib import Path

from emobench_assets.cli.shared.flags import add_file_options, add_verbose, file_options
from emobench_assets.cli.shared.parser import Parser

EXAMPLES = """
    # Store the readings that you have filled in
    emobench correct readings.csv
"""


def add_arguments(parser: Parser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="a CSV, Excel, JSON or Parquet file")
    add_file_options(parser, with_no_header=False)
    add_verbose(parser)


def main(args: argparse.Namespace) -> int:
    from emobench_assets.cli.shared.summary import print_results
    from emobench_assets.files.records import read_records
    from emobench_assets.runs.correction_rows import COLUMNS, changed_sentence, correct_records
    from emobench_assets.workspace import Workspace

    workspace = Workspace.open()
    records = read_records(args.file, keys=COLUMNS, options=file_options(args))
    changed, ids = correct_records(workspace, records, str(args.file))
    print(changed_sentence(changed, len(records)))
    print_results(workspace, ids)
    return 0
