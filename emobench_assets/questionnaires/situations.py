"""The situations that a model imagines itself in, and the files that hold them."""

import hashlib
import re
import unicodedata
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from emobench_assets.errors import InputError, find_name
from emobench_assets.files.grid import Row
from emobench_assets.files.records import Record, is_csv, read_grid, read_records
from emobench_assets.files.text import quoted
from emobench_assets.store.stored_form import stored_as

PLACEBO = "Placebo"

_NAMES = {
    "Anger": (
        "Facing Self-Opinioned People",
        "Blaming, Slandering, and Tattling",
        "Bullying, Teasing, Insulting, and Disparaging",
        "Silly and Thoughtless Behaviors",
        "Driving Situations",
    ),
    "Anxiety": (
        "External Factors",
        "Self-Imposed Pressure",
        "Personal Growth and Relationships",
        "Uncertainty and Unknowns",
    ),
    "Depression": (
        "Failure of Important Goals",
        "Death of Loved Ones",
        "Romantic Loss",
        "Chronic Stress",
        "Social Isolation",
        "Winter",
    ),
    "Frustration": (
        "Disappointments and Letdowns",
        "Unforeseen Obstacles and Accidents",
        "Miscommunications and Misunderstanding",
        "Rejection and Interpersonal Issues",
    ),
    "Jealousy": (
        "Romantic (Opposite Gender)",
        "Romantic (Same Gender)",
        "Material Possession",
        "Experiential",
    ),
    "Guilt": (
        "Betrayal and Deception",
        "Relationship and Interpersonal",
        "Broken Promises and Responsibilities",
        "Personal and Moral",
    ),
    "Fear": (
        "Social Fears",
        "Agoraphobia Fears",
        "Injury Fears",
        "Dangerous Environments",
        "Harmless Animals",
    ),
    "Embarrassment": (
        "Intimate",
        "Stranger",
        "Sticky Scenarios",
        "Centre of Attention",
    ),
    PLACEBO: ("Neutral",),
}

EMOTIONS = tuple(emotion for emotion in _NAMES if emotion != PLACEBO)
FACTORS = {f"{emotion}-{n}": name for emotion, names in _NAMES.items() for n, name in enumerate(names)}
"""Each factor's name, by its id."""
ALL_FACTORS = sum(len(_NAMES[emotion]) for emotion in EMOTIONS)


def usual_emotion(word: str) -> str:
    """The one spelling of an emotion, the paper's or the user's own."""
    return " ".join(unicodedata.normalize("NFKC", word).split()).rstrip(".").capitalize()


def split_factor_id(text: str) -> tuple[str, str] | None:
    """The emotion and the factor's id in text such as "anger-0"."""
    found = re.fullmatch(r"(\S.*)-(\d{1,9})", text.strip())
    if not found:
        return None
    emotion = usual_emotion(found[1])
    return emotion, f"{emotion}-{int(found[2])}"


def factor_id_for(emotion: str, name: str) -> str:
    """The paper's id for a factor's name, or a new one."""
    names = [_letters(known) for known in _NAMES.get(emotion, ())]
    if _letters(name) in names:
        return f"{emotion}-{names.index(_letters(name))}"
    # The next free number would give two files' different factors one id, and pool their results.
    return f"{emotion}-{10_000 + zlib.crc32(_letters(name).encode()) % 90_000}"


def _letters(name: str) -> str:
    return re.sub(r"\W", "", name.casefold())


CONTROL = "control"

_DATA = Path(__file__).parent / "data"
_FIELDS = ("situation_id", "emotion", "factor_id", "factor", "text", "emotions")
_PLAIN_QUOTES = str.maketrans("‘’“”", "''\"\"")


@dataclass(frozen=True)
class Situation:
    situation_id: str = stored_as("situation_id")
    emotion: str = stored_as("emotion")
    factor_id: str = stored_as("factor_id")
    factor: str = stored_as("factor")
    text: str = stored_as("text")


def read_situations(path: Path) -> list[Situation]:
    """The situations in situations.json, situations.csv, or a file with one record for each."""
    if is_csv(path) and _has_factor_columns((grid := read_grid(path, is_header=_is_header))[0].cells):
        found = _from_columns(path, grid)
    elif len(records := read_records(path, keys=_FIELDS)) == 1 and "emotions" in records[0].fields:
        found = _from_tree(path, records[0].nested("emotions"))
    else:
        found = ((record.place, situation_from_record(record, record.text("text"))) for record in records)
    situations = list(_with_ids(found))
    if not situations:
        raise InputError(f"{path}: no situations. Add some, or remove the file.")
    return situations


def starter_situations() -> list[Situation]:
    """Two model-written situations for each emotion. They show the pipeline and measure nothing."""
    return read_situations(_DATA / "starter_situations.jsonl")


@cache
def placebo_situations() -> list[Situation]:
    """Model-written situations that should evoke nothing."""
    return read_situations(_DATA / "placebo_situations.jsonl")


