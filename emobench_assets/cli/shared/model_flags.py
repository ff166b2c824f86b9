"""A flag for each setting of a model's entry."""

import argparse
from typing import Any, get_args

from emobench_assets.cli.shared.flags import words
from emobench_assets.errors import flag_of
from emobench_assets.llm.spec import SETTINGS, ModelSpec


def add_model_settings(parser: argparse.ArgumentParser, with_questions: bool = True) -> Any:
    """Returns the group of flags that name the variant. `with_questions` adds those that change what is asked."""
    access = parser.add_argument_group("How to reach the model")
    variant = parser.add_argument_group(
        "Settings that can change an answer",
        "Each combination is a variant, with scores of its own. A flag overrides emobench.yaml.",
    )
    for name, setting in SETTINGS.items():
        if setting.in_key == "through the question" and not with_questions:
            continue
        field = ModelSpec.model_fields[name]
        default = f" (default: {field.default:g})" if type(field.default) in (int, float) else ""
        default = " (default: no)" if field.default is False else default
        (access if setting.in_key == "never" else variant).add_argument(
            flag_of(name), help=setting.help + default, **_parsing(field.annotation, setting.metavar)
        )
    return variant


def _parsing(annotation: Any, metavar: str | None) -> dict[str, Any]:
    """Argparse's options for a field's type. What they leave as text, ModelSpec parses and checks."""
    types = [getattr(member, "__origin__", member) for member in (annotation, *get_args(annotation))]
    if bool in types:
        return {"action": argparse.BooleanOptionalAction}
    parsers = {int: int, float: float, tuple: words}
    return {"type": next((parsers[kind] for kind in types if kind in parsers), str), "metavar": metavar}


def given(args: argparse.Namespace, settings: Any) -> dict[str, Any]:
    """The flags that were given and are named like a field of this pydantic class."""
    return {
        name: value
        for name, value in vars(args).items()
        if name in settings.model_fields and value is not None
    }
