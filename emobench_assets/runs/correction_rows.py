"""The rows of a file or frame of corrected readings, each matched to one reply in the tables."""

import json
from collections.abc import Sequence
from functools import cache

from emobench_assets.datasets.corrections import NO_LABEL, as_label
from emobench_assets.datasets.datasets import Dataset, find_dataset
from emobench_assets.datasets.gold import whole_id
from emobench_assets.datasets.predictions import for_sample
from emobench_assets.errors import InputError, require_name, suggest
from emobench_assets.files.display import count, listed
from emobench_assets.files.records import Record, require_field
from emobench_assets.files.text import quoted
from emobench_assets.results.reader import Results
from emobench_assets.results.records import EvaluationId
from emobench_assets.results.refresh import refresh
from emobench_assets.runs.correcting import Correction, can_be_corrected, store_corrections
from emobench_assets.store.digests import digest
from emobench_assets.store.table import Row
from emobench_assets.study.variants import find_variant
from emobench_assets.workspace import Workspace

COLUMNS = ("model", "round", "variant", "edition", "dataset", "sample_id", "vote", "label")


def correct_records(
    workspace: Workspace, records: Sequence[Record], place: str
) -> tuple[int, list[EvaluationId]]:
    """Returns how many readings have changed, and the evaluations that the records name."""
    if not records:
        raise InputError(
            f"{place}: no corrections. Give a row for each, with the columns {', '.join(COLUMNS)}."
        )
    require_field(records, "label")
    refresh(workspace)
    with Results.open(workspace.home) as results:
        matcher = _Matcher(results)
        corrections = [matcher.correction(record.with_lists_as_text()) for record in records]
    changed = store_corrections(workspace, corrections)
    refresh(workspace)
    return changed, list(dict.fromkeys(each.id for each in corrections))


def changed_sentence(changed: int, rows: int) -> str:
    return f"Corrected {count(changed, 'reading')}, from {count(rows, 'row')}."


class _Matcher:
    def __init__(self, results: Results) -> None:
        self._results = results
        self._evaluation, self._samples = cache(self._find_evaluation), cache(self._read_samples)

    def correction(self, record: Record) -> Correction:
        names = (record.text(name).strip() for name in ("model", "dataset"))
        terms = ((record.optional_text(name) or "").strip() for name in ("round", "edition", "variant"))
        given, sample_id = (*names, *terms), record.text("sample_id").strip()
        try:
            id_ = self._evaluation(*given)
        except InputError as error:
            raise record.error(str(error)) from None
        samples = self._samples(id_)
        if (row := samples.get(sample_id) or samples.get(whole_id(sample_id))) is None:
            raise record.error(f"{id_.model} has no reply to a sample {quoted(sample_id)} of {id_.subject}.")
        dataset, reply = for_sample(self._results.datasets[id_.subject], row), _vote(record, row)
        if not can_be_corrected(dataset, reply["reply"]):
            why = "is scored by a judge" if dataset.task.is_judged else "has no reply to read"
            raise record.error(f"sample {quoted(sample_id)} {why}. Remove the row.")
        label = _label(record, dataset, reply["predicted"])
        return Correction(
            record.place, id_, row["sample_id"], digest(reply["reply"]), reply["predicted"], label
        )

    def _find_evaluation(
        self, model: str, dataset: str, round_: str, edition: str, variant: str
    ) -> EvaluationId:
        """A column may be left out where it would choose among only one."""
        every, subject = self._results.evaluations, find_dataset(dataset, self._results.datasets).name
        ids = [id_ for id_ in every if id_.subject == subject and every[id_].answered]
        for term, word in {"model": model, "round": round_, "edition": edition, "variant": variant}.items():
            names = list(dict.fromkeys(getattr(id_, term) for id_ in ids))
            complaint = f"No results on {subject} fit the {term} {quoted(word)}."
            if not word:
                names = [
                    n
                    for n in names
                    if any(getattr(i, term) == n and not every[i].robustness_only for i in ids)
                ]
                if len(names) != 1:
                    raise InputError(
                        f'which {term}? Give it in a column "{term}": {listed(map(quoted, names), 6)}.'
                    )
            elif term == "variant":
                word = find_variant(word, names, complaint)
            else:
                word = word if word in names else whole_id(word)
                require_name(word, names, complaint)
            ids = [id_ for id_ in ids if getattr(id_, term) == (word or names[0])]
        return ids[0]

    def _read_samples(self, id_: EvaluationId) -> dict[str, Row]:
        rows = self._results.rows("predictions", [id_], "sample_id, reply, predicted, choices, votes")
        return {row["sample_id"]: row for row in rows.iter_rows(named=True)}


def _vote(record: Record, row: Row) -> Row:
    votes: list[Row] = json.loads(row["votes"] or "[]") or [row]
    numbers = list(map(str, range(len(votes))))
    if (given := record.optional_text("vote")) is None:
        if len({vote["reply"] for vote in votes}) > 1:
            raise record.error(
                f'the sample has {len(votes)} votes. Say which in a column "vote", counting from 0.'
            )
        return votes[0]
    if (number := whole_id(given.strip())) not in numbers:
        raise record.error(f"the sample has no vote {quoted(given)}. They go from 0 to {numbers[-1]}.")
    return votes[int(number)]


def _label(record: Record, dataset: Dataset, was: str | None) -> str | None:
    words = (record.optional_text("label") or "").strip()
    if label := words and as_label(dataset, words):
        return label
    if words.casefold().strip("()") == NO_LABEL.strip("()") or not (words or was):
        return None
    if not words:
        raise record.error(
            f'"label" is empty, and the reply is read as {quoted(was or "")}. Write a label, or {NO_LABEL}.'
        )
    advice = suggest(words, dataset.task.answers) if dataset.task.has_one_label else dataset.task.gold_advice
    raise record.error(f"{quoted(words)} is no answer for this sample of {dataset.name}. {advice}".strip())
