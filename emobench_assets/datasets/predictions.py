"""The `predictions` table: the one place where a reply to a sample is read."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import polars as pl

from emobench_assets.datasets import probabilities
from emobench_assets.datasets.annotations import list_annotations, sample_sources
from emobench_assets.datasets.corrections import (
    Corrections,
    asked_reply_id,
    corrected,
    imported_reply_id,
    standing,
)
from emobench_assets.datasets.datasets import EMOBENCH_M, Dataset, Datasets
from emobench_assets.datasets.questions import Posed, pose
from emobench_assets.datasets.schema import PREDICTIONS, VOTES
from emobench_assets.datasets.second_reader import BY_RULES, UNREAD, second_reading
from emobench_assets.datasets.tasks.base import Task
from emobench_assets.llm.base import StopReason
from emobench_assets.llm.status import OK, OUR_FAILURES, failure_status, reasoning_text
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.digests import digest
from emobench_assets.store.journal import Entries, Journal, JournalFolder, keyed_place
from emobench_assets.store.journal_entries import (
    PERSON,
    Entry,
    StoredImport,
    StoredOutcome,
    StoredReply,
    is_probe,
    of_kind,
    outcomes,
    plans,
)
from emobench_assets.store.table import OFFICIAL, RESULT_KEYS, Row
from emobench_assets.study.caveats import PLANNED, planned
from emobench_assets.study.prompts import PromptError
from emobench_assets.study.variants import IMPORTED, RequestSettings

_OF_SAMPLE = (*RESULT_KEYS, "dataset", "sample_id")
_OF_VOTE = [name for name in VOTES.names if name not in _OF_SAMPLE]


def majority(votes: Sequence[Row], task: Task) -> Row:
    """The row of the earliest vote for the commonest label. While one has failed, the sample is not scored."""
    counts = Counter(vote["predicted"] for vote in votes if vote["status"] == OK)
    failed = [vote for vote in votes if vote["status"] in OUR_FAILURES]
    chosen = failed[0] if failed else max(votes, key=lambda vote: counts[vote["predicted"]])
    rows = [{name: vote.get(name) for name in _OF_VOTE} | {"vote": n} for n, vote in enumerate(votes)]
    return chosen | {
        "votes": json.dumps(rows),
        "probabilities": None if failed else probabilities.as_stored(task, counts),
        "reply_ids": [key for vote in votes for key in vote.get("reply_ids") or [None]],
        "for_reader": [text for vote in votes for text in vote.get("for_reader") or ()] or None,
        "reader_failed": any(vote.get("reader_failed") for vote in votes) or None,
    }


def compute_votes(predictions: pl.DataFrame) -> pl.DataFrame:
    voted = predictions.drop_nulls("votes").select(*_OF_SAMPLE, "votes")
    return VOTES.frame(
        dict(zip(_OF_SAMPLE, keys, strict=True)) | vote
        for *keys, votes in voted.iter_rows()
        for vote in json.loads(votes)
    )


def every_reply(predictions: pl.DataFrame) -> pl.DataFrame:
    """A row for each reply behind these predictions, outvoted ones too, with the columns that caveats need."""
    of_variant = *(column.name for column in PLANNED), "model_id"
    columns = (*RESULT_KEYS, "dataset", *of_variant, "status", "model_version", "sent", "read_by")
    single = predictions.filter(pl.col("votes").is_null())
    votes = compute_votes(predictions).join(predictions.select(*_OF_SAMPLE, *of_variant), on=_OF_SAMPLE)
    return pl.concat([single.select(columns), votes.select(columns)])


_SAMPLE_COLUMNS = ("sample_id", "clip", "expected", "content_hash", "group_id", "choices", "human_votes")
_ReadAgain = Callable[[Dataset, str], Row]


def compute_predictions(
    replies: Entries,
    annotations: pl.DataFrame,
    datasets: Datasets,
    reader_replies: Entries,
    reader: RequestSettings | None,
    corrections: Entries,
) -> pl.DataFrame:
    rows = []
    for place, entries in replies.items():
        dataset, of_reader = datasets[place.subject], reader_replies.get(place, ())
        editions = annotations.filter(dataset=dataset.name).rows_by_key("edition", named=True)
        read_again, by_person = (
            second_readings(place, of_reader, reader),
            standing(corrections.get(place, ())),
        )
        for row in (
            *_asked_rows(keyed_place(place, entries), entries, dataset, editions, read_again, by_person),
            *_imported_rows(entries, dataset, editions, by_person),
        ):
            if dataset.task.has_labels and row["status"] not in OUR_FAILURES:
                row["correct"] = (row["predicted"] or dataset.task.if_unread) == row["expected"]
            if row["edition"] == OFFICIAL:
                row["dataset_size"] = max(row["dataset_size"], dataset.size)
            rows.append(row | {"model": place.model, "round": place.round, "dataset": dataset.name})
    return PREDICTIONS.frame(rows)


def second_readings(
    place: JournalFolder, of_reader: Sequence[Entry], reader: RequestSettings | None
) -> _ReadAgain | None:
    keyed, known = keyed_place(place, of_reader), outcomes(of_reader)
    return partial(second_reading, keyed, reader=reader, known=known) if reader else None


def predictions_at(catalog: Catalog, place: JournalFolder, dataset: Dataset) -> pl.DataFrame:
    """One journal folder's rows of `predictions`, without a second reader, for a caller that cannot wait for the
    table.
    """
    journal = Journal(catalog.home)
    return predictions_of(catalog, place, dataset, journal.read(place), journal.read(place, PERSON))


def predictions_of(
    catalog: Catalog,
    place: JournalFolder,
    dataset: Dataset,
    entries: Sequence[Entry],
    corrections: Sequence[Entry] = (),
) -> pl.DataFrame:
    """Rows of `predictions` from these entries, which need not be in the journal yet."""
    annotations = list_annotations(catalog, [s for s in sample_sources(catalog) if s.subject == dataset.name])
    return compute_predictions(
        {place: entries}, annotations, {dataset.name: dataset}, {}, None, {place: corrections}
    )


def for_sample(dataset: Dataset, row: Row) -> Dataset:
    """The dataset with the choices of this row of `annotations` or `predictions`."""
    return dataset.with_choices(json.loads(row["choices"])) if row["choices"] else dataset


def match_samples(results: Sequence[Row], samples: Sequence[Row], by_id: bool = False) -> list[Row | None]:
    """Each imported record's annotation: the one whose clip path ends as the record's does, or the reverse.

    Where samples need not have clips, they are matched `by_id` if the records have ids.
    """
    if by_id and all(result["sample_id"] for result in results):
        known = {sample["sample_id"]: sample for sample in samples}
        return [known.get(result["sample_id"]) for result in results]
    by_path, by_ending = defaultdict(list), defaultdict(list)
    for place, sample in enumerate(samples):
        parts = _parts(sample["clip"])
        by_path[parts].append(place)
        for start in range(1, len(parts)):
            by_ending[parts[start:]].append(place)
    places_by_id = {sample["sample_id"]: place for place, sample in enumerate(samples)}
    taken: set[int] = set()
    matches: list[Row | None] = []
    for result in results:
        parts = _parts(result["clip"])
        lists = [by_ending[parts], *(by_path[parts[start:]] for start in range(len(parts)))]
        found = [place for places in lists for place in _last_two_free(places, taken)]
        if len(found) > 1:
            place = places_by_id.get(result["sample_id"], -1)
            is_free = place >= 0 and place not in taken
            found = [place] if is_free and _share_ending(parts, _parts(samples[place]["clip"])) else []
        matches.append(samples[found[0]] if found else None)
        taken.update(found)
    return matches


def _last_two_free(places: list[int], taken: set[int]) -> list[int]:
    """Up to two positions that are not taken. Taken ones are removed from the list, which keeps matching linear."""
    free: list[int] = []
    while places and len(free) < 2:
        if (place := places.pop()) not in taken:
            free.append(place)
    places += free
    return free


def _parts(clip: str) -> tuple[str, ...]:
    return tuple(clip.replace("\\", "/").removeprefix("./").split("/"))


def _share_ending(a: Sequence[str], b: Sequence[str]) -> bool:
    shared = min(len(a), len(b))
    return a[-shared:] == b[-shared:]


def _asked_rows(
    place: JournalFolder,
    entries: Sequence[Entry],
    dataset: Dataset,
    editions: Mapping[str, list[Row]],
    read_again: _ReadAgain | None,
    corrections: Corrections,
) -> Iterator[Row]:
    known = outcomes(entries)
    for (variant, edition), runs in plans(entries).items():
        samples, setup = editions.get(edition, []), runs[-1].setup
        shared = {"variant": variant, "edition": edition, "dataset_size": len(samples)}
        shared["model_id"] = runs[-1].model_id or place.model
        shared["is_probe"], rows = is_probe(runs) or None, []
        for sample in samples:
            try:
                posed = pose(setup, dataset, sample)
            except PromptError:
                # The sample came or changed after the variant was asked.
                continue
            keys = [question.key(place, setup) for question in posed.questions]
            if not all(key in known for key in keys):
                continue
            shown = posed.dataset if sample["choices"] else dataset
            votes = [read_outcome(shown, posed, known[key], read_again, corrections) for key in keys]
            row = shared | {name: sample[name] for name in _SAMPLE_COLUMNS}
            if sample["choices"] and "label_order" in setup:
                row["choices"] = json.dumps(shown.task.label_lists, ensure_ascii=False)
            rows.append(row | (majority(votes, shown.task) if len(votes) > 1 else votes[0]))
        of_plans = planned(runs, len(rows), len(samples))
        yield from (row | of_plans for row in rows)


def read_outcome(
    dataset: Dataset,
    posed: Posed,
    entry: StoredOutcome,
    read_again: _ReadAgain | None,
    corrections: Corrections,
) -> Row:
    row = entry.columns | {"reply_ids": [None]}
    if isinstance(entry, StoredReply):
        row["status"], row["predicted"] = read_prediction(dataset, entry.text, entry.stop, posed.prompt)
        row |= {"read_by": BY_RULES, "reasoning": reasoning_text(entry.text, entry.reasoning)}
        if row["status"] == UNREAD and (words := dataset.task.text_for_reader(entry.text, posed.prompt)):
            row |= {"for_reader": [words]} | (read_again(dataset, words) if read_again else {})
        row = corrected(
            row, dataset, corrections, asked_reply_id(posed.questions[0].item, posed.prompt, entry.text)
        )
        if entry.probabilities or entry.logprobs:
            row["probabilities"] = probabilities.of_reply(dataset.task, entry, row["predicted"], posed.prompt)
    return row


def _imported_rows(
    entries: Sequence[Entry], dataset: Dataset, editions: Mapping[str, list[Row]], corrections: Corrections
) -> Iterator[Row]:
    latest = {entry.edition: entry.results or [] for entry in of_kind(entries, StoredImport)}
    for edition, results in latest.items():
        samples = editions.get(edition, [])
        matches = match_samples(results, samples, dataset.benchmark != EMOBENCH_M)
        size = len(samples) + matches.count(None) if any(matches) else len(results)
        uses = Counter(result["clip"] for result in results)
        for position, (result, sample) in enumerate(zip(results, matches, strict=True)):
            clip, expected = result["clip"], result["expected"]
            name = clip if clip and uses[clip] == 1 else f"{clip}#{result['sample_id']}"
            row = {
                "sample_id": name,
                "clip": clip,
                "expected": expected,
                "content_hash": digest(name, expected),
            }
            if sample and sample["expected"] == expected:
                row = {column: sample[column] for column in _SAMPLE_COLUMNS}
            elif sample:
                row |= {
                    column: sample[column] for column in ("sample_id", "group_id", "choices", "human_votes")
                }
            reading = {column: result[column] for column in ("status", "predicted", "reply")}
            reading["reasoning"] = reasoning_text(result["reply"] or "")
            weights = result.get("probabilities")
            asked = for_sample(dataset, sample) if sample and (corrections or weights) else dataset
            reading["probabilities"] = probabilities.as_stored(asked.task, weights) if weights else None
            reading = corrected(reading, asked, corrections, imported_reply_id(edition, position, result))
            yield row | reading | {"variant": IMPORTED, "edition": edition, "dataset_size": size}


def read_prediction(
    dataset: Dataset, reply: str, stop: StopReason, prompt: str = ""
) -> tuple[str, str | None]:
    """The reply's status, and its answer if that is ok. What repeats `prompt` is no answer."""
    predicted = dataset.task.read(reply, stop, prompt)
    return (OK, predicted) if predicted else (failure_status(reply, stop), None)
