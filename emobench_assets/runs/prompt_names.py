"""Which text a prompt's name stands for, so that `prompt=NAME` is one prompt for every model of the home."""

from pathlib import Path

from emobench_assets.files.writing import write_json
from emobench_assets.store.damage import read_replaceable
from emobench_assets.store.journal import Journal
from emobench_assets.study.prompts import StoredPrompt, text_hash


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
            write_json(_path(journal), claimed)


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
    advice = "It is passed over, and the next run with a prompt writes it again."
    noted: dict[str, str] | None = read_replaceable(_path(journal), lambda own: isinstance(own, dict), advice)
    return noted


def _path(journal: Journal) -> Path:
    return journal.home.root / "journal" / "prompts.json"
