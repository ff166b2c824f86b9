"""One name is one model: a folder has one spelling, a round one id and its weights, an evaluation one server."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from emobench_assets.errors import InputError, Objection
from emobench_assets.llm.base import BatchChat, LLMChat
from emobench_assets.llm.in_memory import FUNCTION, IN_MEMORY
from emobench_assets.llm.services import address, full_url
from emobench_assets.runs.plan import ModelRun
from emobench_assets.runs.rounds import unused_round
from emobench_assets.runs.worklists import worklists
from emobench_assets.store.digests import digest
from emobench_assets.store.journal import Journal, JournalFolder
from emobench_assets.store.journal_entries import MODEL, StoredBatch, StoredPlan, StoredReply, of_kind
from emobench_assets.store.open_batches import open_batches
from emobench_assets.study.variants import is_same_setup
from emobench_assets.workspace import Workspace

_LOCAL_PATH = re.compile(r"[/~]|\\\\|\.\.[/\\]|[A-Za-z]:[/\\]|.*[/\\].*\.(?:gguf|safetensors|bin)$")


def is_local_path(name: str) -> bool:
    """Whether it says where something lies on one machine."""
    return bool(_LOCAL_PATH.match(name))


def public_id(id_: str) -> str:
    """As a pack gives it: of a local path, only the last name."""
    return "folder:" + re.split(r"[/\\]", id_.rstrip("/\\"))[-1] if is_local_path(id_) else id_


def same_folder(name: str, names: Iterable[str]) -> str | None:
    """The first of `names` that is the same folder as `name`, if that is one."""

    def folder(text: str) -> Path:
        return Path(os.path.realpath(os.path.expanduser(text)))  # noqa: PTH111

    # Unlike Path's, these two take any text: a name too long for a file, or the ~ of nobody.
    if not os.path.isdir(folder(name)):  # noqa: PTH112
        return None
    return next((other for other in names if folder(other) == folder(name)), None)


def as_one_model(model_run: ModelRun, model_runs: Iterable[ModelRun]) -> ModelRun:
    """Refused if another entry of its name has another id, or differs only in the server."""
    asked = list(zip(model_run.places, model_run.setups, strict=True))
    for other in (other for other in model_runs if other.model == model_run.model):
        if not _is_same_id(model_run.spec.id, other.spec.id):
            refusal = InputError(
                f'{model_run.model} has entries in emobench.yaml with the ids "{model_run.spec.id}" and'
                f' "{other.spec.id}". Give each id a name of its own.'
            )
            return replace(model_run, refusal=model_run.refusal or refusal)
        shared = [
            place for place, setup in zip(other.places, other.setups, strict=True) if (place, setup) in asked
        ]
        if shared and (full_url(other.spec) or "").rstrip("/") != (full_url(model_run.spec) or "").rstrip(
            "/"
        ):
            refusal = InputError(
                f"{model_run.model} has two entries in emobench.yaml that for {shared[0].subject} differ only in"
                " base_url, and both would show the replies of one server. Give each entry a name of its own,"
                f" and both `model_id: {model_run.spec.id}`."
            )
            return replace(model_run, refusal=model_run.refusal or refusal)
    return model_run


def _is_same_id(one: str, other: str) -> bool:
    return one in (other, public_id(other)) or same_folder(one, [other]) is not None


def _is_of(model_run: ModelRun, reply: StoredReply) -> bool:
    """A model's replies name it as it was called then. A reviewer's lie among those of other reviewers."""
    return model_run.role == MODEL or reply.called_model == model_run.spec.name


def require_no_rename(journal: Journal, *models: str) -> None:
    """Halfway through one, emobench.yaml and the journal have different names, and a run would buy it all again."""
    for names in journal.unfinished_renames():
        if set(names) & set(models):
            raise InputError(
                f"Renaming {names[0]} was stopped halfway. Finish it with `emobench rename {shlex.join(names)}`."
            )


def renamed_to(journal: Journal, model: str) -> str | None:
    """The model that had this name, if none has it now."""
    models = journal.models()
    found = (name for name in models if any(plan.keyed_as == model for plan in journal.first_plans(name)))
    return None if model in models else next(found, None)


def check_same_model(workspace: Workspace, model_run: ModelRun, is_asking: bool = False) -> None:
    """Refuse a round whose replies came from another model. On a cluster, only a worker that asks has the weights."""
    _check_id(workspace.journal, model_run)
    if is_asking or not workspace.settings.cluster:
        _check_weights(workspace.journal, model_run, workspace.platform_of(model_run.spec))


def _check_id(journal: Journal, model_run: ModelRun) -> None:
    """Refuse to add to a round, or to show it as this id's, if its replies are those of another."""
    require_no_rename(journal, model_run.model)
    places = (place for place in journal.places(model_run.model) if place.round == model_run.round)
    entries = (entry for place in places for entry in journal.entries(place, model_run.role))
    replies = (entry for entry in entries if isinstance(entry, StoredReply))
    # Every reply has passed this check, so the first stands for all.
    first = next((reply for reply in replies if _is_of(model_run, reply)), None)
    if first and model_run.spec.platform in IN_MEMORY and not (first.model_id or model_run.spec.model_id):
        return  # Nothing is called by an id here, and the name may have changed.
    if first and not _is_same_id(stored := first.model_id or first.called_model, model_run.spec.id):
        raise InputError(
            f'In round {model_run.round}, {model_run.label} has replies from the id "{stored}", and'
            f' "{model_run.spec.id}" may be another model. Give it another name or a new --round, or go on with the'
            f' model_id "{stored}".'
        )


