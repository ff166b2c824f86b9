"""Files of predictions: the three formats of EmoBench-M's eval.py, or any columns that flags name.

`eval`, `judge`, `import` and `export` share them. Where no flag gives the dataset, the file may show it.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from emobench_assets.datasets.datasets import Dataset, Datasets
from emobench_assets.datasets.emobench_m.datasets import DATASETS, datasets_named_in
from emobench_assets.datasets.gold import is_missing, require_columns
from emobench_assets.datasets.tasks.base import JOINT, SINGLE_ANSWER, ResultFormat
from emobench_assets.datasets.tasks.generation import Generation
from emobench_assets.datasets.tasks.joint import Joint
from emobench_assets.errors import InputError
from emobench_assets.files.grid import NoHeaderError, field_name
from emobench_assets.files.records import Record, read_records, require_field
from emobench_assets.files.text import FileOptions, quoted
from emobench_assets.files.writing import write_records
from emobench_assets.llm.status import MODEL_FAILURES, OK, OUR_FAILURES
from emobench_assets.store.table import Row

if TYPE_CHECKING:
    import polars as pl

CLIP_KEYS = ("video", "modal_path")
NAME_THE_COLUMN = "name the column of predictions with --prediction"
_PROBABILITIES = "probabilities"
_ROUNDING = 0.02
_BETWEEN_HALVES = re.compile(r"[+,;/|]")


@dataclass(frozen=True)
class ResultColumns:
    """Each is named after its flag."""

    id: str | None = None
    prediction: str | None = None

    @property
    def named(self) -> dict[str, str]:
        return {flag: name for flag, name in vars(self).items() if name is not None}

    def read(self, path: Path | str, usual: Sequence[str], options: FileOptions) -> list[Record]:
        names = list(self.named.values())
        try:
            records = read_records(path, keys=(*names, *usual), options=options)
        except NoHeaderError as error:
            if any(map(str.isdigit, names)):
                raise
            if not names:
                raise InputError(f"{error} Or {NAME_THE_COLUMN}, and that of the ids with --id.") from None
            # The first row has the name that was probably meant.
            records = read_records(path, keys=(), options=options)
        if records and names:
            self._check(str(path), records)
        return records

    def clip_or_id(self, record: Record) -> str:
        return record.optional_text(*([self.id] if self.id else CLIP_KEYS)) or ""

    def renamed(self, record: Record, expected: Sequence[str], predicted: Sequence[str]) -> Record:
        """The record with only its id, prediction and gold answer, under the usual keys.

        In someone else's file, a column such as "status" or "video" may mean anything.
        """
        usual = [*expected, *(() if self.id else ("id", *CLIP_KEYS)), *(() if self.prediction else predicted)]
        named = set(map(field_name, self.named.values()))
        fields = {key: record.fields[key] for key in usual if key in record.fields and key not in named}
        if re.match(r"\s*[{\[]", str(record.fields.get(_PROBABILITIES))):
            fields[_PROBABILITIES] = record.fields[_PROBABILITIES]
        if self.id:
            fields["id"] = record.text(self.id)
        if self.prediction:
            fields |= zip(predicted, _split_cell(record, self.prediction, len(predicted)), strict=True)
        return Record(record.place, fields, tuple(fields))

    def _check(self, place: str, records: Sequence[Record]) -> None:
        written = require_columns(place, records, self.named.items())
        if len(set(map(field_name, self.named.values()))) < len(self.named):
            raise InputError("--id and --prediction name one column. Give each its own.")
        if not (self.id or written.keys() & {"id", *CLIP_KEYS}):
            raise InputError(
                f"{place}: name the column of the samples' ids or clips with --id."
                f" It has: {', '.join(written.values())}."
            )


def _split_cell(record: Record, column: str, count: int) -> Sequence[str | None]:
    answer = record.optional_text(column)
    if count == 1 or answer is None or is_missing(answer):
        return [answer] * count
    if len(halves := _BETWEEN_HALVES.split(answer)) != count:
        raise record.error(
            f"{quoted(answer)} in {quoted(column)} is no emotion and intent."
            ' Write "happy + wishing", or leave it blank.'
        )
    return halves


CLASSIFICATION, EMOTION_AND_INTENT, GENERATION = _FORMATS = (
    SINGLE_ANSWER,
    Joint.result_format,
    Generation.result_format,
)
_USUAL_COLUMNS = ResultColumns()
# The judge's script calls the reference "expected".
_REFERENCE_KEYS = ("reference", "expected")
_KEYS = (*CLIP_KEYS, "expected", *(key for f in _FORMATS for key in (*f.expected, *f.predicted)))


@dataclass(frozen=True)
class Result:
    """One record. `status` is None unless the record has one of ours that agrees with its prediction."""

    clip: str
    expected: str
    predicted: str | None
    sample_id: str | None = None
    status: str | None = None
    reply: str | None = None
    probabilities: dict[str, float] | None = None


@dataclass(frozen=True)
class ResultFile:
    dataset: Dataset | None
    results: list[Result]
    samples: list[Row | None]
    """Each result's sample in the home, where it has one."""


