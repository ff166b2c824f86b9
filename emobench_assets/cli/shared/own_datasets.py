"""`data add dataset` and `data remove`."""

from __future__ import annotations

import argparse
import logging
from typing import Any

from emobench_assets.cli.shared.consent import says_yes
from emobench_assets.cli.shared.data_changes import confirmation, print_samples, refresh
from emobench_assets.cli.shared.flags import add_file_options, file_options
from emobench_assets.errors import EmobenchError, InputError, find_name, flag_of
from emobench_assets.samples.tasks import USER_TASKS

_COLUMNS = {
    "label": "the gold answer",
    "text": "the words that the model is shown (default: text, if neither this nor --clip is given)",
    "clip": "a video's or sound file's path, from the file's folder (default: clip, likewise)",
    "id": "the sample's id (default: id if there is one, else a hash of the sample)",
    "group": "what samples share, such as a speaker; intervals then allow for it",
}
_KINDS = [task.flag for task in USER_TASKS]
FLAGS = ("name", *_COLUMNS, "slice", "question", *_KINDS, "encoding", "sheet", "no_header")
_MOST_LABELS_SHOWN = 20

log = logging.getLogger(__name__)


def add_arguments(group: Any) -> None:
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


def add(args: argparse.Namespace) -> int:
    from emobench_assets.files.text import quoted
    from emobench_assets.own_data.definitions import definition_of
    from emobench_assets.own_data.reading import Columns, read_table
    from emobench_assets.runs.data_changes import add_own_dataset
    from emobench_assets.samples.annotations import samples_of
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
    refresh(home, args.verbose, f"Added to {home.root}.", ["--dataset", source.subject])
    return 0


def remove(args: argparse.Namespace) -> int:
    """Take a dataset of your own and its results out of the tables. Its replies stay in the journal and in
    `usage`, and come back if the same data is added again under that name."""
    from emobench_assets.runs.studies import known_datasets
    from emobench_assets.samples.datasets import OWN
    from emobench_assets.settings import load_settings
    from emobench_assets.store.catalog import Catalog
    from emobench_assets.store.home import Home
    from emobench_assets.store.journal import Journal

    home = Home.open()
    catalog, journal, settings = Catalog(home), Journal(home), load_settings(home)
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
