"""The Python interface. Each function does what its command does."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import partial
from os import PathLike
from pathlib import Path
from types import UnionType
from typing import Any

import duckdb
import polars as pl

from emobench_assets.datasets.annotations import list_annotations
from emobench_assets.datasets.user.frames import is_column, records_in, table_of
from emobench_assets.datasets.user.labels import GivenLabels
from emobench_assets.datasets.user.reading import Columns, read_table
from emobench_assets.errors import (
    ConsentError,
    EmobenchError,
    InputError,
    describe,
    refuse_unless,
    require_name,
)
from emobench_assets.files.records import read_records
from emobench_assets.files.text import FileOptions
from emobench_assets.files.values import plain
from emobench_assets.llm.in_memory import (
    FUNCTION,
    LOADED,
    Turn,
    function_platform,
    loaded_platform,
)
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.results.compare import Side, compare_sides
from emobench_assets.results.curves import curves_of
from emobench_assets.results.graph import RECIPES
from emobench_assets.results.health import health_warnings
from emobench_assets.results.hidden_replies import require_journal
from emobench_assets.results.opening import open_tables
from emobench_assets.results.reader import Results
from emobench_assets.results.refresh import refresh
from emobench_assets.results.slicing import slices_of
from emobench_assets.results.usage import spending
from emobench_assets.runs.correction_rows import COLUMNS, correct_records
from emobench_assets.runs.data_changes import NOTHING_ADDED, add_own_dataset
from emobench_assets.runs.history import execute_command
from emobench_assets.runs.preflight import check_before_paying, make_plan, with_consent
from emobench_assets.runs.progress import plain_bar
from emobench_assets.runs.same_model import require_known_replies
from emobench_assets.runs.worklists import Worklist, bought_in, in_batches, reused_in
from emobench_assets.settings import validated
from emobench_assets.store.environment import using_env
from emobench_assets.store.home import Home
from emobench_assets.store.journal_entries import MODEL
from emobench_assets.store.snapshot import connect
from emobench_assets.study.selection import Selection, as_selection
from emobench_assets.views.comparison import present, worse_sentences
from emobench_assets.views.slices import RECORD_FIELDS, slice_records
from emobench_assets.views.webhook import announce_drift
from emobench_assets.workspace import Workspace

log = logging.getLogger(__name__)

_SETTINGS = {*Selection.model_fields, *ModelSpec.model_fields} - {"name", "models", "overrides", "held"}


@dataclass(frozen=True)
class Result:
    """What `evaluate` returns: this evaluation's rows of the tables, and what the call cost."""

    metrics: pl.DataFrame
    """The scores on each dataset."""
    predictions: pl.DataFrame = field(repr=False)
    """Each sample's reply, and the label that was read from it."""
    slices: pl.DataFrame = field(repr=False)
    """The score for each value of a sliced column."""
    comparisons: pl.DataFrame = field(repr=False)
    """The questionnaires' changes from control."""
    new_replies: int
    """How many replies this call asked for and received."""
    reused_replies: int
    """How many were already stored."""
    cost: float | None
    """Dollars for the new replies; None where the price is unknown."""
    problems: Sequence[str]
    """A sentence for each kind of sample that failed, and that no score counts."""
    votes: pl.DataFrame = field(repr=False, default_factory=pl.DataFrame)
    """Every reply, if each sample was asked several times."""
    robustness: pl.DataFrame = field(repr=False, default_factory=pl.DataFrame)
    """The range of accuracy over other wordings and label orders, with `robustness=True`."""
    in_batches: int = 0
    """The requests that open batches hold, and that no score counts yet."""
    probabilities: pl.DataFrame = field(repr=False, default_factory=pl.DataFrame)
    """Each label's probability for each sample, with `probabilities=True` or `votes`, or from a classifier."""
    verdicts: pl.DataFrame = field(repr=False, default_factory=pl.DataFrame)
    """Whether each questionnaire's changes survive the checks."""
    reliability: pl.DataFrame = field(repr=False, default_factory=pl.DataFrame)
    """Cronbach's alpha for each of their categories."""
    order_effects: pl.DataFrame = field(repr=False, default_factory=pl.DataFrame)
    """How far their answers move with the items' places."""
    curves: pl.DataFrame = field(repr=False, default_factory=pl.DataFrame)
    """With `step`, each of the model's steps so far. Its `standing` is best, level with the best, or behind."""