Match = Callable[[Dataset, Sequence[Record], list[Result]], list[tuple[Result, Row | None]]]
"""Finds each result's sample in the home, and fills in what the sample adds to the result."""


def read_as_given(path: Path | str, form: ResultFormat) -> list[Result]:
    """A file of a known format, tied to no dataset: any label counts, and a clip may be absent or repeated.

    A blank explanation is "", and an absent one None.
    """
    records = _some(path, read_records(path, keys=_KEYS))
    results = _results(records, form)
    for record in records:
        _require_gold_keys(record, form)
    return results


def read_results(
    path: Path | str,
    dataset: Dataset | None,
    match: Match | None = None,
    datasets: Datasets = DATASETS,
    columns: ResultColumns = _USUAL_COLUMNS,
    options: FileOptions = FileOptions(),
) -> ResultFile:
    """A file of any format, checked against its dataset, which is inferred where that is beyond doubt."""
    records = _some(path, columns.read(path, _KEYS, options))
    if dataset and not columns.named:
        records = _by_id(str(path), records, dataset.task.result_format)
    likely = (
        [dataset]
        if dataset
        else [stated_dataset(records, datasets), *datasets_pointed_to(Path(path), (), datasets)]
    )
    if any(each and each.task.takes_lists for each in likely):
        records = [record.with_lists_as_text() for record in records]
    if columns.named:
        dataset = dataset or only_dataset(Path(path), map(columns.clip_or_id, records), datasets)
        form = dataset.task.result_format
        records = [columns.renamed(record, form.expected, form.predicted) for record in records]
    stated = stated_dataset(records, datasets)
    if dataset and stated and stated.name != dataset.name:
        raise InputError(f"{path}: its records are from {stated.name}, not {dataset.name}. Check --dataset.")
    dataset = dataset or stated
    form = _format_of(records, dataset)
    if dataset and dataset.task.result_format is not form:
        raise _other_kind(path, form, dataset)
    results = _results(records, form, f" Or {NAME_THE_COLUMN}.")
    dataset = dataset or _infer_dataset(Path(path), form, results, datasets)
    _require_distinct_samples(records, results, form)
    matched = match(dataset, records, results) if dataset and match else [(r, None) for r in results]
    for record, (result, _) in zip(records, matched, strict=True):
        if not result.expected:
            _require_gold_keys(
                record, form, " Or add its annotation with `emobench data add`." * bool(dataset and match)
            )
    checked = [
        _checked(record, result, dataset and dataset.with_choices(sample["choices"] if sample else None))
        for record, (result, sample) in zip(records, matched, strict=True)
    ]
    return ResultFile(dataset, checked, [sample for _, sample in matched])


