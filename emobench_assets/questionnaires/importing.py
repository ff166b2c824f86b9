"""Responses made elsewhere, as a journal entry."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from emobench_assets.files.text import FileOptions
from emobench_assets.questionnaires.materials import Materials
from emobench_assets.questionnaires.result_files import by_situation, read_results
from emobench_assets.questionnaires.situations import CONTROL, text_key
from emobench_assets.store.journal_entries import StoredImport
from emobench_assets.store.stored_form import to_stored
from emobench_assets.store.table import Row
from emobench_assets.study.subjects import Addition, ImportedFile


def read_responses(
    path: Path,
    questionnaire: str | None,
    edition: str,
    materials: Materials,
    options: FileOptions = FileOptions(),
) -> ImportedFile:
    file = read_results(
        path,
        questionnaire and materials.find(questionnaire),
        lambda name: materials.scoring_key(edition, materials.find(name)),
        options=options,
    )
    records = [
        (
            situation and (situation.situation_id, situation.factor_id, text_key(situation.text)),
            situation.situation_id if situation else CONTROL,
            {
                "file": path.name,
                "situation": situation and to_stored(situation),
                "repeats": [response.repeat for response in responses],
                "answers": [response.answers for response in responses],
            }
            | (
                {"orders": [response.item_order for response in responses]} if responses[0].item_order else {}
            ),
        )
        for situation, responses in by_situation(file.responses).items()
    ]
    return ImportedFile(file.model, materials.find(file.questionnaire), records, _entry)


def current_imports(imports: Iterable[StoredImport]) -> dict[str, dict[str, list[Row]]]:
    """The imported responses that still count: by edition, then by factor or control, a group for each situation.

    An import replaces the factors that it brings. If one of them came from a file of the same name, that file is
    taken for an earlier version, and all of its responses go.
    """
    editions: dict[str, dict[str, list[Row]]] = defaultdict(dict)
    for entry in imports:
        brought = defaultdict(list)
        for group in entry.responses or ():
            brought[group["situation"]["factor_id"] if group["situation"] else CONTROL].append(group)
        earlier = editions[entry.edition]
        corrected = {
            new[0]["file"]
            for name, new in brought.items()
            if name in earlier and earlier[name][0]["file"] == new[0]["file"]
        }
        kept = {name: groups for name, groups in earlier.items() if groups[0]["file"] not in corrected}
        editions[entry.edition] = kept | brought
    return editions


def _entry(questionnaire: str, edition: str, groups: list[Row], earlier: Sequence[StoredImport]) -> Addition:
    entry = StoredImport(edition=edition, responses=groups)
    before, after = (current_imports(listed)[edition] for listed in (earlier, [*earlier, entry]))
    answers = [given for group in groups for given in group["answers"]]
    account = f"{len(answers)} responses, of which {answers.count(None)} are blank or invalid and are skipped"
    changed = [name for name in before | after if _content(before.get(name)) != _content(after.get(name))]
    files = sorted({before[name][0]["file"] for name in changed if name in before})
    # An earlier release did not keep the items' orders. To add them replaces no response.
    is_new = changed or any("orders" in after[name][0].keys() - before[name][0].keys() for name in after)
    return Addition(
        entry if is_new else None, account, f"responses from {', '.join(files)}" if files else None
    )


def _content(groups: Sequence[Row] | None) -> list[Row]:
    """The groups without the names of their files and their items' orders, for comparing."""
    return [group | {"file": None, "orders": None} for group in groups or ()]
