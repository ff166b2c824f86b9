"""Find the slices of a dataset in which a model, or the gap between two, stands out from the rest.

A slice is a value of any column of the data, a gold label, or a range of text lengths. Numbers are put in bins.
"""

import argparse

from emobench_assets.cli.shared.flags import add_format
from emobench_assets.cli.shared.parser import Parser
from emobench_assets.store.table import EDITIONS

EXAMPLES = """
    # Where is a model weak, and where do two differ?
    emobench slices gpt-5.4 --dataset tweets
    emobench slices gpt-5.4 gpt-5.4-mini --dataset tweets
    # Every value of one column
    emobench slices gpt-5.4 --dataset tweets --by "text length"
"""


def add_arguments(parser: Parser) -> None:
    parser.add_argument("a", metavar="A", help="a model: MODEL, MODEL@ROUND or 'MODEL|VARIANT'")
    parser.add_argument("b", metavar="B", nargs="?", help="a second model, to slice B - A (default: none)")
    parser.add_argument("--dataset", help="the dataset to slice (default: the model's only one)")
    parser.add_argument(
        "--by", metavar="COLUMN", help="show every slice of this column (default: those that stand out)"
    )
    parser.add_argument(
        "--edition", choices=EDITIONS, help="which copy of the data (default: the latest that was asked)"
    )
    add_format(parser)


def main(args: argparse.Namespace) -> int:
    from emobench_assets.cli.shared.output import FOR_PROGRAMS, display, print_lines, print_table
    from emobench_assets.files.display import printable
    from emobench_assets.results.opening import open_tables
    from emobench_assets.results.reader import Results
    from emobench_assets.results.slicing import slices_of
    from emobench_assets.sharing.privacy import with_texts
    from emobench_assets.store.home import Home
    from emobench_assets.views.slices import RECORD_FIELDS, method, slice_records, slices_table

    with Results.open(open_tables(Home.open())) as results:
        found = slices_of(results, list(filter(None, (args.a, args.b))), args.dataset, args.edition, args.by)
        name = results.distinctions.name
        names = [
            f"{f'{letter}: ' * found.is_gap}{name(id_)} on {id_.subject}"
            for letter, id_ in zip("AB", found.ids, strict=False)
        ]
    if args.format in FOR_PROGRAMS:
        print_table(
            list(RECORD_FIELDS), [list(record.values()) for record in slice_records(found)], args.format
        )
        return 0
    print_lines(names if args.format == "table" else ())
    if found.parts:
        display(with_texts(slices_table(found, name), printable), args.format)
    else:
        print(method(found))
    return 0
