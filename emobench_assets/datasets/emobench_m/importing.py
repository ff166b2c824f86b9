"""Predictions made elsewhere: matched to the home's samples, checked, and made into a journal entry."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from emobench_assets.datasets.annotations import sample_sources, samples_of
from emobench_assets.datasets.datasets import EMOBENCH_M, OWN, Dataset, Datasets
from emobench_assets.datasets.emobench_m.result_files import Result, ResultColumns, no_dataset, read_results
from emobench_assets.datasets.gold import (
    as_known_ids,
    gold_key,
    is_code,
    is_missing,
    is_number,
)
from emobench_assets.datasets.predictions import match_samples
from emobench_assets.datasets.tasks.base import JOINT
from emobench_assets.errors import InputError, nearest
from emobench_assets.files.display import listed
from emobench_assets.files.parquet import label_names
from emobench_assets.files.records import Record
from emobench_assets.files.text import FileOptions, quoted
from emobench_assets.llm.status import OK
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.digests import digest
from emobench_assets.store.journal_entries import StoredImport
from emobench_assets.store.table import CUSTOM, Row
from emobench_assets.study.subjects import Addition, ImportedFile

log = logging.getLogger(__name__)


def read_predictions(
    path: Path,
    dataset: Dataset | None,
    catalog: Catalog,
    edition: str,
    datasets: Datasets,
    columns: ResultColumns,
    options: FileOptions,
) -> ImportedFile:
    match = partial(_matched, path, catalog, edition, columns)
    file = read_results(path, dataset, match, datasets, columns, options)
    if (dataset := file.dataset) is None:
        raise no_dataset(path)
    pairs = list(zip(file.results, file.samples, strict=True))
    if differing := [sample for result, sample in pairs if sample and sample["expected"] != result.expected]:
        log.warning(
            "%s: %d records have another gold answer than the home's annotation, such as %s. The file's are used.",
            *(dataset.name, len(differing), differing[0]["clip"] or differing[0]["sample_id"]),
        )
    named = re.fullmatch(rf"(.+)_{re.escape(dataset.name)}", path.stem, re.IGNORECASE)
    records = [
        (
            (result.clip, result.sample_id),
            result.clip or str(result.sample_id),
            {
                "clip": result.clip,
                "expected": result.expected,
                "predicted": result.predicted,
                "sample_id": result.sample_id,
                "status": result.status or (OK if result.predicted else "empty"),
                "reply": result.reply,
                "is_matched": sample is not None,
                **({"probabilities": result.probabilities} if result.probabilities else {}),
            },
        )
        for result, sample in pairs
    ]
    return ImportedFile(named[1] if named else None, dataset.name, records, _entry)


def _entry(dataset: str, edition: str, records: list[Row], earlier: Sequence[StoredImport]) -> Addition:
    """Make the journal entry for a dataset's records. It replaces the dataset's earlier import."""
    matched = sum(record["is_matched"] for record in records)
    results = [{key: value for key, value in record.items() if key != "is_matched"} for record in records]
    if edition == CUSTOM and not matched:
        log.info(
            "%s: no record matches an annotation by its clip or id, so coverage counts these records as all.",
            dataset,
        )
    blank = sum(result["predicted"] is None for result in results)
    account = f"{len(results)} records, {blank} with no prediction, {matched} matched to annotations"
    before = earlier[-1].results if earlier else None
    if before is not None and sorted(map(digest, before)) == sorted(map(digest, results)):
        return Addition(None, account)
    replaced = f"the {len(before)} records imported earlier" if before else None
    return Addition(StoredImport(edition=edition, results=results), account, replaced)


_FILE_ENDING = re.compile(r"\.[a-z]\w{1,3}$", re.IGNORECASE)


def _matched(
    path: Path,
    catalog: Catalog,
    edition: str,
    columns: ResultColumns,
    dataset: Dataset,
    records: Sequence[Record],
    results: list[Result],
) -> list[tuple[Result, Row | None]]:
    """Pair each result with its sample, fill in missing gold answers, and replace codes by label names."""
    if dataset.benchmark == OWN and edition != CUSTOM:
        raise InputError(
            f"{dataset.name} is a dataset of your own, and has no {edition} edition. Leave --edition out."
        )
    samples = [vars(sample) for sample in samples_of(catalog, edition, dataset.name)]
    found = _with_samples(results, samples, by_id=dataset.benchmark != EMOBENCH_M)
    unmatched = [(record, result) for record, (result, s) in zip(records, found, strict=True) if not s]
    if unmatched:
        _report_unmatched(catalog, edition, dataset, samples, unmatched)
    if not any(result.predicted is not None or result.status or result.reply for result in results):
        raise InputError(
            f"{path}: every prediction is blank. If they are formulas, save the file with their values."
        )
    for record, result in zip(records, results, strict=True):
        for answer in filter(None, (result.expected, result.predicted)):
            dataset.task.check_cell(record, answer)
    answers = {answer for result in results for answer in (result.expected, result.predicted) if answer}
    parts = dataset.task.written_parts
    codes = _codes(path, columns, dataset, {gold_key(part) for answer in answers for part in parts(answer)})

    def name(part: str) -> str:
        # A transformers pipeline writes LABEL_0 for 0.
        return codes.get(key := gold_key(part)) or codes.get(key.removeprefix("label_"), part)

    @cache
    def named(answer: str) -> str:
        written = list(parts(answer)) if codes else []
        return answer if (names := list(map(name, written))) == written else dataset.task.joined(names)

    matched = [
        (
            replace(
                result,
                expected=named(result.expected) or (sample["expected"] if sample else ""),
                predicted=result.predicted and named(result.predicted),
            ),
            sample,
        )
        for result, sample in found
    ]
    _report_unknown_labels(path, dataset, records, matched, has_codes=bool(codes))
    return matched


def _codes(
    path: Path, columns: ResultColumns, dataset: Dataset, answers: Collection[str]
) -> Mapping[str, str]:
    """The labels that the file's codes stand for. `answers` are the keys of all that it holds."""
    # A Parquet file that names its codes may number the labels in another way than the dataset.
    names = label_names(path, columns.prediction or "predicted_value")
    if names and dataset.has_one_label_set and all(map(dataset.task.gold, names)):
        return {str(code): name for code, name in enumerate(names)}
    if not (declared := dataset.label_list):
        return {}
    if (codes := declared.for_answers(answers).codes) and not declared.codes:
        read = listed((f"{code} as {quoted(name)}" for code, name in codes.items()), 5)
        log.warning("%s: its numbers count into the --labels of %s. Read %s.", path, dataset.name, read)
    return codes


