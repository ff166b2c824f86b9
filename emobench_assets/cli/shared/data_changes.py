"""What `data add` says before and after a change."""

from __future__ import annotations

import argparse
import logging
import shlex
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from emobench_assets.cli.shared.consent import confirm
from emobench_assets.errors import Confirm

if TYPE_CHECKING:
    from emobench_assets.store.catalog import Catalog, Source
    from emobench_assets.store.home import Home

log = logging.getLogger(__name__)


def confirmation(args: argparse.Namespace) -> Confirm:
    from emobench_assets.runs.data_changes import NOTHING_ADDED

    return partial(confirm, is_agreed=args.yes, if_not=NOTHING_ADDED)


def print_samples(catalog: Catalog, sources: Sequence[Source]) -> None:
    from emobench_assets.cli.shared.output import print_table
    from emobench_assets.samples.annotations import samples_of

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


def refresh(home: Home, verbose: bool, done: str, flags: Sequence[str]) -> None:
    from emobench_assets.cli.shared.tables import refresh_tables

    refresh_tables(home)
    log.info(
        "\n%s\nNext: emobench run --model NAME --platform PLATFORM %s",
        done,
        shlex.join([*flags, "--dry-run"]),
    )
