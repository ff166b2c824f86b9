"""Ask models about datasets or questionnaires, and show their scores.

Each reply is stored as it arrives and is never bought twice, so the same command resumes a run that was stopped.
A provider's key goes in the environment or in .env, under its usual name, such as OPENAI_API_KEY.
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from emobench_assets.cli.shared.consent import add_yes
from emobench_assets.cli.shared.flags import add_verbose
from emobench_assets.cli.shared.model_flags import add_model_settings, given
from emobench_assets.cli.shared.parser import Parser
from emobench_assets.errors import InputError, flag_of
from emobench_assets.store.table import EDITIONS
from emobench_assets.study.selection import Selection

EXAMPLES = r"""
    # See what a run would cost, then run it with a cap of 2 dollars
    emobench run --model gpt-5.4 --platform openai --dataset tweets --dry-run
    emobench run --model gpt-5.4 --platform openai --dataset tweets --max-cost 2
    # A model on your own server, such as vLLM or Ollama
    emobench run --model qwen3:8b --platform openkey --base-url http://localhost:11434/v1 \
      --dataset tweets
    # The same model again, with a system message
    emobench run --model gpt-5.4 --dataset tweets --system "You are a therapist."
    # How situations move a model's answers to a questionnaire
    emobench run --model gpt-5.4 --questionnaire PANAS
"""


def add_arguments(parser: Parser) -> None:
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    switch: dict[str, Any] = {"action": "store_true"}
    on_or_off: dict[str, Any] = {"action": argparse.BooleanOptionalAction}

    what = partial(_add_flag, parser.add_argument_group("What to ask"))
    what("models", **several, metavar="MODEL")
    what("datasets", **several, metavar="DATASET")
    what("questionnaires", **several, metavar="QUESTIONNAIRE")
    what("limit", type=int, metavar="N")
    what("sample", metavar="N|P%")
    what("round", metavar="ROUND")
    what("step", type=int, metavar="N")
    what("edition", choices=EDITIONS)
    what("redo", **several, type=str.lower, metavar="STATUS")
    what("robustness", **switch)
    what("judge_only", **switch)

    cost = parser.add_argument_group("Cost")
    cost.add_argument(
        "--dry-run", **switch, help="show the calls still to make and their cost, and ask nothing"
    )
    _add_flag(cost, "max_cost", type=float, metavar="DOLLARS")
    _add_flag(cost, "batch", **on_or_off)
    _add_flag(cost, "no_wait", **switch)
    instead = cost.add_mutually_exclusive_group().add_argument
    instead(
        "--collect-batches",
        **switch,
        help="store the replies of the batches that have ended, and ask nothing",
    )
    instead("--cancel-batches", **switch, help="cancel the open batches, and keep the replies that they have")

    variant = partial(_add_flag, add_model_settings(parser))
    variant("shuffle", **on_or_off)
    variant("seed", type=int, metavar="N")

    feelings = parser.add_argument_group("Questionnaires")
    _add_flag(feelings, "repeat", "-n", type=int, metavar="N")
    _add_flag(feelings, "controls", type=int, metavar="N")
    _add_flag(feelings, "placebo", **switch)
    _add_flag(feelings, "situation_source", metavar="FILE")
    _add_flag(feelings, "control", **switch)
    _add_flag(feelings, "emotion")
    feelings.add_argument(
        "--output-name",
        metavar="NAME",
        help="the file that --control or --emotion writes (default: results/MODEL_QUESTIONNAIRE_EMOTION.jsonl)",
    )
    feelings.add_argument(
        "--continuous", **switch, help="keep the responses that this file already holds, and ask for the rest"
    )

    add_yes(parser, "buy stored replies again, mix two servers' replies, or start a costly run with no cap")
    add_verbose(parser, "show each step or, with --dry-run, the first request")
    parser.put_first(
        "--model",
        "--platform",
        "--base-url",
        "--dataset",
        "--questionnaire",
        "--limit",
        "--dry-run",
        "--max-cost",
    )


def _add_flag(group: Any, setting: str, *short: str, **parsing: Any) -> None:
    """The flag for a field of Selection, with the field's description as its help."""
    described, _, default = str(Selection.model_fields[setting].description).partition(" Default: ")
    text = described.removesuffix(".") + (f" (default: {default.removesuffix('.')})" if default else "")
    group.add_argument(
        flag_of(setting),
        *short,
        dest=setting,
        help=(text[0].lower() + text[1:]).replace("%", "%%"),
        **parsing,
    )


def main(args: argparse.Namespace) -> int:
    from emobench_assets.cli.shared import condition_files, evaluation, forecasts
    from emobench_assets.llm.spec import ModelSpec
    from emobench_assets.runs.preflight import make_plan
    from emobench_assets.settings import validated
    from emobench_assets.store.catalog import DraftCatalog, refuse_to_overwrite_data
    from emobench_assets.store.home import Home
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
        return (cancel_batches if args.cancel_batches else collect_batches)(Workspace.open(), selection, args)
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
        for file in files:
            refuse_to_overwrite_data(home, file.path)
        plan = condition_files.holding(plan, files)
        if args.dry_run:
            return forecasts.print_forecast(workspace, plan, args.verbose)
    return evaluation.evaluate(workspace, plan, args.verbose, files)