def _with_samples(results: list[Result], samples: list[Row], by_id: bool) -> list[tuple[Result, Row | None]]:
    """Pair each result with its sample, and give it the id or clip by which `predictions` will find that again."""
    known = {sample["sample_id"]: sample for sample in samples}
    ids = as_known_ids([result.sample_id or "" for result in results], known)
    results = [replace(result, sample_id=id_ or None) for result, id_ in zip(results, ids, strict=True)]
    if not any(result.clip for result in results):
        if known.keys().isdisjoint(ids):
            found = match_samples([{"clip": id_, "sample_id": None} for id_ in ids], samples)
        else:
            found = list(map(known.get, ids))
        return [
            (_as_sample(result, sample, by_id), sample) for result, sample in zip(results, found, strict=True)
        ]
    return list(zip(results, match_samples(list(map(vars, results)), samples, by_id), strict=True))


def _as_sample(result: Result, sample: Row | None, by_id: bool) -> Result:
    if sample:
        return replace(result, sample_id=sample["sample_id"], clip="" if by_id else sample["clip"])
    is_clip = not by_id and _FILE_ENDING.search(result.sample_id or "")
    return replace(result, sample_id=None, clip=result.sample_id or "") if is_clip else result


def _report_unmatched(
    catalog: Catalog,
    edition: str,
    dataset: Dataset,
    samples: list[Row],
    unmatched: list[tuple[Record, Result]],
) -> None:
    """Refuse records that match no sample.

    EmoBench-M's datasets are drawn from larger ones, so there a record that has its gold answer only gets a warning.
    """
    lacking = [(record, result) for record, result in unmatched if not result.expected]
    record, result = (lacking or unmatched)[0]
    if not samples:
        editions = [source.edition for source in sample_sources(catalog) if source.subject == dataset.name]
        if editions and (lacking or dataset.benchmark != EMOBENCH_M):
            raise record.error(
                f"{'no gold answer, and ' * bool(lacking)}the home's {edition} edition has no {dataset.name}."
                f" Give --edition {editions[-1]}."
            )
        return
    is_by_id = result.sample_id and not (result.clip and dataset.benchmark == EMOBENCH_M)
    what, given = ("id", result.sample_id or "") if is_by_id else ("clip", result.clip)
    known = list(
        dict.fromkeys(filter(None, (sample["sample_id" if is_by_id else "clip"] for sample in samples)))
    )
    hint = f" The nearest is {quoted(near)}." if (near := nearest(given, known)) else ""
    more = f", nor for {len(unmatched) - 1:,} more records" * (len(unmatched) > 1)
    has = f"Its {what}s are {listed(map(quoted, known), 5)}.{hint}" if known else "Its samples have no clips."
    problem = f"{dataset.name} has no sample for the {what} {quoted(given)}{more}. {has}"
    if lacking or dataset.benchmark != EMOBENCH_M:
        raise record.error(
            f"{problem} Correct or remove the record, or name the column of the ids or clips with --id."
        )
    log.warning("%s: %s They are scored by the file's gold answers.", record.place, problem)


