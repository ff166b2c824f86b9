"""Checks on somebody else's results. One entry that the tables choke on would stop every command of the home."""

import json
from dataclasses import fields
from datetime import MAXYEAR, datetime
from functools import cache
from typing import Any, get_type_hints

from pydantic import TypeAdapter

from emobench_assets.emobench_m.judge import JudgePrompts
from emobench_assets.emobench_m.judgments import JUDGED_FILES, compute_judgments
from emobench_assets.emotionbench.materials import Materials
from emobench_assets.emotionbench.response_table import compute_responses
from emobench_assets.errors import InputError, is_interruption
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.llm.status import MODEL_FAILURES, OK, OUR_FAILURES
from emobench_assets.runs.stranded import read_for_tables, require_known_subjects
from emobench_assets.runs.studies import known_datasets
from emobench_assets.runs.usage import compute_usage
from emobench_assets.samples.predictions import predictions_of
from emobench_assets.sharing.keys import Call, replies_shown
from emobench_assets.sharing.results import Results
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.journal import Place
from emobench_assets.store.journal_entries import (
    JUDGE,
    MODEL,
    OF_RESULTS,
    PERSON,
    READER,
    Entry,
    Line,
    StoredCorrection,
    StoredFailure,
    StoredImport,
    StoredPlan,
    of_kind,
)
from emobench_assets.store.table import EDITIONS
from emobench_assets.study.prompts import Prompt
from emobench_assets.study.selection import MAX_REPEAT
from emobench_assets.study.variants import VARIANT_SETTINGS, variant_name

_SETTINGS = {*VARIANT_SETTINGS, "platform", "shuffle", JUDGE, READER}
_NUMBERS = ("input_tokens", "output_tokens", "cost", "latency", "repeat", "try_number")
_LARGEST = 2**31


def checked_line(raw: bytes) -> Line:
    """Raises ValueError, KeyError or TypeError unless it is an entry as `pack` writes them."""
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
    return line


@cache
def _adapters(kind: Any) -> list[tuple[str, TypeAdapter[Any]]]:
    return [(own.name, TypeAdapter(get_type_hints(kind)[own.name])) for own in fields(kind)]


def _require(condition: bool) -> None:
    if not condition:
        raise ValueError("Not as a run would store it.")


def require_readable(trial: Catalog, results: Results, origin: str) -> None:
    """Makes the first tables of a trial home, which holds these results alone."""
    for place in results.lines:
        where = f"{origin}: {place.model}, round {place.round}, {place.subject}"
        try:
            _read(trial, place)
            shown = replies_shown(trial, place, results.entries(place))
        except Exception as error:  # An entry of the wrong shape raises whatever the code that meets it does.
            if is_interruption(error) or isinstance(error, OSError | MemoryError):
                raise
            raise InputError(
                f"{where}: no table can be made of these entries ({type(error).__name__}). They are damaged, or a"
                " later release wrote them. Have the pack made anew, or upgrade emobench."
            ) from None
        if lost := max(results.shown[place] - shown, 0):
            raise InputError(
                f"{where}: {lost:,} of {results.shown[place]:,} replies answer other questions than this home's data"
                " gives, as when its clips are missing or are other files. Add the same data with its clips, with"
                " `emobench data add`, and merge again."
            )


def _read(trial: Catalog, place: Place) -> None:
    home, datasets = trial.home, known_datasets(trial.home)
    require_known_subjects(home, [place])
    held: dict[str, list[Entry]] = {role: read_for_tables(home, place, role) for role in OF_RESULTS}
    for plan in (plan for own in held.values() for plan in of_kind(own, StoredPlan)):
        _check_setup(plan.setup)
        _require(plan.role == MODEL or plan.role in plan.setup)
    compute_usage([{place: own} for own in held.values()], {})
    if dataset := datasets.get(place.subject):
        predictions = predictions_of(trial, place, dataset, held[MODEL], held[PERSON])
        compute_judgments(predictions, {place: held[JUDGE]}, None, datasets)
    elif place.subject != JUDGED_FILES:
        _require(place.subject in Materials.from_catalog(trial).names)
        compute_responses({place: held[MODEL]}, Materials.from_catalog(trial))


def _check_setup(setup: dict[str, Any]) -> None:
    """Within the limits that emobench.yaml has."""
    variant_name(setup)
    ModelSpec(name="any", **{n: v for n, v in setup.items() if n in ModelSpec.model_fields and n != "prompt"})
    JudgePrompts(**setup.get("prompts", {}))
    if "prompt" in setup:
        Prompt(**{name: value for name, value in setup["prompt"].items() if name != "name"})