def evaluate(
    name: str,
    *,
    ask: Callable[[list[Turn]], str] | None = None,
    model: Any = None,
    processor: Any = None,
    datasets: str | Sequence[str] = (),
    questionnaires: str | Sequence[str] = (),
    home: Path | str | None = None,
    resume: bool = False,
    **settings: Any,
) -> Result:
    """Evaluate the model that the tables will call `name`. Whatever its round holds is not asked again.

    The model is one of: a function `ask`, from a list of messages to the reply; a transformers `model` in
    memory, with its `processor` or tokenizer; or a platform's, by `platform=` or an entry in emobench.yaml.
    `settings` are the flags of `emobench run`, such as `limit`, `round`, `max_cost` or `yes`.
    Nothing shows whether a function has changed, so its stored replies are reused only with `resume`.

    Raises InputError before anything is asked, or EmobenchError if the run stopped; no reply is lost then.
    """
    for setting in settings:
        require_name(setting, _SETTINGS, f'"{setting}" is not a setting.')
    subjects = {"datasets": _as_list(datasets), "questionnaires": _as_list(questionnaires)}
    held = {"ask": ask, "model": model, "processor": processor}
    call = partial(
        _evaluate_call, name, held, {**subjects, "home": home and str(home), "resume": resume, **settings}
    )
    with _explained(), using_env((opened := Home.open(create=True, given=home)).root):
        # The calls are made in this process, also in a home that has workers.
        here = Workspace(opened).settings.model_copy(update={"cluster": None})
        if ask is not None or model is not None or processor is not None:
            if "platform" in settings or (ask is not None and (model is not None or processor is not None)):
                raise InputError("Give only one of ask, model and platform.")
            settings["platform"] = LOADED if ask is None else FUNCTION
            here = here.with_platform(
                name,
                settings["platform"],
                loaded_platform(model, processor) if ask is None else function_platform(ask),
            )
        selection = validated(Selection, as_selection({**settings, **subjects, "models": [name]}))
        workspace = Workspace(opened, here)
        plan = replace(make_plan(workspace, selection), waits_for_gpu=False)
        check_before_paying(workspace, plan)
        for model_run in () if resume else plan.model_runs:
            require_known_replies(workspace, model_run)
        try:
            plan = with_consent(workspace, plan, partial(refuse_unless, selection.yes))
        except ConsentError as error:
            raise InputError(error.worded(call)) from None
        outcome = execute_command(workspace, plan, plain_bar)
        refresh(workspace)
        lists, run, problems = outcome.worklists, outcome.run, outcome.problems
        if outcome.stopped or (problems and not any(worklist.tally(run).answered for worklist in lists)):
            raise EmobenchError(
                re.sub(r"--max-cost (?=\d)", "max_cost=", "\n".join(outcome.errors()))
            ) from next((stop.error.__cause__ for stop in outcome.stopped), None)
        if not problems and not in_batches(lists):
            announce_drift(workspace, set(plan.rounds))
        return _result(opened, lists, run, problems)


def _evaluate_call(
    name: str, held: Mapping[str, Any], given: Mapping[str, Any], instead: Mapping[str, object]
) -> str:
    """The whole call, with other settings. What the program holds is not spelled out."""
    objects = [f"{key}=..." for key, value in held.items() if value is not None]
    usual = {
        key: value
        for key, value in given.items()
        if value or key not in ("datasets", "questionnaires", "home", "resume")
    }
    return f"evaluate({', '.join([repr(name), *objects, *(f'{k}={v!r}' for k, v in {**usual, **instead}.items())])})"


def _result(home: Home, lists: Sequence[Worklist], run: str, problems: Sequence[str]) -> Result:
    asked = [worklist for worklist in lists if worklist.subject.role == MODEL]
    ids = list(dict.fromkeys(worklist.evaluation for worklist in asked if not worklist.subject.is_probe))
    tables = [each.name for each in fields(Result) if each.name in RECIPES]
    with Results.open(home) as results:
        frames = {table: results.rows(table, ids) for table in tables}
        frames["curves"] = pl.DataFrame(
            [row for curve in curves_of(results, ids) for row in curve.rows()], infer_schema_length=None
        )
        for warning in (*problems, *health_warnings(results, ids)):
            log.warning("%s", warning)
    spent = spending(bought_in(lists, run))
    return Result(
        **frames,
        new_replies=spent.calls,
        reused_replies=reused_in(asked, run),
        cost=spent.cost,
        problems=problems,
        in_batches=in_batches(lists),
    )


