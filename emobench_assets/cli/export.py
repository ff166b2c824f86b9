"""Write one table, or one model's answers, to a file. The file's ending chooses its format.

For a paper's finished tables, see `emobench report --tables DIR` and `emobench compare --format latex`.
"""

from __future__ import annotations

import argparse
import logging
from pathlib import Path
from typing import TYPE_CHECKING

from emobench_assets.cli.shared.output import FOR_PAPERS, render_table
from emobench_assets.cli.shared.parser import Parser
from emobench_assets.datasets.datasets import OWN, Dataset, find_dataset
from emobench_assets.datasets.emobench_m.result_files import write_results
from emobench_assets.errors import InputError, find_name, require_name
from emobench_assets.files.writing import atomic_path, write_text
from emobench_assets.llm.status import OUR_FAILURES
from emobench_assets.questionnaires.result_files import write_jsonl_results, write_wide_results
from emobench_assets.questionnaires.situations import CONTROL, find_emotion
from emobench_assets.results.opening import open_tables
from emobench_assets.store.home import Home
from emobench_assets.store.table import CUSTOM, Row
from emobench_assets.study.variants import find_variant
from emobench_assets.workspace import Workspace, known_datasets

if TYPE_CHECKING:
    import polars as pl

    from emobench_assets.results.records import EvaluationId

EXAMPLES = """
    # Every score, for a spreadsheet
    emobench export scores.csv --table metrics
    # One model's reply to each sample of your dataset, beside its text
    emobench export replies.csv --dataset tweets --model gpt-5.4
    # One model's answers in the form that EmoBench-M's eval.py reads
    emobench export meld.json --dataset MELD --model gpt-5.4
"""

_KEYS = ("model", "round", "variant", "edition")
_SUBJECTS = ("dataset", "questionnaire")

log = logging.getLogger(__name__)


def add_arguments(parser: Parser) -> None:
    parser.add_argument("output", type=Path, metavar="FILE", help="the file to write")
    parser.add_argument(
        "--table",
        help="write this table, such as metrics or predictions, as .csv, .json, .parquet, .md or .tex"
        " (default: none)",
    )
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "--dataset",
        help="write a model's answers to this dataset, as .json, .jsonl or .csv that eval.py reads; with --table,"
        " write only this dataset's rows (default: none)",
    )
    what.add_argument(
        "--questionnaire",
        help="write a model's responses to this questionnaire, as .jsonl or .csv in EmotionBench's form; with"
        " --table, write only this questionnaire's rows (default: none)",
    )
    for key in _KEYS:
        default = "the model's latest" if key == "round" else "the only one"
        how = ", by its name or by a part that only it has" if key == "variant" else ""
        parser.add_argument(
            f"--{key}", help=f"only this {key}{how} (default: all of a table; otherwise {default})"
        )
    parser.add_argument(
        "--emotion", help="with --questionnaire: only this emotion, or control (default: all)"
    )
    parser.put_first("--table", "--dataset", "--questionnaire", "--model")


def main(args: argparse.Namespace) -> int:
    if not (args.table or args.dataset or args.questionnaire):
        raise InputError(
            "Give --table, --dataset or --questionnaire. For example:\n  emobench export scores.csv --table metrics"
        )
    if args.emotion and (args.table or not args.questionnaire):
        raise InputError("--emotion goes with --questionnaire, and not with --table or --dataset.")
    workspace, existed = Workspace(open_tables(Home.open())), args.output.is_file()
    export = _export_table if args.table else _export_predictions if args.dataset else _export_responses
    what = "rows" if args.table else "predictions" if args.dataset else "responses"
    rows = export(workspace, args)
    variant = f" of the variant {rows['variant'][0]}" if args.variant and rows.height else ""
    written = f"{rows.height} {what}{variant}"
    print(f"Replaced {args.output} with {written}" if existed else f"Wrote {written} to {args.output}")
    return 0


def _export_table(workspace: Workspace, args: argparse.Namespace) -> pl.DataFrame:
    from emobench_assets.store.snapshot import query

    tables = query(workspace.home, "SHOW TABLES")["name"].to_list()
    table = find_name(args.table, tables, f'There is no table "{args.table}".')
    formats = {".csv": "csv", ".parquet": "parquet", ".json": "json", ".md": "markdown", ".tex": "latex"}
    form = formats[_ending(args.output, *formats)]
    frame = query(workspace.home, "FROM query_table(?)", [table])
    if frame.is_empty():
        advice = (
            "It compares a questionnaire's situations with its control. For a table that compares models, run"
            " `emobench compare A B --format latex > FILE`."
            if table == "comparisons"
            else "Datasets have their scores in metrics, and questionnaires in comparisons."
        )
        if form in FOR_PAPERS:
            raise InputError(f"The table {table} is empty, so nothing was written. {advice}")
        log.warning("The table %s is empty. %s", table, advice)
    for key in (key for key in (*_SUBJECTS, *_KEYS) if getattr(args, key) is not None):
        column = "subject" if key in _SUBJECTS and key not in frame.columns else key
        if column not in frame.columns:
            raise InputError(f"The table {table} has no column {key}. Leave --{key} out.")
        frame = _only(frame, column, key, getattr(args, key))
    if form == "parquet":
        with atomic_path(args.output) as draft:
            frame.write_parquet(draft)
    else:
        # These repeat the tables of their names, and the error messages in `votes` cannot be cleaned.
        frame = frame.drop("caveats", strict=False) if form != "json" else frame
        frame = frame.drop("votes", strict=False) if form in FOR_PAPERS else frame
        rows = _public_rows(workspace, frame) if form in FOR_PAPERS else frame.rows()
        write_text(args.output, render_table(frame.columns, rows, form))
    return frame


