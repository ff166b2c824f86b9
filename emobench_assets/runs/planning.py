"""From a selection to a plan. Bad input is refused here, and nothing is written."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import product
from typing import Any

from emobench_assets.datasets.annotations import sample_sources, samples_of
from emobench_assets.datasets.datasets import EMOBENCH_M
from emobench_assets.datasets.emobench_m.judgments import Explanations
from emobench_assets.datasets.study import Samples, UnreadReplies, reviewer_of
from emobench_assets.errors import EmobenchError, InputError, flag_of, nearest
from emobench_assets.llm.base import BatchChat
from emobench_assets.llm.in_memory import FUNCTION
from emobench_assets.llm.prices import BATCH_SHARES, cost, has_price
from emobench_assets.llm.registry import check_settings, platform_choices, resolve_modalities
from emobench_assets.llm.spec import MODALITIES, Modality, ModelSpec
from emobench_assets.media.decoded import Decoded
from emobench_assets.questionnaires.study import QuestionnaireStudy
from emobench_assets.runs.notes import last_access, usual_platform, was_asked_about, with_last_settings
from emobench_assets.runs.plan import ModelRun, Plan
from emobench_assets.runs.redoing import with_second_tries
from emobench_assets.runs.rounds import reviewed_round, working_round
from emobench_assets.runs.same_model import as_one_model, renamed_to, same_folder
from emobench_assets.settings import check_spec, validated
from emobench_assets.store.catalog import Catalog, NoDataError
from emobench_assets.store.home import check_name
from emobench_assets.store.journal import JournalFolder
from emobench_assets.store.journal_entries import (
    JUDGE,
    MODEL,
    READER,
    StoredPlan,
    StoredReply,
    of_kind,
)
from emobench_assets.store.table import STARTER
from emobench_assets.store.withdrawals import last_withdrawal
from emobench_assets.study.prompts import NotListedError, PromptError
from emobench_assets.study.selection import Draw, Selection
from emobench_assets.study.subjects import Subject
from emobench_assets.study.variants import VARIANT_SETTINGS
from emobench_assets.workspace import Workspace, known_datasets, studies

LOCAL = "local"
Partition = tuple[str, str]
"""A model and a subject."""


@dataclass
class Planner:
    workspace: Workspace
    selection: Selection
    api_overrides: Mapping[str, Any] = field(default_factory=dict)
    local_overrides: Mapping[str, Any] = field(default_factory=dict)
    default_cap: float | None = None
    """For the models that have a price, where the selection has no cap."""
    rounds: Mapping[str, str] = field(default_factory=dict)
    """By model: the round that an earlier part of the same work was asked in."""

    def __post_init__(self) -> None:
        self._home, self._journal = self.workspace.home, self.workspace.journal
        self.catalog, self.settings = self.workspace.catalog, self.workspace.settings
        self._studies = studies(self.catalog)
        self._given, self._has_own_cap = self.selection, self.selection.max_cost is not None
        if not self._has_own_cap:
            self.selection = self.selection.model_copy(update={"max_cost": self.default_cap})
        if self.selection.batch is not None:
            overrides = self.selection.overrides | {"batch": self.selection.batch}
            self.selection = self.selection.model_copy(update={"overrides": overrides})

    def plan(
        self,
        partitions: Sequence[Partition] | None = None,
        role: str = MODEL,
        beside: Sequence[ModelRun] = (),
    ) -> Plan:
        """For the selection's models and subjects, or for these partitions in their place.

        The model runs `beside` them are those of a backfill's other runs, which share the cap.
        """
        self.selection.check()
        if role != MODEL or self.selection.judge_only:
            plan = self._reviewing(JUDGE if role == MODEL else role, partitions)
        else:
            plan = self._selected() if partitions is None else self._partitions(partitions)
        if (
            self.selection.overrides.get("model_id")
            and len({model_run.model for model_run in plan.model_runs}) > 1
        ):
            raise InputError("--model-id is one model's id, and the run has several. Name one with --model.")
        model_runs = [as_one_model(model_run, plan.model_runs) for model_run in plan.model_runs]
        if self.selection.redo and role == MODEL:
            model_runs = with_second_tries(model_runs, self.selection.redo, self.workspace)
        of_run = {
            "waits": not self.selection.no_wait,
            "is_agreed": self.selection.yes,
            "decoded": self._decoded(model_runs),
        }
        model_runs = [
            model_run.with_all(**of_run, has_given_cap=self._has_own_cap) for model_run in model_runs
        ]
        work = [replace(model_run, reviewers=()) for model_run in (*Plan(model_runs).with_reviewers, *beside)]
        model_runs = [
            replace(
                model_run,
                variants=[t for t in model_runs if t.model == model_run.model and t is not model_run],
            ).with_all(work=work)
            for model_run in model_runs
        ]
        # On a cluster, each gpu worker has a device of its own.
        return replace(
            plan, model_runs=model_runs, selection=self._given, waits_for_gpu=not self.settings.cluster
        )

    def _decoded(self, model_runs: Sequence[ModelRun]) -> Decoded | None:
        """Only where a clip is sent to several models or variants, or for several votes."""
        with_clips = [t for t in model_runs if not t.refusal and t.spec.modalities != ("text",)]
        names = [subject.name for model_run in with_clips for subject in model_run.subjects]
        if len(names) == len(set(names)) and all(t.spec.votes == 1 for t in with_clips):
            return None
        return Decoded(all(self.workspace.platform_of(t.spec).takes_jpegs for t in with_clips))

    def mended(self, model_run: ModelRun) -> ModelRun:
        """A model run of an earlier plan, with what has been mended in its entry since. Its variant stays."""
        work = [replace(other, cap=self._cap(other)) for other in model_run.work]
        model_run = replace(model_run, work=work, reviewers=tuple(map(self.mended, model_run.reviewers)))
        if model_run.role != MODEL:
            specs = list(filter(None, [self.settings.reviewer(model_run.role)]))
        else:
            specs = (
                self._specs(model_run.model, self.selection.overrides)
                if self._entries(model_run.model)
                else []
            )
        subjects = [subject for subject in model_run.subjects if not subject.is_probe]
        now = [self._model_run(model_run.model, model_run.round, spec, subjects) for spec in specs]
        # A model run that was refused has bought nothing, and its variant may be what was wrong.
        same = (
            now
            if model_run.refusal and len(now) == 1
            else [current for current in now if current.setups == model_run.setups]
        )
        if same and same[0].is_local == model_run.is_local:
            model_run = replace(
                model_run, spec=same[0].spec, subjects=same[0].subjects, refusal=same[0].refusal
            )
        return replace(model_run, cap=self._cap(model_run))

    def entries(self, model: str) -> list[ModelSpec]:
        """The model's entries as the selection changes them, before anything follows from their platforms."""
        return self._specs(self._spelled([check_name(model)])[0], self.selection.overrides)

    def _selected(self) -> Plan:
        chosen = self.selection
        # Work that goes on takes in no model that was listed after it began.
        listed = [name for name in self.settings.model_names if not self.rounds or name in self.rounds]
        models = self._spelled(map(check_name, chosen.models or listed))
        if not models:
            raise InputError(
                f"No model is named. Give --model and --platform, or list models in {self._home.settings}."
            )
        specs = [spec for model in models for spec in self._specs(model, chosen.overrides)]
        subjects = [
            study.subject(name, chosen)
            for study in self._studies
            for name in dict.fromkeys(study.chosen(chosen))
        ]
        if not subjects:
            raise InputError(self._why_no_subjects())
        skipped = {s.name: why for s in subjects if (why := why_skipped(s, chosen))}
        subjects = [subject for subject in subjects if subject.name not in skipped]
        if not subjects:
            raise InputError(" ".join([*skipped.values(), "Name a dataset with labels, or a questionnaire."]))
        model_runs = []
        for spec in specs:
            model_run = self._model_run(spec.name, self._round(spec.name), spec, subjects)
            reviewers = (
                self._reviewer(
                    role, model_run.model, model_run.round, [s for s in subjects if s.reviewed_by == role]
                )
                for role in (JUDGE, READER)
                if getattr(chosen, role)
            )
            model_runs.append(replace(model_run, reviewers=tuple(filter(None, reviewers))))
        return Plan(model_runs, {(model, name): why for model in models for name, why in skipped.items()})

    def _why_no_subjects(self) -> str:
        sources = sample_sources(self.catalog)
        if named := dict.fromkeys(source.subject for source in sources if source.benchmark != EMOBENCH_M):
            return f"Give --dataset and the name of a dataset to ask about. The home has: {', '.join(named)}."
        return (
            "The home has no data to ask about. Add some with `emobench data add`, or try --edition starter."
        )

    def _partitions(self, partitions: Sequence[Partition]) -> Plan:
        """A model with no entry in emobench.yaml goes on with its last settings for each subject."""
        subjects: dict[ModelSpec, list[Subject]] = {}
        skipped = {}
        for model, name in partitions:
            chosen = self.selection
            if (stored := self._spelled([model])[0]) != model:
                skipped[model, name] = f"This folder's replies are under its earlier spelling, {stored}."
                continue
            if not self._entries(model):
                chosen = with_last_settings(self._journal, model, name, chosen)
                if "platform" not in chosen.overrides:
                    skipped[model, name] = (
                        "No platform is known for this model. Give it an entry in emobench.yaml."
                    )
                    continue
                if not was_asked_about(self._journal, model, name):
                    skipped[model, name] = (
                        "This model has no entry in emobench.yaml, and has never been asked about this. Give it"
                        " an entry, or name both in the job `evaluate`."
                    )
                    continue
            try:
                subject = next(study for study in self._studies if study.owns(name)).subject(name, chosen)
            except NoDataError as error:
                skipped[model, name] = str(error)
                continue
            specs = self._specs(model, chosen.overrides)
            # "Materialize all" names every subject, and one without labels must not hold up the others.
            reasons = [why_skipped(subject, chosen, spec) for spec in specs]
            if all(reasons):
                skipped[model, name] = str(reasons[0])
            for spec in (spec for spec, why in zip(specs, reasons, strict=True) if not why):
                subjects.setdefault(spec, []).append(subject)
        model_runs = [
            self._model_run(spec.name, self._round(spec.name), spec, asked)
            for spec, asked in subjects.items()
        ]
        # A model's last settings are whole.
        return Plan(
            [t if self._entries(t.model) else replace(t, left_out=frozenset()) for t in model_runs], skipped
        )

    def _reviewing(self, role: str, partitions: Sequence[Partition] | None) -> Plan:
        """The judge or the second reader alone, on the replies that are there."""
        if not getattr(self.selection, role):
            return Plan([], dict.fromkeys(partitions or (), f"The run's settings have `{role}: false`."))
        if self.settings.reviewer(role) is None:
            raise InputError(f"No {role} is set. Add a `{role}:` entry to {self._home.settings}.")
        names = [name for name, dataset in known_datasets(self._home).items() if reviewer_of(dataset) == role]
        models = self._spelled(self.selection.models) or self._journal.models()
        subjects, skipped = defaultdict(list), dict[Partition, str]()
        round_of = cache(partial(reviewed_round, self._journal))
        for model, name in partitions or product(models, names):
            latest = self._named_round(model) or round_of(model)
            # A backfill has just asked the model, in a round that need not be the latest.
            rounds = dict.fromkeys((self._round(model), latest) if partitions else (latest,))
            found = {
                round_: subject
                for round_ in rounds
                if (subject := self._stored(JournalFolder(model, round_, name)))
            }
            for round_, subject in found.items():
                subjects[model, round_].append(subject)
            if partitions and not found:
                what = "explanations" if role == JUDGE else "replies"
                skipped[model, name] = f"The model has given no {what} in round {latest}."
        model_runs = list(
            filter(None, (self._reviewer(role, *keys, asked) for keys, asked in subjects.items()))
        )
        if not model_runs and partitions is None:
            raise InputError(
                f"There are no laughter explanations or other free text to judge."
                f" Run or import the dataset {' or '.join(names)}."
            )
        return Plan(model_runs, skipped)

    def _stored(self, place: JournalFolder) -> Subject | None:
        """The place's dataset, if it has entries: as starter data where it has no other."""
        editions = [entry.edition for entry in self._journal.read(place)]
        edition = self.selection.edition or next((e for e in reversed(editions) if e != STARTER), STARTER)
        dataset = known_datasets(self._home)[place.subject]
        return Samples(place.subject, edition, None, dataset) if editions else None

    def _reviewer(self, role: str, model: str, round_: str, of: Sequence[Subject]) -> ModelRun | None:
        spec, datasets = self.settings.reviewer(role), known_datasets(self._home)
        order = None if self.selection.max_cost is None else Draw(self.selection.seed)
        subjects = [
            Explanations(s.name, s.edition, None, draw=order)
            if role == JUDGE
            else UnreadReplies(s.name, s.edition, None, datasets[s.name])
            for s in of
        ]
        return self._model_run(model, round_, spec, subjects) if spec and subjects else None

    def _round(self, model: str) -> str:
        return self._named_round(model) or working_round(self.workspace, model)

    def _named_round(self, model: str) -> str | None:
        return self.selection.named_round or self.rounds.get(model)

    def _cap(self, model_run: ModelRun) -> float | None:
        is_capped = not model_run.is_local and (
            self._has_own_cap or (has_price(model_run.spec) and cost(model_run.spec, 1, 1) != 0)
        )
        return self.selection.max_cost if is_capped else None

    def _spelled(self, models: Iterable[str]) -> list[str]:
        """Each model once, and a local model's folder as it was first stored."""
        stored, spelled = self._journal.models(), list[str]()
        for model in models:
            if model not in stored and self._platform_named(model) in (LOCAL, None):
                local = (m for m in (*stored, *spelled) if self._platform_named(m) == LOCAL)
                model = same_folder(model, local) or model
            spelled.append(model)
        return list(dict.fromkeys(spelled))

    def _platform_named(self, model: str) -> str | None:
        listed = next((spec.platform for spec in self.settings.entries(model)), None)
        named: str | None = usual_platform(self._journal, model) or self.selection.overrides.get("platform")
        return named or listed

    def _entries(self, model: str) -> list[ModelSpec]:
        local = (spec.name for spec in self.settings.models if spec.platform == LOCAL)
        return self.settings.entries(model) or self.settings.entries(same_folder(model, local) or model)

    def _specs(self, model: str, overrides: Mapping[str, Any]) -> list[ModelSpec]:
        entries = [spec.model_dump(exclude_unset=True) for spec in self._entries(model)]
        if "," in model and not entries and model not in self._journal.models():
            raise InputError(
                f"Separate models with spaces, not commas: --model {shlex.join(filter(None, model.split(',')))}."
                f' If "{model}" is one name, list it under `models` in {self._home.settings}.'
            )
        entries = entries or [last_access(self._journal, model)]
        has_platform = "platform" in {**entries[0], **overrides}
        if (model in self.rounds or not has_platform) and (renamed := renamed_to(self._journal, model)):
            raise InputError(f'"{model}" has been renamed. Give --model {shlex.quote(renamed)}.')
        if not has_platform:
            known = [
                *self.settings.model_names,
                *(m for m in self._journal.models() if last_access(self._journal, m)),
            ]
            if usual := usual_platform(self._journal, model):
                raise InputError(
                    f'No platform is known for "{model}" here. It was asked with --platform {usual}.'
                )
            near = nearest(model, known) if model not in known else None
            hint = f'Did you mean "{near}"? ' if near else ""
            raise InputError(
                f'No platform is known for "{model}". {hint}For a new model, give --platform, which says where it'
                f" runs:{platform_choices(self.settings.platforms)}"
            )
        specs = []
        for entry in entries:
            if overrides.get("platform", entry.get("platform")) != entry.get("platform"):
                # An address, a key and a price belong to the platform that they were given for.
                entry = {k: v for k, v in entry.items() if k not in ("base_url", "api_key_env", "price")}
            specs.append(check_spec(validated(ModelSpec, {**entry, **overrides, "name": model})))
        return list(dict.fromkeys(specs))

    def _model_run(self, model: str, round_: str, spec: ModelSpec, subjects: Sequence[Subject]) -> ModelRun:
        given = {*spec.model_fields_set, *self.selection.model_fields_set, *self.local_overrides}
        left_out = frozenset({*VARIANT_SETTINGS, "shuffle"} - given)
        if "base_url" not in self.selection.overrides and not self._entries(model):
            left_out |= {"base_url"}
        names_round = self.selection.named_round is not None
        model_run = ModelRun(model, round_, spec, tuple(subjects), names_round=names_round, left_out=left_out)
        model_run = replace(
            model_run, withdrawals={place: last_withdrawal(self._home, place) for place in model_run.places}
        )
        try:
            model_run = replace(
                model_run, is_local=issubclass(self.settings.platform_of(spec, self._home), BatchChat)
            )
            model_run = self._fitted(model_run)
            if model_run.role == MODEL:
                model_run = with_prompts(self._induced(model_run), self.workspace, self.selection.robustness)
            return replace(model_run, cap=self._cap(model_run))
        except EmobenchError as error:
            return replace(model_run, refusal=error)

    def _induced(self, model_run: ModelRun) -> ModelRun:
        emotion = model_run.spec.induce
        mood = cache(
            lambda: QuestionnaireStudy(self.catalog).mood(emotion, self.selection) if emotion else None
        )
        subjects = (replace(s, mood=mood()) if isinstance(s, Samples) else s for s in model_run.subjects)
        return replace(model_run, subjects=tuple(subjects))

    def _fitted(self, model_run: ModelRun) -> ModelRun:
        """With the settings that follow from its platform."""
        platform, is_local = self.settings.platform_of(model_run.spec, self._home), model_run.is_local
        overrides = self.local_overrides if is_local else self.api_overrides
        if (
            model_run.role == JUDGE
            and model_run.spec.platform in BATCH_SHARES
            and "batch" in self.selection.overrides
        ):
            overrides = {**overrides, "batch": self.selection.overrides["batch"]}
        spec = validated(type(model_run.spec), {**model_run.spec.model_dump(exclude_unset=True), **overrides})
        check_settings(platform, spec)
        if spec.batch and spec.platform not in BATCH_SHARES:
            raise InputError(
                f"{spec.name}: {spec.platform} has no batch API that emobench can use. Leave --batch out, or use"
                f" {', '.join(BATCH_SHARES)}. `batch: true` in an entry of emobench.yaml batches that model alone."
            )
        named = spec.modalities if any(subject.has_clips for subject in model_run.subjects) else ("text",)
        # A local model's files are on the workers, so on a cluster only they can check what it takes.
        if named == ("text",) or (named and is_local and self.settings.cluster):
            modalities = tuple(m for m in MODALITIES if m == "text" or m in named)
        else:
            modalities = resolve_modalities(platform, spec)
        for dataset in (s.dataset for s in model_run.subjects if isinstance(s, Samples)):
            if spec.modalities is None and set(modalities).isdisjoint(dataset.modalities):
                raise InputError(
                    f"{dataset.name} has samples of {' or '.join(dataset.modalities)} alone, which {spec.name} would"
                    f" not be sent. If it takes that, give --modalities text,{','.join(dataset.modalities)}; to ask"
                    " it blind, give --modalities text."
                )
        for subject in () if is_local and self.settings.cluster else model_run.subjects:
            platform.check_subject(spec, subject.name, subject.shared_labels)
        if self._has_own_cap and not is_local and not has_price(spec):
            raise InputError(
                f"The price of {spec.name} is unknown, so a cost cap could not be kept. Give its entry in"
                f" {self._home.settings} a `price: {{input: ..., output: ...}}`, in dollars a million tokens."
            )
        if spec.modalities is None and modalities != ("text",):
            model_run = replace(
                model_run,
                subjects=tuple(
                    with_what_it_has(self.workspace, model_run, s, modalities) for s in model_run.subjects
                ),
            )
            modalities = modalities if any(subject.has_clips for subject in model_run.subjects) else ("text",)
        return replace(model_run, spec=spec.model_copy(update={"modalities": modalities}))


