"""Score EmoBench-M result files, with the flags and the output of the authors' eval.py. It needs no home."""

import argparse
import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from emobench_assets.cli.shared.parser import Parser
from emobench_assets.datasets import bertscore
from emobench_assets.datasets.emobench_m.result_files import (
    CLASSIFICATION,
    EMOTION_AND_INTENT,
    GENERATION,
    Result,
    read_as_given,
)
from emobench_assets.datasets.tasks.base import JOINT, ResultFormat
from emobench_assets.datasets.tasks.generation import bleu, rouge
from emobench_assets.errors import InputError, MissingExtraError
from emobench_assets.files.text import quoted
from emobench_assets.files.writing import write_json
from emobench_assets.llm.status import OUR_FAILURES

EXAMPLES = """
    # One file of labels, or several kinds of file at once
    emobench eval classification --json MELD.json --output scores.json
    emobench eval all --classification-json MELD.json --generation-json smile.json
"""

Scores = dict[str, float | None]
Pairs = list[tuple[str, str]]
"""Each prediction with its gold answer."""

log = logging.getLogger(__name__)


def _classification(pairs: Pairs, args: argparse.Namespace) -> Scores:
    from emobench_assets.stats.label_counts import label_scores

    predicted, expected = zip(*pairs, strict=True)
    return {**label_scores(expected, predicted)}


def _joint(pairs: Pairs, args: argparse.Namespace) -> Scores:
    scores = _classification(pairs, args)
    renamed = {f"joint_{name.removesuffix('_score')}": value for name, value in scores.items()}
    return renamed | {"total": len(pairs)}


def _generation(pairs: Pairs, args: argparse.Namespace) -> Scores:
    try:
        with closing(bertscore.BertScorer(device=args.device, precision=args.precision)) as scorer:
            bert = fmean(scorer.score(pairs))
    except MissingExtraError as error:
        log.warning("avg_bert is null. %s", error)
        bert = None
    return {
        "avg_bleu": fmean(bleu(*pair) for pair in pairs),
        "avg_rouge": fmean(rouge(*pair) for pair in pairs),
        "avg_bert": bert,
        "total": len(pairs),
    }


@dataclass(frozen=True)
class _Task:
    name: str
    summary: str
    form: ResultFormat
    score: Callable[[Pairs, argparse.Namespace], Scores]


_TASKS = (
    _Task(
        "classification",
        "score labels by accuracy, precision, recall and F1",
        CLASSIFICATION,
        _classification,
    ),
    _Task(
        "joint", "score pairs of emotion and intent, of which both must be right", EMOTION_AND_INTENT, _joint
    ),
    _Task("generation", "score explanations by BLEU, ROUGE and BERTScore", GENERATION, _generation),
)


def add_arguments(parser: Parser) -> None:
    parser.add_commands("mode", "TASK")
    file: dict[str, Any] = {"type": Path, "metavar": "FILE"}
    for task in _TASKS:
        example = f"# Print the scores\nemobench eval {task.name} --json results.json"
        mode = parser.add_command(task.name, task.summary, examples=example)
        mode.add_argument(
            "--json", **file, required=True, help="the model's answers, as JSON, JSON lines or CSV"
        )
        mode.add_argument("--output", **file, help="a JSON file for the scores (default: only print them)")
    example = "# Writes results/classification.json and results/joint.json\n"
    example += "emobench eval all --classification-json MELD.json --joint-json MC-EIU.json"
    everything = parser.add_command("all", "score several kinds of result file at once", examples=example)
    for task in _TASKS:
        everything.add_argument(
            f"--{task.name}-json", **file, help=f"the file for `eval {task.name}` (default: none)"
        )
    everything.add_argument(
        "--output-dir",
        type=Path,
        default=Path("results"),
        metavar="DIR",
        help="the folder for the scores (default: results)",
    )
    for mode in (parser.commands["generation"], everything):
        mode.add_argument(
            "--device",
            default="auto",
            help="where BERTScore runs: cpu, cuda, cuda:1 or mps (default: the best there is)",
        )
        mode.add_argument(
            "--precision",
            choices=bertscore.PRECISIONS,
            default="float32",
            help="for BERTScore: bfloat16 and float16 are faster, and move the mean slightly (default: float32)",
        )