def _public_rows(workspace: Workspace, frame: pl.DataFrame) -> list[tuple[object, ...]]:
    from emobench_assets.runs.same_model import public_id
    from emobench_assets.sharing.privacy import StandIns, message_cleaner, with_texts

    cleaned = message_cleaner(spec.base_url for spec in workspace.settings.all_entries)
    changes = {"error": cleaned, "clip": public_id, "sample_id": public_id}
    rows = StandIns.of_home(workspace.home).hide(frame.to_dicts())
    return [tuple(with_texts(cell, changes.get(name, str)) for name, cell in row.items()) for row in rows]


def _export_predictions(workspace: Workspace, args: argparse.Namespace) -> pl.DataFrame:
    _ending(args.output, ".json", ".jsonl", ".csv")
    dataset = find_dataset(args.dataset, known_datasets(workspace.home))
    frame = _rows_of_one_evaluation(workspace.home, "predictions", dataset.name, args)
    is_own = dataset.benchmark == OWN
    write_results(args.output, dataset, frame, _text_and_slices(workspace, dataset) if is_own else {})
    return frame


def _text_and_slices(workspace: Workspace, dataset: Dataset) -> dict[str, Row]:
    """By each sample's id, so that users can match the answers to the rows of their own file."""
    from emobench_assets.datasets.annotations import samples_of
    from emobench_assets.datasets.score_tables import slice_value

    return {
        sample.sample_id: {
            "text": sample.text,
            **{name: slice_value(sample.fields or {}, name) for name in dataset.slices},
        }
        for sample in samples_of(workspace.catalog, CUSTOM, dataset.name)
    }


def _export_responses(workspace: Workspace, args: argparse.Namespace) -> pl.DataFrame:
    from emobench_assets.questionnaires.materials import Materials

    ending = _ending(args.output, ".jsonl", ".json", ".csv")
    materials = Materials.from_catalog(workspace.catalog)
    name = materials.find(args.questionnaire)
    frame = _rows_of_one_evaluation(workspace.home, "responses", name, args)
    frame = frame.filter(~frame["status"].is_in(OUR_FAILURES))
    if args.emotion:
        conditions = frame["emotion"].fill_null(CONTROL)
        frame = frame.filter(conditions == find_emotion(args.emotion, conditions.unique()))
    if ending == ".csv" and frame.height:
        write_wide_results(args.output, frame, materials.questionnaire(frame["edition"][0], name))
    else:
        write_jsonl_results(args.output, frame)
    return frame


def _rows_of_one_evaluation(home: Home, table: str, subject: str, args: argparse.Namespace) -> pl.DataFrame:
    """A result file has no place for a model, round, variant or edition, so it may hold only one of each."""
    from emobench_assets.results.choice import EvaluationName, choose
    from emobench_assets.results.reader import Results
    from emobench_assets.study.caveats import note_of

    def one(key: str, ids: list[EvaluationId]) -> str:
        values, wanted = sorted({getattr(id_, key) for id_ in ids}), getattr(args, key)
        if wanted is not None:
            require_name(wanted, values, f'There are no rows of {key} "{wanted}".')
        elif len(values) > 1:
            raise InputError(
                f"{subject} has results of several {key}s: {', '.join(values)}. Choose one with --{key}."
            )
        return str(wanted or values[0])

    with Results.open(home) as results:
        found = [
            each for each in results.evaluations.values() if each.id.subject == subject and each.has_rows
        ]
        if not found:
            raise InputError(f"The home has no results for {subject}. `emobench status` shows what it has.")
        if args.edition:
            edition = one("edition", [each.id for each in found])
            found = [each for each in found if each.id.edition == edition]
        model = one("model", [each.id for each in found])
        name = EvaluationName(model, args.round, [*filter(None, [args.variant])]).with_whole_variants(found)
        ids = [each.id for each in choose(found, name)]
        variant = name.variants[0] if name.variants else one("variant", ids)
        ids = [id_ for id_ in ids if id_.variant == variant]
        id_ = ids[0]._replace(edition=one("edition", ids))
        if note := note_of(results.caveats.get(id_, ())):
            log.warning("The file does not include this note on the results: %s", note)
        return results.rows(table, [id_])


def _only(frame: pl.DataFrame, column: str, key: str, wanted: str) -> pl.DataFrame:
    values, complaint = (
        frame[column].drop_nulls().unique().sort().to_list(),
        f'There are no rows of {key} "{wanted}".',
    )
    if key == "variant":
        wanted = find_variant(wanted, values, complaint)
    elif key in _SUBJECTS:
        wanted = find_name(wanted, values, complaint)
    require_name(wanted, values, complaint)
    return frame.filter(frame[column] == wanted)


def _ending(path: Path, *allowed: str) -> str:
    if path.suffix.lower() not in allowed:
        raise InputError(f"{path}: the name must end in one of {', '.join(allowed)}.")
    return path.suffix.lower()
