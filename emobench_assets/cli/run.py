"""Evaluate models. Whatever a round has already answered is not asked again, so the same command resumes."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from emobench_assets.cli.shared.consent import add_yes
from emobench_assets.cli.shared.flags import add_verbose
from emobench_assets.cli.shared.model_flags import add_model_settings, given
from emobench_assets.errors import InputError
from emobench_assets.store.table import EDITIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "NAME"}
    switch: dict[str, Any] = {"action": argparse.BooleanOptionalAction}

    what = parser.add_argument_group("what to ask").add_argument
    what("--model", dest="models", **several, help="default: all of emobench.yaml")
    what("--dataset", dest="datasets", **several, help="names or scenario codes, such as MELD or MPDER")
    what(
        "--questionnaire",
        dest="questionnaires",
        **several,
        help="with no --dataset either: all datasets, and PANAS",
    )
    what(
        "--round",
        help="a new name asks everything again (default: the latest that no schedule or import opened)",
    )
    what("--edition", choices=EDITIONS, help="default: the edition added last")
    what("--limit", type=int, metavar="N", help="only the first N samples of each dataset, or situations")
    what("--sample", metavar="N|P%", help="a seeded, stratified draw of each dataset and of the situations")
    what(
        "--redo",
        nargs="+",
        action="extend",
        type=str.lower,
        metavar="STATUS",
        help="ask again for the replies with these statuses, such as truncated, and for no others",
    )
    what(
        "--robustness",
        action="store_true",
        help="also ask each dataset under three rewordings and three other orders of its labels",
    )
    what("--judge-only", action="store_true", help="only judge the explanations that exist")

    variant = add_model_settings(parser).add_argument
    variant("--shuffle", **switch, help="shuffle the items (default: unless --control or --emotion)")
    variant("--seed", type=int, metavar="N", help="of the item orders and of --sample (default: 0)")

    feelings = parser.add_argument_group("questionnaires").add_argument
    feelings("--control", action="store_true", help="only control responses; also writes a result file")
    feelings("--emotion", help="only this emotion's situations, or ALL; also writes a result file")
    feelings(
        "--repeat",
        "-n",
        type=int,
        metavar="N",
        help="default: 50 for control and 10 a situation; 1 with the two above",
    )
    feelings("--placebo", action="store_true", help="also ask about neutral situations")
    feelings("--situation-source", metavar="FILE", help="situations to use in place of the home's")
    feelings("--output-name", metavar="NAME", help="the result file's name")
    feelings(
        "--continuous", action="store_true", help="keep the responses that the result file already holds"
    )

    cost = (cost_group := parser.add_argument_group("cost")).add_argument
    cost(
        "--dry-run",
        action="store_true",
        help="print the calls still to make and their cost, and call nothing",
    )
    cost(
        "--max-cost",
        type=float,
        metavar="DOLLARS",
        help="stop when these evaluations have cost so much, earlier runs included",
    )
    cost("--batch", **switch, help="use the provider's batch API: cheaper, and it may take a day")
    cost(
        "--no-wait", action="store_true", help="end once the batches are submitted; the same command collects"
    )
    instead = cost_group.add_mutually_exclusive_group().add_argument
    instead(
        "--collect-batches",
        action="store_true",
        help="store what has come of the open batches, and ask nothing",
    )
    instead(
        "--cancel-batches",
        action="store_true",
        help="cancel the open batches, and keep what they have finished",
    )
    add_yes(parser, "buying stored replies again, pooling two servers' replies, or a dear run with no cap")
    add_verbose(parser, "show each step or, with --dry-run, each variant's first request")


def main(args: argparse.Namespace) -> int:
    from emobench_assets.cli.shared import condition_files, evaluation, forecasts
    from emobench_assets.llm.spec import ModelSpec
    from emobench_assets.runs.preflight import make_plan
    from emobench_assets.settings import validated
    from emobench_assets.store.catalog import DraftCatalog
    from emobench_assets.store.home import Home
    from emobench_assets.study.selection import Selection
    from emobench_assets.workspace import Workspace

    if args.situation_source:
        args.situation_source = str(Path(args.situation_source).resolve())
    selection = validated(Selection, {**given(args, Selection), "overrides": given(args, ModelSpec)})
    if args.output_name and not selection.one_condition:
        raise InputError(
            "--output-name names the file that --control or --emotion writes. See `emobench export`."
        )
    if args.cancel_batches or args.collect_batches:
        from emobench_assets.cli.shared.batches import cancel_batches, collect_batches

        if args.dry_run:
            raise InputError(
                "Cancelling and collecting have no dry run. `emobench status` lists the open batches."
            )
        return (cancel_batches if args.cancel_batches else collect_batches)(Home.open(), selection, args)
    home = Home.locate()
    if home.root.exists() or not args.dry_run:
        home.prepare()
    with tempfile.TemporaryDirectory() as scratch:
        workspace = Workspace(home, catalog=DraftCatalog(home, Path(scratch)) if args.dry_run else None)
        if selection.one_condition:
            condition_files.adopt_checkout(workspace.catalog, selection)
        plan = make_plan(workspace, selection)
        files = (
            condition_files.plan_files(plan, args.output_name, args.continuous)
            if selection.one_condition
            else []
        )
        plan = condition_files.holding(plan, files)
        if args.dry_run:
            return forecasts.print_forecast(workspace, plan, args.verbose)
    return evaluation.evaluate(workspace, plan, args.verbose, files)
