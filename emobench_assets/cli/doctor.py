"""Check the installation, the keys, the home and its data, and say how to mend each problem.

It calls no model unless you give --model. Then it checks only whether a clip's pictures and sound reach that model,
with six short calls for each of its entries in emobench.yaml.

The exit status is 1 if there is a problem. A note is about something that not everyone needs.
"""

from __future__ import annotations

import argparse
import os
import shlex
import shutil
import stat
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from emobench_assets.cli.shared.model_flags import add_model_settings, given
from emobench_assets.cli.shared.parser import Parser
from emobench_assets.datasets.bertscore import stored_score
from emobench_assets.defs.instance_files import damage_message, damaged_databases, require_usable_path
from emobench_assets.errors import EmobenchError, InputError, describe, flag_of, is_installed
from emobench_assets.files.display import printable
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.results.health import changes_seen
from emobench_assets.results.hidden_replies import read_for_tables, require_journal, require_known_subjects
from emobench_assets.runs.notes import check_notes, noted_texts, usual_platform
from emobench_assets.store.catalog import REMOVED
from emobench_assets.store.damage import collecting_damage, report_damage
from emobench_assets.store.fingerprint import is_fresh
from emobench_assets.store.home import Home
from emobench_assets.store.journal_entries import OF_RESULTS
from emobench_assets.store.snapshot import connect
from emobench_assets.workspace import Workspace

EXAMPLES = """
    # Is everything set up?
    emobench doctor
    # Does the model on my server really get video and sound?
    emobench doctor --model qwen3-omni --platform openkey --base-url http://localhost:8000/v1
"""

OK, NOTE, PROBLEM = "ok", "note", "PROBLEM"
_LOW_DISK_BYTES = 2**30
_EXTRAS = (
    ("local", ("torch", "transformers", "bert_score"), "local models and BERTScore"),
    ("cluster", ("celery", "dagster_postgres"), "several machines"),
)

Line = tuple[str, str, str]


def add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "--model",
        help="send this model a generated clip, with and without pictures and sound (default: none)",
    )
    add_model_settings(parser, with_questions=False)
    parser.put_first("--model", "--platform", "--base-url")


def main(args: argparse.Namespace) -> int:
    from emobench_assets.workspace import Workspace

    workspace, overrides = Workspace(Home.locate()), given(args, ModelSpec)
    if overrides and args.model is None:
        raise InputError(f"{flag_of(next(iter(overrides)))} is a setting of a model. Name it with --model.")
    parts = (
        [_installation(), _keys(), _home(workspace)]
        if args.model is None
        else [_arrivals(workspace, args.model, overrides)]
    )
    has_problem = False
    for lines in parts:
        for state, what, detail in lines:
            print(f"{state:<8}{what:<18}{printable(detail, kept=os.linesep)}", flush=True)
            has_problem |= state == PROBLEM
    return int(has_problem)


def _arrivals(workspace: Workspace, model: str, overrides: dict[str, Any]) -> Iterator[Line]:
    from emobench_assets.llm.media_check import ARRIVES, UNKNOWN, check_arrival
    from emobench_assets.llm.registry import check_ready, resolve_modalities
    from emobench_assets.llm.runner import ask
    from emobench_assets.runs.planning import Planner
    from emobench_assets.study.selection import Selection
    from emobench_assets.study.variants import dataset_setup, variant_name
    from emobench_assets.views.wording import dollars

    for entry in Planner(workspace, Selection(overrides=overrides)).entries(model):
        platform = workspace.platform_of(entry)
        check_ready(platform, entry)
        spec = entry.model_copy(update={"modalities": (sent := resolve_modalities(platform, entry))})
        yield OK, "model", f"{spec.name} on {spec.platform}, variant {variant_name(dataset_setup(spec))}"
        findings = list(check_arrival(platform, spec, partial(ask, platform)))
        replies = [reply for found in findings for reply in found.replies]
        lost = {found.modality for found in findings if found.verdict not in (ARRIVES, UNKNOWN)}
        for found in findings:
            is_sent, detail = found.modality in sent, f"{found.verdict}: {found.evidence}"
            if found.verdict == ARRIVES:
                yield (
                    OK,
                    found.modality,
                    detail + ("" if is_sent else ". A run sends it if --modalities names it"),
                )
            elif is_sent and found.verdict != UNKNOWN:
                rest = ",".join(other for other in sent if other not in lost)
                yield (
                    PROBLEM,
                    found.modality,
                    f"{detail}. Check the server's settings, or use --modalities {rest}",
                )
            else:
                yield NOTE, found.modality, detail + ("" if is_sent else ". A run does not send it")
        if replies and None not in (costs := [reply.cost for reply in replies]):
            yield (
                OK,
                "cost",
                f"{len(replies)} calls for {dollars(sum(filter(None, costs)))}; `usage` does not hold them",
            )


