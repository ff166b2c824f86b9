"""From a selection to a plan. Bad input is refused here, and nothing is written."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from emobench_assets.emobench_m.judgments import Explanations
from emobench_assets.errors import EmobenchError, InputError, suggest
from emobench_assets.llm.base import BatchChat
from emobench_assets.llm.prices import has_price
from emobench_assets.llm.registry import resolve_modalities
from emobench_assets.llm.spec import MODALITIES, ModelSpec
from emobench_assets.runs.last_settings import last_access, with_last_settings
from emobench_assets.runs.studies import known_datasets, studies
from emobench_assets.runs.tasks import Cap, Plan, Task
from emobench_assets.samples.annotations import BENCHMARK
from emobench_assets.settings import Settings, check_spec, validated
from emobench_assets.store.catalog import Catalog, NoDataError
from emobench_assets.store.journal import Journal
from emobench_assets.store.journal_entries import JUDGE
from emobench_assets.store.names import check_name
from emobench_assets.study.selection import Selection
from emobench_assets.study.subjects import Subject

Partition = tuple[str, str]
"""A model and a subject."""


@dataclass
class Planner:
    catalog: Catalog
    settings: Settings
    selection: Selection
    api_overrides: Mapping[str, Any] = field(default_factory=dict)
    local_overrides: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._home = self.catalog.home
        self._journal, self._studies = Journal(self._home), studies(self.catalog)

    def plan(self, partitions: Sequence[Partition] | None = None) -> Plan:
        """For the selection's models and subjects, or for these partitions in their place."""
        self.selection.check()
        if self.selection.judge_only:
            plan = self._judging(partitions)
        else:
            plan = self._selected() if partitions is None else self._partitions(partitions)
        if self.selection.max_cost is None:
            return plan
        rounds = tuple(dict.fromkeys((task.model, task.round) for task in plan.tasks))
        cap = Cap(self.selection.max_cost, rounds if self.selection.cap_is_for_round else None)
        tasks = [replace(t, cap=cap, judge=t.judge and replace(t.judge, cap=cap)) for t in plan.tasks]
        return replace(plan, tasks=tasks)

    def mended(self, task: Task) -> Task:
        """A task of an earlier plan, with what has been mended in its entry since. Its variant stays."""
        if task.role == JUDGE:
            specs = list(filter(None, [self.settings.judge]))
        else:
            specs = (
                self._specs(task.model, self.selection.overrides) if self.settings.entries(task.model) else []
            )
        now = [self._task(task.model, spec, task.subjects) for spec in specs]
        # A task that was refused has bought nothing, and its variant may be what was wrong.
        same = now if task.refusal and len(now) == 1 else [own for own in now if own.setups == task.setups]
        if same and same[0].is_local == task.is_local:
            return replace(task, spec=same[0].spec, refusal=same[0].refusal)
        return task

    def _selected(self) -> Plan:
        chosen = self.selection
        models = list(dict.fromkeys(chosen.models or self.settings.model_names))
        if not models:
            raise InputError(
                f"No model is named. Give --model and --platform, or list models in {self._home.settings}."
            )
        specs = [spec for model in models for spec in self._specs(check_name(model), chosen.overrides)]
        subjects = [
            study.subject(name, chosen)
            for study in self._studies
            for name in dict.fromkeys(study.chosen(chosen))
        ]
        if not subjects:
            raise InputError(
                "The home has no data to ask about. Add some with `emobench data add`, or try --edition starter."
            )
        judged = [subject.name for subject in subjects if subject.is_judged and chosen.judge]
        return Plan(
            [
                replace(self._task(spec.name, spec, subjects), judge=self._judge(spec.name, judged))
                for spec in specs
            ]
        )

    def _partitions(self, partitions: Sequence[Partition]) -> Plan:
        """A model with no entry in emobench.yaml goes on with its last settings for each subject."""
        subjects: dict[ModelSpec, list[Subject]] = {}
        skipped = {}
        for model, name in partitions:
            chosen = self.selection
            if not self.settings.entries(model):
                chosen = with_last_settings(self._journal, model, name, chosen)
                if "platform" not in chosen.overrides:
                    skipped[model, name] = (
                        "No platform is known for this model. Give it an entry in emobench.yaml."
                    )
                    continue
            try:
                subject = next(study for study in self._studies if study.owns(name)).subject(name, chosen)
            except NoDataError as error:
                skipped[model, name] = str(error)
                continue
            for spec in self._specs(model, chosen.overrides):
                subjects.setdefault(spec, []).append(subject)
        return Plan([self._task(spec.name, spec, own) for spec, own in subjects.items()], skipped)

    def _judging(self, partitions: Sequence[Partition] | None) -> Plan:
        if not self.selection.judge:
            return Plan([], dict.fromkeys(partitions or (), "The run's settings have `judge: false`."))
        if self.settings.judge is None:
            raise InputError(f"No judge is set. Add a `judge:` entry to {self._home.settings}.")
        free_text = [name for name, dataset in known_datasets(self._home).items() if dataset.is_free_text]
        wanted = partitions or [
            (m, n) for m in self.selection.models or self._journal.models() for n in free_text
        ]
        tasks, skipped = [], dict[Partition, str]()
        for model in dict.fromkeys(model for model, _ in wanted):
            round_ = self._round(model)
            asked = {place.subject for place in self._journal.places(model) if place.round == round_}
            names = [name for own, name in wanted if own == model]
            reason = f"The model has given no explanations in round {round_}."
            skipped |= {(model, name): reason for name in names if name not in asked}
            tasks.append(self._judge(model, [name for name in names if name in asked]))
        if not any(tasks) and partitions is None:
            raise InputError(
                f"There are no laughter explanations to judge. Run or import the dataset {' or '.join(free_text)}."
            )
        return Plan([task for task in tasks if task], skipped if partitions else {})

    def _judge(self, model: str, datasets: Sequence[str]) -> Task | None:
        if self.settings.judge is None or not datasets:
            return None
        edition = self.selection.edition or self.catalog.default_edition(BENCHMARK)
        return self._task(
            model, self.settings.judge, [Explanations(name, edition, None) for name in datasets]
        )

    def _round(self, model: str) -> str:
        return self.selection.round or self._journal.latest_round(model)

    def _specs(self, model: str, overrides: Mapping[str, Any]) -> list[ModelSpec]:
        entries = [spec.model_dump(exclude_unset=True) for spec in self.settings.entries(model)]
        entries = entries or [last_access(self._journal, model)]
        if "platform" not in {**entries[0], **overrides}:
            known = [
                *self.settings.model_names,
                *(m for m in self._journal.models() if last_access(self._journal, m)),
            ]
            hint = suggest(model, known) + " " if known and model not in known else ""
            raise InputError(
                f'No platform is known for "{model}". {hint}To ask a new model, give --platform.'
            )
        specs = []
        for entry in entries:
            if overrides.get("platform", entry.get("platform")) != entry.get("platform"):
                # An address, a key and a price belong to the platform that they were given for.
                entry = {k: v for k, v in entry.items() if k not in ("base_url", "api_key_env", "price")}
            specs.append(check_spec(validated(ModelSpec, {**entry, **overrides, "name": model})))
        return list(dict.fromkeys(specs))

    def _task(self, model: str, spec: ModelSpec, subjects: Sequence[Subject]) -> Task:
        task = Task(model, self._round(model), spec, tuple(subjects))
        try:
            task = replace(task, is_local=issubclass(self.settings.platform_of(spec, self._home), BatchChat))
            return self._fitted(task)
        except EmobenchError as error:
            return replace(task, refusal=error)

    def _fitted(self, task: Task) -> Task:
        """With the settings that follow from its platform."""
        platform, is_local = self.settings.platform_of(task.spec, self._home), task.is_local
        overrides = self.local_overrides if is_local else self.api_overrides
        spec = validated(ModelSpec, {**task.spec.model_dump(exclude_unset=True), **overrides})
        named = spec.modalities if any(subject.has_clips for subject in task.subjects) else ("text",)
        # A local model's files are on the workers, so on a cluster only they can check what it takes.
        if named == ("text",) or (named and is_local and self.settings.cluster):
            modalities = tuple(m for m in MODALITIES if m == "text" or m in named)
        else:
            modalities = resolve_modalities(platform, spec)
        if self.selection.max_cost is not None and not is_local and not has_price(spec):
            raise InputError(
                f"The price of {spec.name} is unknown, so a cost cap could not be kept. Give its entry in"
                f" {self._home.settings} a `price: {{input: ..., output: ...}}`, in dollars a million tokens."
            )
        return replace(task, spec=spec.model_copy(update={"modalities": modalities}))
