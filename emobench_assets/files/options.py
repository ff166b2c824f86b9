"""What a user can say about a file that its content does not show."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FileOptions:
    """Each is named after its flag."""

    encoding: str | None = None
    sheet: str | None = None
    no_header: bool = False
