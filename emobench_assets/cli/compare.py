"""Test whether B differs from A, on the samples and situations that both have. Each difference is B - A."""

from __future__ import annotations

import argparse
import logging
from collections.abc import Sequence
from dataclasses import astuple, fields
from typing import TYPE_CHECKING

from emobench_assets.cli.shared.output import FORMATS, print_table
from emobench_assets.errors import find_name
from emobench_assets.report.wording import p_value, printable
from emobench_assets.samples.datasets import Datasets, find_dataset
from emobench_assets.store.table import EDITIONS

if TYPE_CHECKING:
    from emobench_assets.analysis.compare import Difference
    from emobench_assets.analysis.evaluations import Key

log = logging.getLogger(__name__)

_EVALUATIONS = (
    "SELECT model, round, variant, edition, subject FROM evaluations"
    " WHERE answered IS DISTINCT FROM 0 ORDER BY round_started_at, round"
)
_RESULTS = (
    "FROM predictions WHERE list_contains(?, [model, round, variant, edition, dataset])",
    "FROM judgments WHERE list_contains(?, [model, round, variant, edition, dataset])",
    "FROM scores WHERE list_contains(?, [model, round, variant, edition, questionnaire])",
)
_HEADER = ("subject", "A", "B", "B - A", "95% interval", "p", "pairs", "detectable", "verdict")
_LEGEND = (
    "Scenarios are in points from 0 to 100; a questionnaire's category is its change from control.",
    "p is corrected across these rows, and the interval is not.",
    "detectable is the smallest true difference that these pairs would show 80% of the time.",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for side in "ab":
        parser.add_argument(side, metavar=side.upper(), help="a model, or MODEL@ROUND")
        parser.add_argument(f"--round-{side}", metavar="ROUND", help="default: the model's latest")
        parser.add_argument(
            f"--variant-{side}",
            metavar="VARIANT",
            action="append",
            default=[],
            help="default: the only one, or the one that both share; may be given once for datasets and once"
            " for questionnaires",
        )
    parser.add_argument("--edition", choices=EDITIONS, help="default: the shared one")
    for flag in ("--dataset", "--questionnaire"):
        parser.add_argument(flag, nargs="+", action="extend", default=[], help="compare only these")
    parser.add_argument("--format", choices=FORMATS, default="table")


def main(args: argparse.Namespace) -> int:
    import polars as pl

    from emobench_assets.analysis.compare import Difference, compare
    from emobench_assets.analysis.evaluation_choice import Side, choose_pairs, find_side
    from emobench_assets.analysis.evaluations import Key
    from emobench_assets.analysis.health import NOTES
    from emobench_assets.runs.studies import known_datasets
    from emobench_assets.store import snapshot
    from emobench_assets.store.fingerprint import warn_if_behind
    from emobench_assets.store.home import Home

    home = Home.open()
    datasets = known_datasets(home)
    warn_if_behind(home)
    # One connection, so that a run which ends meanwhile cannot put the two sides in different snapshots.
    with snapshot.connect(home) as db:
        evaluations = [Key(*row) for row in db.sql(_EVALUATIONS).fetchall()]
        subjects = _subjects(args, evaluations, datasets)
        sides = Side(args.a, args.round_a, args.variant_a), Side(args.b, args.round_b, args.variant_b)
        a, b = (
            [
                key
                for key in find_side(side, evaluations, datasets)
                if key.subject in subjects and args.edition in (None, key.edition)
            ]
            for side in sides
        )
        pairs = choose_pairs(a, b)
        params = [[list(key) for pair in pairs for key in pair]]
        predictions, judgments, scores = (pl.DataFrame(db.sql(query, params=params)) for query in _RESULTS)
        notes = {Key(*row[:-1]): row[-1] for row in db.sql(NOTES).fetchall()}
    differences = compare(pairs, predictions, judgments, scores, datasets, notes)

    # Only the plain table shares stdout with sentences; the other formats are for programs and papers.
    say = print if args.format == "table" else log.info
    say("A: {}\nB: {}".format(*map(_describe, zip(*pairs, strict=True))))
    if args.format in ("csv", "json"):
        header = [*(field.name for field in fields(Difference)), "verdict"]
        print_table(header, [(*astuple(row), _verdict(row)) for row in differences], args.format)
    else:
        print_table(_HEADER, [_cells(row, datasets) for row in differences], args.format)
    left_out = {key.subject for key in (*a, *b)} - {row.subject for row in differences}
    say(printable("\n".join(_conclusion(differences, sorted(left_out), datasets))))
    return 0


def _subjects(args: argparse.Namespace, evaluations: Sequence[Key], datasets: Datasets) -> set[str]:
    known = {key.subject for key in evaluations}
    questionnaires = sorted(known - datasets.keys())
    asked = {find_dataset(word, datasets).name for word in args.dataset}
    for word in args.questionnaire:
        asked.add(find_name(word, questionnaires, f'There are no results for a questionnaire "{word}".'))
    return asked or known


def _describe(keys: Sequence[Key]) -> str:
    variants = " and ".join(sorted({key.variant for key in keys}))
    editions = " and ".join(sorted({key.edition for key in keys}))
    return f"{keys[0].model} (round {keys[0].round}; variant {variants}; {editions} data)"


def _name(row: Difference, datasets: Datasets) -> str:
    if row.scope == "scenario":
        return f"{datasets[row.subject].code} {row.subject}"
    return f"{row.subject} {row.measure}" if row.scope == "category" else row.subject


def _verdict(row: Difference) -> str:
    if row.p is None:
        return "too little data"
    if not row.significant:
        return "no clear difference"
    return "B is higher" if row.diff > 0 else "B is lower"


def _cells(row: Difference, datasets: Datasets) -> list[str]:
    return [
        _name(row, datasets),
        f"{row.a:.2f}",
        f"{row.b:.2f}",
        f"{row.diff:+.2f}",
        "" if row.ci_low is None else f"{row.ci_low:+.2f} to {row.ci_high:+.2f}",
        "" if row.p is None else p_value(row.p),
        str(row.pairs),
        "" if row.detectable is None else f"{row.detectable:.2f}",
        _verdict(row),
    ]


def _conclusion(differences: Sequence[Difference], left_out: Sequence[str], datasets: Datasets) -> list[str]:
    verdicts: dict[str, list[str]] = {}
    notes: dict[str, list[str]] = {}
    for row in differences:
        if row.significant:
            verdicts.setdefault(_verdict(row), []).append(_name(row, datasets))
        if row.note:
            notes.setdefault(row.note, []).append(_name(row, datasets))
    lines = [f"{verdict} than A on {', '.join(names)}." for verdict, names in sorted(verdicts.items())]
    lines = lines or ["No difference was shown at p <= 0.05. That does not prove A and B equal."]
    lines += [f"{', '.join(names)}: {note}" for note, names in notes.items()]
    lines += [f"Not compared: {', '.join(left_out)}."] if left_out else []
    return [*lines, *_LEGEND]
