"""EmoBench (Sabour et al., ACL 2024): four datasets of text, with the prompts of the user's copy."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from string import ascii_uppercase

import yaml

from emobench_assets.datasets.annotations import StoredSample, add_samples
from emobench_assets.datasets.datasets import EMOBENCH_ACL, Dataset
from emobench_assets.datasets.options import letters_of, listed
from emobench_assets.datasets.tasks.base import JOINT
from emobench_assets.datasets.tasks.sample_choices import SampleChoices
from emobench_assets.datasets.user.reading import read_choices
from emobench_assets.errors import InputError
from emobench_assets.files.archives import as_folder
from emobench_assets.files.records import Record, read_records, require_distinct_ids
from emobench_assets.files.text import quoted, read_text
from emobench_assets.store.catalog import Catalog, Origin, Source

_LANGUAGES = ("en", "zh")
_CONFIGS = Path("src/configs")
_LONGEST_CONFIG = 100_000
_PLACE = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class _Question:
    key: str
    """Its field in the reply."""
    place: str
    """Where the template has its choices."""
    choices: str
    label: str


@dataclass(frozen=True)
class _Task:
    question: str
    parts: tuple[_Question, ...]
    slice: str


_TASKS = {
    "EU": _Task(
        "Which emotion does the person feel, and why?",
        (
            _Question("answer_q1", "emo_choices", "emotion_choices", "emotion_label"),
            _Question("answer_q2", "cause_choices", "cause_choices", "cause_label"),
        ),
        "coarse_category",
    ),
    "EA": _Task(
        "Which action or response is the most effective?",
        (_Question("answer", "choices", "choices", "label"),),
        "category",
    ),
}
DATASETS = {
    (name := f"{code}-{language}"): Dataset(
        name=name,
        code=name,
        dimension=None,
        task=SampleChoices(keys=tuple(part.key for part in task.parts)),
        size=200,
        question=task.question,
        benchmark=EMOBENCH_ACL,
        modalities=("text",),
        slices=(task.slice,),
    )
    for code, task in _TASKS.items()
    for language in _LANGUAGES
}


def add_emobench_acl(
    catalog: Catalog, path: Path, edition: str, origin: Origin, append: bool = False
) -> list[Source]:
    with as_folder(path) as folder:
        found = _read(_root(folder))
    return add_samples(catalog, EMOBENCH_ACL, edition, found, origin, append)


def _root(given: Path) -> Path:
    """The copy's own folder, which a zip from GitHub has one level down."""
    for folder in (given, *sorted(given.glob("*/"))):
        if any((folder / "data" / f"{code}.jsonl").is_file() for code in _TASKS):
            return folder
    raise InputError(
        f"{given}: no data/EU.jsonl or data/EA.jsonl. Give the folder that holds data/ and {_CONFIGS}/."
    )


def _read(root: Path) -> dict[str, list[StoredSample]]:
    prompts, replies = (_config(root / _CONFIGS / name) for name in ("prompts.yaml", "response.yaml"))
    found = {}
    for code, task in _TASKS.items():
        path = root / "data" / f"{code}.jsonl"
        records = read_records(path, keys=("qid", "language", "scenario")) if path.exists() else []
        by_language: dict[str, list[Record]] = {}
        for record in records:
            if (language := record.text("language").strip().lower()) not in _LANGUAGES:
                raise record.error(f"the language {quoted(language)} is neither en nor zh.")
            by_language.setdefault(language, []).append(record)
        for language, in_language in by_language.items():
            keys = replies(code, language)
            system = (
                f"{prompts('sys', language)}{replies('base', language)}```json\n{{\n{keys.strip()}\n}}\n```"
            )
            samples = list(map(partial(_sample, task, system, prompts(code, language)), in_language))
            require_distinct_ids(in_language, [sample.sample_id for sample in samples])
            found[f"{code}-{language}"] = samples
    if not found:
        raise InputError(f"{root / 'data'}: no samples. Copy the files again.")
    return found


def _config(path: Path) -> Callable[[str, str], str]:
    """Looks a text up by its key and language."""
    if len(text := read_text(path)) > _LONGEST_CONFIG:
        raise InputError(f"{path}: longer than the limit of {_LONGEST_CONFIG:,} characters.")
    try:
        content = yaml.safe_load(text)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{path}: not valid YAML. {' '.join(str(error).split())}") from None

    def look_up(key: str, language: str) -> str:
        texts = content.get(key) if isinstance(content, dict) else None
        found = texts.get(language) if isinstance(texts, dict) else None
        if not isinstance(found, str):
            raise InputError(f'{path}: no text under "{key}" for "{language}". Copy the file again.')
        return found

    return look_up


def _sample(task: _Task, system: str, template: str, record: Record) -> StoredSample:
    choices = [read_choices(record, part.choices) for part in task.parts]
    if any(letters_of(options) != ascii_uppercase[: len(options)] for options in choices):
        raise record.error("its choices cannot be lettered: there are over 26, or one is itself a letter.")
    shown: Mapping[str, str] = {
        part.place: listed(options, letters_of(options))
        for part, options in zip(task.parts, choices, strict=True)
    }

    def fill(place: re.Match[str]) -> str:
        return shown.get(place[1]) or record.text({"q_type": "question type"}.get(place[1], place[1]))

    gold = (
        SampleChoices((tuple(options),)).gold_cell(record, part.label)
        for part, options in zip(task.parts, choices, strict=True)
    )
    used = ("qid", "scenario", *(name for part in task.parts for name in (part.choices, part.label)))
    return StoredSample(
        sample_id=record.text("qid").strip(),
        prompt=_PLACE.sub(fill, template),
        clip="",
        expected=JOINT.join(gold),
        path="",
        system=system,
        text=record.text("scenario"),
        choices=choices,
        fields=record.others(used),
    )