def _installation() -> Iterator[Line]:
    for extra, modules, purpose in _EXTRAS:
        if is_installed(*modules):
            yield OK, f"extra {extra}", "installed"
        else:
            yield (
                NOTE,
                f"extra {extra}",
                f'not installed. For {purpose}, in the project\'s folder: pip install ".[{extra}]"',
            )
    if is_installed("torch"):
        from emobench_assets.llm.local.hardware import choose_device, choose_precision

        device = choose_device("auto")
        slow = (
            "; with a GPU, check its driver and that torch was built for it" if device.type == "cpu" else ""
        )
        yield NOTE if slow else OK, "device", f"{device}, {choose_precision('auto', device)}{slow}"


def _keys() -> Iterator[Line]:
    from emobench_assets.llm.registry import KEY_VARIABLES

    for platform, variables in KEY_VARIABLES.items():
        if present := [name for name in variables if os.environ.get(name, "").strip()]:
            yield OK, f"key {platform}", f"{present[0]} is set"
        else:
            yield (
                NOTE,
                f"key {platform}",
                f"not set. To use it, put {variables[0]} in the environment or in .env",
            )


def _home(workspace: Workspace) -> Iterator[Line]:
    home = workspace.home
    if not home.root.exists():
        yield NOTE, "home", f"{home.root} does not exist yet. `emobench data add` or `emobench demo` makes it"
        return
    try:
        home.prepare()
    except EmobenchError as error:
        yield PROBLEM, "home", str(error)
        return
    if home.is_writable:
        yield OK, "home", str(home.root)
        free = shutil.disk_usage(home.root).free
        low = free < _LOW_DISK_BYTES
        yield (
            PROBLEM if low else OK,
            "disk",
            f"{free / 2**30:.1f} GB free" + (". Free some space" if low else ""),
        )
    else:
        yield NOTE, "home", f"{home.root} is read-only: its results can be read, and none added"
    if home.root.stat().st_mode & stat.S_IXOTH:
        yield (
            NOTE,
            "access",
            f"other users can open the home. To close it: chmod go= {shlex.quote(str(home.root))}",
        )
    yield from _contents(workspace)


def _contents(workspace: Workspace) -> Iterator[Line]:
    damage = find_damage(workspace.home)
    yield from [(PROBLEM, "damage", message) for message in damage] or [(OK, "files", "no damage found")]
    for check in (_data, _models, _tables):
        try:
            # These meet the same damage again.
            with collecting_damage():
                yield from check(workspace)
        except EmobenchError as error:
            if str(error) not in damage:
                damage.append(str(error))
                yield PROBLEM, "home", str(error)


def _models(workspace: Workspace) -> Iterator[Line]:
    from emobench_assets.llm.registry import check_ready

    settings = workspace.settings
    yield OK, "emobench.yaml", f"{len(settings.model_names)} models, {len(settings.schedules)} schedules"
    for spec in settings.all_entries:
        role = "judge" if spec is settings.judge else "reader" if spec is settings.reader else "model"
        try:
            check_ready(workspace.platform_of(spec), spec)
            yield OK, role, f"{spec.name} on {spec.platform}"
        except EmobenchError as error:
            yield PROBLEM, role, str(error)
    if settings.judge is None:
        yield (
            NOTE,
            "judge",
            "none, so free text is not graded. Add `judge: {name: ..., platform: ...}` to emobench.yaml",
        )


