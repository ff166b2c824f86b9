"""What `run` and `demo` both do: plan, ask, make the tables, and say how it went."""

from __future__ import annotations

import logging
from collections.abc import Sequence

from emobench_assets.cli.shared.condition_files import ConditionFile
from emobench_assets.cli.shared.output import print_table
from emobench_assets.evaluation.data import Data
from emobench_assets.evaluation.planning import Planner, Task
from emobench_assets.evaluation.selection import Selection
from emobench_assets.report.wording import dollars
from emobench_assets.settings import load_settings
from emobench_assets.store.home import Home

log = logging.getLogger(__name__)


def evaluate(home: Home, selection: Selection, verbose: bool, files: Sequence[ConditionFile] = ()) -> int:
    planner = Planner(home, load_settings(home), selection)
    tasks = _all_tasks(planner)
    planner.check_callable(tasks)
    if selection.round is None:
        _name_scheduled_rounds(planner, tasks)

    from emobench_assets.cli.shared.engine import open_engine
    from emobench_assets.cli.shared.summary import print_summary
    from emobench_assets.evaluation.alerts import announce_drift

    with open_engine(home, verbose) as engine:
        outcomes = engine.evaluate(selection)
        problems = [problem for outcome in outcomes for problem in outcome.problems]
        try:
            for file in files:
                file.write(home)
            engine.refresh()
            print_summary(home, outcomes)
        finally:
            for problem in problems:
                log.error(problem)
    if not problems:
        announce_drift(home, {outcome.task.model for outcome in outcomes})
    return 1 if problems else 0


def print_forecast(home: Home, selection: Selection) -> int:
    from emobench_assets.evaluation.forecast import forecast

    lines = forecast(home, _all_tasks(Planner(home, load_settings(home), selection)))
    print_table(
        ["model", "round", "subject", "stored", "calls to make", "tokens in", "tokens out", "cost"],
        [
            [f.model, f.round, f.subject, f.stored, f.calls, f.input_tokens, f.output_tokens, dollars(f.cost)]
            for f in lines
        ],
    )
    costs = [line.cost for line in lines if line.calls]
    total = "the cost is unknown" if None in costs else f"about {dollars(sum(filter(None, costs)))}"
    print(f"\n{sum(line.calls for line in lines)} calls to make; {total}. Nothing was called.")
    log.info(
        "Tokens are estimated from the prompts' length and the frame settings; reasoning is not counted."
    )
    return 0


def _name_scheduled_rounds(planner: Planner, tasks: Sequence[Task]) -> None:
    """A schedule changes what the latest round is, and so what the same command would buy."""
    prefixes = tuple(f"{schedule.name}-" for schedule in planner.settings.schedules)
    for model, round_ in dict.fromkeys((task.model, task.round) for task in tasks):
        if round_.startswith(prefixes):
            log.warning(
                "%s: its latest round is %s, which a schedule opened. To go on with another, stop and give --round.",
                model,
                round_,
            )


def _all_tasks(planner: Planner) -> list[Task]:
    tasks = planner.tasks()
    data = Data(planner.home)
    for subject in dict.fromkeys(
        s for task in tasks if task.spec.modalities != ("text",) for s in task.subjects
    ):
        samples = data.samples(subject.edition, subject.name)[: planner.selection.limit]
        if missing := sum(sample.clip_hash is None for sample in samples):
            log.warning(
                "%s: %d of %d samples have no clip and cannot be asked. --modalities text needs no clips.",
                subject.name,
                missing,
                len(samples),
            )
    return [*tasks, *planner.judge_tasks(tasks)]
