"""Messages as the UI should give them."""

import re

_LISTS = {"model": "models", "dataset": "datasets", "questionnaire": "questionnaires"}


def for_the_ui(message: str) -> str:
    """With each of `run`'s flags written as the setting of the launchpad and of emobench.yaml."""

    def setting(found: re.Match[str]) -> str:
        name = found[1].replace("-", "_")
        return f"`{_LISTS.get(name, name)}`"

    return re.sub(r"(?<![\w-])--([a-z][a-z-]*)", setting, message)