def require_known_replies(workspace: Workspace, model_run: ModelRun) -> None:
    """A function has no fingerprint, so nothing shows that its stored replies are still those that it gives."""
    if model_run.spec.platform not in IN_MEMORY:
        return
    stored = (
        reply
        for worklist in worklists(workspace, model_run)
        for reply in (*of_kind(worklist.outcomes, StoredReply), *worklist.replies_of(worklist.setup.__eq__))
    )
    if unknown := {reply.key for reply in stored if not reply.model_version}:
        what = "function" if model_run.spec.platform == FUNCTION else "model"
        raise InputError(
            f'Round {model_run.round} of "{model_run.model}" holds {len(unknown):,} replies that this would'
            f" reuse or add to, and nothing shows whether the {what} has changed since. If it is the same, give"
            " resume=True. If not, give it a new name,"
            f' or a new round: round="{unused_round(workspace.journal, model_run.model)}".'
        )


def _check_weights(journal: Journal, model_run: ModelRun, platform: type[LLMChat]) -> None:
    """Refuse to go on with a round, or to show it as this model's, once other weights have taken the name."""
    if not issubclass(platform, BatchChat):
        return
    stored = set()
    for place in (place for place in journal.places(model_run.model) if place.round == model_run.round):
        entries = journal.read(place, model_run.role)
        variants = {
            p.variant for p in of_kind(entries, StoredPlan) if p.setup["platform"] == model_run.spec.platform
        }
        stored |= {
            reply.model_version
            for reply in of_kind(entries, StoredReply)
            if reply.model_version and reply.variant in variants and _is_of(model_run, reply)
        }
    if stored and (version := platform.version(model_run.spec)) and version not in stored:
        new_round, new_name = (
            ("round=", "name") if model_run.spec.platform in IN_MEMORY else ("--round", "--model name")
        )
        raise InputError(
            f"The weights of {model_run.spec.name} have changed since it was asked in round {model_run.round}"
            f" ({', '.join(sorted(stored))} then, {version} now). Give {new_round} with a new name to evaluate"
            f" them, give them another {new_name}, or put the earlier weights back."
        )


