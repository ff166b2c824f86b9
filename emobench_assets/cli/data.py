"""Add a benchmark's data or your own to the home, or remove yours. Everything is checked before anything changes."""

from __future__ import annotations

import argparse
import logging
import shlex
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from emobench_assets.cli.shared.consent import add_yes, confirm, says_yes
from emobench_assets.cli.shared.flags import add_file_options, add_verbose, file_options
from emobench_assets.datasets.tasks import USER_TASKS
from emobench_assets.errors import Confirm, EmobenchError, InputError, find_name, flag_of

if TYPE_CHECKING:
    from emobench_assets.store.catalog import Catalog, Source
    from emobench_assets.store.home import Home

log = logging.getLogger(__name__)

_BENCHMARKS = ("emobench-m", "emotionbench", "emobench-acl")


def _add_benchmark_flags(group: Any) -> None:
    group.add_argument(
        "--edition", choices=("official", "custom"), help="default: custom for a path, else official"
    )
    group.add_argument(
        "--all-situations", action="store_true", help="all 428, and not only the 175 that the paper tested"
    )
    group.add_argument(
        "--no-clips",
        action="store_true",
        help="download only EmoBench-M's annotations, for runs with text alone",
    )


def _add_benchmark(args: argparse.Namespace) -> int:
    from emobench_assets.cli.shared.output import print_table
    from emobench_assets.datasets.datasets import EMOBENCH_ACL, EMOBENCH_M
    from emobench_assets.datasets.emobench_m.adding import add_emobench_m
    from emobench_assets.datasets.user.emobench_acl import add_emobench_acl
    from emobench_assets.files.downloads import TERMS, fetch_benchmark
    from emobench_assets.questionnaires.adding import add_emotionbench
    from emobench_assets.runs.data_changes import asking_catalog
    from emobench_assets.settings import load_settings
    from emobench_assets.store.catalog import Origin
    from emobench_assets.store.home import Home
    from emobench_assets.store.table import CUSTOM, OFFICIAL
    from emobench_assets.workspace import taken_names

    if args.no_clips and args.path:
        raise InputError(
            "--no-clips is for the download. Leave the path out, or give the folder benchmark_json/ alone."
        )
    home = Home.open(create=True)
    load_settings(home)
    log.info("%s\n", TERMS[args.benchmark])
    if args.path:
        path, origin = args.path, Origin(str(args.path.resolve()))
    else:
        download = fetch_benchmark(args.benchmark, home.root / "cache" / "downloads", not args.no_clips)
        path, origin = download.path, Origin(download.url, download.revision, download.sha256)
    edition = args.edition or (CUSTOM if args.path else OFFICIAL)
    catalog = asking_catalog(home, args.append, confirmation(args))
    if adder := {EMOBENCH_M: add_emobench_m, EMOBENCH_ACL: add_emobench_acl}.get(args.benchmark):
        sources = adder(catalog, path, edition, origin, args.append)
        print_samples(catalog, sources)
    else:
        sources = add_emotionbench(
            catalog, path, edition, origin, taken_names(home), args.all_situations, args.append
        )
        print_table(["added", "size"], [[source.subject, source.size] for source in sources])
    if not args.path:
        # Unpacked by now, and 12 GB is too much to keep twice.
        path.unlink()
    named = [source.subject for source in sources] if args.benchmark == EMOBENCH_ACL else []
    flags = ["--dataset", *named] if named else []
    _finish(home, f"Added to the {edition} edition in {home.root}.", flags)
    return 0


_COLUMNS = {
    "label": "the gold answer",
    "text": "the words that the model is shown (default: text, if neither this nor --clip is given)",
    "clip": "a video's or sound file's path, from the file's folder (default: clip, likewise)",
    "id": "the sample's id (default: id if there is one, else a hash of the sample)",
    "group": "what samples share, such as a speaker; intervals then allow for it",
}
_KINDS = [task.flag for task in USER_TASKS]
_DATASET_FLAGS = ("name", *_COLUMNS, "slice", "question", *_KINDS, "encoding", "sheet", "no_header")
_MOST_LABELS_SHOWN = 20


