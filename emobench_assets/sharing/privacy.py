"""What is made to be shared names no folder, address or person: packs, reports, papers' tables and posts."""

import json
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import duckdb

from emobench_assets.files.downloads import GITHUB, HUGGING_FACE
from emobench_assets.llm.services import Redactor
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.runs.same_model import is_local_path, public_id
from emobench_assets.store import snapshot
from emobench_assets.store.digests import digest
from emobench_assets.store.home import Home

T = TypeVar("T")

PROMPTS = ("prompt", "prompts", "system", "induce")
"""The settings that are shared as they were written."""
_URL = r"\b[a-z][a-z0-9+.-]{1,20}://[^\s\"'<>]*[^\s\"'<>.,:;)]"
_EMAIL = r"\b[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+"
_IP_ADDRESS = r"\b\d{1,3}(?:\.\d{1,3}){3}\b"
_PATH_WITHIN = r"[\s=:,]~?/[\w.-]+/[\w.-]"
_ADDRESS, _PATH = "[address]", "[path]"
_IN_MESSAGES = {
    _ADDRESS: re.compile(
        rf"{_URL}|{_IP_ADDRESS}(?::\d+)?|\[[0-9a-f]*:[0-9a-f:]+\](?::\d+)?"
        rf"|\b[a-z][\w.-]{{0,253}}:\d{{2,5}}\b|{_EMAIL}|(?<=host=)['\"]?[\w.-]+['\"]?",
        re.IGNORECASE,
    ),
    # A folder's name may hold spaces.
    _PATH: re.compile(
        r"""(?<![\w/\\\]])(?:~|\.\.|[A-Za-z]:|\\)?(?:[/\\][^/\\:"']{1,255})+[/\\][^\s/\\:"']+"""
    ),
    "[key]": re.compile(r"\b(?:sk-|org-|proj_|hf_|gsk_|AIza)[\w*.-]{6,}[\w*]"),
}
_WITH_NAMES = ("evaluations", "predictions", "responses", "judgments", "usage", "sources")
_NAMES = "^(model|round|model_id|model_versions?|called_model|judge|origin|settings)$"


def is_private(text: str) -> bool:
    """Of a setting's value. A word such as /no_think is no path, and model@v1.2 no address."""
    is_path = is_local_path(text) and bool(re.search(r"[^/\\][/\\]+[^/\\]", text))
    return is_path or bool(
        re.search(rf"{_PATH_WITHIN}|{_IP_ADDRESS}|{_URL}|{_EMAIL}(?<=[A-Za-z]{{2}})(?![\w-]|\.\w)", text)
    )


def private_settings(setups: Iterable[Mapping[str, Any]]) -> list[str]:
    """The longest first, since it may hold another."""
    values = [value for setup in setups for name, value in setup.items() if name not in PROMPTS]
    return sorted(set(filter(is_private, texts_in(values))), key=lambda text: (-len(text), text))


def message_cleaner(addresses: Iterable[str | None]) -> Callable[[str], str]:
    """For error messages, which may hold anything. `addresses` are those of the servers that were asked."""
    hosts = {host for address in addresses if address and (host := urlsplit(address).hostname)}
    redactor = Redactor(ModelSpec(name="any", platform="local"))

    def cleaned(text: str) -> str:
        text = redactor.reply(text)
        for stand_in, pattern in _IN_MESSAGES.items():
            text = pattern.sub(stand_in, text)
        for host in hosts:
            text = re.sub(rf"(?<!\w){re.escape(host)}(?!\w)", _ADDRESS, text, flags=re.IGNORECASE)
        return text

    return cleaned


class StandIns:
    """What takes the place of each private name and setting, wherever a text has it."""

    def __init__(self, names: Collection[str], setups: Iterable[Mapping[str, Any]]) -> None:
        self._public = {text: _PATH if is_local_path(text) else _ADDRESS for text in private_settings(setups)}
        named = {n: public_id(n) if is_local_path(n) else _ADDRESS for n in names if _is_private_name(n)}
        # Two models must not become one.
        taken = [*named.values(), *names]
        self._public |= {
            n: shown if taken.count(shown) == 1 else f"{shown}#{digest(n)[:4]}" for n, shown in named.items()
        }
        # As a column of JSON spells them.
        self._public = {
            json.dumps(n)[1:-1]: json.dumps(shown)[1:-1] for n, shown in self._public.items()
        } | self._public
        longest_first = "|".join(map(re.escape, sorted(self._public, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<!\w)(?:{longest_first})(?!\w)")

    @classmethod
    def of_tables(cls, db: duckdb.DuckDBPyConnection, more_names: Iterable[str] = ()) -> Self:
        frames = [db.sql(f"SELECT DISTINCT COLUMNS('{_NAMES}') FROM {table}") for table in _WITH_NAMES]
        rows = [dict(zip(frame.columns, row, strict=True)) for frame in frames for row in frame.fetchall()]
        setups = [json.loads(text) for row in rows if (text := row.pop("settings", None))]
        # A judge is named with its settings.
        return cls(
            {piece for name in texts_in([rows, *more_names]) for piece in name.split(",model_id=")}, setups
        )

    @classmethod
    def of_home(cls, home: Home, more_names: Collection[str] = ()) -> Self:
        if not home.snapshot.exists():
            return cls(more_names, [])
        with snapshot.connect(home) as db:
            return cls.of_tables(db, more_names)

    def hide(self, value: T) -> T:
        if not self._public:
            return value
        return with_texts(value, lambda text: self._pattern.sub(lambda found: self._public[found[0]], text))


def _is_private_name(name: str) -> bool:
    """A benchmark's own address is public, and that of a mirror is not."""
    if is_local_path(name):
        return any(map(str.isalnum, name))
    return is_private(name) and not name.startswith((f"{GITHUB}/", f"{HUGGING_FACE}/"))


def with_texts(value: T, change: Callable[[str], str]) -> T:
    """A JSON value, a tuple or a dataclass with each of its texts changed, but for the names of its fields."""

    def changed(item: Any) -> Any:
        if isinstance(item, str):
            return change(item)
        if isinstance(item, dict):
            return {key if str(key).isidentifier() else changed(key): changed(v) for key, v in item.items()}
        if isinstance(item, list | tuple):
            return getattr(item, "_make", type(item))(map(changed, item))
        if is_dataclass(item) and not isinstance(item, type):
            return replace(item, **{field.name: changed(getattr(item, field.name)) for field in fields(item)})
        return item

    result: T = changed(value)
    return result


def texts_in(value: Any) -> list[str]:
    found: list[str] = []

    def note(text: str) -> str:
        found.append(text)
        return text

    with_texts(value, note)
    return found
