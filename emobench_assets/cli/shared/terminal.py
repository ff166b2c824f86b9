"""Text from a model or a file must not be able to move a terminal's cursor, recolour it or reorder a line."""

import re
from typing import TextIO

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escaped(text: str, kept: str = "") -> str:
    """With each control character but those `kept` spelled as Python does."""
    return _UNPRINTABLE.sub(lambda found: found[0] if found[0] in kept else ascii(found[0])[1:-1], text)


def write(stream: TextIO, text: str, is_json: bool = False) -> None:
    """Exact to a pipe or a file, and escaped at a terminal. JSON keeps its value there too."""
    if not stream.isatty():
        stream.write(text)
    elif is_json:
        stream.write(_UNPRINTABLE.sub(lambda found: f"\\u{ord(found[0]):04x}", text.rstrip("\n")) + "\n")
    else:
        stream.write(escaped(text, kept="\n\t"))
