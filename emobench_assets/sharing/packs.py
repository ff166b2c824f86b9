"""A pack as a file: a zip with pack.json and the journal lines of each model, round and subject."""

import hashlib
import json
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import fields
from datetime import MAXYEAR, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from emobench_assets.errors import InputError
from emobench_assets.files.archives import resolve_inside, unpacked
from emobench_assets.files.writing import atomic_path
from emobench_assets.llm.status import MODEL_FAILURES, OK, OUR_FAILURES
from emobench_assets.sharing.bundle import Bundle, ModelFacts, collect
from emobench_assets.sharing.data_hashes import DataHash
from emobench_assets.sharing.hiding import publishable
from emobench_assets.store.home import FORMAT, check_name
from emobench_assets.store.journal import JournalFolder
from emobench_assets.store.journal_entries import (
    JUDGE,
    OF_RESULTS,
    READER,
    Call,
    Line,
    StoredCorrection,
    StoredFailure,
    StoredImport,
    StoredPlan,
)
from emobench_assets.store.table import EDITIONS
from emobench_assets.study.selection import MAX_REPEAT
from emobench_assets.study.variants import VARIANT_SETTINGS
from emobench_assets.workspace import Workspace

PACK_FORMAT = 2
MANIFEST = "pack.json"
MAX_PACK_BYTES = 512 << 20
"""Unpacked. A merge holds all of a pack in memory."""


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Round(_Strict):
    name: str
    began: AwareDatetime


class _Model(_Strict):
    name: str
    platform: str | None
    rounds: list[_Round]
    open_batches: int
    servers: dict[str, list[str]] = {}


class _File(_Strict):
    model: str
    round: str
    subject: str
    shown: int
    sha256: str


class _Manifest(_Strict):
    format: Literal[1, 2]
    journal_format: int
    emobench: str
    models: list[_Model]
    prompts: dict[str, str]
    data: list[DataHash]
    files: Annotated[list[_File], Field(min_length=1)]


def pack(workspace: Workspace, path: Path, models: Sequence[str]) -> tuple[Bundle, list[str]]:
    """Write these models' results to a zip. Returns what it holds, and warnings about what it could not hide."""
    results, warnings = publishable(workspace, collect(workspace, models))
    _write(path, results)
    return results, warnings


def _write(path: Path, results: Bundle) -> None:
    contents = {place: b"".join(line.encoded() for line in lines) for place, lines in results.lines.items()}
    manifest = _Manifest(
        format=2,
        journal_format=FORMAT,
        emobench=version("emobench"),
        models=[
            _Model(
                name=name,
                platform=facts.platform,
                rounds=[_Round(name=round_, began=began) for round_, began in facts.rounds.items()],
                open_batches=facts.open_batches,
                servers=facts.servers,
            )
            for name, facts in results.models.items()
        ],
        prompts=results.prompts,
        data=list(results.data),
        files=[
            _File(**place._asdict(), shown=results.shown[place], sha256=hashlib.sha256(content).hexdigest())
            for place, content in contents.items()
        ],
    )
    files = {MANIFEST: manifest.model_dump_json(indent=2).encode() + b"\n"}
    files |= {_name(number): content for number, content in enumerate(contents.values(), 1)}
    if sum(map(len, files.values())) > MAX_PACK_BYTES:
        raise InputError(
            f"{path} would hold more than the limit of {MAX_PACK_BYTES >> 20} MB. Pack fewer models, with --model."
        )
    with atomic_path(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, content in files.items():
            # With no time of its own, so that the same results give the same bytes.
            entry = zipfile.ZipInfo(name)
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)


def read_pack(path: Path) -> Bundle:
    """From the zip, or from the folder to which it has been unpacked."""
    if path.is_dir():
        return _read(path)
    with tempfile.TemporaryDirectory() as folder, unpacked(path, Path(folder), MAX_PACK_BYTES):
        # Zipped again by hand, it lies one folder down.
        found = [*Path(folder).glob(MANIFEST), *Path(folder).glob(f"*/{MANIFEST}")]
        if not found:
            raise InputError(f"{path} is no pack, as it has no {MANIFEST}. `emobench pack` makes one.")
        return _read(found[0].parent)


def _name(number: int) -> str:
    return f"replies/{number:06}.jsonl"


def _damaged(place: object, cause: str) -> InputError:
    return InputError(
        f"{place}: {cause}. The pack is damaged: download or copy it again, or have it made anew."
    )