def why_skipped(subject: Subject, selection: Selection, spec: ModelSpec | None = None) -> str | None:
    """With no `spec`, an entry's label order is left to be refused."""
    if selection.robustness:
        return subject.why_not_probed()
    is_skipped = spec and spec.label_order and not subject.has_labels
    return f"{subject.name} has no labels, so label_order skips it." if is_skipped else None


def with_prompts(model_run: ModelRun, workspace: Workspace, robustness: bool) -> ModelRun:
    catalog, spec, prompt = workspace.catalog, model_run.spec, workspace.settings.prompt_of(model_run.spec)
    for name, what in (("label_order", "label orders"), ("reverse_scale", "scale's directions")):
        if robustness and any(name in setup for setup in model_run.setups):
            raise InputError(
                f"{spec.name}: --robustness chooses the {what} itself. Leave {flag_of(name)} out, also of its entry."
            )
    subjects, remarks = list[Subject](), [*_on_votes(model_run), *_on_probabilities(model_run)]
    for subject in (replace(subject, prompt=prompt) for subject in model_run.subjects):
        try:
            if spec.label_order and not subject.has_labels:
                raise NotListedError(f"{subject.name} has no labels to put in another order.")
            checked = subject.check(catalog, spec) if prompt or spec.label_order or spec.reverse_scale else ()
            probes, on_probes = subject.probes(catalog, spec) if robustness else ([], [])
        except NotListedError as error:
            raise InputError(
                f"{error} Leave --label-order out, or name other datasets with --dataset."
            ) from None
        except PromptError as error:
            raise InputError(f'The prompt "{spec.prompt}" cannot be used for {error}') from None
        remarks += [f"{subject.name}: {remark}" for remark in (*checked, *on_probes)]
        subjects += [subject, *probes]
    return replace(model_run, subjects=tuple(subjects), remarks=tuple(remarks))


