"""Results made elsewhere, into the journal. Every file is read and checked before any is stored."""

from __future__ import annotations

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from emobench_assets.emobench_m import result_files as dataset_files
from emobench_assets.emobench_m.datasets import DATASETS
from emobench_assets.emotionbench.formats import result_files as questionnaire_files
from emobench_assets.emotionbench.responses import by_situation
from emobench_assets.emotionbench.situations import CONTROL, text_key
from emobench_assets.errors import InputError
from emobench_assets.evaluation.data import CUSTOM, Data
from emobench_assets.evaluation.entries import IMPORT, of_kind
from emobench_assets.evaluation.prediction_rows import match_samples
from emobench_assets.evaluation.response_rows import current_imports
from emobench_assets.llm.status import OK
from emobench_assets.samples.datasets import find_dataset
from emobench_assets.settings import check_name
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Entry, Journal, Place
from emobench_assets.store.journal_writer import JournalWriter

Row = dict[str, Any]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ImportOptions:
    model: str | None = None
    dataset: str | None = None
    questionnaire: str | None = None
    round: str | None = None
    edition: str = CUSTOM


@dataclass(frozen=True)
class Imported:
    place: Place
    account: str


@dataclass
class _Batch:
    """What the files of one command bring for one model and subject."""

    parts: dict[object, tuple[Path, Row]] = field(default_factory=dict)

    def add(self, identity: object, label: str, path: Path, part: Row) -> None:
        """The same thing in two files, as in a result file and its scored copy, counts once."""
        first_path, first = self.parts.setdefault(identity, (path, part))
        if {**first, "file": ""} != {**part, "file": ""}:
            raise InputError(
                f"{first_path} and {path} give different results for {label}. Import one of them, or"
                " each under its own --model or --round."
            )

    @property
    def rows(self) -> list[Row]:
        return [part for _, part in self.parts.values()]


def import_files(home: Home, paths: Sequence[Path], options: ImportOptions) -> list[Imported]:
    data, journal = Data(home), Journal(home)
    batches: dict[tuple[str, str], _Batch] = defaultdict(_Batch)
    for path in paths:
        is_questionnaire = options.questionnaire or (
            not options.dataset and questionnaire_files.is_result_file(path)
        )
        (_read_responses if is_questionnaire else _read_predictions)(path, options, data, batches)
    round_ = options.round and check_name(options.round, "round")
    done = []
    for (model, subject), batch in batches.items():
        place = Place(model, round_ or journal.latest_round(model), subject)
        with journal.lock(place):
            store = _store_predictions if subject in DATASETS else _store_responses
            account = store(journal, place, options.edition, batch.rows, data)
        done.append(Imported(place, f"{model}, {subject}: {account}"))
    return done


def _read_predictions(
    path: Path, options: ImportOptions, data: Data, batches: dict[tuple[str, str], _Batch]
) -> None:
    file = dataset_files.read_results(
        path, find_dataset(options.dataset, DATASETS) if options.dataset else None
    )
    if file.dataset is None:
        raise InputError(f"{path}: it does not show which dataset it is from. Give --dataset.")
    named = re.fullmatch(rf"(.+)_{re.escape(file.dataset.name)}", path.stem, re.IGNORECASE)
    batch = batches[_model(path, options.model or (named[1] if named else None)), file.dataset.name]
    for result in file.results:
        row = {**asdict(result), "status": result.status or (OK if result.predicted else "empty")}
        batch.add((result.clip, result.sample_id), f'"{result.clip or result.sample_id}"', path, row)


def _read_responses(
    path: Path, options: ImportOptions, data: Data, batches: dict[tuple[str, str], _Batch]
) -> None:
    file = questionnaire_files.read_results(
        path,
        options.questionnaire and data.find_questionnaire(options.questionnaire),
        lambda name: data.scoring_key(options.edition, data.find_questionnaire(name)),
    )
    batch = batches[_model(path, options.model or file.model), data.find_questionnaire(file.questionnaire)]
    for situation, responses in by_situation(file.responses).items():
        group = {
            "file": path.name,
            "situation": situation and asdict(situation),
            "repeats": [response.repeat for response in responses],
            "answers": [response.answers for response in responses],
        }
        identity = situation and (situation.situation_id, situation.factor_id, text_key(situation.text))
        batch.add(identity, f'"{situation.situation_id if situation else CONTROL}"', path, group)


def _model(path: Path, name: str | None) -> str:
    if name is None:
        raise InputError(f"{path}: it does not show which model's results it holds. Give --model.")
    return check_name(name)


def _store_predictions(journal: Journal, place: Place, edition: str, results: list[Row], data: Data) -> str:
    """An import replaces the dataset's earlier one."""
    earlier = [
        entry["results"] for entry in of_kind(journal.read(place), IMPORT) if entry["edition"] == edition
    ]
    matches = match_samples(results, data.samples(edition, place.subject))
    if differing := [s for r, s in zip(results, matches, strict=True) if s and s.expected != r["expected"]]:
        log.warning(
            "%s: %d records have another gold answer than the home's annotation, such as %s. The file's are used.",
            place.subject,
            len(differing),
            differing[0].clip,
        )
    blank = sum(result["predicted"] is None for result in results)
    account = f"{len(results)} records, {blank} with no prediction, {sum(map(bool, matches))} matched to annotations"
    if edition == CUSTOM and not any(matches):
        log.info(
            "%s: with no annotations to match, coverage counts these records as the whole dataset.",
            place.subject,
        )
    if earlier and earlier[-1] == results:
        return f"{account}; already imported."
    _append(journal, place, {"kind": IMPORT, "edition": edition, "results": results})
    return account + (f"; they replace the {len(earlier[-1])} imported earlier." if earlier else ".")


def _store_responses(journal: Journal, place: Place, edition: str, groups: list[Row], data: Data) -> str:
    entries, entry = journal.read(place), {"kind": IMPORT, "edition": edition, "responses": groups}
    before, after = (current_imports(listed)[edition] for listed in (entries, [*entries, entry]))
    answers = [given for group in groups for given in group["answers"]]
    account = f"{len(answers)} responses, of which {answers.count(None)} are blank or invalid and are skipped"
    if before == after:
        return f"{account}; already imported."
    _append(journal, place, entry)
    replaced = sorted({old[0]["file"] for condition, old in before.items() if after.get(condition) != old})
    return account + (f"; they replace responses from {', '.join(replaced)}." if replaced else ".")


def _append(journal: Journal, place: Place, entry: Entry) -> None:
    """One entry for the whole import, so that it is in the journal whole or not at all."""
    with JournalWriter(journal) as writer:
        writer.append(place, entry)
