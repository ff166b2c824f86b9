"""Finding the questionnaires and situations in a copy of EmotionBench."""

import logging
from collections.abc import Sequence
from pathlib import Path

from emobench_assets.emotionbench.questionnaires import Questionnaire, read_questionnaires
from emobench_assets.emotionbench.situations import Situation, read_situations
from emobench_assets.errors import InputError
from emobench_assets.files.archives import resolve_inside
from emobench_assets.files.records import is_csv
from emobench_assets.files.text import json_values, read_text

log = logging.getLogger(__name__)

_QUESTIONNAIRES = ("data/questionnaires.json", "questionnaires.json")
_TESTED = ("data/reformatted_situations.jsonl", "reformatted_situations.jsonl")
_ALL = (
    *("data/raw_situations.jsonl", "raw_situations.jsonl", "data/situations.json", "situations.json"),
    *("situations/situations.csv", "data/situations.csv", "situations.csv"),
    *("data/situations.jsonl", "situations.jsonl"),
)


def read_benchmark(folder: Path, all_situations: bool = False) -> tuple[list[Questionnaire], list[Situation]]:
    """What a folder in either layout, or a single file, holds. One of the two lists may be empty."""
    questionnaire_file, situation_file = _find_files(Path(folder), all_situations)
    questionnaires = read_questionnaires(questionnaire_file) if questionnaire_file else []
    if any(q.name == "GASP" and not any("?" in item for item in q.items) for q in questionnaires):
        log.warning("GASP's items lack their closing question, so its scores are hard to interpret.")
    return questionnaires, read_situations(situation_file) if situation_file else []


def _find_files(path: Path, all_situations: bool) -> tuple[Path | None, Path | None]:
    if not path.is_dir():
        return (path, None) if _holds_questionnaires(path) else (None, path)
    root = _find_root(path)
    situations = _first(root, _ALL + _TESTED if all_situations else _TESTED + _ALL)
    if all_situations and not _first(root, _ALL):
        log.warning("%s has no full list of situations (%s).", root, _ALL[0])
    return _first(root, _QUESTIONNAIRES), situations


def _find_root(folder: Path) -> Path:
    """The folder itself, or the one inside it that a zip of a repository adds."""
    names = _QUESTIONNAIRES + _TESTED + _ALL
    if _first(folder, names):
        return folder
    roots = [child for child in sorted(folder.iterdir()) if child.is_dir() and _first(child, names)]
    if len(roots) > 1:
        raise InputError(f"{folder}: both {roots[0].name} and {roots[1].name} hold EmotionBench. Give one.")
    if not roots:
        raise InputError(
            f"{folder}: no questionnaires.json, situations.json, situations.csv, reformatted_situations.jsonl"
            " or raw_situations.jsonl. Give EmotionBench's folder, or one of those files."
        )
    return resolve_inside(folder, roots[0].name)


def _first(root: Path, names: Sequence[str]) -> Path | None:
    return next((resolve_inside(root, name) for name in names if (root / name).is_file()), None)


def _holds_questionnaires(path: Path) -> bool:
    if is_csv(path):
        return False
    _, content = next(json_values(read_text(path), str(path)))
    entries = [content, *content.values()] if isinstance(content, dict) else content
    return "questionnaire" in path.name.lower() or any(
        isinstance(entry, dict) and "questions" in entry for entry in entries
    )
