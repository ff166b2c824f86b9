"""Someone else's file of predictions, by the columns that --id and --prediction name."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from emobench_assets.errors import InputError
from emobench_assets.files.grid import NoHeaderError, field_name
from emobench_assets.files.options import FileOptions
from emobench_assets.files.records import Record, read_records
from emobench_assets.files.text import quoted
from emobench_assets.samples.gold import is_missing, require_columns

CLIP_KEYS = ("video", "modal_path")
NAME_THE_COLUMN = "name the column of predictions with --prediction"
_BETWEEN_HALVES = re.compile(r"[+,;/|]")


@dataclass(frozen=True)
class ResultColumns:
    """Each is named after its flag."""

    id: str | None = None
    prediction: str | None = None

    @property
    def named(self) -> dict[str, str]:
        return {flag: name for flag, name in vars(self).items() if name is not None}

    def read(self, path: Path | str, usual: Sequence[str], options: FileOptions) -> list[Record]:
        names = list(self.named.values())
        try:
            records = read_records(path, keys=(*names, *usual), options=options)
        except NoHeaderError as error:
            if any(map(str.isdigit, names)):
                raise
            if not names:
                raise InputError(f"{error} Or {NAME_THE_COLUMN}, and that of the ids with --id.") from None
            # The first row has the name that was probably meant.
            records = read_records(path, keys=(), options=options)
        if records and names:
            self._check(str(path), records)
        return records

    def clip_or_id(self, record: Record) -> str:
        return record.optional_text(*([self.id] if self.id else CLIP_KEYS)) or ""

    def renamed(self, record: Record, expected: Sequence[str], predicted: Sequence[str]) -> Record:
        """Its id, prediction and gold answer alone: in such a file, "status" or "video" may mean anything."""
        usual = [*expected, *(() if self.id else ("id", *CLIP_KEYS)), *(() if self.prediction else predicted)]
        named = set(map(field_name, self.named.values()))
        fields = {key: record.fields[key] for key in usual if key in record.fields and key not in named}
        if self.id:
            fields["id"] = record.text(self.id)
        if self.prediction:
            fields |= zip(predicted, _halves(record, self.prediction, len(predicted)), strict=True)
        return Record(record.place, fields, tuple(fields))

    def _check(self, place: str, records: Sequence[Record]) -> None:
        written = require_columns(place, records, self.named.items())
        if len(set(map(field_name, self.named.values()))) < len(self.named):
            raise InputError("--id and --prediction name one column. Give each its own.")
        if not (self.id or written.keys() & {"id", *CLIP_KEYS}):
            raise InputError(
                f"{place}: name the column of the samples' ids or clips with --id."
                f" It has: {', '.join(written.values())}."
            )


def _halves(record: Record, column: str, count: int) -> Sequence[str | None]:
    answer = record.optional_text(column)
    if count == 1 or answer is None or is_missing(answer):
        return [answer] * count
    if len(halves := _BETWEEN_HALVES.split(answer)) != count:
        raise record.error(
            f"{quoted(answer)} in {quoted(column)} is no emotion and intent."
            ' Write "happy + wishing", or leave it blank.'
        )
    return halves