def _add_dataset_flags(group: Any) -> None:
    group.add_argument("--name", help="what runs and tables call the dataset")
    for flag, meaning in _COLUMNS.items():
        group.add_argument(f"--{flag}", metavar="COLUMN", help=meaning)
    group.add_argument(
        "--slice",
        metavar="COLUMN",
        nargs="+",
        action="extend",
        default=[],
        help="give accuracy for each of its values",
    )
    group.add_argument(
        "--question", metavar="TEXT", help="what the prompt asks, in place of the default question"
    )
    for task in USER_TASKS:
        group.add_argument(flag_of(task.flag), **task.flag_options)
    add_file_options(group)


def _add_dataset(args: argparse.Namespace) -> int:
    from emobench_assets.datasets.annotations import samples_of
    from emobench_assets.datasets.user.definitions import definition_of
    from emobench_assets.datasets.user.reading import Columns, read_table
    from emobench_assets.files.text import quoted
    from emobench_assets.runs.data_changes import add_own_dataset
    from emobench_assets.store.catalog import Catalog
    from emobench_assets.store.home import Home

    needed = {"the file": args.path, "--name": args.name, "--label": args.label}
    if missing := [what for what, given in needed.items() if not given]:
        raise InputError(
            f"Give {' and '.join(missing)}, as in: emobench data add dataset FILE --name NAME --label COLUMN"
        )
    home = Home.open(create=True)
    columns = Columns(**{flag: getattr(args, flag) for flag in (*_COLUMNS, "choices", "slice")})
    source = add_own_dataset(
        home,
        args.name,
        read_table(args.path, columns, file_options(args)),
        columns,
        question=args.question,
        append=args.append,
        confirm=confirmation(args),
        **{flag: getattr(args, flag) for flag in _KINDS if flag != "choices"},
    )
    catalog = Catalog(home)
    print_samples(catalog, [source])
    if (definition := definition_of(source)) and (labels := definition.listed or definition.labels):
        codes = {name: f" for {code}" for code, name in (definition.codes or {}).items()}
        shown = ", ".join(quoted(label) + codes.get(label, "") for label in labels[:_MOST_LABELS_SHOWN])
        print(f"{len(labels):,} labels: {shown}{', ...' if len(labels) > _MOST_LABELS_SHOWN else ''}")
    if len(prompt := samples_of(catalog, source.edition, source.subject)[0].prompt) < 2000:
        log.info(
            "\nThe first sample's prompt:\n\n%s", "\n".join(f"    {line}" for line in prompt.split("\n"))
        )
    del catalog
    _finish(home, f"Added to {home.root}.", ["--dataset", source.subject])
    return 0


def _remove_dataset(args: argparse.Namespace) -> int:
    """Take a dataset of your own and its results out of the tables. Its replies stay in the journal and in
    `usage`, and come back if the same data is added again under that name."""
    from emobench_assets.datasets.datasets import OWN
    from emobench_assets.workspace import Workspace, known_datasets

    workspace = Workspace.open()
    home, catalog, journal, settings = (
        workspace.home,
        workspace.catalog,
        workspace.journal,
        workspace.settings,
    )
    sources = {source.subject: source for source in catalog.of(OWN)}
    if args.name.lower() in map(str.lower, known_datasets(home).keys() - sources.keys()):
        raise InputError(f"{args.name} is built in. Only a dataset of your own can be removed.")
    name = find_name(args.name, sources, f'The home has no dataset "{args.name}" of your own.')
    places = [place for place in journal.places() if place.subject == name]
    if any(map(journal.is_busy, places)):
        raise EmobenchError(f"A run is asking about {name} now. Stop it, or wait until it ends.")
    models = len({place.model for place in places})
    what = (
        f"{name}, with {sources[name].size:,} samples and the results of {models} model{'s' * (models != 1)}"
    )
    if not (args.yes or says_yes(f"Remove {what}?")):
        raise EmobenchError("Nothing was removed. Answer y, or give --yes.")

    from emobench_assets.cli.shared.tables import refresh_tables

    catalog.remove(sources[name])
    refresh_tables(home, with_report=home.report.exists())
    print(f"Removed {what}.")
    if places:
        log.info("Its replies stay in the journal, and come back if you add the same data under this name.")
    for schedule in settings.schedules:
        if name.lower() in map(str.lower, schedule.datasets):
            log.warning(
                'The schedule "%s" still names it, and will fail. Edit %s.', schedule.name, home.settings
            )
    return 0


