"""Conflicts between a home ("here") and the results that are to be merged into it ("there")."""

import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

from emobench_assets.datasets.corrections import standing
from emobench_assets.files.text import quoted
from emobench_assets.llm.in_memory import IN_MEMORY
from emobench_assets.questionnaires.importing import current_imports
from emobench_assets.questionnaires.situations import text_key
from emobench_assets.runs.notes import first_texts, usual_platform
from emobench_assets.runs.planning import LOCAL
from emobench_assets.runs.same_model import UNKNOWN_SERVER, evaluation_of, merged_servers, public_id
from emobench_assets.sharing.bundle import Bundle, new_lines, servers_of
from emobench_assets.store.journal import Journal, JournalFolder
from emobench_assets.store.journal_entries import (
    MODEL,
    Entry,
    Line,
    StoredImport,
    StoredPlan,
    StoredReply,
    of_kind,
    of_role,
    outcomes,
)
from emobench_assets.study.variants import IMPORTED, is_same_setup, keyed_settings

_Held = dict[JournalFolder, list[Entry]]


def disagreements(journal: Journal, results: Bundle) -> Iterator[str]:
    """Conflicts that no yes can settle, each with a way out. The results must have this home's keys already."""
    first = first_texts(journal)
    for name in (name for name, text in results.prompts.items() if first.get(name, text) != text):
        yield (
            f'The prompt "{name}" has another text there than here, and prompt={name} must be one prompt for every'
            " model. Merge into a new home (set EMOBENCH_HOME), or pack only the models that do not use it."
        )
    for model, facts in results.models.items():
        lines = {place: journal.lines(place) for place in journal.places(model)}
        ours = {place: [line.entry for line in held] for place, held in lines.items()}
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
            ("id", "weights"), _ids_and_weights(ours, round_), _ids_and_weights(theirs, round_), strict=True
        ):
            if here and there and here.isdisjoint(there):
                yield f"round {round_} has the {what} {quoted(min(there))} there and {quoted(min(here))} here"


def _ids_and_weights(held: _Held, round_: str) -> tuple[set[str], set[str]]:
    """The model ids of a round, and the versions of the local weights that it used."""
    entries = [e for place, found in held.items() if place.round == round_ for e in of_role(found, MODEL)]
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
            for place, entries in held.items()
            for p in of_kind(entries, StoredPlan)
        }
        for held in (ours, theirs)
    )
    for (subject, role, variant), setup in there.items():
        local = here.get((subject, role, variant), setup)
        if not (is_same_setup(local, setup) or is_same_setup(setup, local)):
            names = sorted(name for name in {*local, *setup} if local.get(name) != setup.get(name))
            yield f'{subject}: the {role}\'s variant "{variant}" has another {" and ".join(names)} there than here'


def _other_replies(ours: Sequence[Entry], theirs: Sequence[Entry]) -> Iterator[tuple[str, str]]:
    here, there = (
        {(r.key, r.tries): r for r in reversed(of_kind(side, StoredReply))} for side in (ours, theirs)
    )
    pairs = [(reply, there[key]) for key, reply in here.items() if key in there]
    if differing := [(a, b) for a, b in pairs if (a.text, a.stop) != (b.text, b.stop)]:
        reply, other = differing[-1]
        yield (
            reply.variant,
            f'{len(differing):,} questions have different replies, as in "{reply.variant}" for {quoted(reply.item)}:'
            f" {quoted(other.text)} there, {quoted(reply.text)} here",
        )


def _other_imports(ours: Sequence[Line], theirs: Sequence[Line]) -> Iterator[tuple[str, str]]:
    """A later import replaces an earlier one, which is right only if its home already had the earlier one."""
    here, there = ([line for line in side if isinstance(line.entry, StoredImport)] for side in (ours, theirs))
    if (added := new_lines(there, here)) and new_lines(here, there):
        after = _standing_imports([*here, *added])
        if any(
            after.get(name) != records
            for side in (here, there)
            for name, records in _standing_imports(side).items()
        ):
            yield IMPORTED, "other results were imported there than here"


