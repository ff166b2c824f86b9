"""Have a judge model grade CSV files of laughter explanations, with the flags and files of EmoBench-M's script."""

import argparse
import logging
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

from emobench_assets.cli.shared.consent import add_yes, confirm
from emobench_assets.cli.shared.parser import Parser
from emobench_assets.datasets.emobench_m.judge import CRITERIA, JudgeSpec, read_score
from emobench_assets.datasets.emobench_m.result_files import GENERATION, Result, read_as_given
from emobench_assets.errors import InputError
from emobench_assets.files.writing import write_csv
from emobench_assets.llm.spec import SETTINGS
from emobench_assets.llm.status import OUR_FAILURES
from emobench_assets.store.journal_entries import StoredFailure, StoredOutcome, StoredReply

EXAMPLES = """
    # Grade every CSV file in a folder
    emobench judge --input_dir explanations --output_dir grades --model gpt-5.4
"""

PREFIX = "combined_"
HEADER = ("video", "Logical Judgment Dimension", "Multimodal Content Association Dimension", "Total Score")

Outcomes = Mapping[tuple[str, str], Mapping[str, StoredOutcome]]
"""By explanation and reference, then by criterion."""

log = logging.getLogger(__name__)


def add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    folder: dict[str, Any] = {"type": Path, "required": True, "metavar": "DIR"}
    add(
        "--input_dir",
        "--input-dir",
        **folder,
        help="CSV files with the columns video, prediction and expected",
    )
    add("--output_dir", "--output-dir", **folder, help=f"where {PREFIX}NAME.csv is written for each file")
    add("--model", required=True, help="the judge")
    add("--platform", help="where the judge runs (default: openkey if there is a --base_url, else openai)")
    add("--base_url", "--base-url", metavar="URL", help="the server's address (default: the provider's own)")
    add("--api_key_env", "--api-key-env", metavar="VARIABLE", help=SETTINGS["api_key_env"].help)
    add(
        "--max-workers",
        "--max_workers",
        type=int,
        metavar="N",
        help=SETTINGS["max_workers"].help,
    )
    add_yes(parser, "reuse this judge's replies from another address")


def main(args: argparse.Namespace) -> int:
    from pydantic import ValidationError

    from emobench_assets.runs.judged_files import judge_pairs
    from emobench_assets.workspace import Workspace

    files = {path: _read(path) for path in _inputs(args.input_dir)}
    if args.output_dir.is_file():
        raise InputError(f"{args.output_dir}: this is a file. Give --output_dir a folder.")
    try:
        judge = JudgeSpec(
            name=args.model,
            platform=args.platform or ("openkey" if args.base_url else "openai"),
            base_url=args.base_url,
            api_key_env=args.api_key_env,
            max_workers=args.max_workers,
        )
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"--{problem['loc'][0]}: {problem['msg']}.") from None
    pairs = list({(r.predicted, r.expected): r for results in files.values() for r in results if r.predicted})
    agree = partial(confirm, is_agreed=args.yes, if_not="Nothing was asked.")
    outcomes = dict(zip(pairs, judge_pairs(Workspace.open(create=True), judge, pairs, agree), strict=True))
    for path, results in files.items():
        _write(args.output_dir / f"{PREFIX}{path.stem}.csv", results, outcomes)
    failures = [
        call for calls in outcomes.values() for call in calls.values() if isinstance(call, StoredFailure)
    ]
    if failures:
        log.warning(
            "%d calls failed; the same command asks again. First: %s", len(failures), failures[0].error
        )
    return 1 if failures else 0


def _inputs(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder. Give --input_dir the folder that holds the CSV files.")
    # Hidden files, Excel's lock files and earlier output are no input.
    paths = [path for path in folder.iterdir() if not path.name.startswith((".", "~$", PREFIX))]
    paths = sorted(path for path in paths if path.suffix.lower() == ".csv")
    if not paths:
        raise InputError(f"{folder}: no CSV files. Each needs the columns video, prediction and expected.")
    return paths


def _read(path: Path) -> list[Result]:
    results = read_as_given(path, GENERATION)
    for number, result in enumerate(results, 1):
        if not result.expected:
            raise InputError(f'{path}, record {number}: "expected" is empty. The judge needs a reference.')
    return results


def _scores(result: Result, outcomes: Outcomes) -> list[int | None]:
    """The two scores and their total."""
    if not result.predicted:
        return [None, None, None if result.status in OUR_FAILURES else 0]
    calls = [outcomes[result.predicted, result.expected][criterion] for criterion in CRITERIA]
    logic, multimodal = (
        read_score(call.text, call.stop, result.predicted, criterion)
        if isinstance(call, StoredReply)
        else None
        for criterion, call in zip(CRITERIA, calls, strict=True)
    )
    return [logic, multimodal, logic + multimodal if logic and multimodal else None]


def _write(path: Path, results: list[Result], outcomes: Outcomes) -> None:
    scores = [_scores(result, outcomes) for result in results]
    columns = [[score for score in column if score is not None] for column in zip(*scores, strict=True)]
    means = [fmean(column) if column else None for column in columns]
    rows = [(result.clip, *row) for result, row in zip(results, scores, strict=True)]
    write_csv(path, HEADER, [*rows, ("Average", *means)])
    lr = "no LR" if means[-1] is None else f"LR {10 * means[-1]:.1f}"
    scored = len(columns[-1])
    print(f"{path}: {lr} from {scored} of {len(results)} explanations; {len(results) - scored} unscored")
