"""Which round a run goes on with, when it names none."""

import re
from itertools import count

from emobench_assets.settings import Settings
from emobench_assets.store.journal import FIRST_ROUND, Journal, JournalFolder
from emobench_assets.store.journal_entries import StoredImport, StoredReply
from emobench_assets.workspace import Workspace

TICK_FORMAT = "%Y%m%dT%H%MZ"
_ENDS_IN_A_TICK = re.compile(r"-\d{8}T\d{4}Z$")


def working_round(workspace: Workspace, model: str) -> str:
    """An import or a schedule must not change what the same command buys, so their rounds come last."""
    journal, settings = workspace.journal, workspace.settings
    asked = (
        name
        for name in reversed(journal.rounds(model))
        if not is_scheduled(settings, name) and journal.was_asked(model, name)
    )
    return next(asked, None) or journal.latest_round(model)


def reviewed_round(journal: Journal, model: str) -> str:
    """The round that a judge alone is given: the one whose results the model's bare name means."""
    # It loads polars, which a run can start asking without.
    from emobench_assets.results.choice import Round, latest

    rounds = [
        Round(name, began, any(_has_answers(journal, p) for p in journal.places(model) if p.round == name))
        for name, began in journal.rounds(model).items()
    ]
    return latest(rounds).name if rounds else FIRST_ROUND


def _has_answers(journal: Journal, place: JournalFolder) -> bool:
    return any(isinstance(entry, StoredReply | StoredImport) for entry in journal.read(place))


def unused_round(journal: Journal, model: str) -> str:
    """A name to suggest."""
    taken = journal.rounds(model)
    return next(name for number in count(len(taken) + 1) if (name := f"round-{number}") not in taken)


def is_scheduled(settings: Settings, round_: str) -> bool:
    """Also for a schedule that has since been taken out of the settings."""
    prefixes = tuple(f"{schedule.name}-" for schedule in settings.schedules)
    return round_.startswith(prefixes) or bool(_ENDS_IN_A_TICK.search(round_))