def _by_id(place: str, records: list[Record], form: ResultFormat) -> list[Record]:
    """A record for each entry, if the file is one JSON object of replies by the samples' ids."""
    first, *others = records
    is_map = not others and len(first.fields) > 1 and first.fields.keys().isdisjoint(("id", *_KEYS))
    if not (is_map and len(form.predicted) == 1 and first.place.rpartition(", ")[2].startswith("line")):
        return records
    entries = (
        {"id": id_, form.predicted[0]: reply}
        for id_, reply in zip(first.original, first.fields.values(), strict=True)
    )
    return [Record(f"{place}, entry {quoted(entry['id'])}", entry, tuple(entry)) for entry in entries]


def write_results(
    path: Path | str, dataset: Dataset, predictions: pl.DataFrame, columns: Mapping[str, Row] = {}
) -> None:
    """One evaluation's rows of `predictions`, with further keys so that an import loses no answer.

    `columns` has more of each sample's columns, by its id. They come first.
    """
    records = (_as_record(row, dataset) for row in predictions.iter_rows(named=True))
    write_records(path, (_led_by(columns[r["id"]], r) if r["id"] in columns else r for r in records))


def _led_by(columns: Row, record: Row) -> Row:
    """A column is renamed if an import would take it for one of its own. An empty clip goes last."""
    led, taken = {"id": record["id"]}, {*_KEYS, _PROBABILITIES, *record}
    for name, value in columns.items():
        while field_name(name) in taken:
            name = f"sample_{name}"
        led[name] = value
        taken.add(field_name(name))
    return led | dict(sorted(record.items(), key=lambda item: item[0] in CLIP_KEYS and not item[1]))


def _as_record(row: dict[str, Any], dataset: Dataset) -> dict[str, Any]:
    form = dataset.task.result_format
    predicted = row["predicted"]
    if form is GENERATION and row["status"] in MODEL_FAILURES:
        # An empty explanation scores 0 in `eval`, as a model's failure does in `metrics`.
        predicted = ""
    return {
        form.clip: row["clip"],
        **_halves(form.expected, row["expected"]),
        **_halves(form.predicted, predicted),
        "dataset": dataset.name,
        "id": row["sample_id"],
        "status": row["status"],
        "reply": row["reply"],
        **({_PROBABILITIES: json.loads(row[_PROBABILITIES])} if row[_PROBABILITIES] else {}),
    }


def _halves(keys: tuple[str, ...], answer: str | None) -> dict[str, str | None]:
    if answer is None:
        return dict.fromkeys(keys)
    return dict(zip(keys, answer.split(JOINT, len(keys) - 1), strict=True))


def _some(path: Path | str, records: list[Record]) -> list[Record]:
    if not records:
        raise InputError(f"{path}: no records. Check that the file was written in full.")
    return records


def _format_of(records: list[Record], dataset: Dataset | None) -> ResultFormat:
    keys = {key for record in records for key in record.fields}
    forms = [form for form in _FORMATS if keys.intersection(form.predicted)]
    forms = forms or [form for form in _FORMATS if keys.intersection(form.expected)]
    if len(forms) == 1:
        return forms[0]
    if dataset:
        return dataset.task.result_format
    _require_field(records, [form.predicted[0] for form in _FORMATS], f" Or {NAME_THE_COLUMN}.")
    raise records[0].error("has the keys of more than one result format. Say which with --dataset.")


def _other_kind(path: Path | str, form: ResultFormat, dataset: Dataset, why: str = "") -> InputError:
    wanted = dataset.task.result_format
    return InputError(
        f"{path}: no {', '.join(map(quoted, wanted.predicted))}, which results for {dataset.name} have{why}."
        f" Its columns are those of {form.answers}, and not of {wanted.answers}. Either {NAME_THE_COLUMN},"
        " or give the right --dataset."
    )


def _results(records: list[Record], form: ResultFormat, other_way: str = "") -> list[Result]:
    for key in form.predicted:
        _require_field(records, [key], other_way)
    return [_result(record, form) for record in records]


