"""Add a benchmark's data or your own to the home, list what it has, or remove a dataset of yours."""

from __future__ import annotations

import argparse
import logging
import shlex
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from emobench_assets.cli.shared.consent import add_yes, confirm, says_yes
from emobench_assets.cli.shared.flags import add_file_options, add_format, add_verbose, file_options
from emobench_assets.cli.shared.hints import hint, print_next
from emobench_assets.cli.shared.parser import Parser
from emobench_assets.datasets.tasks import USER_TASKS
from emobench_assets.errors import Confirm, EmobenchError, InputError, as_flags, find_name, flag_of

if TYPE_CHECKING:
    from emobench_assets.datasets.annotations import StoredSample
    from emobench_assets.store.catalog import Catalog, Source
    from emobench_assets.store.home import Home
    from emobench_assets.workspace import Workspace

EXAMPLES = """
    # A file of your own, with a row for each sample
    emobench data add dataset tweets.csv --name tweets --text sentence --label emotion
    # Download a benchmark
    emobench data add emotionbench
    # What there is to ask about
    emobench data list
"""

log = logging.getLogger(__name__)

_BENCHMARKS = {
    "emobench-m": "EmoBench-M: emotion, intent and humour in video clips",
    "emotionbench": "EmotionBench: questionnaires, and situations that should move their answers",
    "emobench-acl": "EmoBench (ACL 2024): multiple-choice questions, in English and Chinese",
    "eq-bench": "EQ-Bench v2: how strongly a character in a dialogue feels each of four emotions",
    "emotion-wheels": "the emotion wheels of MERTools, by which open vocabulary is scored",
}


def _add_benchmark_command(add: Parser, name: str) -> None:
    examples = f"# Download it\nemobench data add {name}\n# Or use a copy that you have\n"
    examples += f"emobench data add {name} downloads/{name}.zip"
    parser = add.add_command(name, _BENCHMARKS[name], f"Add {_BENCHMARKS[name]}.", examples)
    parser.set_defaults(act=_add_benchmark, no_clips=False)
    parser.add_argument("path", nargs="?", type=Path, help="its folder or zip (default: download it)")
    if name == "emobench-m":
        parser.add_argument(
            "--no-clips",
            action="store_true",
            help="leave the 12 GB of clips out of the download, to ask with text alone",
        )
    if name == "emotionbench":
        parser.add_argument(
            "--all-situations",
            action="store_true",
            help="add all 428 situations, and not only the 175 that the paper tested",
        )
    parser.add_argument(
        "--edition",
        choices=("official", "custom"),
        help="whether it is the authors' data (official) or your own version (custom); results on the two are kept"
        " apart (default: official for a download, custom for a path)",
    )


def _add_benchmark(args: argparse.Namespace) -> int:
    from emobench_assets.cli.shared.output import print_table
    from emobench_assets.datasets.datasets import EMOBENCH_ACL, EMOBENCH_M, EQ_BENCH
    from emobench_assets.datasets.emobench_m.adding import add_emobench_m
    from emobench_assets.datasets.user.emobench_acl import add_emobench_acl
    from emobench_assets.datasets.user.eq_bench import add_eq_bench
    from emobench_assets.datasets.wheels import WHEELS, add_wheels
    from emobench_assets.files.downloads import TERMS, fetch_benchmark
    from emobench_assets.questionnaires.adding import add_emotionbench
    from emobench_assets.runs.data_changes import asking_catalog
    from emobench_assets.store.catalog import Origin
    from emobench_assets.store.table import CUSTOM, OFFICIAL
    from emobench_assets.workspace import Workspace, taken_names

    if args.no_clips and args.path:
        raise InputError(
            "--no-clips is for the download. Leave the path out, or give the folder benchmark_json/ alone."
        )
    workspace = Workspace.open(create=True)
    # Bad settings are refused before anything is added.
    home, _ = workspace.home, workspace.settings
    log.info("%s\n", TERMS[args.benchmark])
    if args.path:
        path, origin = args.path, Origin(str(args.path.resolve()))
    else:
        download = fetch_benchmark(args.benchmark, home.root / "cache" / "downloads", not args.no_clips)
        path, origin = download.path, Origin(download.url, download.revision, download.sha256)
    edition = args.edition or (CUSTOM if args.path else OFFICIAL)
    catalog = asking_catalog(home, args.append, confirmation(args))
    adders = {EMOBENCH_M: add_emobench_m, EMOBENCH_ACL: add_emobench_acl, EQ_BENCH: add_eq_bench}
    if adder := adders.get(args.benchmark):
        sources = adder(catalog, path, edition, origin, args.append)
        print_samples(catalog, sources)
    elif args.benchmark == WHEELS:
        sources = add_wheels(catalog, path, edition, origin, args.append)
        print_table(["added", "words"], [[source.subject, source.size] for source in sources])
    else:
        sources = add_emotionbench(
            catalog, path, edition, origin, taken_names(home), args.all_situations, args.append
        )
        print_table(["added", "size"], [[source.subject, source.size] for source in sources])
    if not args.path:
        # Unpacked by now, and 12 GB is too much to keep twice.
        path.unlink()
    named = [source.subject for source in sources] if args.benchmark in (EMOBENCH_ACL, EQ_BENCH) else []
    flags = ["--dataset", *named] if named else None if args.benchmark == WHEELS else []
    has_editions = len({source.edition for source in catalog.of(args.benchmark)}) > 1
    _finish(workspace, f"Added to the {edition} edition in" if has_editions else "Added to", flags)
    return 0


