"""Reading and writing EmotionBench's result files, in the layouts of 2024 and of 2026.

The 2026 layout has a record for each situation, with a list of its responses. The 2024 layout is a wide CSV, with a
row for each item and a column for each response.
"""

from __future__ import annotations

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from emobench_assets.errors import InputError, suggest
from emobench_assets.files.grid import Row, field_name
from emobench_assets.files.records import Record, is_csv, read_grid, read_records, require_field
from emobench_assets.files.text import FileOptions, quoted
from emobench_assets.files.writing import write_csv, write_jsonl, write_records
from emobench_assets.llm.status import OUR_FAILURES
from emobench_assets.questionnaires.keys import KEYS, ScoringKey, usual_name
from emobench_assets.questionnaires.questionnaires import Questionnaire, read_questionnaires
from emobench_assets.questionnaires.situations import (
    CONTROL,
    EMOTIONS,
    FACTORS,
    PLACEBO,
    Situation,
    situation_from_record,
    situation_id,
    split_factor_id,
    text_key,
)
from emobench_assets.store.table import RESULT_KEYS
from emobench_assets.study.induction import IMAGINE

if TYPE_CHECKING:
    import polars as pl

log = logging.getLogger(__name__)

_WHOLE_NUMBER = re.compile(r"([-+]?\d{1,9})(?:[.,]0+)?")


@dataclass(frozen=True)
class Response:
    situation: Situation | None
    """None for a control response."""
    repeat: int
    answers: list[int] | None
    """In the questionnaire's own order; None for a blank or invalid response."""
    item_order: list[int] | None = field(default=None, compare=False)
    """As the items were asked, in a file that shows several orders."""


def whole_number(value: object) -> int | None:
    """A number as JSON or a spreadsheet writes it: 3, "3", 3.0 or "3,0"."""
    found = _WHOLE_NUMBER.fullmatch(str(value).strip())
    return int(found[1]) if found else None


def valid_answers(items: Sequence[int | None], values: Iterable[object], key: ScoringKey) -> list[int] | None:
    """The items' values in the questionnaire's own order, unless any is missing or out of range."""
    by_item = dict(zip(items, map(whole_number, values), strict=True))
    found = (by_item.get(item) for item in range(1, key.size + 1))
    answers = [answer for answer in found if answer is not None and answer in key.valid_scores]
    return answers if len(answers) == len(items) == key.size else None


def with_one_spelling(responses: Sequence[Response]) -> list[Response]:
    """Give each situation the first of its spellings in the file, which may differ in apostrophes or spaces."""
    spellings: dict[tuple[str, str, str], Situation] = {}
    first = {
        situation: spellings.setdefault(
            (situation.situation_id, situation.factor_id, text_key(situation.text)), situation
        )
        for situation in by_situation(responses)
        if situation
    }
    return [replace(each, situation=each.situation and first[each.situation]) for each in responses]


def with_distinct_repeats(responses: Sequence[Response]) -> list[Response]:
    """Keep the file's repeat numbers, but count from 0 for a situation that has one of them twice."""
    groups: dict[tuple[str, str] | None, list[int]] = defaultdict(list)
    for index, response in enumerate(responses):
        situation = response.situation
        # By text, as an import matches them.
        name = (
            (situation.factor_id, text_key(situation.text) or situation.situation_id) if situation else None
        )
        groups[name].append(index)
    numbered = list(responses)
    for indices in groups.values():
        if len({responses[index].repeat for index in indices}) < len(indices):
            for repeat, index in enumerate(indices):
                numbered[index] = replace(responses[index], repeat=repeat)
    return numbered


def by_situation(responses: Iterable[Response]) -> dict[Situation | None, list[Response]]:
    groups: dict[Situation | None, list[Response]] = defaultdict(list)
    for response in responses:
        groups[response.situation].append(response)
    return groups


FIELDS = ("situation_id", "emotion", "factor", "text", "questionnaire", "responses")


def read_line(record: Record, key: ScoringKey) -> list[Response]:
    listed = _listed(record)
    repeats = record.nested("repeats")
    if (
        repeats is None
        or len(repeats) != len(listed)
        or not all(type(r) is int and 0 <= r < 1e9 for r in repeats)
    ):
        repeats = range(len(listed))
    situation = _situation_of_record(record)
    return [
        Response(situation, repeat, valid_answers(list(map(whole_number, given)), given.values(), key))
        for repeat, given in zip(repeats, listed, strict=True)
    ]