def _data(workspace: Workspace) -> Iterator[Line]:
    from emobench_assets.datasets.annotations import samples_of
    from emobench_assets.datasets.datasets import EMOBENCH_M
    from emobench_assets.questionnaires.materials import BENCHMARK as EMOTIONBENCH
    from emobench_assets.questionnaires.materials import Materials
    from emobench_assets.workspace import known_datasets

    home, catalog = workspace.home, workspace.catalog
    data, lacking = Materials.from_catalog(catalog), []
    for dataset, row in known_datasets(home).items():
        edition = catalog.default_edition(row.benchmark)
        if not (samples := samples_of(catalog, edition, dataset)):
            lacking += [dataset] if row.benchmark == EMOBENCH_M else []
        elif missing := [path for s in samples if s.clip and not (path := home.root / s.path).is_file()]:
            advice = "Put them there, add the folder again from where it is now, or use --modalities text"
            yield (
                PROBLEM,
                dataset,
                f"{len(missing)} of {len(samples)} clips are missing, such as {missing[0]}. {advice}",
            )
        else:
            yield (
                OK,
                dataset,
                f"{len(samples)} samples{' and their clips' if row.has_clips else ''} ({edition})",
            )
    if lacking:
        yield NOTE, "datasets", f"not added: {', '.join(lacking)}. See `emobench data add {EMOBENCH_M}`"
    edition = catalog.default_edition(EMOTIONBENCH)
    if situations := data.situations(edition):
        names = [name for name in data.names if data.questionnaire(edition, name)]
        yield OK, "situations", f"{len(situations)}, with {', '.join(names)} ({edition})"
    else:
        yield NOTE, "situations", f"not added. See `emobench data add {EMOTIONBENCH}`"


def _tables(workspace: Workspace) -> Iterator[Line]:
    from emobench_assets.results.refresh import find_stale

    if find_stale(workspace) if workspace.home.is_writable else not is_fresh(workspace.home):
        yield NOTE, "tables", "behind the stored replies. `emobench status` brings them up to date"
    else:
        yield OK, "tables", "up to date"


_Reading = Callable[[], object]


def find_damage(home: Home) -> list[str]:
    """A message for each damaged file, with its remedy."""
    workspace = Workspace(home)
    with collecting_damage() as found:

        def attempt(reading: _Reading) -> None:
            try:
                reading()
            except (EmobenchError, OSError) as error:
                found.append(describe(error))

        def attempt_each(readings: Callable[[Workspace], Iterator[_Reading]]) -> None:
            for reading in readings(workspace):
                attempt(reading)

        for readings in (_data_damage, _journal, _derived):
            attempt(partial(attempt_each, readings))
    return list(dict.fromkeys(found))


def _data_damage(workspace: Workspace) -> Iterator[_Reading]:
    catalog = workspace.catalog
    return (partial(catalog.load, source) for source in catalog.sources if source.benchmark != REMOVED)


def _journal(workspace: Workspace) -> Iterator[_Reading]:
    home, journal = workspace.home, workspace.journal
    yield partial(require_journal, home)
    yield journal.report_copies
    yield partial(noted_texts, journal)
    for model in journal.models():
        yield partial(usual_platform, journal, model)
        yield partial(check_notes, journal, model)
        for place in journal.places(model):
            yield from (partial(read_for_tables, home, place, role) for role in OF_RESULTS)
    yield partial(require_known_subjects, home, journal.places())


def _derived(workspace: Workspace) -> Iterator[_Reading]:
    home = workspace.home
    yield partial(changes_seen, home)
    yield from (partial(stored_score, path) for path in home.root.glob("cache/bertscore/*/[!.]*.json"))
    yield partial(_snapshot, home)
    yield partial(_dagster, workspace)


def _snapshot(home: Home) -> None:
    if home.snapshot.exists():
        with connect(home) as db:
            db.execute("SHOW TABLES")


def _dagster(workspace: Workspace) -> None:
    home = workspace.home
    if not workspace.settings.cluster:
        require_usable_path(home.root / "dagster")
        for path in damaged_databases(home.root / "dagster", every_page=True):
            report_damage(
                f"{damage_message(path)} Delete {path.parent}, and the next command that needs it does so."
            )
