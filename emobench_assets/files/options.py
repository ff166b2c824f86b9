"""What a user can say about a file that its content does not show."""

from dataclasses import dataclass

from emobench_assets.errors import InputError, flag_of


@dataclass(frozen=True)
class FileOptions:
    """Each is named after its flag."""

    encoding: str | None = None
    sheet: str | None = None
    no_header: bool = False

    def require_only(self, *usable: str, place: str, kind: str) -> None:
        """Refuse an option that would do nothing for this kind of file."""
        for name, value in vars(self).items():
            if value and name not in usable:
                raise InputError(f"{place}: {flag_of(name)} does not apply to {kind}. Leave it out.")


def flag_hint(flag: str) -> str:
    """For a message that commands without the flag show too."""
    return f'{flag} (in "data add dataset" and "import")'
