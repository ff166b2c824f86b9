"""Test whether model B scores differently from model A, on the samples and situations that both have answered.

Each difference is B - A. With more than two models, each is tested against A.
"""

import argparse
import logging
import sys

from emobench_assets.cli.shared.flags import add_format
from emobench_assets.cli.shared.hints import hint
from emobench_assets.cli.shared.output import FOR_PAPERS, FOR_PROGRAMS, display, print_table
from emobench_assets.cli.shared.parser import Parser
from emobench_assets.files.display import printable
from emobench_assets.store.table import EDITIONS

EXAMPLES = """
    # Which of two models is better?
    emobench compare gpt-5.4 gpt-5.4-mini
    # Three models, as a table for a paper
    emobench compare gpt-5.4 gpt-5.4-mini qwen3:8b --format latex
    # In CI: fail if the new model's macro F1 is clearly lower
    emobench compare released candidate --metric macro_f1 --fail-if-worse

    # One model with and without video, or in two rounds
    emobench compare gpt-5.4 gpt-5.4 --variant-a text --variant-b text+video
    emobench compare gpt-5.4@initial gpt-5.4@june
"""

log = logging.getLogger(__name__)


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "a", metavar="A", help="the model to compare with: MODEL, MODEL@ROUND or 'MODEL|VARIANT'"
    )
    parser.add_argument("b", metavar="B", help="the model to test, written in the same way")
    parser.add_argument(
        "more",
        nargs="*",
        default=[],
        metavar="C",
        help="more models to test; the flags for B apply to them too",
    )
    for kind in ("dataset", "questionnaire"):
        parser.add_argument(
            f"--{kind}",
            nargs="+",
            action="extend",
            default=[],
            help=f"compare only on these {kind}s (default: all that the models share)",
        )
    parser.add_argument(
        "--metric",
        help="test this metric, such as macro_f1 or mae, on the datasets that have it (default: each one's main"
        " metric)",
    )
    parser.add_argument(
        "--fail-if-worse",
        action="store_true",
        help="exit with 1 if B is significantly worse than A on a dataset, and with 2 if one could not be tested",
    )
    add_format(parser)
    for side in "AB":
        parser.add_argument(
            f"--variant-{side.lower()}",
            metavar="VARIANT",
            action="append",
            default=[],
            help=f"which of {side}'s variants (the settings that it was asked with), by its name or by a part"
            " that only it has, such as prompt=cot; may be given once for datasets and once for questionnaires"
            " (default: its only one, or the one that both have)",
        )
    for side in "AB":
        parser.add_argument(
            f"--round-{side.lower()}", metavar="ROUND", help=f"which of {side}'s rounds (default: its latest)"
        )
    parser.add_argument(
        "--edition",
        choices=EDITIONS,
        help="which copy of the data: official, custom or starter (default: the one that both were asked)",
    )
    parser.put_first("--dataset", "--questionnaire", "--metric", "--format")


def main(args: argparse.Namespace) -> int:
    from emobench_assets.results.compare import Side, compare_sides
    from emobench_assets.results.opening import open_tables
    from emobench_assets.results.reader import Results
    from emobench_assets.sharing.privacy import StandIns, with_texts
    from emobench_assets.store.home import Home
    from emobench_assets.views.comparison import present, worse_sentences

    home, names = open_tables(Home.open()), [args.a, args.b, *args.more]
    sides = [
        Side(args.a, args.round_a, args.variant_a),
        *(Side(b, args.round_b, args.variant_b) for b in names[1:]),
    ]
    with Results.open(home) as results:
        comparisons = compare_sides(
            results, sides, args.edition, args.dataset, args.questionnaire, args.metric
        )
        if args.format in FOR_PAPERS:
            names, comparisons = StandIns.of_tables(results.db).hide((names, comparisons))
    shown = present(names, comparisons, results.datasets)

    # Only the plain table shares stdout with sentences; the other formats are for programs and papers.
    say = print if args.format == "table" else log.info
    say(printable("\n".join(shown.introduction())))
    if args.format in FOR_PROGRAMS:
        records = shown.records()
        print_table(list(records[0]), [list(record.values()) for record in records], args.format)
    else:
        display(with_texts(shown.table(args.format), printable), args.format)
    say(printable("\n".join(shown.conclusion())))
    sys.stdout.flush()
    if args.fail_if_worse:
        losses = worse_sentences(names, comparisons)
        for sentence in losses:
            log.error("%s", printable(sentence))
        return 1 if losses else 0
    if args.format == "table":
        hint(
            home,
            "why",
            "To see why, `emobench view` shows each model's mistakes, and two models' replies side by side.",
        )
    return 0