def _result(record: Record, form: ResultFormat) -> Result:
    expected, predicted = _explanations(record) if form is GENERATION else _labels(record, form)
    reply, status = record.fields.get("reply"), _status(record, predicted)
    # A CSV cannot tell an empty reply from none, and only a model that failed has an empty one.
    has_reply = isinstance(reply, str) and (reply or status in MODEL_FAILURES)
    return Result(
        clip=(record.optional_text(form.clip, *CLIP_KEYS) or "").strip(),
        expected=expected,
        predicted=predicted,
        sample_id=(record.optional_text("id") or "").strip() or None,
        status=status,
        reply=reply if has_reply else None,
    )


def _status(record: Record, predicted: str | None) -> str | None:
    status = str(record.fields.get("status")).strip().lower()
    agrees = status == OK if predicted else status in MODEL_FAILURES + OUR_FAILURES
    return status if agrees else None


def _labels(record: Record, form: ResultFormat) -> tuple[str, str | None]:
    has_gold = not record.fields.keys().isdisjoint(form.expected)
    expected = [record.text(key).strip().lower() for key in form.expected] if has_gold else []
    predicted = [(record.optional_text(key) or "").strip().lower() for key in form.predicted]
    return JOINT.join(expected), JOINT.join(predicted) if all(predicted) else None


def _explanations(record: Record) -> tuple[str, str | None]:
    blank = None if record.fields.get("prediction") is None else ""
    return record.optional_text(*_REFERENCE_KEYS) or "", record.optional_text("prediction") or blank


def _require_gold_keys(record: Record, form: ResultFormat, other_way: str = "") -> None:
    _require_field([record], _REFERENCE_KEYS if form is GENERATION else form.expected[:1], other_way)


def _require_field(records: list[Record], names: Sequence[str], other_way: str) -> None:
    try:
        require_field(records, *names)
    except InputError as error:
        raise InputError(f"{error}{other_way}") from None


def _infer_dataset(
    path: Path, form: ResultFormat, results: list[Result], datasets: Datasets
) -> Dataset | None:
    """The one dataset of this format that the file's name and clips mention, or else that EmoBench-M has."""
    clips = [result.clip for result in results]
    named = datasets_pointed_to(path, clips, datasets)
    fitting = [dataset for dataset in named or DATASETS.values() if dataset.task.result_format is form]
    if not fitting:
        raise _other_kind(path, form, named[0], " (its name or its clips point to that dataset)")
    answers = (result.expected or result.predicted or "" for result in results)
    is_in_doubt = not named and form is GENERATION and not may_explain_laughter(clips, answers, datasets)
    return fitting[0] if len(fitting) == 1 and not is_in_doubt else None


def _require_distinct_samples(records: list[Record], results: list[Result], form: ResultFormat) -> None:
    places: dict[tuple[str, str], str] = {}
    for record, result in zip(records, results, strict=True):
        is_by_id = result.sample_id or record.fields.keys().isdisjoint(CLIP_KEYS)
        clip_keys = dict.fromkeys((form.clip, *CLIP_KEYS))
        key = (
            ("id", record.text("id", form.clip).strip()) if is_by_id else (form.clip, record.text(*clip_keys))
        )
        if places.setdefault(key, record.place) != record.place:
            first = places[key].rpartition(", ")[2]
            raise record.error(
                f'the {key[0]} {quoted(key[1])} is also that of {first}. Keep one, or give each its own "id".'
            )


def _checked(record: Record, result: Result, dataset: Dataset | None) -> Result:
    if dataset is None or dataset.task.is_judged:
        # Our own export says where a model really answered "null".
        if is_missing(result.predicted or "") and result.status != OK:
            return replace(result, predicted=None, status=_status(record, None))
        return replace(result, predicted=result.predicted or None)
    expected = dataset.require_gold(record, result.expected)
    # Both sides take the same spelling, or "yes" for a gold "yes" would become wrong.
    predicted = expected if result.predicted == result.expected else result.predicted
    label = predicted and dataset.task.imported(predicted)
    if predicted and not label and any(map(is_missing, predicted.split(JOINT))):
        return replace(result, expected=expected, predicted=None, status=_status(record, None))
    if predicted and not dataset.task.has_one_label:
        # An unknown label is simply wrong, and shows in the confusion matrix. Other metrics could not score it.
        reply = result.reply or record.optional_text(*SINGLE_ANSWER.predicted)
        return replace(
            result, expected=expected, predicted=label, status=OK if label else "unparsed", reply=reply
        )
    return replace(
        result, expected=expected, predicted=label or predicted, probabilities=_probabilities(record, dataset)
    )