_COLUMNS = {
    "label": "the column with the right answer",
    "text": "the column with the words that the model is shown (default: text, unless --clip is given)",
    "clip": "the column with the path of a video or sound file, from FILE's folder (default: clip, unless --text"
    " is given)",
    "id": "the column that names each sample (default: id if there is one, else a hash of the sample)",
    "group": "a column that marks related samples, such as one speaker's; related samples are weaker evidence"
    " than independent ones, so this widens the intervals (default: none)",
}
_KINDS = [task.flag for task in USER_TASKS]
_MOST_LABELS_SHOWN = 20
_FEW_VALUES = 10
_DATASET_EXAMPLES = r"""
    # A file with the columns "sentence" and "emotion"
    emobench data add dataset tweets.csv --name tweets --text sentence --label emotion
    # Video clips whose labels are the codes 0 and 1, with a question of your own
    emobench data add dataset clips.xlsx --name irony --clip file --label code \
      --labels literal ironic --question "Is the speaker ironic?"
"""


def _add_dataset_flags(parser: Parser) -> None:
    parser.set_defaults(act=_add_dataset)
    parser.add_argument(
        "path", type=Path, metavar="FILE", help="a CSV, Excel, JSON, JSON lines or Parquet file"
    )
    parser.add_argument("--name", required=True, help="a name for the dataset, to give to `run --dataset`")
    columns = parser.add_argument_group("More columns")
    for flag, meaning in _COLUMNS.items():
        columns.add_argument(f"--{flag}", metavar="COLUMN", required=flag == "label", help=meaning)
    columns.add_argument(
        "--slice",
        metavar="COLUMN",
        nargs="+",
        action="extend",
        default=[],
        help="also give the score for each value of these columns, such as each language (default: none)",
    )
    columns.add_argument(
        "--human-votes",
        metavar="LABEL=COLUMN",
        nargs="+",
        action="extend",
        default=[],
        help="for each label, the column with how many people, or what share, chose it; a model's probabilities"
        " are then set against these (default: none)",
    )
    parser.add_argument(
        "--question",
        metavar="TEXT",
        help='what the model is asked (default: a general question, such as "Which label fits this text best?")',
    )
    kinds = parser.add_argument_group(
        "Kinds of answer", "By default, the model chooses one of the labels that the file has."
    )
    for task in USER_TASKS:
        kinds.add_argument(flag_of(task.flag), **task.flag_options)
    add_file_options(parser.add_argument_group("Reading the file"))


def _add_dataset(args: argparse.Namespace) -> int:
    """Add your own labelled texts or clips, from a table with a row for each sample."""
    from emobench_assets.datasets.annotations import samples_of
    from emobench_assets.datasets.user.definitions import definition_of
    from emobench_assets.datasets.user.reading import Columns, read_table
    from emobench_assets.files.text import quoted
    from emobench_assets.runs.data_changes import add_own_dataset
    from emobench_assets.store.catalog import Catalog
    from emobench_assets.store.home import Home
    from emobench_assets.workspace import Workspace

    home = Home.open(create=True)
    before = [(each.identity, each.content, each.definition) for each in Catalog(home).sources]
    columns = Columns(
        **{flag: getattr(args, flag) for flag in (*_COLUMNS, "choices", "slice", "human_votes")}
    )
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
    workspace = Workspace(home)
    print_samples(workspace.catalog, [source])
    if (definition := definition_of(source)) and (labels := definition.listed or definition.labels):
        codes = {name: f" for {code}" for code, name in (definition.codes or {}).items()}
        shown = ", ".join(quoted(label) + codes.get(label, "") for label in labels[:_MOST_LABELS_SHOWN])
        print(f"{len(labels):,} labels: {shown}{', ...' if len(labels) > _MOST_LABELS_SHOWN else ''}")
    sys.stdout.flush()
    samples = samples_of(workspace.catalog, source.edition, source.subject)
    if len(prompt := samples[0].prompt) < 2000:
        log.info(
            "\nThe first sample's prompt:\n\n%s", "\n".join(f"    {line}" for line in prompt.split("\n"))
        )
    if definition and not definition.task.is_judged and not definition.slices:
        _hint_at_slice(home, samples)
    # A large dataset's samples need not stay in memory while the tables are made.
    del samples
    workspace = workspace.with_current_data()
    is_same = (source.identity, source.content, source.definition) in before
    done = f"{source.subject} is unchanged: the same data was already in" if is_same else "Added to"
    _finish(workspace, done, as_flags({"datasets": source.subject}))
    return 0