def _standing_imports(lines: Iterable[Line]) -> dict[tuple[str, str], Any]:
    """The imported records that count, without the paths and spellings that differ between copies of a file."""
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
                (
                    group["situation"] and text_key(group["situation"]["text"]),
                    group["repeats"],
                    group["answers"],
                )
                for group in groups
            ]
    return found


_Lines = Mapping[JournalFolder, Sequence[Line]]


def objections(journal: Journal, results: Bundle, added: _Lines) -> Iterator[str]:
    """What a merge may do only with a yes: pool two servers' replies in one figure, or replace what the tables show."""
    for model in dict.fromkeys(place.model for place in added):
        ours = {place: journal.lines(place) for place in journal.places(model)}
        yield from dict.fromkeys(_pooled(journal, model, ours, results, added))
        for place in (place for place in ours if place in added):
            for what, count in _replaced(ours[place], added[place]).items():
                if count:
                    yield (
                        f"{model}, round {place.round}, {place.subject}: {count:,} of this home's {what} would be"
                        " replaced by later ones."
                    )


def _pooled(journal: Journal, model: str, ours: _Lines, results: Bundle, added: _Lines) -> Iterator[str]:
    # Replies that the other side has too stand beside the new ones there already.
    only_here = _replies(
        {place: new_lines(held, results.lines.get(place, ())) for place, held in ours.items()}
    )
    new = _replies({place: held for place, held in added.items() if place.model == model})
    runs = {
        evaluation_of(place, plan): (place.round, plan.edition, keyed_settings(plan.setup))
        for place, held in (*ours.items(), *results.lines.items())
        for plan in of_kind((line.entry for line in held), StoredPlan)
        if place.model == model
    }
    here, there = servers_of(ours, merged_servers(journal, model)), results.models[model].servers
    for name, other in product(sorted(only_here), sorted(new)):
        # Variants with the same settings in their keys take each other's replies.
        if name not in runs or runs[name] != runs.get(other):
            continue
        platform = runs[name][2]["platform"]
        is_same_address = set(there.get(other, [UNKNOWN_SERVER])) <= set(here[name]) - {UNKNOWN_SERVER}
        versions = [
            {reply.model_version for reply in held} - {None} for held in (only_here[name], new[other])
        ]
        is_other_model = all(versions) and versions[0].isdisjoint(versions[1])
        # A local model's weights have been compared.
        if platform != LOCAL and (platform in IN_MEMORY or is_other_model or not is_same_address):
            yield (
                f"{model} ({name}) has replies here, and the new ones may come from another server. Agree only if"
                " it is the same model; else first give this home's another name, with `emobench rename`."
            )


def _replies(lines: _Lines) -> dict[str, list[StoredReply]]:
    """The model's own replies, by evaluation."""
    found: dict[str, list[StoredReply]] = {}
    for place, held in lines.items():
        for reply in of_kind(of_role([line.entry for line in held], MODEL), StoredReply):
            found.setdefault(evaluation_of(place, reply), []).append(reply)
    return found


def _replaced(ours: Sequence[Line], added: Sequence[Line]) -> dict[str, int]:
    def shown(lines: Sequence[Line]) -> dict[str, Mapping[object, object]]:
        entries = [line.entry for line in lines]
        replies = of_kind(outcomes(of_role(entries, MODEL)).values(), StoredReply)
        return {
            "replies": {reply.key: reply.tries for reply in replies},
            "imports": dict(_standing_imports(lines).items()),
            "corrected readings": dict(standing(entries).items()),
        }

    after = shown([*ours, *added])
    return {
        what: sum(key not in after[what] or after[what][key] != value for key, value in before.items())
        for what, before in shown(ours).items()
    }
