"""Imported results beside the home's samples: whose they are, and what their answers stand for."""

import difflib
import logging
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from emobench_assets.emobench_m.result_files import Result
from emobench_assets.errors import InputError
from emobench_assets.files.records import Record
from emobench_assets.files.text import quoted
from emobench_assets.samples.annotations import sample_sources, samples_of
from emobench_assets.samples.datasets import EMOBENCH_M, OWN, Dataset
from emobench_assets.samples.gold import (
    as_known_ids,
    first_few,
    gold_key,
    is_code,
    is_missing,
    is_number,
)
from emobench_assets.samples.predictions import match_samples
from emobench_assets.samples.tasks.base import JOINT
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.table import CUSTOM, Row

FindCodes = Callable[[Dataset, Collection[str]], Mapping[str, str]]
"""The labels that codes stand for, from the keys of a file's answers."""

_FILE_ENDING = re.compile(r"\.[a-z]\w{1,3}$", re.IGNORECASE)

log = logging.getLogger(__name__)


def match_results(
    path: Path,
    catalog: Catalog,
    edition: str,
    find_codes: FindCodes,
    dataset: Dataset,
    records: Sequence[Record],
    results: list[Result],
) -> list[tuple[Result, Dataset]]:
    """Each result with its labels' names and a gold answer, and the dataset with its sample's choices."""
    if dataset.benchmark == OWN and edition != CUSTOM:
        raise InputError(
            f"{dataset.name} is a dataset of your own, and has no {edition} edition. Leave --edition out."
        )
    samples = [vars(sample) for sample in samples_of(catalog, edition, dataset.name)]
    found = _with_samples(results, samples, by_id=dataset.benchmark != EMOBENCH_M)
    if strangers := [
        (record, own) for record, (own, sample) in zip(records, found, strict=True) if not sample
    ]:
        _report_strangers(catalog, edition, dataset, samples, strangers)
    if not any(result.predicted is not None or result.status or result.reply for result in results):
        raise InputError(
            f"{path}: every prediction is blank. If they are formulas, save the file with their values."
        )
    answers = {answer for result in results for answer in (result.expected, result.predicted) if answer}
    codes = find_codes(dataset, set(map(gold_key, answers)))

    def named(answer: str) -> str:
        # A transformers pipeline writes LABEL_0 for 0.
        key = gold_key(answer) if codes else ""
        return codes.get(key) or codes.get(key.removeprefix("label_"), answer)

    matched = [
        (
            replace(
                result,
                expected=named(result.expected) or (sample["expected"] if sample else ""),
                predicted=result.predicted and named(result.predicted),
            ),
            dataset.with_choices(sample["choices"] if sample else None),
        )
        for result, sample in found
    ]
    _report_strays(path, dataset, records, matched, has_codes=bool(codes))
    return matched


def _with_samples(results: list[Result], samples: list[Row], by_id: bool) -> list[tuple[Result, Row | None]]:
    """Each result is given the id or the clip by which the tables will find its sample."""
    known = {sample["sample_id"]: sample for sample in samples}
    ids = as_known_ids([result.sample_id or "" for result in results], known)
    results = [replace(result, sample_id=own or None) for result, own in zip(results, ids, strict=True)]
    if not any(result.clip for result in results):
        if known.keys().isdisjoint(ids):
            found = match_samples([{"clip": own, "sample_id": None} for own in ids], samples)
        else:
            found = list(map(known.get, ids))
        return [(_as_sample(own, sample, by_id), sample) for own, sample in zip(results, found, strict=True)]
    return list(zip(results, match_samples(list(map(vars, results)), samples, by_id), strict=True))


def _as_sample(result: Result, sample: Row | None, by_id: bool) -> Result:
    if sample:
        return replace(result, sample_id=sample["sample_id"], clip="" if by_id else sample["clip"])
    is_clip = not by_id and _FILE_ENDING.search(result.sample_id or "")
    return replace(result, sample_id=None, clip=result.sample_id or "") if is_clip else result


def _report_strangers(
    catalog: Catalog,
    edition: str,
    dataset: Dataset,
    samples: list[Row],
    strangers: list[tuple[Record, Result]],
) -> None:
    """EmoBench-M's datasets are drawn from larger ones, so results that bring their gold answers may go beyond them."""
    lacking = [(record, result) for record, result in strangers if not result.expected]
    record, result = (lacking or strangers)[0]
    if not samples:
        editions = [source.edition for source in sample_sources(catalog) if source.subject == dataset.name]
        if lacking and editions:
            raise record.error(
                f"no gold answer, and the home's {edition} edition has no {dataset.name}."
                f" Give --edition {editions[-1]}."
            )
        return
    is_by_id = result.sample_id and not (result.clip and dataset.benchmark == EMOBENCH_M)
    what, own = ("id", result.sample_id or "") if is_by_id else ("clip", result.clip)
    known = list(
        dict.fromkeys(filter(None, (sample["sample_id" if is_by_id else "clip"] for sample in samples)))
    )
    nearest = "".join(
        f" The nearest is {quoted(near)}." for near in difflib.get_close_matches(own, known, 1, 0.75)
    )
    more = f", nor for {len(strangers) - 1:,} more records" * (len(strangers) > 1)
    has = (
        f"Its {what}s are {first_few(map(quoted, known))}.{nearest}"
        if known
        else "Its samples have no clips."
    )
    problem = f"{dataset.name} has no sample for the {what} {quoted(own)}{more}. {has}"
    if lacking or dataset.benchmark != EMOBENCH_M:
        raise record.error(
            f"{problem} Correct or remove the record, or name the column of the ids or clips with --id."
        )
    log.warning("%s: %s They are scored by the file's gold answers.", record.place, problem)


def _report_strays(
    path: Path,
    dataset: Dataset,
    records: Sequence[Record],
    matched: list[tuple[Result, Dataset]],
    has_codes: bool,
) -> None:
    """Of predictions that are no label."""
    given = [
        (record, result.predicted, own.task.imported(result.predicted))
        for record, (result, own) in zip(records, matched, strict=True)
        if result.predicted
    ]
    strays = [
        (record, answer)
        for record, answer, label in given
        if not (label or any(map(is_missing, answer.split(JOINT))))
    ]
    if not strays:
        return
    # They may count from 1 where the dataset's count from 0, so that the others stand for the wrong labels.
    for record, answer in (stray for stray in strays if has_codes and is_code(stray[1])):
        raise record.error(
            f"{quoted(answer)} is no code of {dataset.name}, so the file may number the labels in another way."
            " Write the labels' names, or leave this prediction blank."
        )
    record, first = strays[0]
    if not any(label for *_, label in given) and all(is_code(own) or is_number(own) for _, own in strays):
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
        *(path, len(strays), dataset.name, quoted(first)),
    )