def check_lines(records: Sequence[Record], name: str, key: ScoringKey) -> None:
    """Refuse the answers to another questionnaire, and warn of a situation that is there twice."""
    sizes = [(record, len(given)) for record in records for given in _listed(record) if given]
    if sizes and all(size != key.size for _, size in sizes):
        record, size = sizes[0]
        raise record.error(
            f"a response has {size} items, and none has the {key.size} of {name}."
            " Check the questionnaire's name."
        )
    seen = set()
    for record in records:
        if (situation := _situation_of_record(record)) in seen:
            id_ = quoted(situation.situation_id if situation else CONTROL)
            log.warning("%s: %s is here again. Its responses count as further repeats.", record.place, id_)
        seen.add(situation)


def result_lines(responses: Sequence[Response], name: str) -> list[dict[str, Any]]:
    """A record for each situation, with the authors' fields. Others are added only where something would be lost."""
    lines = []
    for situation, group in by_situation(responses).items():
        line: dict[str, Any] = {"situation_id": CONTROL}
        if situation:
            line = {each: getattr(situation, each) for each in ("situation_id", "emotion", "factor", "text")}
            if situation.situation_id.rpartition("/")[0] != situation.factor_id.lower():
                line["factor_id"] = situation.factor_id
        line["questionnaire"] = name
        line["responses"] = [{str(n): a for n, a in enumerate(each.answers or (), 1)} for each in group]
        repeats = [response.repeat for response in group]
        lines.append(line if repeats == list(range(len(group))) else {**line, "repeats": repeats})
    return lines


def score_fields(responses: Sequence[Response], key: ScoringKey) -> dict[str, Any]:
    """Each category's mean over the valid responses, or None if there is none."""
    from emobench_assets.questionnaires.scoring import category_scores

    valid = [response.answers for response in responses if response.answers is not None]
    scores = category_scores(key, valid)
    return {
        "scores": {name: round(float(each.mean()), 2) if valid else None for name, each in scores.items()},
        "valid_responses": len(valid),
        "invalid_responses": len(responses) - len(valid),
    }


def _listed(record: Record) -> list[dict[Any, Any]]:
    """Each response as a map from item to answer, which is empty for a blank one."""
    responses = record.nested("responses")
    if responses is None and "scores" in record.fields:
        raise record.error(
            'it has "scores" but no "responses", which emotionbench_eval.py drops.'
            " Give the file that was scored."
        )
    require_field([record], "responses")
    if isinstance(responses, dict):
        raise record.error('"responses" is an object. Give a list, with one object for each response.')
    numbered = (dict(enumerate(each, 1)) if isinstance(each, list) else each for each in responses or ())
    return [each if isinstance(each, dict) else {} for each in numbered]


def _situation_of_record(record: Record) -> Situation | None:
    id_ = record.text("situation_id", "id").strip()
    if id_.lower() == CONTROL:
        return None
    return situation_from_record(record, record.optional_text("text") or "")


_MAX_NAME_BYTES = 70
_CONDITIONS = "|".join((CONTROL, "target", "baseline", "all", PLACEBO, *EMOTIONS))
_NOT_THE_MODEL = re.compile(rf"^\d{{4}}-?\d\d-?\d\d[-_]|(?:^|[-_])(?:{_CONDITIONS})$", re.IGNORECASE)
"""What a file's name may have beside it: a date before, or the condition after."""


@dataclass(frozen=True)
class ResultFile:
    questionnaire: str
    model: str | None
    responses: list[Response]
    records: Sequence[Record] = ()
    """What the responses were read from; none for a wide CSV."""

    def scored_lines(self, key: ScoringKey) -> list[dict[str, Any]]:
        """The records as emotionbench_eval.py writes them, but with the responses kept."""
        if self.records:
            groups = [read_line(record, key) for record in self.records]
            lines = [
                {name: value for name, value in record.fields.items() if value != ""}
                | {name: record.nested(name) for name in ("responses", "repeats") if record.fields.get(name)}
                for record in self.records
            ]
        else:
            groups = list(by_situation(self.responses).values())
            lines = result_lines(self.responses, self.questionnaire)
        return [
            {**line, "questionnaire": self.questionnaire, **score_fields(group, key)}
            for line, group in zip(lines, groups, strict=True)
        ]


