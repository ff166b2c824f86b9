"""What a model, round or questionnaire may be called."""

from emobench_assets.errors import InputError

MAX_NAME_LENGTH = 200


def check_name(name: str, what: str = "model") -> str:
    """Names become partition keys, and Dagster loses or splits a key that holds one of these characters."""
    if not name or name != name.strip() or len(name) > MAX_NAME_LENGTH or not name.isprintable():
        raise InputError(
            f"{name!r} cannot name a {what}: use 1 to {MAX_NAME_LENGTH} printable characters,"
            " with no space at either end."
        )
    for reserved in ("|", "..."):
        if reserved in name:
            raise InputError(
                f'"{name}" cannot name a {what}: Dagster reserves "{reserved}" in partition keys.'
            )
    return name
