"""Dagster's SQLite files. They hold nothing that cost money, so one that is damaged is made again."""

import sqlite3
from contextlib import closing
from pathlib import Path

import sqlalchemy

from emobench_assets.errors import InputError

# The runs and their events refer to each other, so a folder is replaced as a whole.
DATABASES = ("history/runs.db", "history/event_log.db", "schedules/schedules.db")
_LOSSES = {
    "history": "Dagster's history of runs starts again; no reply or table is lost.",
    "schedules": "Schedules and sensors start again as they do in a new home; stop any that you had stopped.",
}


def require_usable_path(folder: Path) -> None:
    """Dagster puts the path into an address without quoting it."""
    if sqlalchemy.make_url(f"sqlite:///{folder}").database != str(folder):
        sign = "?" if "?" in str(folder) else "%"
        raise InputError(
            f'{folder.parent}: Dagster cannot open its databases under a path with "{sign}".'
            " Rename or move the folder, and set EMOBENCH_HOME to its new path."
        )


def damaged_databases(folder: Path, every_page: bool = False) -> list[Path]:
    """A folder that was deleted whole is no damage. `every_page` takes as long as reading the files."""
    paths = (folder / name for name in DATABASES)
    return [path for path in paths if path.parent.exists() and not _is_sound(path, every_page)]


def damage_message(path: Path) -> str:
    return f"{path} is missing or damaged, so it is made again. {_LOSSES[path.parent.name]}"


def _is_sound(path: Path, every_page: bool) -> bool:
    if not path.is_file():
        return False
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as db:
            has_tables = db.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchall()
            return bool(has_tables) and (
                not every_page or db.execute("PRAGMA quick_check").fetchall() == [("ok",)]
            )
    except sqlite3.DatabaseError as error:
        # A file that is busy, read-only or on a full disk is not damaged.
        return error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
