"""A pack as a file: a zip with pack.json, and the journal lines of each model, round and subject."""

import hashlib
import json
import tempfile
import zipfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from emobench_assets.errors import InputError
from emobench_assets.files.archives import resolve_inside, unpacked
from emobench_assets.files.writing import atomic_path
from emobench_assets.sharing.data_hashes import DataHash
from emobench_assets.sharing.results import ModelFacts, Results
from emobench_assets.sharing.soundness import checked_line
from emobench_assets.store.home import FORMAT
from emobench_assets.store.journal import Place
from emobench_assets.store.journal_entries import Line
from emobench_assets.store.names import check_name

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


def write_pack(path: Path, results: Results) -> None:
    contents = {place: b"".join(line.encoded() for line in lines) for place, lines in results.lines.items()}
    manifest = _Manifest(
        format=2,
        journal_format=FORMAT,
        emobench=version("emobench"),
        models=[
            _Model(
                name=name,
                platform=own.platform,
                rounds=[_Round(name=round_, began=began) for round_, began in own.rounds.items()],
                open_batches=own.open_batches,
                servers=own.servers,
            )
            for name, own in results.models.items()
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


def read_pack(path: Path) -> Results:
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


def _read(folder: Path) -> Results:
    room = MAX_PACK_BYTES

    def content(name: str) -> bytes:
        nonlocal room
        if not (path := resolve_inside(folder, name)).is_file():
            raise _damaged(folder / name, "missing")
        if (room := room - path.stat().st_size) < 0:
            raise InputError(f"{folder}: more than the limit of {MAX_PACK_BYTES >> 20} MB.")
        return path.read_bytes()

    manifest = _manifest(folder / MANIFEST, content(MANIFEST))
    places = [Place(file.model, file.round, file.subject) for file in manifest.files]
    rounds = [(model.name, own.name) for model in manifest.models for own in model.rounds]
    if len(set(places)) < len(places) or sorted(rounds) != sorted({place[:2] for place in places}):
        raise _damaged(folder / MANIFEST, "its rounds are not those of its files")
    lines = {}
    for number, (place, file) in enumerate(zip(places, manifest.files, strict=True), 1):
        for name, what in zip(place, Place._fields, strict=True):
            check_name(name, what)
        if hashlib.sha256(found := content(_name(number))).hexdigest() != file.sha256:
            raise _damaged(folder / _name(number), f"its hash is not the one in {MANIFEST}")
        lines[place] = list(_lines(folder / _name(number), found))
    models = {
        own.name: ModelFacts(
            own.platform, {r.name: r.began for r in own.rounds}, own.open_batches, own.servers
        )
        for own in manifest.models
        if own.rounds
    }
    shown = {place: file.shown for place, file in zip(places, manifest.files, strict=True)}
    return Results(models, manifest.prompts, manifest.data, lines, shown)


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
    words = [*manifest.prompts, *(str(word) for own in manifest.data for word in vars(own).values())]
    if not all(word.isprintable() for word in (*words, *(model.platform or "" for model in manifest.models))):
        raise _damaged(path, "a name holds a control character")
    if not all(2000 < own.began.year < 3000 for model in manifest.models for own in model.rounds):
        raise _damaged(path, "a round has an impossible time")
    return manifest


def _lines(path: Path, content: bytes) -> Iterator[Line]:
    for number, raw in enumerate(content.splitlines() or [b""], 1):
        try:
            yield checked_line(raw)
        except (ValueError, KeyError, TypeError, RecursionError):
            raise _damaged(f"{path}, line {number}", "not an entry that a pack may hold") from None