def _report_unknown_labels(
    path: Path,
    dataset: Dataset,
    records: Sequence[Record],
    matched: list[tuple[Result, Row | None]],
    has_codes: bool,
) -> None:
    """Refuse predictions that seem to be unknown codes, and warn of others that are no label."""
    given = [
        (record, answer, dataset.with_choices(sample["choices"] if sample else None).task.imported(answer))
        for record, (result, sample) in zip(records, matched, strict=True)
        if (answer := result.predicted)
    ]
    unknown = [
        (record, answer)
        for record, answer, label in given
        if not (label or any(map(is_missing, answer.split(JOINT))))
    ]
    task = dataset.task
    strays = (
        (record, part) for record, answer, _ in given if has_codes for part in task.written_parts(answer)
    )
    # They may count from 1 where the dataset's count from 0, so that the others stand for the wrong labels.
    for record, answer in (pair for pair in strays if is_code(pair[1]) and not task.gold(pair[1])):
        raise record.error(
            f"{quoted(answer)} is no code of {dataset.name}, so the file may number the labels in another way."
            " Write the labels' names, or leave this prediction blank."
        )
    is_set = task.has_labels and task.takes_lists
    if loose := [answer for _, answer, label in given if is_set and label and not task.gold(answer)]:
        message = "%s: %d predictions hold more than labels of %s, such as %s. Only the labels count."
        log.warning(message, path, len(loose), dataset.name, quoted(loose[0]))
    if not unknown:
        return
    record, first = unknown[0]
    is_all = not any(label for *_, label in given)
    if not task.has_labels:
        if is_all:
            raise record.error(
                f"{quoted(first)} is no answer for {dataset.name}, and nor is any other. {task.gold_advice}"
            )
        message = "%s: %d predictions are no answer for %s, such as %s, and count as unread."
        log.warning(message, path, len(unknown), dataset.name, quoted(first))
        return
    if is_all and all(
        is_code(part) or is_number(part) for _, text in unknown for part in task.written_parts(text)
    ):
        way_out = (
            "Write the labels' names, or add the dataset again with their codes, as in --labels 1=ironic 2=literal."
            if dataset.benchmark == OWN and dataset.has_one_label_set
            else f"Write each as {'the name of a label' if dataset.has_one_label_set else 'a choice or its letter'}."
        )
        raise record.error(
            f"the predictions seem to be codes, such as {quoted(first)}, and {dataset.name} has no such label."
            f" {way_out}"
        )
    log.warning(
        "%s: %d predictions are no label of %s, such as %s, and count as wrong.",
        *(path, len(unknown), dataset.name, quoted(first)),
    )