def main(args: argparse.Namespace) -> int:
    files = _files(args)
    results = {task: _read(task, source) for task, (source, _) in files.items()}
    scores = {task: task.score(_answered(results[task]), args) | _counts(results[task]) for task in files}
    for task, (source, output) in files.items():
        if output:
            write_json(output, scores[task])
        print(f"{source} -> {output}" if output else source)
        for name, value in scores[task].items():
            print(f"  {name:<16} {'null' if value is None else round(value, 6)}")
        _print_unanswered(task, results[task])
        if task.form is not GENERATION:
            _warn_of_other_labels(source, results[task])
    return 0


def _files(args: argparse.Namespace) -> dict[_Task, tuple[Path, Path | None]]:
    """Each task's input and output."""
    files = {task: (args.json, args.output) for task in _TASKS if task.name == args.mode}
    if args.mode == "all":
        sources = {task: getattr(args, f"{task.name}_json") for task in _TASKS}
        files = {
            task: (path, args.output_dir / f"{task.name}.json") for task, path in sources.items() if path
        }
    if not files:
        raise InputError("Give at least one of --classification-json, --joint-json and --generation-json.")
    inputs = {source.resolve() for source, _ in files.values()}
    for _, output in files.values():
        if output and output.resolve() in inputs:
            raise InputError(f"{output}: the scores would overwrite these results. Choose another output.")
        if output and output.is_dir():
            raise InputError(
                f"{output}: this is a folder, where the scores need a file. Choose another output."
            )
    return files


def _read(task: _Task, source: Path) -> list[Result]:
    results = read_as_given(source, task.form)
    if not _answered(results):
        raise InputError(f"{source}: none of its {len(results)} records has a prediction. Nothing to score.")
    return results


def _answered(results: list[Result]) -> Pairs:
    return [
        (r.predicted, r.expected) for r in results if r.predicted is not None and r.status not in OUR_FAILURES
    ]


def _counts(results: list[Result]) -> Scores:
    """Beside the authors' keys, where the scores leave records out. `total` is theirs for the records scored."""
    scored, failed = len(_answered(results)), sum(result.status in OUR_FAILURES for result in results)
    counts = {"total": scored, "records": len(results), "unanswered": len(results) - scored - failed}
    return {**counts, "failed_calls": failed} if scored < len(results) else {}


def _warn_of_other_labels(source: Path, results: list[Result]) -> None:
    """Raw replies, or another spelling of the labels, would otherwise pass for a weak model."""
    gold = {half for result in results for half in enumerate(result.expected.split(JOINT))}
    pairs = _answered(results)
    others = [predicted for predicted, _ in pairs if not gold.issuperset(enumerate(predicted.split(JOINT)))]
    if others:
        log.warning(
            "%s: %d of %d predictions are no gold label of this file, such as %s, and count as wrong."
            " Labels are compared as given, so put only the label in each.",
            source,
            len(others),
            len(pairs),
            quoted(others[0]),
        )


def _print_unanswered(task: _Task, results: list[Result]) -> None:
    pairs = _answered(results)
    failed_calls = sum(result.status in OUR_FAILURES for result in results)
    asked = len(results) - failed_calls
    if failed_calls:
        print(f"Left out {failed_calls} of {len(results)} records whose call or clip failed.")
    if len(pairs) < asked:
        accuracy = sum(predicted == expected for predicted, expected in pairs) / asked
        as_wrong = "" if task.form is GENERATION else f" Counting them as wrong, accuracy is {accuracy:.4f}."
        print(f"Left out {asked - len(pairs)} of {asked} records with no prediction.{as_wrong}")
    if empty := sum(not all(pair) for pair in pairs):
        print(f"Scored 0 for {empty} of {len(pairs)} records with an empty text.")