def _read(folder: Path) -> Bundle:
    room = MAX_PACK_BYTES

    def content(name: str) -> bytes:
        nonlocal room
        if not (path := resolve_inside(folder, name)).is_file():
            raise _damaged(folder / name, "missing")
        if (room := room - path.stat().st_size) < 0:
            raise InputError(f"{folder}: more than the limit of {MAX_PACK_BYTES >> 20} MB.")
        return path.read_bytes()

    manifest = _manifest(folder / MANIFEST, content(MANIFEST))
    places = [JournalFolder(file.model, file.round, file.subject) for file in manifest.files]
    rounds = [(model.name, round_.name) for model in manifest.models for round_ in model.rounds]
    if len(set(places)) < len(places) or sorted(rounds) != sorted({place[:2] for place in places}):
        raise _damaged(folder / MANIFEST, "its rounds are not those of its files")
    lines = {}
    for number, (place, file) in enumerate(zip(places, manifest.files, strict=True), 1):
        for name, what in zip(place, JournalFolder._fields, strict=True):
            check_name(name, what)
        if hashlib.sha256(found := content(_name(number))).hexdigest() != file.sha256:
            raise _damaged(folder / _name(number), f"its hash is not the one in {MANIFEST}")
        lines[place] = list(_lines(folder / _name(number), found))
    models = {
        model.name: ModelFacts(
            model.platform, {r.name: r.began for r in model.rounds}, model.open_batches, model.servers
        )
        for model in manifest.models
        if model.rounds
    }
    shown = {place: file.shown for place, file in zip(places, manifest.files, strict=True)}
    return Bundle(models, manifest.prompts, manifest.data, lines, shown)


def _manifest(path: Path, content: bytes) -> _Manifest:
    try:
        stored = json.loads(content)
        if stored["format"] > PACK_FORMAT or stored["journal_format"] > FORMAT:
            raise InputError(f"{path}: a later release of emobench made this pack. Upgrade emobench.")
        manifest = _Manifest.model_validate_json(json.dumps(stored))
    except ValidationError as error:
        raise _damaged(path, f"{'.'.join(map(str, error.errors()[0]['loc']))!a} is wrong") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise _damaged(path, "not a pack's list of contents") from None
    # They are shown in messages, and a terminal acts on control characters.
    words = [*manifest.prompts, *(str(word) for data in manifest.data for word in vars(data).values())]
    if not all(word.isprintable() for word in (*words, *(model.platform or "" for model in manifest.models))):
        raise _damaged(path, "a name holds a control character")
    if not all(2000 < round_.began.year < 3000 for model in manifest.models for round_ in model.rounds):
        raise _damaged(path, "a round has an impossible time")
    return manifest


def _lines(path: Path, content: bytes) -> Iterator[Line]:
    for number, raw in enumerate(content.splitlines() or [b""], 1):
        try:
            yield _checked_line(raw)
        except (ValueError, KeyError, TypeError, RecursionError):
            raise _damaged(f"{path}, line {number}", "not an entry that a pack may hold") from None


_SETTINGS = {*VARIANT_SETTINGS, "platform", "shuffle", JUDGE, READER}
_NUMBERS = ("input_tokens", "output_tokens", "cost", "latency", "repeat", "try_number")
_LARGEST = 2**31


def _checked_line(raw: bytes) -> Line:
    """Raises ValueError, KeyError or TypeError unless the line is one that `pack` could have written.

    One malformed entry in the journal would stop every command of the home.
    """
    stored = json.loads(raw)
    json.dumps(stored, allow_nan=False, ensure_ascii=False).encode()
    line = Line.of(stored)
    entry = line.entry
    for name, adapter in _adapters(type(entry)):  # type: ignore[arg-type]
        adapter.validate_python(getattr(entry, name), strict=True)
    datetime.fromisoformat(line.at)
    _require(entry.role in OF_RESULTS and entry.edition in EDITIONS)
    _require(all(0 <= (getattr(entry, name, None) or 0) < _LARGEST for name in _NUMBERS))
    names = ("variant", "model_id", "called_model", "keyed_as", "situation_source")
    _require(all((getattr(entry, name, None) or "").isprintable() for name in names))
    if isinstance(entry, Call):
        _require(entry.address is None)
        _require(
            entry.status in OUR_FAILURES if isinstance(entry, StoredFailure) else isinstance(entry.stop, str)
        )
    elif isinstance(entry, StoredPlan):
        # Above all no base_url, api_key_env or trust_remote_code.
        _require(entry.setup.keys() <= _SETTINGS and entry.setup["platform"] is not None)
        _require(all(0 <= count <= MAX_REPEAT for count in (entry.repeats or {}).values()))
    elif isinstance(entry, StoredCorrection):
        made = datetime.fromisoformat(entry.made)
        _require(made.tzinfo is not None and made.year < MAXYEAR and entry.label != "")
    elif isinstance(entry, StoredImport):
        _require((entry.results is None) != (entry.responses is None))
        for result in entry.results or ():
            _require(result["status"] in (OK, *MODEL_FAILURES, *OUR_FAILURES))
            _require(isinstance(result["expected"], str) and isinstance(result["clip"], str))
            shares = result.get("probabilities", {})
            _require(
                isinstance(shares, dict) and all(type(share) in (int, float) for share in shares.values())
            )
    return line


@cache
def _adapters(kind: Any) -> list[tuple[str, TypeAdapter[Any]]]:
    return [(field.name, TypeAdapter(get_type_hints(kind)[field.name])) for field in fields(kind)]


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("Not as a run would store it.")