Servers = dict[str, list[str]]
"""For each evaluation of one model, the `server_hash` of each address."""
UNKNOWN_SERVER = ""
_SAME_SERVERS, _MERGED_SERVERS = "same-servers", "merged-servers"
"""The notes of the addresses that have had a yes, and of where merged replies came from."""
_ANOTHER_HOMES = "a server that another home asked"


def server_hash(address: str | None) -> str:
    """16 bits: enough to tell two apart, too few to find one."""
    return digest(address)[:4]


def evaluation_of(place: JournalFolder, entry: StoredPlan | StoredReply) -> str:
    return f"round {place.round}; variant {entry.variant}; {entry.edition} data"


def merged_servers(journal: Journal, model: str) -> Servers:
    return journal.note(model, _MERGED_SERVERS, lambda value: isinstance(value, dict)) or {}


def note_merged_servers(journal: Journal, model: str, servers: Mapping[str, Sequence[str]]) -> None:
    known = merged_servers(journal, model)
    both = known | {name: sorted({*known.get(name, ()), *hashes}) for name, hashes in servers.items()}
    if both != known:
        journal.set_note(model, _MERGED_SERVERS, both)


def other_server(workspace: Workspace, model_run: ModelRun) -> Objection | None:
    """If the model run's variants, or the replies that it takes from others, came only from other addresses."""
    journal, here, others, in_round = (
        workspace.journal,
        address(model_run.spec),
        set[str](),
        set[str | None](),
    )
    if here is None or model_run.round not in journal.rounds(model_run.model):
        return None
    if _server_id(journal, model_run) in _same_servers(journal, model_run):
        return None
    merged = merged_servers(journal, model_run.model) if model_run.role == MODEL else {}
    for place in (place for place in journal.places(model_run.model) if place.round == model_run.round):
        variants, replies = set[str](), list[StoredReply]()
        for entry in journal.entries(place, model_run.role):
            if isinstance(entry, StoredPlan) and any(is_same_setup(entry.setup, s) for s in model_run.setups):
                variants.add(entry.variant)
            elif isinstance(entry, StoredReply):
                if entry.address == here and entry.variant in variants:
                    return None
                replies.append(entry)
        batches = (b.intent for b in open_batches(journal, place) if b.intent.called_role == model_run.role)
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
    if model_run.role == MODEL and in_round - {here, None}:
        shared = (
            reply
            for worklist in worklists(workspace, model_run)
            for reply in of_kind(worklist.outcomes, StoredReply)
        )
        others |= {reply.address for reply in shared if reply.address}
    if not others or here in others:
        return None
    text = (
        f"{model_run.label}, round {model_run.round}: its stored replies came from {' and '.join(sorted(others))}, and"
        f" {here} may serve another model. A yes says that it is the same, and is remembered."
    )
    if model_run.role != MODEL:
        return Objection(text)
    if "base_url" in model_run.left_out and _ANOTHER_HOMES not in others:
        return Objection(f"{text} A new round keeps them apart.", "To go on there", {"base_url": min(others)})
    return Objection(text, "To keep them apart", {"round": unused_round(journal, model_run.model)})


def accept_server(workspace: Workspace, model_run: ModelRun) -> None:
    """Remember a yes, even if the run buys nothing."""
    journal = workspace.journal
    if other_server(workspace, model_run):
        with journal.home.lock(_SAME_SERVERS, model_run.model):
            agreed = [*_same_servers(journal, model_run), _server_id(journal, model_run)]
            journal.set_note(model_run.model, _SAME_SERVERS, agreed)


def _same_servers(journal: Journal, model_run: ModelRun) -> list[str]:
    return journal.note(model_run.model, _SAME_SERVERS, lambda value: isinstance(value, list)) or []


def _server_id(journal: Journal, model_run: ModelRun) -> str:
    """With the round's time, so that a yes does not outlive its round."""
    began = journal.rounds(model_run.model)[model_run.round].isoformat()
    return digest(
        model_run.round, began, model_run.role == MODEL or model_run.spec.name, address(model_run.spec)
    )
