"""`evaluate`: plan, ask and make the tables, as `emobench run` does."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from emobench_assets.analysis.health import health_warnings
from emobench_assets.analysis.records import EvaluationId
from emobench_assets.api.arguments import as_list, explained
from emobench_assets.errors import (
    ConsentError,
    EmobenchError,
    InputError,
    refuse_unless,
    require_name,
)
from emobench_assets.llm.in_memory import (
    FUNCTION,
    LOADED,
    Turn,
    function_platform,
    loaded_platform,
)
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.report.webhook import announce_drift
from emobench_assets.results.refresh import refresh
from emobench_assets.runs.commands import check_before_paying, make_plan, with_consent
from emobench_assets.runs.history import execute_command
from emobench_assets.runs.progress import plain_bar
from emobench_assets.runs.same_model import require_known_replies
from emobench_assets.runs.studies import known_datasets
from emobench_assets.runs.usage import spending
from emobench_assets.runs.worklists import Worklist, bought_in, in_batches, reused_in
from emobench_assets.settings import load_settings, validated
from emobench_assets.store.environment import using_env
from emobench_assets.store.home import Home
from emobench_assets.store.journal_entries import MODEL
from emobench_assets.store.snapshot import connect
from emobench_assets.study.selection import Selection, as_selection
from emobench_assets.workspace import Workspace

_SETTINGS = {*Selection.model_fields, *ModelSpec.model_fields} - {"name", "models", "overrides", "held"}
_TABLES = {
    "metrics": "dataset",
    "predictions": "dataset",
    "slices": "dataset",
    "comparisons": "questionnaire",
    "votes": "dataset",
    "robustness": "dataset",
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    """One evaluation's rows of the tables with these names, and what the call bought."""

    metrics: pl.DataFrame
    predictions: pl.DataFrame = field(repr=False)
    slices: pl.DataFrame = field(repr=False)
    comparisons: pl.DataFrame = field(repr=False)
    """The questionnaires' changes from control."""
    new_replies: int
    reused_replies: int
    cost: float | None
    """Dollars for the new replies; None where the price is unknown."""
    problems: Sequence[str]
    """A sentence for each kind of sample that failed, and that no score counts."""
    votes: pl.DataFrame = field(repr=False, default_factory=pl.DataFrame)
    robustness: pl.DataFrame = field(repr=False, default_factory=pl.DataFrame)
    in_batches: int = 0
    """The requests that open batches hold, and that no score counts yet."""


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
    subjects = {"datasets": as_list(datasets), "questionnaires": as_list(questionnaires)}
    held = {"ask": ask, "model": model, "processor": processor}
    call = partial(_call, name, held, {**subjects, "home": home and str(home), "resume": resume, **settings})
    with explained(), using_env((opened := Home.open(create=True, given=home)).root):
        # The calls are made in this process, also in a home that has workers.
        here = load_settings(opened).model_copy(update={"cluster": None})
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
        for task in () if resume else plan.tasks:
            require_known_replies(workspace.catalog, task)
        try:
            plan = with_consent(workspace, plan, partial(refuse_unless, selection.yes))
        except ConsentError as error:
            raise InputError(error.worded(call)) from None
        outcome = execute_command(workspace, plan, plain_bar)
        refresh(workspace)
        lists, run, problems = outcome.worklists, outcome.run, outcome.problems
        if outcome.stopped or (problems and not any(worklist.tally(run).answered for worklist in lists)):
            raise EmobenchError(re.sub(r"--max-cost (?=\d)", "max_cost=", "\n".join(outcome.errors())))
        if not problems and not in_batches(lists):
            announce_drift(opened, set(plan.rounds))
        return _result(opened, lists, run, problems)


def _call(name: str, held: Mapping[str, Any], given: Mapping[str, Any], instead: Mapping[str, object]) -> str:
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
    keys = [
        EvaluationId(*done.place[:2], done.variant, done.subject.edition, done.subject.name)
        for done in asked
        if not done.subject.is_probe
    ]
    reused = reused_in(asked, run)
    for warning in (*problems, *health_warnings(home, known_datasets(home), keys)):
        log.warning("%s", warning)
    with connect(home) as db:
        frames = {
            table: pl.DataFrame(
                db.sql(
                    f"FROM {table} WHERE list_contains(?, [model, round, variant, edition, {subject}])",
                    params=[[list(key) for key in keys] or [[""]]],
                )
            )
            for table, subject in _TABLES.items()
        }
    spent = spending(bought_in(lists, run))
    return Result(
        **frames,
        new_replies=spent.calls,
        reused_replies=reused,
        cost=spent.cost,
        problems=problems,
        in_batches=in_batches(lists),
    )
