"""The platform on which a model was first asked. Its variants name only the others."""

from emobench_assets.store.damage import report_damage
from emobench_assets.store.journal import Journal

USUAL_PLATFORM = "platform"
"""The note's name."""


def usual_platform(journal: Journal, model: str) -> str | None:
    """If the note is lost, the plans tell: with another platform in its place, two variants would share a name."""
    if noted := _noted(journal, model):
        return noted
    plans = (plan for plan in journal.first_plans(model) if ",platform=" not in plan.variant)
    platform: str | None = next((plan.setup["platform"] for plan in plans), None)
    if platform:
        report_damage(
            f'{journal.note_path(model, USUAL_PLATFORM)} is missing or damaged. The plans give "{platform}", and the'
            f" next run of {model} writes it again."
        )
    return platform


def keep_usual_platform(journal: Journal, model: str, first: str | None = None) -> None:
    """Write the note if it is lost or, for a model that has never been asked, with `first`."""
    with journal.home.lock("platform", model):
        if not _noted(journal, model) and (platform := usual_platform(journal, model) or first):
            journal.set_note(model, USUAL_PLATFORM, platform)


def _noted(journal: Journal, model: str) -> str | None:
    noted: str | None = journal.note(model, USUAL_PLATFORM, lambda value: isinstance(value, str) and value)
    return noted