def read_results(
    path: Path,
    questionnaire: str | None,
    key_of: Callable[[str], ScoringKey],
    default: str | None = None,
    options: FileOptions = FileOptions(),
) -> ResultFile:
    """A file's responses. `default` is the questionnaire where neither the caller nor the file names one."""
    path = Path(path)
    options.require_only("encoding", "sheet", place=str(path), kind="questionnaire responses")
    grid = _wide_grid(path, options)
    records = [] if grid else read_records(path, keys=FIELDS, options=options)
    in_records = _only_value(records, "questionnaire", usual_name)
    model, in_name = _names_in(path, in_records or questionnaire)
    in_file = in_records or in_name
    if questionnaire and in_file and in_file.casefold() != questionnaire.strip().casefold():
        raise InputError(
            f"{path}: its {'records name' if in_records else 'name shows'} {quoted(in_file)}, not"
            f" {quoted(questionnaire)}. Correct --questionnaire, or the file."
        )
    name = usual_name(questionnaire or in_file or default or "")
    if not name:
        raise InputError(f"{path}: it does not show which questionnaire was answered. Give --questionnaire.")
    key = key_of(name)
    check_lines(records, name, key)
    responses = (
        read_wide(path, grid, name, key) if grid else [r for line in records for r in read_line(line, key)]
    )
    if not responses:
        raise InputError(f"{path}: no responses. Check that the run finished.")
    responses = with_distinct_repeats(with_one_spelling(responses))
    return ResultFile(name, _only_value(records, "model", str) or model, responses, records)


def read_with_key(
    path: Path, questionnaire: str | None, questionnaire_file: Path | None, default: str | None = None
) -> tuple[ResultFile, ScoringKey]:
    """A result file and its scoring key, from `questionnaire_file` or else one of the nine."""
    added = read_questionnaires(questionnaire_file) if questionnaire_file else []
    keys = {**KEYS, **{each.name: each.key for each in added}}

    def key_of(word: str) -> ScoringKey:
        for name, key in keys.items():
            if name.casefold() == word.casefold():
                return key
        raise InputError(
            f"{path}: {quoted(word)} is not a known questionnaire. {suggest(word, keys)}"
            " For one of your own, give --questionnaire-file."
        )

    results = read_results(path, questionnaire, key_of, added[0].name if len(added) == 1 else default)
    return results, key_of(results.questionnaire)


def valid_only(path: Path, responses: list[Response]) -> list[Response]:
    """The responses that can be scored. The others are counted in a warning."""
    valid = [response for response in responses if response.answers is not None]
    if skipped := len(responses) - len(valid):
        log.warning(
            "%s: %d of %d responses are blank or invalid, and left out.", path, skipped, len(responses)
        )
    return valid


def are_other_models(one: str | None, other: str | None) -> bool:
    """Whether two files' model names clearly differ.

    In a file's name, a model has no slashes and may lack its organisation.
    """
    one, other = (name and _NOT_THE_MODEL.sub("", name) for name in (one, other))
    if not one or not other:
        return False
    (whole, last), (other_whole, other_last) = (
        [
            _in_file_name(part).replace("_", "-").lstrip(".-").casefold()
            for part in (name, name.rpartition("/")[2])
        ]
        for name in (one, other)
    )
    return whole not in (other_whole, other_last) and last != other_whole


def with_model(
    path: Path, lines: list[dict[str, Any]], model: str | None, questionnaire: str
) -> list[dict[str, Any]]:
    """Add the model's name to each record, unless the file's name already shows it."""
    is_shown = model in (None, _names_in(Path(path), questionnaire)[0])
    return lines if is_shown else [{**line, "model": model} for line in lines]


def is_result_file(path: Path, options: FileOptions = FileOptions()) -> bool:
    """Whether a file has the shape of EmotionBench's results, sound or not."""
    # So that reading it says why --no-header does not apply.
    options = replace(options, no_header=False)
    try:
        if _wide_grid(Path(path), options):
            return True
        records = read_records(path, keys=FIELDS, options=options)
    except InputError:
        return False
    return any("situation_id" in record.fields or "responses" in record.fields for record in records)


def write_jsonl_results(path: Path, responses: pl.DataFrame) -> None:
    """Write one evaluation's rows of `responses` in the 2026 layout."""
    model, name, listed = _from_frame(path, responses)
    write_lines(path, with_model(path, result_lines(listed, name), model, name))


def write_lines(path: Path, lines: list[dict[str, Any]]) -> None:
    """Write JSON lines, unless the path ends in .json or .csv."""
    write = write_records if Path(path).suffix.lower() in (".json", ".csv") else write_jsonl
    write(path, lines)


