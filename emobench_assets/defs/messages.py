"""Messages as the UI should give them."""

import re

from emobench_assets.errors import setting_of
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.study.selection import Selection

_SWITCHES = {
    name
    for name, field in (Selection.model_fields | ModelSpec.model_fields).items()
    if field.annotation in (bool, bool | None)
}
_ONLY_FLAGS = ("cancel-batches", "collect-batches")


def for_the_ui(message: str) -> str:
    """With each of `run`'s flags written as the setting of the launchpad and of emobench.yaml."""

    def setting(found: re.Match[str]) -> str:
        if found[1] in _ONLY_FLAGS:
            return found[0]
        name = setting_of(found[1])
        value = found[2] or (" true" if name in _SWITCHES else "")
        return f"`{name}{value and ':'}{' [text]' if value == ' text' else value}`"

    return re.sub(r"(?<![\w-])--([a-z][a-z-]*)( \d+(?:\.\d+)?| text(?![\w,]))?", setting, message)
