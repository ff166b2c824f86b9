"""How a table is declared."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Final, Literal, NamedTuple

if TYPE_CHECKING:
    import polars as pl

CAVEAT_LIST: Final = "STRUCT(kind VARCHAR, text VARCHAR, n BIGINT)[]"
ColumnType = Literal[
    "VARCHAR",
    "BIGINT",
    "DOUBLE",
    "BOOLEAN",
    "TIMESTAMP",
    "BIGINT[]",
    "DOUBLE[]",
    "VARCHAR[]",
    "STRUCT(kind VARCHAR, text VARCHAR, n BIGINT)[]",
]
Row = dict[str, Any]


class TablePartition(NamedTuple):
    """The rows of a table that are made and replaced together. A field that does not divide it is None."""

    model: str | None = None
    round: str | None = None
    subject: str | None = None

    def only(self, keys: Collection[str]) -> TablePartition:
        return TablePartition(
            self.model if "model" in keys else None,
            self.round if "round" in keys else None,
            self.subject if "subject" in keys else None,
        )


WHOLE = TablePartition()
Stamps = Mapping[TablePartition, str]
"""For each part, a hash of everything that its rows were made from."""


@dataclass(frozen=True)
class Column:
    name: str
    type: ColumnType
    comment: str


@dataclass(frozen=True)
class Table:
    name: str
    comment: str
    columns: tuple[Column, ...]
    parted_by: tuple[str, ...] = ()
    """The columns that hold a part's model, round and subject. With none, the table is one part."""

    @property
    def keys(self) -> tuple[str, ...]:
        """The fields of TablePartition that `parted_by` stands for."""
        return tuple(name if name in TablePartition._fields else "subject" for name in self.parted_by)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def polars_schema(self) -> pl.Schema:
        import polars as pl

        types: dict[str, pl.DataType] = {
            "VARCHAR": pl.String(),
            "BIGINT": pl.Int64(),
            "DOUBLE": pl.Float64(),
            "BOOLEAN": pl.Boolean(),
            "TIMESTAMP": pl.Datetime("us"),
            "BIGINT[]": pl.List(pl.Int64),
            "DOUBLE[]": pl.List(pl.Float64),
            "VARCHAR[]": pl.List(pl.String),
            CAVEAT_LIST: pl.List(pl.Struct({"kind": pl.String, "text": pl.String, "n": pl.Int64})),
        }
        return pl.Schema({column.name: types[column.type] for column in self.columns})

    def frame(self, rows: Iterable[Mapping[str, Any]] = ()) -> pl.DataFrame:
        """Rows as a frame with exactly this table's columns. A column that a row leaves out is NULL."""
        import polars as pl

        listed = list(rows)
        if not listed:
            return self._empty.clone()
        unknown = set().union(*listed) - set(self.names)
        if unknown:
            raise ValueError(f"{self.name} has no column {sorted(unknown)}")
        columns = {name: [row.get(name) for row in listed] for name in self.names}
        return pl.DataFrame(columns, schema=self.polars_schema)

    @cached_property
    def _empty(self) -> pl.DataFrame:
        """Most models have no rows in most tables, and polars is slow to make a frame of none."""
        return self.polars_schema.to_frame()


def text(name: str, comment: str) -> Column:
    return Column(name, "VARCHAR", comment)


def texts(name: str, comment: str) -> Column:
    return Column(name, "VARCHAR[]", comment)


def integer(name: str, comment: str) -> Column:
    return Column(name, "BIGINT", comment)


def number(name: str, comment: str) -> Column:
    return Column(name, "DOUBLE", comment)


def flag(name: str, comment: str) -> Column:
    return Column(name, "BOOLEAN", comment)


MODEL = text("model", "The model's name.")
ROUND = text("round", "One pass over the data. Within a round, nothing is asked twice.")
VARIANT = text("variant", "The settings that can change an answer, or 'imported'.")
EDITION = text("edition", "Which data: official, custom, or starter (model-written; it measures nothing).")
RESULT = (MODEL, ROUND, VARIANT, EDITION)
RESULT_KEYS = [column.name for column in RESULT]
"""No figure pools two values of any of these columns."""

OFFICIAL, CUSTOM, STARTER = EDITIONS = ("official", "custom", "starter")

SOURCE = text("source", "`measured` for your own results, or `published` for the benchmark authors'.")
SUBJECT = text("subject", "A dataset or a questionnaire.")
STARTER_NOTE = "Starter data is model-written and measures nothing."
NOTE = text("note", "Anything to know before quoting this row, such as its caveats.")
STATUS = text(
    "status",
    "ok; unparsed, refused, blocked, empty or truncated if the model failed; error or media_error if the call did.",
)
REASONING = text(
    "reasoning", "What the model thought first: sent apart by the service, or wrapped within the reply."
)
CALL = (
    text(
        "error",
        "What went wrong, where status is error or media_error; the service's reason for a blocked or empty reply.",
    ),
    text("stop_reason", "Why the model stopped: stop, length, refused or blocked."),
    integer("input_tokens", "Tokens in the request, as the service counted them."),
    integer("output_tokens", "Tokens in the reply, reasoning included."),
    number("latency", "Seconds from request to reply."),
    text("model_version", "The model version that the service named."),
    text("sent", "The settings and media that were really sent, as JSON."),
)
