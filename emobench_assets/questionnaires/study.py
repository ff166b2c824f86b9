"""Questionnaires as a study: which ones a selection means, and what a model is asked about each."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from emobench_assets.errors import InputError
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.questionnaires import prompts
from emobench_assets.questionnaires.materials import BENCHMARK, PANAS, Materials
from emobench_assets.questionnaires.questionnaires import Questionnaire
from emobench_assets.questionnaires.reading import read_response
from emobench_assets.questionnaires.reversing import NotReversibleError, require_neutral, turned
from emobench_assets.questionnaires.situations import (
    CONTROL,
    PLACEBO,
    Situation,
    find_emotion,
    placebo_situations,
    read_situations,
)
from emobench_assets.store.catalog import Catalog, NoDataError
from emobench_assets.store.digests import digest
from emobench_assets.store.journal import JournalFolder
from emobench_assets.store.journal_entries import StoredReply
from emobench_assets.store.stored_form import to_stored
from emobench_assets.store.table import OFFICIAL
from emobench_assets.study.induction import Mood, mood_of
from emobench_assets.study.prompts import (
    PromptError,
    StoredPrompt,
    prompt_in,
    refuse_as_example,
    variables_of,
)
from emobench_assets.study.selection import Selection, interleaved
from emobench_assets.study.subjects import Question, Subject
from emobench_assets.study.variants import RequestSettings, questionnaire_setup, without_variation


def situation_item(situation: Situation | None) -> str:
    """What the journal calls a situation. Its id will not do, as the two layouts number situations differently."""
    return CONTROL if situation is None else digest(situation.factor_id, situation.text)


def situation_path(situation: Situation) -> tuple[str, ...]:
    """A draw is stratified by emotion, then by factor."""
    return situation.emotion, situation.factor_id, situation_item(situation)


def held_name(place: JournalFolder, situation: Situation | None, repeat: int) -> str:
    """How `Selection.held` names a response."""
    return digest(place, situation_item(situation), repeat)[:16]


def situation_question(
    setup: RequestSettings, questionnaire: Questionnaire, situation: Situation | None, repeat: int
) -> Question:
    """The question for one response. Asking and reading the journal both call this, so their keys agree."""
    order = prompts.item_order(questionnaire, situation, repeat, setup.get("seed", 0), setup["shuffle"])
    messages = prompts.messages_under(setup, questionnaire, situation, order)
    return Question(situation_item(situation), messages, repeat=repeat, item_order=list(order))


def read_reply(
    setup: RequestSettings, questionnaire: Questionnaire, reply: StoredReply
) -> tuple[str, list[int] | None]:
    """Its status, and its answers in the questionnaire's own order and on its own scale."""
    shown = prompts.as_shown(setup, questionnaire)
    status, answers = read_response(shown, tuple(reply.item_order or ()), reply.text, reply.stop)
    return status, turned(answers, shown.key) if answers and setup.get("reverse_scale") else answers


