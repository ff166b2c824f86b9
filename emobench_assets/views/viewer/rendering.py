"""The viewer's templates, which escape every value."""

from functools import cache, partial
from typing import Any

import jinja2

from emobench_assets.datasets.tasks.base import JOINT
from emobench_assets.files.display import count, listed, printable, to_html
from emobench_assets.llm.status import split_reply
from emobench_assets.store.table import STARTER, STARTER_NOTE
from emobench_assets.views.viewer.address import ANY
from emobench_assets.views.wording import CALIBRATION_CAPTION, metric_title, number, shortened

_REPLY_IN_A_LIST = 300
_FAILURES = {
    "unparsed": "No answer could be read",
    "refused": "The model refused",
    "blocked": "The service blocked the reply",
    "empty": "The reply is empty",
    "truncated": "The reply was cut off before an answer",
    "error": "The call failed, and no score counts it",
    "media_error": "The clip could not be sent, and no score counts it",
}


def render(template: str, **values: Any) -> str:
    return printable(_environment().get_template(f"{template}.html.j2").render(**values))


def macros(template: str) -> Any:
    """Each returns markup."""
    return _environment().get_template(f"{template}.html.j2").module


def answer_of(reply: str) -> str:
    """Without its reasoning, unless it holds nothing else."""
    return split_reply(reply).answer or reply


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        function.__name__: function for function in (answer_of, count, listed, metric_title, number)
    }
    environment.filters |= {
        "shortened": partial(shortened, most=_REPLY_IN_A_LIST),
        "html": partial(to_html, row_headers=True),
    }
    environment.filters["half"] = lambda label: label.removesuffix(JOINT + ANY).removeprefix(ANY + JOINT)
    environment.globals |= {
        "CALIBRATION_CAPTION": CALIBRATION_CAPTION,
        "FAILURES": _FAILURES,
        "STARTER": STARTER,
        "STARTER_NOTE": STARTER_NOTE,
    }
    return environment
