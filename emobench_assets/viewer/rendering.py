"""The templates, in which every value is escaped, and the few ways in which they put a reply."""

from functools import cache
from typing import Any

import jinja2

from emobench_assets.llm.reply_parts import split_reply
from emobench_assets.llm.status import OK, OUR_FAILURES
from emobench_assets.report.wording import count, listed, number, printable
from emobench_assets.samples.datasets import JOINT
from emobench_assets.store.table import STARTER, STARTER_NOTE, Row
from emobench_assets.viewer.sample_list import ANY

_IN_A_LIST = 300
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


def shortened(text: str) -> str:
    """Both ends are kept, since a reply may give its answer at either."""
    half = _IN_A_LIST // 2
    return text if len(text) <= _IN_A_LIST + 20 else f"{text[:half]} […] {text[-half:]}"


def answer_of(reply: str) -> str:
    """Without its reasoning, unless it holds nothing else."""
    return split_reply(reply).answer or reply


def verdict(row: Row) -> str:
    """Of a reply or a response, in a word that is also its class."""
    if row["status"] != OK:
        return "failed" if row["status"] in OUR_FAILURES else "unread"
    return {True: "right", False: "wrong", None: "read"}[row.get("correct")]


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        own.__name__: own for own in (shortened, answer_of, verdict, count, listed, number)
    }
    environment.filters["half"] = lambda label: label.removesuffix(JOINT + ANY).removeprefix(ANY + JOINT)
    environment.globals |= {
        "FAILURES": _FAILURES,
        "STARTER": STARTER,
        "STARTER_NOTE": STARTER_NOTE,
    }
    return environment