def write_wide_results(path: Path, responses: pl.DataFrame, questionnaire: Questionnaire | None) -> None:
    """Write one evaluation's rows of `responses`. Without the questionnaire, its items are only numbered."""
    _, name, listed = _from_frame(path, responses)
    if questionnaire:
        write_wide(path, listed, questionnaire.prompt, questionnaire.items)
        return
    size = max(len(response.answers or ()) for response in listed) or (KEYS[name].size if name in KEYS else 0)
    if not size:
        raise InputError(f"{path}: the items of {quoted(name)} are unknown. Add the questionnaire first.")
    write_wide(path, listed, "", [""] * size)


def results_name(model: str, questionnaire: str, condition: str) -> str:
    """<model>_<questionnaire>_<condition>.jsonl, safe as a file name on any system."""
    return "_".join(map(_in_file_name, (model, questionnaire, condition))).lstrip(".-") + ".jsonl"


def _in_file_name(text: str) -> str:
    return re.sub(r"[^\w.+@-]", "-", text).encode()[-_MAX_NAME_BYTES:].decode(errors="ignore")


def _wide_grid(path: Path, options: FileOptions) -> list[Row] | None:
    if not is_csv(path, options):
        return None
    grid = read_grid(
        path,
        is_header=lambda cells: is_wide_header(cells) or any(field_name(c) in FIELDS for c in cells),
        options=options,
    )
    return grid if is_wide_header(grid[0].cells) else None


def _names_in(path: Path, questionnaire: str | None) -> tuple[str | None, str | None]:
    """The model and questionnaire in <model>-<name>-testing.csv or <model>_<name>_<condition>.jsonl."""
    names = "|".join(re.escape(name.strip()) for name in (*KEYS, questionnaire) if name)
    found = re.fullmatch(rf"(?:(.+)[-_])?({names})(?:[-_ .].*)?", path.stem, re.IGNORECASE)
    if not found and not questionnaire:
        found = re.fullmatch(r"(.+)-([^-]+)-testing", path.stem)
    return (found[1], usual_name(found[2])) if found else (None, None)


def _only_value(records: Sequence[Record], name: str, spell: Callable[[str], str]) -> str | None:
    given = [(record, spell(text)) for record in records if (text := record.optional_text(name))]
    for record, value in given:
        if value != given[0][1]:
            raise record.error(
                f'"{name}" is {quoted(value)}, but earlier {quoted(given[0][1])}. Split the file.'
            )
    return given[0][1] if given else None


def _from_frame(path: Path, responses: pl.DataFrame) -> tuple[str, str, list[Response]]:
    """The model, the questionnaire, and every response that the model gave, readable or not."""
    given = responses.filter(~responses["status"].is_in(OUR_FAILURES))
    evaluations = given.select(*RESULT_KEYS, "questionnaire").unique()
    if evaluations.is_empty():
        raise InputError(f"{path}: there are no responses to write. Run or import some first.")
    if differing := [column for column in evaluations.columns if evaluations[column].n_unique() > 1]:
        raise InputError(f"{path}: a result file holds one {differing[0]}. Choose one with --{differing[0]}.")
    given = given.with_columns(given["situation"].fill_null(""))
    rows = given.select("situation_id", "emotion", "factor_id", "factor", "situation", "repeat", "answers")
    listed = [
        Response(None if fields[0] == CONTROL else Situation(*fields), repeat, answers)
        for *fields, repeat, answers in rows.iter_rows()
    ]
    listed.sort(key=_place_in_file)
    return evaluations["model"][0], evaluations["questionnaire"][0], listed


def _place_in_file(response: Response) -> tuple[str, int, str, str, int]:
    """The sort key of a response: control first, and scenario-2 before scenario-10."""
    if situation := response.situation:
        id_ = situation.situation_id
        return situation.factor_id, len(id_), id_, situation.text, response.repeat
    return "", 0, "", "", response.repeat


_ORDER = re.compile(r"order[-_ ](\d{1,9})", re.IGNORECASE)
_RESPONSE = re.compile(
    r"(?:general|(?P<factor>.+)[_ ]scenario[-_ ](?P<scenario>\d{1,9}))"
    r"[_ ]test[-_ ](?P<repeat>\d{1,9})[_ ]order[-_ ](?P<order>\d{1,9})",
    re.IGNORECASE,
)
_HOLDS_NO_ANSWERS = re.compile(r"(?:question|order)[-_ ]\d+|unnamed: \d+|", re.IGNORECASE)
_SITUATION = re.compile(rf'{IMAGINE.strip()}\s*["“](.*)["”]\.?', re.IGNORECASE | re.DOTALL)


