"""One evaluation has one server, unless the user has said that another serves the same model."""

from collections.abc import Mapping, Sequence

from emobench_assets.errors import Objection
from emobench_assets.llm.services import address
from emobench_assets.runs.plan import ModelRun
from emobench_assets.runs.rounds import unused_round
from emobench_assets.runs.worklists import worklists
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.digests import digest
from emobench_assets.store.journal import Journal, Place
from emobench_assets.store.journal_entries import MODEL, StoredBatch, StoredPlan, StoredReply, of_kind
from emobench_assets.store.open_batches import open_batches
from emobench_assets.study.variants import is_same_setup

Servers = dict[str, list[str]]
"""For each evaluation of one model, the `server_hash` of each address."""
UNKNOWN_SERVER = ""
_SAME_SERVERS, _MERGED_SERVERS = "same-servers", "merged-servers"
"""The notes of the addresses that have had a yes, and of where merged replies came from."""
_ANOTHER_HOMES = "a server that another home asked"


def server_hash(address: str | None) -> str:
    """16 bits: enough to tell two apart, too few to find one."""
    return digest(address)[:4]


def evaluation_of(place: Place, entry: StoredPlan | StoredReply) -> str:
    return f"round {place.round}; variant {entry.variant}; {entry.edition} data"


def merged_servers(journal: Journal, model: str) -> Servers:
    return journal.note(model, _MERGED_SERVERS, lambda value: isinstance(value, dict)) or {}


def note_merged_servers(journal: Journal, model: str, servers: Mapping[str, Sequence[str]]) -> None:
    known = merged_servers(journal, model)
    both = known | {name: sorted({*known.get(name, ()), *hashes}) for name, hashes in servers.items()}
    if both != known:
        journal.set_note(model, _MERGED_SERVERS, both)


def other_server(catalog: Catalog, task: ModelRun) -> Objection | None:
    """If the task's variants, or the replies that it takes from others, came only from other addresses."""
    journal, here, others, in_round = Journal(catalog.home), address(task.spec), set[str](), set[str | None]()
    if here is None or task.round not in journal.rounds(task.model):
        return None
    if _server_id(journal, task) in _same_servers(journal, task):
        return None
    merged = merged_servers(journal, task.model) if task.role == MODEL else {}
    for place in (place for place in journal.places(task.model) if place.round == task.round):
        entries = journal.read(place, task.role)
        plans, replies = of_kind(entries, StoredPlan), of_kind(entries, StoredReply)
        variants = {plan.variant for plan in plans if any(is_same_setup(plan.setup, s) for s in task.setups)}
        batches = (b.intent for b in open_batches(journal, place) if b.intent.called_role == task.role)
        paid: list[StoredReply | StoredBatch] = [*replies, *batches]
        others |= {call.address for call in paid if call.variant in variants and call.address}
        unaddressed = (
            reply for reply in replies if merged and reply.variant in variants and not reply.address
        )
        hashes = {server for reply in unaddressed for server in merged.get(evaluation_of(place, reply), ())}
        others |= {here if h == server_hash(here) else _ANOTHER_HOMES for h in hashes - {UNKNOWN_SERVER}}
        if here in others:
            return None
        in_round |= {call.address for call in paid}
    if task.role == MODEL and in_round - {here, None}:
        shared = (
            reply
            for worklist in worklists(catalog, task)
            for reply in of_kind(worklist.outcomes, StoredReply)
        )
        others |= {reply.address for reply in shared if reply.address}
    if not others or here in others:
        return None
    text = (
        f"{task.label}, round {task.round}: its stored replies came from {' and '.join(sorted(others))}, and"
        f" {here} may serve another model. A yes says that it is the same, and is remembered."
    )
    if task.role != MODEL:
        return Objection(text)
    if "base_url" in task.left_out and _ANOTHER_HOMES not in others:
        return Objection(f"{text} A new round keeps them apart.", "To go on there", {"base_url": min(others)})
    return Objection(text, "To keep them apart", {"round": unused_round(journal, task.model)})


def accept_server(catalog: Catalog, task: ModelRun) -> None:
    """Remember a yes, even if the run buys nothing."""
    journal = Journal(catalog.home)
    if other_server(catalog, task):
        with journal.home.lock(_SAME_SERVERS, task.model):
            agreed = [*_same_servers(journal, task), _server_id(journal, task)]
            journal.set_note(task.model, _SAME_SERVERS, agreed)


def _same_servers(journal: Journal, task: ModelRun) -> list[str]:
    return journal.note(task.model, _SAME_SERVERS, lambda value: isinstance(value, list)) or []


def _server_id(journal: Journal, task: ModelRun) -> str:
    """With the round's time, so that a yes does not outlive its round."""
    began = journal.rounds(task.model)[task.round].isoformat()
    return digest(task.round, began, task.role == MODEL or task.spec.name, address(task.spec))
