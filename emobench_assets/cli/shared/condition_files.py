"""The result files that `run --control` and `run --emotion` write, as EmotionBench's script does."""

from __future__ import annotations

import logging
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from emobench_assets.emotionbench.formats.result_files import read_results, results_name
from emobench_assets.emotionbench.formats.result_lines import result_lines
from emobench_assets.emotionbench.responses import Response
from emobench_assets.emotionbench.situations import CONTROL, PLACEBO, Situation
from emobench_assets.errors import InputError
from emobench_assets.evaluation.adding import Origin, add_emotionbench
from emobench_assets.evaluation.data import CUSTOM, EMOTIONBENCH, STARTER, Data
from emobench_assets.evaluation.lots import held_name
from emobench_assets.evaluation.planning import Planner, Subject, Task
from emobench_assets.evaluation.response_rows import asked_rows
from emobench_assets.evaluation.selection import Selection
from emobench_assets.evaluation.variants import questionnaire_setup
from emobench_assets.files.writing import write_jsonl
from emobench_assets.llm.status import OUR_FAILURES
from emobench_assets.settings import load_settings
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal

RESULTS = Path("results")
_CHECKOUT_FILES = (Path("data/questionnaires.json"), Path("data/reformatted_situations.jsonl"))

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ConditionFile:
    path: Path
    task: Task
    subject: Subject
    situations: Sequence[Situation | None]
    repeats: int
    kept: Sequence[Response]
    """With --continuous, what the file held before."""

    def write(self, home: Home) -> None:
        place = self.task.place(self.subject)
        asked = self._asked(home)
        names = {held_name(place, response.situation, response.repeat) for response in asked}
        only_here = [r for r in self.kept if held_name(place, r.situation, r.repeat) not in names]
        responses = [*asked, *only_here]
        if not responses:
            return
        if not self.kept:
            self._keep_a_copy_if_needed(home, responses)
        write_jsonl(self.path, result_lines(self._in_order(responses), self.subject.name))
        log.info("Wrote %s", self.path)
        if only_here:
            log.info(
                "%d of its responses are not in the tables; `emobench import` brings them in.", len(only_here)
            )

    def _asked(self, home: Home) -> list[Response]:
        place, chosen = self.task.place(self.subject), self.task.selection
        setup = questionnaire_setup(self.task.spec, chosen.shuffled, chosen.seed)
        entries = Journal(home).read(place)
        plan = next(
            (e for e in entries if e.get("setup") == setup and e["edition"] == self.subject.edition), None
        )
        by_id = {situation.situation_id if situation else CONTROL: situation for situation in self.situations}
        return [
            Response(by_id[row["situation_id"]], row["repeat"], row["answers"])
            for row in (asked_rows(place, entries, Data(home), plan, self.situations) if plan else ())
            if row["status"] not in OUR_FAILURES and row["repeat"] < self.repeats
        ]

    def _in_order(self, responses: Sequence[Response]) -> list[Response]:
        position = {situation: at for at, situation in enumerate(self.situations)}
        return sorted(responses, key=lambda r: (position.get(r.situation, len(position)), r.repeat))

    def _keep_a_copy_if_needed(self, home: Home, responses: Sequence[Response]) -> None:
        """The file may hold replies that another program paid for."""
        if not self.path.is_file():
            return
        try:
            if all(old in responses for old in _read(home, self.path, self.subject) if old.answers):
                return
        except InputError:
            pass
        copy = next(
            p for n in count(1) if not (p := self.path.with_name(f"{self.path.name}.{n}.bak")).exists()
        )
        shutil.copyfile(self.path, copy)
        log.warning("%s held other responses. They are kept in %s.", self.path, copy)


def adopt_checkout(home: Home, selection: Selection) -> None:
    """In a copy of EmotionBench's repository, the script's commands find its data with no `data add`."""
    has_data = any(source.edition != STARTER for source in Data(home).sources(EMOTIONBENCH))
    if not has_data and selection.edition in (None, CUSTOM) and any(p.is_file() for p in _CHECKOUT_FILES):
        add_emotionbench(home, Path(), CUSTOM, Origin(str(Path.cwd())))
        log.info("Added EmotionBench's data from ./data to the home.")


def plan_files(home: Home, selection: Selection, name: str | None, continuous: bool) -> list[ConditionFile]:
    files = []
    for task in Planner(home, load_settings(home), selection).tasks():
        for subject in (subject for subject in task.subjects if not subject.is_dataset):
            for condition, situations, repeats in _conditions(selection, subject):
                path = _named(name) if name else RESULTS / results_name(task.model, subject.name, condition)
                kept = _read(home, path, subject) if continuous and path.exists() else []
                files.append(ConditionFile(path, task, subject, situations, repeats, kept))
    paths = [file.path for file in files]
    for path in paths:
        if paths.count(path) > 1:
            raise InputError(f"This command would write {path} twice. Run one model and condition at a time.")
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give --output-name a file's name.")
    return files


def held_responses(files: Sequence[ConditionFile]) -> list[str]:
    return [
        held_name(file.task.place(file.subject), response.situation, response.repeat)
        for file in files
        for response in file.kept
    ]


def _conditions(selection: Selection, subject: Subject) -> list[tuple[str, Sequence[Situation | None], int]]:
    conditions: list[tuple[str, Sequence[Situation | None], int]] = []
    if selection.control:
        conditions.append((CONTROL, [None], selection.control_responses))
    if targets := [situation for situation in subject.situations if situation.emotion != PLACEBO]:
        emotion = "ALL" if (selection.emotion or "").upper() == "ALL" else targets[0].emotion
        conditions.append((emotion, targets, selection.target_responses))
    return conditions


def _named(name: str) -> Path:
    path = Path(name if name.lower().endswith(".jsonl") else f"{name}.jsonl")
    return path if len(path.parts) > 1 else RESULTS / path


def _read(home: Home, path: Path, subject: Subject) -> list[Response]:
    key = Data(home).scoring_key(subject.edition, subject.name)
    return read_results(path, subject.name, lambda _: key).responses