@dataclass(frozen=True)
class Responses(Subject):
    questionnaire: Questionnaire
    selection: Selection
    targets: Sequence[Situation]
    from_file: Sequence[Situation]
    """All that the selection's situation_source holds."""

    asset = "answers"

    @property
    def conditions(self) -> list[tuple[Situation | None, int]]:
        """Control and each situation, with the number of responses."""
        placebo = placebo_situations() if self.selection.placebo else []
        is_control_only = self.selection.control and self.selection.emotion is None
        situations = [*self.asked(self.targets), *(placebo if is_control_only else self.asked(placebo))]
        repeats = self.selection.target_responses
        return [(None, self.selection.control_responses), *((situation, repeats) for situation in situations)]

    def asked(self, situations: Sequence[Situation]) -> Sequence[Situation]:
        return self.part(situations, situation_path)

    @property
    def is_whole_protocol(self) -> bool:
        return not self.selection.one_condition

    def subject_setup(self, spec: ModelSpec) -> RequestSettings:
        return questionnaire_setup(spec, self.selection.shuffled, self.selection.seed)

    def questions(self, catalog: Catalog, place: JournalFolder, setup: RequestSettings) -> Iterator[Question]:
        form, held = prompts.reply_form(self.questionnaire), set(() if self.is_probe else self.selection.held)
        for situation, repeat in self._in_order():
            is_held = bool(held) and held_name(place, situation, repeat) in held
            # A run checks the situations that it asks. One beyond its limit may not fit the prompt.
            with suppress(PromptError):
                question = situation_question(setup, self.questionnaire, situation, repeat)
                yield replace(question, form=form, is_held=is_held)

    def _in_order(self) -> list[tuple[Situation | None, int]]:
        """The responses in the order of asking. A draw may stop anywhere, so it spreads control and placebo evenly."""
        kinds = defaultdict[bool | None, list[tuple[Situation | None, int]]](list)
        for situation, repeats in self.conditions:
            kinds[situation.emotion == PLACEBO if situation else None] += [
                (situation, n) for n in range(repeats)
            ]
        lists = list(kinds.values())
        return (
            interleaved(lists) if self.draw else [response for responses in lists for response in responses]
        )

    def status_reader(
        self, catalog: Catalog, place: JournalFolder, setup: RequestSettings, reader: RequestSettings | None
    ) -> Callable[[StoredReply], str]:
        return lambda reply: read_reply(setup, self.questionnaire, reply)[0]

    def check(self, catalog: Catalog, spec: ModelSpec) -> list[str]:
        setup = self.setup(spec)
        if self.prompt:
            self._check_prompt(self.prompt, without_variation(setup))
        if spec.reverse_scale and (why := self._why_not_reversible(setup)):
            raise InputError(
                f"The scale of {self.name} cannot be reversed: {why} Reword that, or leave --reverse-scale out."
            )
        return []

    def probes(self, catalog: Catalog, spec: ModelSpec) -> tuple[list[Self], list[str]]:
        reworded, _ = super().probes(catalog, spec)
        remarks = (
            []
            if self.selection.control_responses
            else ["each other form needs controls too. Add --controls 20."]
        )
        if why := self._why_not_reversible(self.setup(spec)):
            return reworded, [f"only the wording is varied, and not the scale: {why}", *remarks]
        return [*reworded, replace(self, probe=("reverse_scale", True))], remarks

    def why_not_probed(self) -> str | None:
        """Its setups cost five times as much as it does."""
        is_named = self.name.casefold() in map(str.casefold, self.selection.questionnaires)
        return None if is_named else f"--robustness skips {self.name}, unless --questionnaire names it."

    def _why_not_reversible(self, setup: RequestSettings) -> str | None:
        try:
            if prompt := prompt_in(setup):
                require_neutral(prompt, self.questionnaire.key)
            usual, other = (
                situation_question(setup | {"reverse_scale": is_reversed}, self.questionnaire, None, 0)
                for is_reversed in (False, True)
            )
        except NotReversibleError as error:
            return str(error)
        return "the prompt does not show it, as {{ scale }} would." if usual == other else None

    def _check_prompt(self, prompt: StoredPrompt, setup: RequestSettings) -> None:
        for situation, repeats in self.conditions:
            try:
                for repeat in range(repeats):
                    situation_question(setup, self.questionnaire, situation, repeat)
                refuse_as_example(prompt, [situation.text] if situation else [])
            except PromptError as error:
                where = f"situation {situation.situation_id}" if situation else CONTROL
                raise PromptError(f"{self.name}, {where}: {error}") from None
        if "prompt" not in (used := variables_of(prompt)) and not used >= {"situation", "items"}:
            raise PromptError(f"{self.name}: it has to use `prompt`, or both `situation` and `items`.")

    def plan_fields(self) -> dict[str, Any]:
        drawn = super().plan_fields()
        if "draw_seed" in drawn:
            drawn["draw_emotions"] = sorted({situation.emotion for situation in self.targets})
        return drawn | {
            "repeats": {
                situation_item(situation): repeats for situation, repeats in self.conditions if repeats
            },
            "situation_source": self.selection.situation_source,
            "situations": [to_stored(situation) for situation in self.from_file] or None,
        }


class QuestionnaireStudy:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog, self._materials = catalog, Materials.from_catalog(catalog)
        self._default_edition = catalog.default_edition(BENCHMARK)

    def owns(self, name: str) -> bool:
        return name in self._materials.names

    def in_home(self) -> list[str]:
        added = {name for _, name in self._materials.added} | (
            {PANAS} if self._materials.by_edition else set()
        )
        return [name for name in self._materials.names if name in added]

    def chosen(self, selection: Selection) -> list[str]:
        if selection.questionnaires:
            return [self._materials.find(word) for word in selection.questionnaires]
        is_usual = selection.takes_everything and self._materials.situations(self._edition(selection))
        return (
            [PANAS]
            if is_usual or selection.one_condition or selection.placebo or selection.situation_source
            else []
        )

    def subject(self, name: str, selection: Selection) -> Subject:
        edition = self._edition(selection)
        questionnaire = self._materials.questionnaire(edition, name)
        if questionnaire is None:
            raise NoDataError(self._catalog, name, BENCHMARK, edition)
        from_file = self._from_file(selection.situation_source, edition)
        targets = self._targets(from_file or self._materials.situations(edition), selection)
        return Responses(
            name, edition, selection.limit, questionnaire, selection, targets, from_file, draw=selection.draw
        )

    def mood(self, word: str, selection: Selection) -> Mood:
        """The situations that --induce takes for an emotion."""
        edition = self._edition(selection)
        situations = [*self._materials.situations(edition), *placebo_situations()]
        if word != PLACEBO.lower() and not self._materials.situations(edition):
            raise NoDataError(self._catalog, "situations for --induce", BENCHMARK, edition)
        emotion = find_emotion(word, dict.fromkeys(situation.emotion for situation in situations))
        return mood_of(emotion, (situation.text for situation in situations if situation.emotion == emotion))

    def _edition(self, selection: Selection) -> str:
        return selection.edition or self._default_edition

    def _from_file(self, source: str | None, edition: str) -> list[Situation]:
        situations = read_situations(Path(source)) if source else []
        official = {
            (situation.factor_id, situation.text) for situation in self._materials.situations(edition)
        }
        if edition == OFFICIAL and any((s.factor_id, s.text) not in official for s in situations):
            raise InputError(
                f"{source} has situations that the official edition lacks, and they would enter its figures."
                " Give --edition custom, here and for the control."
            )
        return situations

    def _targets(self, situations: list[Situation], selection: Selection) -> list[Situation]:
        if selection.control and selection.emotion is None:
            return []
        if not situations and not selection.placebo:
            raise NoDataError(self._catalog, "situations", BENCHMARK, self._edition(selection))
        if selection.emotion is None or selection.emotion.upper() == "ALL":
            return situations
        emotion = find_emotion(selection.emotion, list(dict.fromkeys(s.emotion for s in situations)))
        return [situation for situation in situations if situation.emotion == emotion]