def _hint_at_slice(home: Home, samples: Sequence[StoredSample]) -> None:
    for column in samples[0].fields or ():
        values = {str((sample.fields or {}).get(column)) for sample in samples}
        if 1 < len(values) <= min(_FEW_VALUES, len(samples) / 2):
            flag = shlex.join(as_flags({"slice": column}))
            hint(
                home,
                "slice",
                f"To get the score for each value of a column too, add it again with {flag}.",
            )
            return


def _remove_dataset(args: argparse.Namespace) -> int:
    """Take a dataset of your own, and its results, out of the home.

    Its replies stay stored, and come back if you add the same data again under that name.
    """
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
        log.info("Its replies stay stored, and come back if you add the same data under this name.")
    for schedule in settings.schedules:
        if name.lower() in map(str.lower, schedule.datasets):
            log.warning(
                'The schedule "%s" still names it, and will fail. Edit %s.', schedule.name, home.settings
            )
    return 0


def _list(args: argparse.Namespace) -> int:
    from emobench_assets.cli.shared.output import print_with_needed_columns
    from emobench_assets.store.table import STARTER, STARTER_NOTE
    from emobench_assets.workspace import Workspace

    sources = Workspace.open().catalog.sources
    editions = {source.edition for source in sources}
    rows = [[source.subject, source.benchmark, source.edition, source.size] for source in sources]
    header = ["name", "from", "edition", "size"]
    print_with_needed_columns(header, rows, lambda name: name != "edition" or len(editions) > 1, args.format)
    if STARTER in editions:
        log.info(STARTER_NOTE)
    return 0


def add_arguments(parser: Parser) -> None:
    parser.add_commands("action", "ACTION")
    add = parser.add_command(
        "add",
        "add a file of your own, or download a benchmark",
        "Add a file of your own, or a benchmark's data. Everything is checked before anything changes.",
        EXAMPLES.partition("    # What there is")[0],
    )
    add.add_commands("benchmark", "KIND")
    own = add.add_command(
        "dataset", "your own labelled texts or clips, from a table", _add_dataset.__doc__, _DATASET_EXAMPLES
    )
    _add_dataset_flags(own)
    for name in _BENCHMARKS:
        _add_benchmark_command(add, name)
    for kind in add.commands.values():
        kind.add_argument("--append", action="store_true", help="add to what is there, and do not replace it")
        add_yes(
            kind, "replace data whose replies would stop counting, or append samples that are there already"
        )
        add_verbose(kind)
    own.put_first("--name", "--label", "--text", "--clip", "--question")

    listing = parser.add_command(
        "list",
        "list the home's datasets and questionnaires",
        examples="# With their sizes\nemobench data list",
    )
    add_format(listing)
    listing.set_defaults(act=_list)

    remove = parser.add_command(
        "remove",
        "take a dataset of your own out of the home",
        _remove_dataset.__doc__,
        "# It asks first\nemobench data remove tweets",
    )
    remove.add_argument("name", metavar="DATASET", help="the dataset's name")
    remove.add_argument("--yes", action="store_true", help="do not ask first")
    add_verbose(remove)
    remove.set_defaults(act=_remove_dataset)


def main(args: argparse.Namespace) -> int:
    status: int = args.act(args)
    return status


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


def _finish(workspace: Workspace, done: str, flags: Sequence[str] | None) -> None:
    """`flags` name what was added to `run`; None if it cannot be asked about."""
    from emobench_assets.cli.shared.tables import refresh_tables
    from emobench_assets.runs.notes import last_access

    home, journal = workspace.home, workspace.journal
    refresh_tables(home)
    sys.stdout.flush()
    log.info("\n%s %s.", done, home.root)
    if flags is None:
        return
    if workspace.settings.models:
        model = []
    elif asked := next((name for name in journal.models() if last_access(journal, name)), None):
        model = as_flags({"models": asked})
    else:
        model = ["--model", "NAME", "--platform", "PLATFORM"]
        hint(
            home,
            "platforms",
            "A platform is where a model runs: openai, anthropic or gemini, for instance, or local for this machine."
            " For a server of your own, give --platform openkey --base-url URL.",
        )
    print_next("see what a run would cost", "run", *model, *flags, "--dry-run")