def _probabilities(record: Record, dataset: Dataset) -> dict[str, float] | None:
    if not (dataset.task.has_one_label and (given := record.nested(_PROBABILITIES))):
        return None
    shares: list[Any] = list(given.values()) if isinstance(given, dict) else [None]
    if (
        not all(type(share) in (int, float) and share >= 0 for share in shares)
        or abs(sum(shares) - 1) > _ROUNDING
    ):
        raise record.error(
            f'"{_PROBABILITIES}" must give each label a number, as {{"joy": 0.9, ...}}, with a sum of 1.'
        )
    for name in (name for name in given if dataset.task.imported(name) is None):
        raise record.error(
            f'"{_PROBABILITIES}" has {quoted(name)}, which is no label of {dataset.name}. Rename it.'
        )
    return dict(given)


# The second field of a RAVDESS name is 01 for speech and 02 for song.
_CLIP_NAMES = {
    "RAVDSS_speech": re.compile(r"\d\d-01(?:-\d\d){5}"),
    "RAVDSS_song": re.compile(r"\d\d-02(?:-\d\d){5}"),
    "MELD": re.compile(r"dia\d+_utt\d+"),
}


def stated_dataset(records: list[Record], datasets: Datasets) -> Dataset | None:
    by_name = {name.lower(): dataset for name, dataset in datasets.items()}
    stated = None
    for record in records:
        named = by_name.get(str(record.fields.get("dataset") or "").strip().lower())
        if named and stated and named != stated:
            raise record.error(
                f"from {named.name}, after records from {stated.name}. Give each its own file."
            )
        stated = stated or named
    return stated


def datasets_pointed_to(path: Path, clips: Iterable[str], datasets: Datasets) -> list[Dataset]:
    """The datasets that the file's name or its clips' paths mention.

    A user's dataset may have a name as common as "test", so it counts only at the end of the file's name.
    """
    ending = [
        dataset
        for name, dataset in datasets.items()
        if name not in DATASETS and re.search(rf"(?:^|_){re.escape(name)}$", path.stem, re.IGNORECASE)
    ]
    found = {
        *datasets_named_in(path.stem),
        *(named for clip in set(clips) for named in _datasets_of_clip(clip)),
    }
    # The user's "meld-text" is not MELD.
    is_users_name = found <= {named for dataset in ending for named in datasets_named_in(dataset.name)}
    return sorted(ending if is_users_name else found, key=lambda dataset: dataset.name)


def only_dataset(path: Path, clips: Iterable[str], datasets: Datasets) -> Dataset:
    if len(named := datasets_pointed_to(path, clips, datasets)) != 1:
        raise no_dataset(path)
    return named[0]


def no_dataset(path: Path) -> InputError:
    return InputError(
        f"{path}: it does not show which dataset it is from. Give --dataset, and --prediction if the column has"
        " another name than that dataset's results do."
    )


def may_explain_laughter(clips: Iterable[str], answers: Iterable[str], datasets: Datasets) -> bool:
    """Whether a file with "prediction" and "reference" may hold explanations. People use those keys for labels too."""
    given = set(filter(None, answers))
    labelled = (dataset for dataset in datasets.values() if dataset.has_one_label_set and given)
    return all(clips) and not any(all(dataset.task.gold(answer) for answer in given) for dataset in labelled)


def _datasets_of_clip(clip: str) -> list[Dataset]:
    folder, _, name = clip.replace("\\", "/").rpartition("/")
    by_name = [DATASETS[key] for key, pattern in _CLIP_NAMES.items() if pattern.match(name)]
    return by_name + datasets_named_in(folder)