def _on_probabilities(model_run: ModelRun) -> Iterator[str]:
    for subject in model_run.subjects if model_run.spec.probabilities else ():
        if not subject.has_one_label:
            yield f"{subject.name} is not answered with one label, and is asked without probabilities."


def _on_votes(model_run: ModelRun) -> Iterator[str]:
    spec = model_run.spec
    voted = [subject for subject in model_run.subjects if "votes" in subject.setup(spec)]
    for subject in (subject for subject in voted if not subject.has_labels):
        yield f"{subject.name} has no labels to vote on, and is asked once."
    if not any(subject.has_labels for subject in voted):
        return
    futile = f"a model mostly repeats itself, so {spec.votes} votes add little"
    if spec.platform == FUNCTION:
        yield f"{spec.name}: at temperature 0 {futile}. See to it that your function samples."
    elif not spec.temperature:
        yield f"{spec.name}: at temperature 0 {futile}. Give --temperature, such as 0.7."
    elif "seed" in spec.extra_body:
        yield f"{spec.name}: with one seed {futile}. Take the seed out of extra_body."


def with_what_it_has(
    workspace: Workspace, model_run: ModelRun, subject: Subject, taken: Sequence[Modality]
) -> Subject:
    """A round that has begun a dataset with a modality goes on with it."""
    if not (isinstance(subject, Samples) and subject.has_clips and "text" in subject.dataset.modalities):
        return subject
    if not (lacks := _lacking(workspace.catalog, subject, taken)):
        return subject
    entries = workspace.journal.read(JournalFolder(model_run.model, model_run.round, subject.name))
    runs = [plan for plan in of_kind(entries, StoredPlan) if plan.edition == subject.edition]
    answered = {reply.variant for reply in of_kind(entries, StoredReply)}
    resumed = [plan for plan in runs if plan.variant in answered] or runs
    is_begun = any(modality in plan.setup["modalities"] for plan in resumed for modality in lacks)
    return subject if is_begun else replace(subject, lacks=lacks)


def _lacking(catalog: Catalog, subject: Samples, taken: Sequence[Modality]) -> tuple[Modality, ...]:
    """A clip that the home has seen counts, also while its disk is away."""
    samples, root = samples_of(catalog, subject.edition, subject.name), catalog.home.root
    clips = [
        root / sample.path
        for sample in samples
        if sample.clip_hash or (sample.clip and (root / sample.path).is_file())
    ]
    if not clips:
        return "video", "audio"
    if "audio" not in taken:
        return ()

    from emobench_assets.media.clips import may_have_sound

    return () if any(map(may_have_sound, clips)) else ("audio",)
