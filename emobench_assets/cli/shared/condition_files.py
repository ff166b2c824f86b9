"""The result files that `run --control` and `run --emotion` write, as EmotionBench's script does."""

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

from emobench_assets.errors import InputError
from emobench_assets.files.writing import write_jsonl
from emobench_assets.llm.status import OUR_FAILURES
from emobench_assets.questionnaires.adding import add_emotionbench
from emobench_assets.questionnaires.materials import BENCHMARK
from emobench_assets.questionnaires.result_files import (
    Response,
    read_results,
    result_lines,
    results_name,
    with_model,
)
from emobench_assets.questionnaires.situations import CONTROL, Situation
from emobench_assets.questionnaires.study import Responses, held_name
from emobench_assets.runs.plan import ModelRun, Plan
from emobench_assets.runs.worklists import Worklist
from emobench_assets.store.catalog import Catalog, Origin
from emobench_assets.store.journal import JournalFolder
from emobench_assets.store.snapshot import query
from emobench_assets.store.table import CUSTOM, STARTER
from emobench_assets.study.selection import Selection
from emobench_assets.workspace import Workspace, taken_names

_ASKED = """SELECT factor_id, situation, repeat, answers FROM responses
            WHERE [model, round, questionnaire, variant, edition] = ? AND status <> ALL(?)"""
RESULTS = Path("results")
_CHECKOUT_FILES = (Path("data/questionnaires.json"), Path("data/reformatted_situations.jsonl"))

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ConditionFile:
    path: Path
    model_run: ModelRun
    subject: Responses
    situations: Sequence[Situation | None]
    repeats: int
    kept: Sequence[Response]
    """With --continuous, what the file held before."""
    is_named: bool
    """Whether the user chose its name, which then need not show the model."""

    @property
    def place(self) -> JournalFolder:
        return JournalFolder(self.model_run.model, self.model_run.round, self.subject.name)

    def write(self, workspace: Workspace) -> None:
        place, asked = self.place, self._asked(workspace)
        names = {held_name(place, response.situation, response.repeat) for response in asked}
        only_here = [r for r in self.kept if held_name(place, r.situation, r.repeat) not in names]
        responses = [*asked, *only_here]
        if not responses:
            return
        if not self.kept:
            self._keep_a_copy_if_needed(responses)
        lines = result_lines(self._in_order(responses), self.subject.name)
        write_jsonl(
            self.path,
            with_model(self.path, lines, self.model_run.model if self.is_named else None, place.subject),
        )
        log.info("Wrote %s", self.path)
        if only_here:
            log.info(
                "%d of its responses are not in the tables; `emobench import` brings them in.", len(only_here)
            )

    def _asked(self, workspace: Workspace) -> list[Response]:
        variant = Worklist(workspace, self.model_run, self.subject).variant
        evaluation = [*self.place, variant, self.subject.edition]
        rows = query(workspace.home, _ASKED, [evaluation, list(OUR_FAILURES)]).rows()
        answers = {row[:3]: row[3] for row in rows}
        return [
            Response(situation, repeat, answers[key])
            for situation in self.situations
            for repeat in range(self.repeats)
            if (key := (situation and situation.factor_id, situation and situation.text, repeat)) in answers
        ]

    def _in_order(self, responses: Sequence[Response]) -> list[Response]:
        position = {situation: at for at, situation in enumerate(self.situations)}
        return sorted(responses, key=lambda r: (position.get(r.situation, len(position)), r.repeat))

    def _keep_a_copy_if_needed(self, responses: Sequence[Response]) -> None:
        """The file may hold replies that another program paid for."""
        if not self.path.is_file():
            return
        try:
            if all(old in responses for old in _read(self.path, self.subject) if old.answers):
                return
        except InputError:
            pass
        copy = next(
            p for n in count(1) if not (p := self.path.with_name(f"{self.path.name}.{n}.bak")).exists()
        )
        shutil.copyfile(self.path, copy)
        log.warning("%s held other responses. They are kept in %s.", self.path, copy)


def adopt_checkout(catalog: Catalog, selection: Selection) -> None:
    """In a copy of EmotionBench's repository, the script's commands find its data with no `data add`."""
    has_data = any(source.edition != STARTER for source in catalog.of(BENCHMARK))
    if not has_data and selection.edition in (None, CUSTOM) and any(p.is_file() for p in _CHECKOUT_FILES):
        add_emotionbench(catalog, Path(), CUSTOM, Origin(str(Path.cwd())), taken_names(catalog.home))
        log.info("Taking EmotionBench's data from ./data.")


def plan_files(plan: Plan, name: str | None, continuous: bool) -> list[ConditionFile]:
    files = []
    for model_run in plan.model_runs:
        for subject in (s for s in model_run.subjects if isinstance(s, Responses) and not s.is_probe):
            for condition, situations, repeats in _conditions(subject):
                path = (
                    _named(name) if name else RESULTS / results_name(model_run.model, subject.name, condition)
                )
                kept = _read(path, subject) if continuous and path.exists() else []
                files.append(ConditionFile(path, model_run, subject, situations, repeats, kept, bool(name)))
    paths = [file.path for file in files]
    for path in paths:
        if paths.count(path) > 1:
            raise InputError(f"This command would write {path} twice. Run one model and condition at a time.")
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give --output-name a file's name.")
    return files


def holding(plan: Plan, files: Sequence[ConditionFile]) -> Plan:
    """The plan without the responses that these files hold already."""
    held = {
        "held": [
            held_name(file.place, response.situation, response.repeat)
            for file in files
            for response in file.kept
        ]
    }

    def narrowed(model_run: ModelRun) -> ModelRun:
        subjects = (
            replace(s, selection=s.selection.model_copy(update=held)) if isinstance(s, Responses) else s
            for s in model_run.subjects
        )
        return replace(model_run, subjects=tuple(subjects))

    return replace(
        plan,
        model_runs=list(map(narrowed, plan.model_runs)),
        selection=plan.selection.model_copy(update=held),
    )


def _conditions(subject: Responses) -> list[tuple[str, Sequence[Situation | None], int]]:
    selection = subject.selection
    conditions: list[tuple[str, Sequence[Situation | None], int]] = []
    if selection.control:
        conditions.append((CONTROL, [None], selection.control_responses))
    asked = set(subject.asked(subject.targets))
    if targets := [situation for situation in subject.targets if situation in asked]:
        emotion = "ALL" if (selection.emotion or "").upper() == "ALL" else targets[0].emotion
        conditions.append((emotion, targets, selection.target_responses))
    return conditions


def _named(name: str) -> Path:
    path = Path(name if name.lower().endswith(".jsonl") else f"{name}.jsonl")
    return path if len(path.parts) > 1 else RESULTS / path


def _read(path: Path, subject: Responses) -> list[Response]:
    return read_results(path, subject.name, lambda _: subject.questionnaire.key).responses
