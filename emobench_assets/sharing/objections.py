"""What a merge may do only with a yes: put two servers' replies in one figure, or replace what the tables show."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from emobench_assets.llm.in_memory import IN_MEMORY
from emobench_assets.runs.planning import LOCAL
from emobench_assets.runs.same_server import UNKNOWN_SERVER, evaluation_of, merged_servers
from emobench_assets.samples.corrections import standing
from emobench_assets.sharing.agreement import standing_imports
from emobench_assets.sharing.keys import of_role
from emobench_assets.sharing.lines import new_lines
from emobench_assets.sharing.results import Results, servers_of
from emobench_assets.store.journal import Journal, Place
from emobench_assets.store.journal_entries import MODEL, Line, StoredPlan, StoredReply, of_kind, outcomes
from emobench_assets.study.variants import keyed_settings

_Lines = Mapping[Place, Sequence[Line]]


def objections(journal: Journal, results: Results, added: _Lines) -> Iterator[str]:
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


def _pooled(journal: Journal, model: str, ours: _Lines, results: Results, added: _Lines) -> Iterator[str]:
    # Replies that the other side has too stand beside the new ones there already.
    only_here = _replies({place: new_lines(own, results.lines.get(place, ())) for place, own in ours.items()})
    new = _replies({place: own for place, own in added.items() if place.model == model})
    runs = {
        evaluation_of(place, plan): (place.round, plan.edition, keyed_settings(plan.setup))
        for place, own in (*ours.items(), *results.lines.items())
        for plan in of_kind((line.entry for line in own), StoredPlan)
        if place.model == model
    }
    here, there = servers_of(ours, merged_servers(journal, model)), results.models[model].servers
    for name, other in product(sorted(only_here), sorted(new)):
        # Variants with the same settings in their keys take each other's replies.
        if name not in runs or runs[name] != runs.get(other):
            continue
        platform = runs[name][2]["platform"]
        is_same_address = set(there.get(other, [UNKNOWN_SERVER])) <= set(here[name]) - {UNKNOWN_SERVER}
        versions = [{reply.model_version for reply in own} - {None} for own in (only_here[name], new[other])]
        is_other_model = all(versions) and versions[0].isdisjoint(versions[1])
        # A local model's weights have been compared.
        if platform != LOCAL and (platform in IN_MEMORY or is_other_model or not is_same_address):
            yield (
                f"{model} ({name}) has replies here, and the new ones may come from another server. Agree only if"
                " it is the same model; else first give this home's another name, with `emobench rename`."
            )


def _replies(lines: _Lines) -> dict[str, list[StoredReply]]:
    """The model's own, by evaluation."""
    found: dict[str, list[StoredReply]] = {}
    for place, own in lines.items():
        for reply in of_kind(of_role([line.entry for line in own], MODEL), StoredReply):
            found.setdefault(evaluation_of(place, reply), []).append(reply)
    return found


def _replaced(ours: Sequence[Line], added: Sequence[Line]) -> dict[str, int]:
    def shown(lines: Sequence[Line]) -> dict[str, Mapping[object, object]]:
        entries = [line.entry for line in lines]
        replies = of_kind(outcomes(of_role(entries, MODEL)).values(), StoredReply)
        return {
            "replies": {reply.key: reply.tries for reply in replies},
            "imports": dict(standing_imports(lines).items()),
            "corrected readings": dict(standing(entries).items()),
        }

    after = shown([*ours, *added])
    return {
        what: sum(key not in after[what] or after[what][key] != value for key, value in before.items())
        for what, before in shown(ours).items()
    }