_OWN = "dataset"
_ONLY_FOR = {
    "all_situations": ("emotionbench",),
    "no_clips": ("emobench-m",),
    "edition": _BENCHMARKS,
    **dict.fromkeys(_DATASET_FLAGS, (_OWN,)),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION", dest="action")
    add = actions.add_parser(
        "add",
        help="take a benchmark from a folder or zip, download it, or take a file of your own",
        description=__doc__,
        allow_abbrev=False,
    )
    add.add_argument("benchmark", type=str.lower, choices=(*_BENCHMARKS, _OWN))
    add.add_argument(
        "path",
        nargs="?",
        type=Path,
        help="a benchmark's folder or zip, which is downloaded without it; for a dataset, a CSV, JSON, JSON lines,"
        " Parquet or Excel file",
    )
    add.add_argument(
        "--append",
        action="store_true",
        help="add to the samples or situations that are there (default: replace them)",
    )
    add_yes(add, "taking paid replies out of the tables")
    add_verbose(add)
    _add_benchmark_flags(add.add_argument_group("for a benchmark"))
    _add_dataset_flags(add.add_argument_group("for a dataset of your own"))

    remove = actions.add_parser(
        "remove",
        help="take a dataset of your own out of the home",
        description=_remove_dataset.__doc__,
        allow_abbrev=False,
    )
    remove.add_argument("name", metavar="NAME")
    remove.add_argument("--yes", action="store_true", help="do not ask first")
    add_verbose(remove)


def main(args: argparse.Namespace) -> int:
    if args.action == "remove":
        return _remove_dataset(args)
    for flag, takers in _ONLY_FOR.items():
        if getattr(args, flag) and args.benchmark not in takers:
            raise InputError(f"{flag_of(flag)} is for {' or '.join(takers)}.")
    return (_add_dataset if args.benchmark == _OWN else _add_benchmark)(args)


def confirmation(args: argparse.Namespace) -> Confirm:
    from emobench_assets.runs.data_changes import NOTHING_ADDED

    return partial(confirm, is_agreed=args.yes, if_not=NOTHING_ADDED)


def print_samples(catalog: Catalog, sources: Sequence[Source]) -> None:
    from emobench_assets.cli.shared.output import print_table
    from emobench_assets.datasets.annotations import samples_of

    clips = [
        [s.clip_hash for s in samples_of(catalog, source.edition, source.subject) if s.clip]
        for source in sources
    ]
    rows = [
        [source.subject, source.size, sum(map(bool, found))]
        for source, found in zip(sources, clips, strict=True)
    ]
    width = 3 if any(clips) else 2
    print_table(["dataset", "samples", "clips found"][:width], [row[:width] for row in rows])
    if any(any(found) and not all(found) for found in clips):
        log.warning("Samples without a clip can be asked only with --modalities text.")


def _finish(home: Home, done: str, flags: Sequence[str]) -> None:
    from emobench_assets.cli.shared.tables import refresh_tables

    refresh_tables(home)
    log.info(
        "\n%s\nNext: emobench run --model NAME --platform PLATFORM %s",
        done,
        shlex.join([*flags, "--dry-run"]),
    )
