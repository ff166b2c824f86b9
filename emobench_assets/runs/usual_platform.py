"""The platform on which a model was first asked. Its variants name only the others."""

from contextlib import suppress

from emobench_assets.errors import EmobenchError
from emobench_assets.store.damage import report_damage
from emobench_assets.store.journal import Journal

USUAL_PLATFORM = "platform"
"""The note's name."""


def usual_platform(journal: Journal, model: str) -> str | None:
    """A lost note is made again from the plans: with another in its place, two variants would share a name."""
    noted: str | None = journal.note(model, USUAL_PLATFORM, lambda value: isinstance(value, str) and value)
    if noted:
        return noted
    plans = (plan for plan in journal.first_plans(model) if ",platform=" not in plan.variant)
    platform: str | None = next((plan.setup["platform"] for plan in plans), None)
    if platform:
        report_damage(f'{journal.note_path(model, USUAL_PLATFORM)} is made again, as "{platform}".')
        with suppress(EmobenchError):
            journal.set_note(model, USUAL_PLATFORM, platform)
    return platform
