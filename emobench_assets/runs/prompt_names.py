"""Which text a prompt's name stands for, so that `prompt=NAME` is one prompt for every model of the home."""

from emobench_assets.store.journal import Journal
from emobench_assets.study.prompts import StoredPrompt, text_hash

_NOTE = "prompts"


def is_first_text(journal: Journal, prompt: StoredPrompt) -> bool:
    """Whether no other text was asked under its name before it."""
    return first_texts(journal).get(prompt["name"]) in (None, text_hash(prompt))


def claim_name(journal: Journal, prompt: StoredPrompt) -> None:
    """Before the first plan with this prompt is written. The first to claim a name keeps it."""
    claim_names(journal, {prompt["name"]: text_hash(prompt)})


def claim_names(journal: Journal, hashes: dict[str, str]) -> None:
    with journal.home.lock("prompts"):
        claimed = hashes | first_texts(journal)
        if claimed != noted_texts(journal):
            journal.set_note(None, _NOTE, claimed)


def first_texts(journal: Journal) -> dict[str, str]:
    """The hash of each name's first text. Without the note, the plans show it: their variants name no hash."""
    if (noted := noted_texts(journal)) is not None:
        return noted
    plans = (plan for model in journal.models() for plan in journal.first_plans(model))
    return {
        prompt["name"]: text_hash(prompt)
        for plan in plans
        if (prompt := plan.setup.get("prompt")) and f"@{text_hash(prompt)}" not in plan.variant
    }


def noted_texts(journal: Journal) -> dict[str, str] | None:
    noted: dict[str, str] | None = journal.note(None, _NOTE, lambda value: isinstance(value, dict))
    return noted