def add_dataset(
    data: Any,
    *,
    name: str,
    label: str,
    text: str | None = None,
    clip: str | None = None,
    id: str | None = None,
    choices: str | None = None,
    group: str | None = None,
    slice: str | Sequence[str] = (),
    question: str | None = None,
    free_text: bool = False,
    multi_label: bool = False,
    rating: Sequence[float] | None = None,
    open_vocabulary: bool = False,
    human_votes: Mapping[str, str] | Sequence[str] = (),
    labels: Iterable[str | float] | Mapping[Any, str] | None = None,
    append: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
    no_header: bool = False,
    yes: bool = False,
    home: Path | str | None = None,
) -> pl.DataFrame:
    """Add a dataset of your own, and return its rows of `annotations`. Each keyword is a flag of `data add dataset`.

    `data` is a file's path, a list of dicts, a dict of columns, or a polars, pandas, Arrow or Hugging Face table.
    `labels` lists all the labels, or maps codes to their names. `rating` is a pair such as `(1, 5)`, and
    `human_votes` maps each label to its column.

    Raises InputError, and changes nothing, if the data is wrong or the change needs `yes=True`.
    """
    named = {"text": text, "clip": clip, "id": id, "choices": choices, "group": group}
    words = {**named, "question": question, "encoding": encoding, "sheet": sheet}
    kinds = {"free_text": free_text, "multi_label": multi_label, "open_vocabulary": open_vocabulary}
    switches = {**kinds, "append": append, "no_header": no_header, "yes": yes}
    _require_types(str, "text", name=name, label=label)
    _require_types(str | None, "text", **words)
    _require_types(bool, "True or False", **switches)
    _require_types(str | PathLike | None, "a path", home=home)
    _require_types(tuple | list | None, "a pair of numbers", rating=rating)
    votes = [f"{k}={v}" for k, v in human_votes.items()] if isinstance(human_votes, Mapping) else human_votes
    columns = Columns(label, **named, slice=_as_list(slice), human_votes=_as_list(votes))
    options = FileOptions(encoding, sheet, no_header)
    listed = None if labels is None else _as_text(labels)
    with _explained():
        if isinstance(data, str | PathLike):
            table = read_table(Path(data).expanduser(), columns, options)
        elif options == FileOptions():
            table = table_of(data, label)
        else:
            raise InputError(
                "encoding, sheet and no_header say how to read a file. Leave them out, or give a path."
            )
        require_journal(opened := Home.open(create=True, given=home))
        try:
            source = add_own_dataset(
                opened,
                name,
                table,
                columns,
                question=question,
                **kinds,
                rating=None if rating is None else list(map(str, rating)) or [""],
                labels=listed,
                append=append,
                confirm=partial(refuse_unless, yes, unchanged=NOTHING_ADDED),
            )
        except ConsentError as error:
            given = {"name": name, "label": label, **words, "slice": slice, "labels": listed, **switches}
            more = {"rating": rating, "human_votes": human_votes, "home": home and str(home)}
            raise InputError(error.worded(partial(_add_dataset_call, given | more))) from None
        refresh(workspace := Workspace(opened))
        return list_annotations(workspace.catalog, [source])


def _as_text(labels: Any) -> GivenLabels:
    def text(value: object) -> str:
        if not isinstance(word := plain(value, "labels"), str | int | float):
            raise InputError(f"labels must hold text or numbers, and has {value!r}.")
        return str(word).lower() if isinstance(word, bool) else str(word)

    if isinstance(labels, Mapping):
        return {text(code): text(name) for code, name in labels.items()}
    if not is_column(labels):
        raise InputError(
            f"labels must be a list, or a dict from codes to names, not {type(labels).__name__}."
        )
    return list(map(text, labels))


def _add_dataset_call(given: Mapping[str, object], instead: Mapping[str, object]) -> str:
    """The whole call, with other keywords. The data is not spelled out."""
    keywords = (f"{key}={value!r}" for key, value in {**given, **instead}.items() if value)
    return f"add_dataset(..., {', '.join(keywords)})"