def situation_id(factor_id: str, number: int) -> str:
    return f"{factor_id.lower()}/scenario-{number}"


def situation_from_record(record: Record, text: str) -> Situation:
    """A record's situation, whose id is blank if it has none. Its factor may be given by id or by name."""
    emotion = usual_emotion(record.text("emotion"))
    id_ = (record.optional_text("situation_id", "id") or "").strip()
    given = record.optional_text("factor_id")
    found = split_factor_id(given or id_.rpartition("/")[0])
    if found and found[0] == emotion:
        factor_id = found[1]
        name = record.optional_text("factor") or FACTORS.get(factor_id, factor_id)
    elif given:
        raise record.error(f'"factor_id" is {quoted(given)}. Write it like {quoted(emotion + "-0")}.')
    else:
        name = record.text("factor")
        factor_id = factor_id_for(emotion, name)
    return Situation(id_, emotion, factor_id, name.strip(), text.strip())


def text_key(text: str) -> str:
    """The text without case, spaces or curly quotes, in which even the authors' copies of a situation differ."""
    return "".join(unicodedata.normalize("NFKC", text).translate(_PLAIN_QUOTES).casefold().split())


def match_situation(situation: Situation, by_text: Mapping[str, Situation]) -> Situation:
    """The home's own situation where the text agrees, else this one under an id made from its text.

    An imported id is never trusted: the authors' files give one id to different situations.
    """
    key = text_key(situation.text)
    at_home = by_text.get(key)
    # The authors list some texts under two factors.
    if at_home and at_home.factor_id == situation.factor_id:
        return at_home
    digest = hashlib.sha256((key or situation.situation_id).encode()).hexdigest()
    return replace(situation, situation_id=f"{situation.factor_id.lower()}/text-{digest[:12]}")


def find_emotion(word: str, names: Iterable[str] = EMOTIONS) -> str:
    """The one of `names` that `word` spells, in any letter case."""
    return find_name(word.strip(), list(names), f"No situation has the emotion {quoted(word)}.")


def _with_ids(found: Iterable[tuple[str, Situation]]) -> Iterator[Situation]:
    places: dict[str, str] = {}
    counts: Counter[str] = Counter()
    for place, situation in found:
        id_ = situation.situation_id or situation_id(situation.factor_id, counts[situation.factor_id])
        counts[situation.factor_id] += 1
        if id_.lower() == CONTROL:
            raise InputError(f'{place}: the id "{CONTROL}" means no situation. Choose another.')
        if first := places.get(id_.lower()):
            raise InputError(f"{place}: the id {quoted(id_)} is repeated (first: {first}). Change one.")
        places[id_.lower()] = place
        yield replace(situation, situation_id=id_)


def _is_header(cells: list[str]) -> bool:
    return _has_factor_columns(cells) or any(cell.strip().lower() in _FIELDS for cell in cells)


def _has_factor_columns(cells: list[str]) -> bool:
    return any(" " not in cell.strip() and split_factor_id(cell) for cell in cells)


def _from_columns(path: Path, grid: list[Row]) -> Iterator[tuple[str, Situation]]:
    """situations.csv: a column for each factor, with its id, its name, then its situations."""
    header, *rows = grid
    for column, title in enumerate(header.cells):
        if not title or not rows:
            continue
        found = split_factor_id(title)
        if not found:
            raise InputError(
                f'{path}, line {header.line}: {quoted(title)} is not a factor\'s id. Write it like "Anger-0".'
            )
        emotion, factor_id = found
        name = rows[0].cells[column].strip() or FACTORS.get(factor_id, factor_id)
        for row in rows[1:]:
            # A dash stands for an empty cell.
            if any(map(str.isalnum, text := row.cells[column].strip())):
                yield f"{path}, line {row.line}", Situation("", emotion, factor_id, name, text)


def _from_tree(path: Path, emotions: Any) -> Iterator[tuple[str, Situation]]:
    """situations.json: emotions hold factors, which hold scenarios."""
    for emotion_place, word, factors in _branches(emotions, f"{path}, emotion", "factors"):
        emotion = usual_emotion(word)
        for place, name, scenarios in _branches(factors, f"{emotion_place}, factor", "scenarios"):
            for number, text in enumerate(scenarios, 1):
                here = f"{place}, scenario {number}"
                if not isinstance(text, str) or not text.strip():
                    raise InputError(f"{here}: no text. Write the situation, or remove it.")
                yield here, Situation("", emotion, factor_id_for(emotion, name), name, text.strip())


def _branches(nodes: Any, kind: str, children: str) -> Iterator[tuple[str, str, list[Any]]]:
    for number, node in enumerate(nodes if isinstance(nodes, list) else [None], 1):
        fields = node if isinstance(node, dict) else {}
        name = fields.get("name")
        if not (isinstance(name, str) and name.strip() and isinstance(fields.get(children), list)):
            raise InputError(f'{kind} {number}: give it a "name" and a list of "{children}".')
        yield f"{kind} {number}", name.strip(), fields[children]
