"""Where a home and the results that are offered to it disagree, so that no table could be true to both."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from emobench_assets.emotionbench.importing import current_imports
from emobench_assets.emotionbench.situations import text_key
from emobench_assets.files.text import quoted
from emobench_assets.runs.planning import LOCAL
from emobench_assets.runs.prompt_names import first_texts
from emobench_assets.runs.same_model import public_id
from emobench_assets.runs.usual_platform import usual_platform
from emobench_assets.sharing.keys import of_role
from emobench_assets.sharing.lines import new_lines
from emobench_assets.sharing.results import Results
from emobench_assets.store.journal import Journal, Place
from emobench_assets.store.journal_entries import (
    MODEL,
    Entry,
    Line,
    StoredImport,
    StoredPlan,
    StoredReply,
    of_kind,
)
from emobench_assets.study.variants import IMPORTED, is_same_setup

_Held = dict[Place, list[Entry]]


def disagreements(journal: Journal, results: Results) -> Iterator[str]:
    """Each names the place and a way out. The results have this home's keys already."""
    first = first_texts(journal)
    for name in (name for name, text in results.prompts.items() if first.get(name, text) != text):
        yield (
            f'The prompt "{name}" has another text there than here, and prompt={name} must be one prompt for every'
            " model. Merge into a new home (set EMOBENCH_HOME), or pack only the models that do not use it."
        )
    for model, facts in results.models.items():
        lines = {place: journal.lines(place) for place in journal.places(model)}
        ours = {place: [line.entry for line in own] for place, own in lines.items()}
        theirs = {place: results.entries(place) for place in results.lines if place.model == model}
        keep_both = f"To keep both, first run `emobench rename {shlex.quote(model)} NAME`."
        usual = usual_platform(journal, model)
        if usual and facts.platform and usual != facts.platform:
            yield (
                f"{model} was first asked on {facts.platform} there and on {usual} here, so one variant's name"
                f" stands for two platforms. {keep_both}"
            )
        rounds = journal.rounds(model)
        shared = [name for name in facts.rounds if name in rounds]
        if shared != [name for name in rounds if name in facts.rounds]:
            yield f"{model} has the rounds {', '.join(shared)} there, and in another order here. {keep_both}"
        for found in (*_other_models(ours, theirs), *_other_settings(ours, theirs)):
            yield f"{model}, {found}. {keep_both}"
        for place in (place for place in theirs if place in ours):
            for variant, found in (
                *_other_replies(ours[place], theirs[place]),
                *_other_imports(lines[place], results.lines[place]),
            ):
                flags = shlex.join(["--model", model, "--round", place.round, "--variant", variant])
                yield (
                    f"{model}, round {place.round}, {place.subject}: {found}. {keep_both} To give up this home's,"
                    f" run `emobench remove {flags}`."
                )


def _other_models(ours: _Held, theirs: _Held) -> Iterator[str]:
    for round_ in dict.fromkeys(place.round for place in theirs):
        for what, here, there in zip(
            ("id", "weights"), _who(ours, round_), _who(theirs, round_), strict=True
        ):
            if here and there and here.isdisjoint(there):
                yield f"round {round_} has the {what} {quoted(min(there))} there and {quoted(min(here))} here"


def _who(held: _Held, round_: str) -> tuple[set[str], set[str]]:
    """The round's ids, and the weights that it has loaded."""
    entries = [e for place, own in held.items() if place.round == round_ for e in of_role(own, MODEL)]
    local = {plan.variant for plan in of_kind(entries, StoredPlan) if plan.setup["platform"] == LOCAL}
    replies = of_kind(entries, StoredReply)
    return (
        {public_id(reply.model_id or reply.called_model) for reply in replies},
        {reply.model_version for reply in replies if reply.model_version and reply.variant in local},
    )


def _other_settings(ours: _Held, theirs: _Held) -> Iterator[str]:
    here, there = (
        {
            (place.subject, p.role, p.variant): p.setup
            for place, own in held.items()
            for p in of_kind(own, StoredPlan)
        }
        for held in (ours, theirs)
    )
    for (subject, role, variant), setup in there.items():
        own = here.get((subject, role, variant), setup)
        if not (is_same_setup(own, setup) or is_same_setup(setup, own)):
            names = sorted(name for name in {*own, *setup} if own.get(name) != setup.get(name))
            yield f'{subject}: the {role}\'s variant "{variant}" has another {" and ".join(names)} there than here'


def _other_replies(ours: Sequence[Entry], theirs: Sequence[Entry]) -> Iterator[tuple[str, str]]:
    here, there = (
        {(r.key, r.tries): r for r in reversed(of_kind(own, StoredReply))} for own in (ours, theirs)
    )
    pairs = [(own, there[key]) for key, own in here.items() if key in there]
    if differing := [(a, b) for a, b in pairs if (a.text, a.stop) != (b.text, b.stop)]:
        own, other = differing[-1]
        yield (
            own.variant,
            f'{len(differing):,} questions have different replies, as in "{own.variant}" for {quoted(own.item)}:'
            f" {quoted(other.text)} there, {quoted(own.text)} here",
        )


def _other_imports(ours: Sequence[Line], theirs: Sequence[Line]) -> Iterator[tuple[str, str]]:
    """A later import replaces an earlier one, which is right only if it was made in knowledge of that."""
    here, there = ([line for line in own if isinstance(line.entry, StoredImport)] for own in (ours, theirs))
    if (added := new_lines(there, here)) and new_lines(here, there):
        after = standing_imports([*here, *added])
        if any(
            after.get(name) != own for side in (here, there) for name, own in standing_imports(side).items()
        ):
            yield IMPORTED, "other results were imported there than here"


def standing_imports(lines: Iterable[Line]) -> dict[tuple[str, str], Any]:
    """What stands of these imports, without the paths and spellings that differ between copies of a file."""
    entries = of_kind((line.entry for line in lines), StoredImport)
    found: dict[tuple[str, str], Any] = {
        (entry.edition, ""): [
            r | {"clip": r["clip"].replace("\\", "/").rpartition("/")[2]} for r in entry.results
        ]
        for entry in entries
        if entry.results
    }
    for edition, conditions in current_imports(entries).items():
        for name, groups in conditions.items():
            found[edition, name] = [
                (own["situation"] and text_key(own["situation"]["text"]), own["repeats"], own["answers"])
                for own in groups
            ]
    return found
