"""Predictions made elsewhere, as a journal entry."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path

from emobench_assets.emobench_m.datasets import DATASETS
from emobench_assets.emobench_m.file_dataset import no_dataset
from emobench_assets.emobench_m.matching import FindCodes, match_results
from emobench_assets.emobench_m.result_columns import ResultColumns
from emobench_assets.emobench_m.result_files import read_results
from emobench_assets.files.options import FileOptions
from emobench_assets.files.parquet import label_names
from emobench_assets.llm.status import OK
from emobench_assets.samples.annotations import samples_of
from emobench_assets.samples.datasets import Dataset, Datasets
from emobench_assets.samples.predictions import match_samples
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.digests import digest
from emobench_assets.store.journal_entries import StoredImport
from emobench_assets.store.table import CUSTOM, Row
from emobench_assets.study.imports import Addition, ImportedFile

log = logging.getLogger(__name__)


def read_predictions(
    path: Path,
    dataset: Dataset | None,
    catalog: Catalog,
    edition: str,
    datasets: Datasets,
    find_codes: FindCodes,
    columns: ResultColumns,
    options: FileOptions,
) -> ImportedFile:
    def codes_of(dataset: Dataset, answers: Collection[str]) -> Mapping[str, str]:
        """A Parquet file that names its codes may number the labels in another way than the dataset."""
        names = label_names(path, columns.prediction or "predicted_value")
        if names and dataset.has_one_label_set and all(map(dataset.task.gold, names)):
            return {str(code): name for code, name in enumerate(names)}
        return find_codes(dataset, answers)

    match = partial(match_results, path, catalog, edition, codes_of)
    file = read_results(path, dataset, match, datasets, columns, options)
    dataset, results = file.dataset, file.results
    if dataset is None:
        raise no_dataset(path)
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
            },
        )
        for result in results
    ]
    return ImportedFile(named[1] if named else None, dataset.name, records, _entry)


def _entry(
    catalog: Catalog, dataset: str, edition: str, results: list[Row], earlier: Sequence[StoredImport]
) -> Addition:
    """An import replaces the dataset's earlier one."""
    samples = [vars(sample) for sample in samples_of(catalog, edition, dataset)]
    matches = match_samples(results, samples, by_id=dataset not in DATASETS)
    if differing := [
        s for r, s in zip(results, matches, strict=True) if s and s["expected"] != r["expected"]
    ]:
        log.warning(
            "%s: %d records have another gold answer than the home's annotation, such as %s. The file's are used.",
            dataset,
            len(differing),
            differing[0]["clip"] or differing[0]["sample_id"],
        )
    if edition == CUSTOM and not any(matches):
        log.info(
            "%s: no record matches an annotation by its clip or id, so coverage counts these records as all.",
            dataset,
        )
    blank = sum(result["predicted"] is None for result in results)
    account = f"{len(results)} records, {blank} with no prediction, {sum(map(bool, matches))} matched to annotations"
    before = earlier[-1].results if earlier else None
    if before is not None and sorted(map(digest, before)) == sorted(map(digest, results)):
        return Addition(None, account)
    replaced = f"the {len(before)} records imported earlier" if before else None
    return Addition(StoredImport(edition=edition, results=results), account, replaced)