def correct(data: Any, *, home: Path | str | None = None) -> int:
    """Correct how replies were read, and return how many readings have changed.

    `data` is a file's path, or a table as for `add_dataset`. Its columns are `model`, `round`, `dataset`, `sample_id`
    and `label`, and `variant`, `edition` or `vote` where there are several.

    Raises InputError with the row's place, and stores nothing, if any row is wrong.
    """
    with _explained():
        workspace = Workspace(Home.open(given=home))
        if isinstance(data, str | PathLike):
            return correct_records(workspace, read_records(Path(data).expanduser(), keys=COLUMNS), str(data))[
                0
            ]
        return correct_records(workspace, records_in(data), "data")[0]


def query(sql: str, params: Sequence[object] = (), *, home: Path | str | None = None) -> pl.DataFrame:
    """The result of a query in DuckDB's SQL on the home's tables. Each `?` in it takes one of `params`."""
    if not isinstance(sql, str) or not sql.strip(" \n;"):
        raise InputError('Give a query as text, such as "SHOW TABLES".')
    with _explained():
        opened = open_tables(Home.open(given=home))
        with connect(opened) as db:
            try:
                return pl.DataFrame(db.sql(sql, params=params or None))
            except (duckdb.Error, pl.exceptions.PolarsError) as error:
                raise InputError(str(error)) from None


def compare(
    a: str,
    b: str,
    *more: str,
    datasets: str | Sequence[str] = (),
    questionnaires: str | Sequence[str] = (),
    round_a: str | None = None,
    round_b: str | None = None,
    variant_a: str | Sequence[str] = (),
    variant_b: str | Sequence[str] = (),
    edition: str | None = None,
    metric: str | None = None,
    fail_if_worse: bool = False,
    home: Path | str | None = None,
) -> pl.DataFrame:
    """Paired tests of `b` against `a`, each a model or MODEL@ROUND, on the subjects that both have.

    The rows are those of `emobench compare --format json`: `diff` is b - a, and `p` is corrected across them.
    With `more` models, each is tested against `a`, and there is a row for each model.
    With `fail_if_worse`, it raises EmobenchError where a model is significantly worse than `a`.
    """
    _as_list([a, b, *more, *(name for name in (round_a, round_b, edition, metric) if name is not None)])
    sides = [
        Side(a, round_a, _as_list(variant_a)),
        *(Side(name, round_b, _as_list(variant_b)) for name in (b, *more)),
    ]
    with _explained():
        opened = open_tables(Home.open(given=home))
        with Results.open(opened) as results:
            comparisons = compare_sides(
                results, sides, edition, _as_list(datasets), _as_list(questionnaires), metric
            )
    shown = present([a, b, *more], comparisons, results.datasets)
    for warning in shown.warnings():
        log.warning("%s", warning)
    if fail_if_worse and (losses := worse_sentences([a, b, *more], comparisons)):
        raise EmobenchError(" ".join(losses))
    # These may be None in every row.
    types = dict.fromkeys(("ci_low", "ci_high", "p", "detectable"), pl.Float64) | {"note": pl.String}
    return pl.DataFrame(shown.records(), schema_overrides=None if more else types, infer_schema_length=None)


def slices(
    a: str,
    b: str | None = None,
    *,
    dataset: str | None = None,
    by: str | None = None,
    edition: str | None = None,
    home: Path | str | None = None,
) -> pl.DataFrame:
    """The slices of a dataset in which the model `a` stands out from the rest; with `b`, in which b - a does.

    With `by`, it gives every slice of that column, of "gold label" or of "text length". The rows are those of
    `emobench slices --format json`.
    """
    _as_list([a, *(name for name in (b, dataset, by, edition) if name is not None)])
    with _explained(), Results.open(open_tables(Home.open(given=home))) as results:
        found = slices_of(results, list(filter(None, (a, b))) or [a], dataset, edition, by)
    return pl.DataFrame(slice_records(found), RECORD_FIELDS)


def _as_list(names: str | Iterable[str] | None) -> list[str]:
    """One name, or several."""
    listed = (
        list(names)
        if isinstance(names, Iterable) and not isinstance(names, str)
        else []
        if names is None
        else [names]
    )
    for name in (name for name in listed if not isinstance(name, str)):
        raise InputError(f"A name must be text, not {type(name).__name__}.")
    return listed


def _require_types(kind: type | UnionType, wanted: str, /, **arguments: object) -> None:
    for name, value in arguments.items():
        if not isinstance(value, kind):
            raise InputError(f"{name} must be {wanted}, not {type(value).__name__}.")


@contextmanager
def _explained() -> Iterator[None]:
    """The disk's errors become ours."""
    try:
        yield
    except OSError as error:
        raise EmobenchError(describe(error)) from error
