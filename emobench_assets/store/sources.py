"""The `sources` table."""

from datetime import datetime

import polars as pl

from emobench_assets.store.catalog import REMOVED, Catalog
from emobench_assets.store.table import EDITION, Column, Table, integer, text

SOURCES = Table(
    "sources",
    "Where each dataset, questionnaire and set of situations came from.",
    (
        text("benchmark", "emobench-m, emotionbench, emobench-acl, or own."),
        EDITION,
        text("subject", "A dataset, a questionnaire, or 'situations'."),
        integer("size", "Its samples, items or situations."),
        text("origin", "The folder, zip or address that it was added from."),
        text("revision", "The revision that was downloaded."),
        text("sha256", "The hash of the downloaded file."),
        Column("added_at", "TIMESTAMP", "When it was added, in UTC."),
    ),
)


def list_sources(catalog: Catalog) -> pl.DataFrame:
    return SOURCES.frame(
        {name: getattr(source, name) for name in SOURCES.names}
        | {"added_at": datetime.fromisoformat(source.added_at).replace(tzinfo=None)}
        for source in catalog.sources
        if source.benchmark != REMOVED
    )
