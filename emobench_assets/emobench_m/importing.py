"""Predictions made elsewhere, as a journal entry."""

import logging
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from emobench_assets.emobench_m.result_files import Result, read_results
from emobench_assets.errors import InputError
from emobench_assets.files.text import quoted
from emobench_assets.llm.status import OK
from emobench_assets.samples.annotations import samples_of
from emobench_assets.samples.datasets import Classification, Dataset
from emobench_assets.samples.predictions import match_samples
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.journal_entries import StoredImport
from emobench_assets.store.table import CUSTOM, Row
from emobench_assets.study.imports import ImportedFile

log = logging.getLogger(__name__)


def read_predictions(path: Path, dataset: Dataset | None, catalog: Catalog, edition: str) -> ImportedFile:
    file = read_results(path, dataset, partial(_gold_in_home, catalog, edition))
    if file.dataset is None:
        raise InputError(f"{path}: it does not show which dataset it is from. Give --dataset.")
    if isinstance(task := file.dataset.task, Classification):
        given = (result.predicted for result in file.results if result.predicted)
        if strays := [label for label in given if label not in task.labels]:
            log.warning(
                "%s: %d predictions are no label of %s, such as %s, and count as wrong.",
                *(path, len(strays), file.dataset.name, quoted(strays[0])),
            )
    named = re.fullmatch(rf"(.+)_{re.escape(file.dataset.name)}", path.stem, re.IGNORECASE)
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
            },
        )
        for result in file.results
    ]
    return ImportedFile(named[1] if named else None, file.dataset.name, records, _entry)


def _gold_in_home(
    catalog: Catalog, edition: str, dataset: Dataset, results: list[Result]
) -> list[str | None]:
    samples = [vars(sample) for sample in samples_of(catalog, edition, dataset.name)]
    return [
        sample["expected"] if sample else None for sample in match_samples(list(map(vars, results)), samples)
    ]


def _entry(
    catalog: Catalog, dataset: str, edition: str, results: list[Row], earlier: Sequence[StoredImport]
) -> tuple[StoredImport | None, str]:
    """An import replaces the dataset's earlier one."""
    matches = match_samples(results, [vars(sample) for sample in samples_of(catalog, edition, dataset)])
    if differing := [
        s for r, s in zip(results, matches, strict=True) if s and s["expected"] != r["expected"]
    ]:
        log.warning(
            "%s: %d records have another gold answer than the home's annotation, such as %s. The file's are used.",
            dataset,
            len(differing),
            differing[0]["clip"],
        )
    if edition == CUSTOM and not any(matches):
        log.info(
            "%s: no clip's path matches an annotation, so coverage counts these records as all.", dataset
        )
    blank = sum(result["predicted"] is None for result in results)
    account = f"{len(results)} records, {blank} with no prediction, {sum(map(bool, matches))} matched to annotations"
    before = earlier[-1].results if earlier else None
    if before == results:
        return None, account
    replaced = f"; they replace the {len(before)} imported earlier" if before else ""
    return StoredImport(edition=edition, results=results), account + replaced
