"""From a selection to tasks: which model is asked about what, in which round. Bad input is refused here."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from emobench_assets.emobench_m.datasets import DATASETS
from emobench_assets.emotionbench.situations import (
    Situation,
    find_emotion,
    placebo_situations,
    read_situations,
)
from emobench_assets.errors import InputError, suggest
from emobench_assets.evaluation.adding import add_starter, notice_changed_clips
from emobench_assets.evaluation.data import EDITIONS, EMOBENCH_M, EMOTIONBENCH, OFFICIAL, PANAS, STARTER, Data
from emobench_assets.evaluation.selection import Selection
from emobench_assets.llm.base import BatchChat, LLMChat
from emobench_assets.llm.prices import has_price
from emobench_assets.llm.registry import check_ready, platform_class, resolve_modalities
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.samples.datasets import find_dataset
from emobench_assets.settings import Settings, check_name, check_spec, validated
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal, Place

LAUGHTER = "smile"
LAST_RUN = "last-run"
MAX_REPEAT = 10_000


@dataclass(frozen=True)
class Subject:
    name: str
    edition: str
    situations: tuple[Situation, ...] = ()
    """Those to ask about."""
    from_file: tuple[Situation, ...] = ()
    """All that --situation-source holds."""

    @property
    def is_dataset(self) -> bool:
        return self.name in DATASETS


@dataclass(frozen=True)
class Task:
    """Calls to one model. Where `judging`, `spec` is the judge and `model` is the one being judged."""

    model: str
    round: str
    spec: ModelSpec
    subjects: tuple[Subject, ...]
    selection: Selection
    is_local: bool
    judging: bool = False

    def place(self, subject: Subject) -> Place:
        return Place(self.model, self.round, subject.name)

    def by_subject(self) -> list[Task]:
        return [replace(self, subjects=(subject,)) for subject in self.subjects]


@dataclass(frozen=True)
class Planner:
    home: Home
    settings: Settings
    selection: Selection
    api_overrides: Mapping[str, Any] = field(default_factory=dict)
    local_overrides: Mapping[str, Any] = field(default_factory=dict)

    def tasks(self) -> list[Task]:
        """The calls to the models under evaluation. It also notes clips that have changed."""
        self._check_selection()
        if self.selection.judge_only:
            return []
        specs = [spec for model in self.models() for spec in self._specs(model)]
        if self.selection.edition == STARTER:
            add_starter(self.home)
        subjects = self._subjects()
        tasks = [self._task(spec.name, spec, subjects) for spec in specs]
        datasets = [subject for subject in subjects if subject.is_dataset]
        if datasets and any(task.spec.modalities != ("text",) for task in tasks):
            notice_changed_clips(self.home, datasets[0].edition, [subject.name for subject in datasets])
        return tasks

    def judge_tasks(self, after: Sequence[Task]) -> list[Task]:
        """The judge's calls on the explanations that `after` asks for, or on all that exist with judge_only."""
        judge, journal = self.settings.judge, Journal(self.home)
        if not self.selection.judge_only:
            rounds = {t.model: t.round for t in after if any(s.name == LAUGHTER for s in t.subjects)}
        elif judge is None:
            raise InputError(f"No judge is set. Add a `judge:` entry to {self.home.settings}.")
        else:
            rounds = {model: self._round(model) for model in self.selection.models or journal.models()}
            rounds = {m: r for m, r in rounds.items() if Place(m, r, LAUGHTER) in journal.places(m, LAUGHTER)}
            if not rounds:
                raise InputError(
                    "There are no laughter explanations to judge. Run or import the dataset smile."
                )
        if judge is None or not self.selection.judge:
            return []
        subject = Subject(LAUGHTER, self._edition(Data(self.home), EMOBENCH_M))
        return [
            replace(self._task(model, judge, (subject,), judging=True), round=round_)
            for model, round_ in rounds.items()
        ]

    def check_callable(self, tasks: Sequence[Task]) -> None:
        """Refuse a missing key or extra before anything is paid for. On a cluster, the workers hold those."""
        if self.settings.cluster is None:
            for task in tasks:
                check_ready(platform_of(self.home, self.settings, task.spec), task.spec)

    def models(self) -> list[str]:
        models = list(dict.fromkeys(self.selection.models or self.settings.model_names))
        if not models:
            raise InputError(
                f"No model is named. Give --model and --platform, or list models in {self.home.settings}."
            )
        return [check_name(model) for model in models]

    def _check_selection(self) -> None:
        if (edition := self.selection.edition) is not None and edition not in EDITIONS:
            raise InputError(f'"{edition}" is not an edition. {suggest(edition, EDITIONS)}')
        for name in ("limit", "repeat", "control_repeat", "max_cost"):
            value = getattr(self.selection, name)
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{name.replace('_', '-')} must be a number above 0, not {value}.")
        if max(self.selection.control_responses, self.selection.target_responses) > MAX_REPEAT:
            raise InputError(f"repeat may be at most {MAX_REPEAT:,}.")

    def _round(self, model: str) -> str:
        if self.selection.round is None:
            return Journal(self.home).latest_round(model)
        return check_name(self.selection.round, "round")

    def _specs(self, model: str) -> list[ModelSpec]:
        overrides, journal = self.selection.overrides, Journal(self.home)
        entries = [spec.model_dump(exclude_unset=True) for spec in self.settings.entries(model)]
        if not entries and (last := journal.note(model, LAST_RUN)):
            entries = [{name: last["spec"].get(name) for name in ("platform", "base_url", "api_key_env")}]
        if not entries and "platform" not in overrides:
            known = [*self.settings.model_names, *(m for m in journal.models() if journal.note(m, LAST_RUN))]
            hint = suggest(model, known) + " " if known and model not in known else ""
            raise InputError(
                f'No platform is known for "{model}". {hint}To ask a new model, give --platform.'
            )
        specs = []
        for entry in entries or [{}]:
            if overrides.get("platform", entry.get("platform")) != entry.get("platform"):
                # An address, a key and a price belong to the platform that they were given for.
                entry = {k: v for k, v in entry.items() if k not in ("base_url", "api_key_env", "price")}
            specs.append(check_spec(validated(ModelSpec, {**entry, **overrides, "name": model})))
        return list(dict.fromkeys(specs))

    def _task(self, model: str, spec: ModelSpec, subjects: Sequence[Subject], judging: bool = False) -> Task:
        platform = platform_of(self.home, self.settings, spec)
        is_local = issubclass(platform, BatchChat)
        overrides = self.local_overrides if is_local else self.api_overrides
        spec = validated(ModelSpec, {**spec.model_dump(exclude_unset=True), **overrides})
        sends_clips = not judging and any(subject.is_dataset for subject in subjects)
        if not sends_clips or spec.modalities == ("text",):
            spec = spec.model_copy(update={"modalities": ("text",)})
        elif not (is_local and self.settings.cluster and spec.modalities):
            spec = spec.model_copy(update={"modalities": resolve_modalities(platform, spec)})
        if self.selection.max_cost is not None and not is_local and not has_price(spec):
            raise InputError(
                f"The price of {spec.name} is unknown, so a cost cap could not be kept. Give its entry in"
                f" {self.home.settings} a `price: {{input: ..., output: ...}}`, in dollars a million tokens."
            )
        return Task(model, self._round(model), spec, tuple(subjects), self.selection, is_local, judging)

    def _edition(self, data: Data, benchmark: str) -> str:
        return self.selection.edition or data.default_edition(benchmark)

    def _subjects(self) -> list[Subject]:
        data, chosen = Data(self.home), self.selection
        clip_edition, text_edition = self._edition(data, EMOBENCH_M), self._edition(data, EMOTIONBENCH)
        datasets = [find_dataset(word, DATASETS).name for word in chosen.datasets]
        questionnaires = [data.find_questionnaire(word) for word in chosen.questionnaires]
        if not questionnaires and (chosen.one_condition or chosen.placebo or chosen.situation_source):
            questionnaires = [PANAS]
        if chosen.datasets == chosen.questionnaires == [] and not (
            chosen.one_condition or chosen.situation_source
        ):
            datasets = data.datasets(clip_edition)
            questionnaires = [PANAS] if data.situations(text_edition) else questionnaires
        if not datasets and not questionnaires:
            raise InputError(
                "The home has no data to ask about. Add some with `emobench data add`, or try --edition starter."
            )
        _require(datasets, data.datasets(clip_edition), EMOBENCH_M, clip_edition)
        _require(
            questionnaires,
            [q for q in questionnaires if data.questionnaire(text_edition, q)],
            EMOTIONBENCH,
            text_edition,
        )
        from_file = self._from_file(data, text_edition)
        situations = (
            self._situations(from_file or data.situations(text_edition), text_edition)
            if questionnaires
            else ()
        )
        return [
            *(Subject(name, clip_edition) for name in dict.fromkeys(datasets)),
            *(Subject(name, text_edition, situations, from_file) for name in dict.fromkeys(questionnaires)),
        ]

    def _from_file(self, data: Data, edition: str) -> tuple[Situation, ...]:
        source = self.selection.situation_source
        situations = tuple(read_situations(Path(source))) if source else ()
        own = {(situation.factor_id, situation.text) for situation in data.situations(edition)}
        if edition == OFFICIAL and any((s.factor_id, s.text) not in own for s in situations):
            raise InputError(
                f"{source} has situations that the official edition lacks, and they would enter its figures."
                " Give --edition custom, here and for the control."
            )
        return situations

    def _situations(self, situations: Sequence[Situation], edition: str) -> tuple[Situation, ...]:
        chosen = self.selection
        placebo = placebo_situations() if chosen.placebo else []
        if chosen.control and chosen.emotion is None:
            return tuple(placebo)
        if not situations and not placebo:
            raise _lacking("situations", EMOTIONBENCH, edition)
        if chosen.emotion is not None and chosen.emotion.upper() != "ALL":
            emotion = find_emotion(chosen.emotion, list(dict.fromkeys(s.emotion for s in situations)))
            situations = [situation for situation in situations if situation.emotion == emotion]
        return (*situations[: chosen.limit], *placebo[: chosen.limit])


def platform_of(home: Home, settings: Settings, spec: ModelSpec) -> type[LLMChat]:
    return platform_class(spec.platform, settings.platforms, home.root)


def _require(wanted: Sequence[str], present: Collection[str], benchmark: str, edition: str) -> None:
    if missing := [name for name in wanted if name not in present]:
        raise _lacking(", ".join(missing), benchmark, edition)


def _lacking(what: str, benchmark: str, edition: str) -> InputError:
    return InputError(
        f"The home's {edition} edition has no {what}. Add the data with `emobench data add {benchmark} PATH`,"
        " or name another --edition."
    )