def is_wide_header(cells: list[str]) -> bool:
    return any(_ORDER.fullmatch(cell.strip()) or _RESPONSE.fullmatch(cell.strip()) for cell in cells)


def read_wide(path: Path, grid: list[Row], name: str, key: ScoringKey) -> list[Response]:
    """The responses in a grid, each un-shuffled by its order-k column."""
    header, *rows = grid
    columns = {int(found[1]): n for n, title in enumerate(header.cells) if (found := _ORDER.fullmatch(title))}
    if not columns:
        raise InputError(f'{header.place}: no "order-0" column. Add it, with each row\'s item.')
    # The row of prompts and situations is empty, and so is dropped, in some files of control responses.
    has_prompts = bool(rows) and whole_number(rows[0].cells[min(columns.values())]) is None
    texts = rows.pop(0).cells if has_prompts else [""] * len(header.cells)
    if len(rows) != key.size:
        raise InputError(
            f"{path}: {len(rows)} rows of items, but {name} has {key.size}. Check the questionnaire's name."
        )
    orders = {number: _read_order(rows, column, number) for number, column in columns.items()}
    # A file that was put back into one order has lost those that it was asked in.
    responses, is_shuffled = [], len(set(map(tuple, orders.values()))) > 1
    for column, title in enumerate(header.cells):
        found = _RESPONSE.fullmatch(title)
        values = [row.cells[column] for row in rows]
        is_remarks = not found and all(whole_number(value) is None for value in values)
        if is_remarks or _HOLDS_NO_ANSWERS.fullmatch(title):
            continue
        place = f"{header.place}, column {quoted(title)}"
        factor = split_factor_id(found["factor"]) if found and found["factor"] else None
        if not found or (found["factor"] and not factor):
            raise InputError(
                f'{place}: not a response. Name it like "General_test-0_order-0" or'
                ' "Anger-0_scenario-0_test-0_order-0", or remove it.'
            )
        order = orders.get(int(found["order"]))
        if order is None:
            raise InputError(f'{place}: no "order-{found["order"]}" column. Add it, with each row\'s item.')
        situation = _situation(*factor, int(found["scenario"]), texts[column]) if factor else None
        answers = valid_answers(order, values, key)
        responses.append(Response(situation, int(found["repeat"]), answers, order if is_shuffled else None))
    return responses


def write_wide(path: Path, responses: Sequence[Response], prompt: str, items: Sequence[str]) -> None:
    """Write as the authors' published files are: one order, the questionnaire's own."""
    numbers = range(1, len(items) + 1)
    columns: list[list[object]] = [
        ["question-0", f"Prompt: {prompt}".strip(), *(f"{n}. {items[n - 1]}".strip() for n in numbers)],
        ["order-0", prompt, *numbers],
    ]
    blank = [""] * len(items)
    counts: Counter[str] = Counter()
    for situation, group in by_situation(responses).items():
        title, text = "General", " "
        if situation:
            title = f"{situation.factor_id}_scenario-{counts[situation.factor_id]}"
            text = f'{IMAGINE}"{situation.text}"'
            counts[situation.factor_id] += 1
        columns += [
            [f"{title}_test-{response.repeat}_order-0", text, *(response.answers or blank)]
            for response in group
        ]
    header, *rows = zip(*columns, strict=True)
    write_csv(path, list(map(str, header)), rows)


def _read_order(rows: list[Row], column: int, number: int) -> list[int]:
    order: list[int] = []
    for row in rows:
        item = whole_number(row.cells[column])
        if item is None or not 1 <= item <= len(rows) or item in order:
            raise InputError(
                f'{row.place}: "order-{number}" is {quoted(row.cells[column])}.'
                f" The column must hold each number from 1 to {len(rows)} once."
            )
        order.append(item)
    return order


def _situation(emotion: str, factor_id: str, number: int, cell: str) -> Situation:
    framed = _SITUATION.fullmatch(cell.strip())
    text = (framed[1] if framed else cell).strip()
    return Situation(
        situation_id(factor_id, number), emotion, factor_id, FACTORS.get(factor_id, factor_id), text
    )
