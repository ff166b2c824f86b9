"""Test whether B differs from A, on the samples and situations that both have. Each difference is B - A.

With more models, each is tested against A, in a table with a row for each model.
"""

import argparse
import logging

from emobench_assets.cli.shared.output import FOR_PAPERS, FORMATS, display, print_table
from emobench_assets.store.table import EDITIONS
from emobench_assets.views.wording import printable

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for side in "ab":
        parser.add_argument(side, metavar=side.upper(), help="a model, MODEL@ROUND, or 'MODEL|VARIANT'")
        parser.add_argument(f"--round-{side}", metavar="ROUND", help="default: the model's latest")
        parser.add_argument(
            f"--variant-{side}",
            metavar="VARIANT",
            action="append",
            default=[],
            help="default: the only one, or the one that both share; may be given once for datasets and once"
            " for questionnaires",
        )
    parser.add_argument(
        "more", nargs="*", metavar="C", help="further models, for which the flags of B hold too"
    )
    parser.add_argument("--edition", choices=EDITIONS, help="default: the shared one")
    for flag in ("--dataset", "--questionnaire"):
        parser.add_argument(flag, nargs="+", action="extend", default=[], help="compare only these")
    parser.add_argument("--format", choices=FORMATS, default="table")


def main(args: argparse.Namespace) -> int:
    from emobench_assets.results.compare import Side, compare_sides
    from emobench_assets.results.opening import open_tables
    from emobench_assets.results.reader import Results
    from emobench_assets.sharing.privacy import StandIns, with_texts
    from emobench_assets.store.home import Home
    from emobench_assets.views.comparison import present

    home, names = open_tables(Home.open()), [args.a, args.b, *args.more]
    sides = [
        Side(args.a, args.round_a, args.variant_a),
        *(Side(b, args.round_b, args.variant_b) for b in names[1:]),
    ]
    with Results.open(home) as results:
        comparisons = compare_sides(results, sides, args.edition, args.dataset, args.questionnaire)
        if args.format in FOR_PAPERS:
            names, comparisons = StandIns.of_tables(results.db).hide((names, comparisons))
    shown = present(names, comparisons, results.datasets)

    # Only the plain table shares stdout with sentences; the other formats are for programs and papers.
    say = print if args.format == "table" else log.info
    say(printable("\n".join(shown.introduction())))
    if args.format in ("csv", "json"):
        records = shown.records()
        print_table(list(records[0]), [list(record.values()) for record in records], args.format)
    else:
        display(with_texts(shown.table(args.format), printable), args.format)
    say(printable("\n".join(shown.conclusion())))
    return 0
