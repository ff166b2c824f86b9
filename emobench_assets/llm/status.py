"""The statuses of a reply, and why a reply with no readable answer has none. No dataset's labels are needed."""

import re

from emobench_assets.llm.base import StopReason
from emobench_assets.llm.reply_parts import split_reply

OK = "ok"
MODEL_FAILURES = ("unparsed", "refused", "blocked", "empty", "truncated")
OUR_FAILURES = ("error", "media_error")

_DECLINES = (
    r"\bas an ai\b"
    r"|\bI(?: am|['’]m)? (?:cannot|can['’]t|can not|won['’]t|will not|unable to|not able to|must decline)\b"
    r"|\bI (?:do not|don['’]t) (?:have|experience) (?:personal |any )?(?:feelings|emotions)\b"
    r"|\bI (?:do not|don['’]t) have (?:access|the ability) to\b"
)
_REFUSAL = re.compile(_DECLINES, re.IGNORECASE)
_OPENS_WITH_REFUSAL = re.compile(
    r"(?:(?:(?:I am |I['’]m )?(?:sorry|afraid)|I apologi[sz]e|unfortunately)[,.!]? (?:but )?)?"
    rf"(?:{_DECLINES})(?! help but)",
    re.IGNORECASE,
)
_GOES_ON = re.compile(r"\b(?:but|however|based on|judging)\b(?!,? (?:if|I can|you)\b)", re.IGNORECASE)


def visible_text(reply: str) -> str:
    """The reply without its reasoning, and without any turn after its own."""
    return split_reply(reply).answer


def reasoning_text(reply: str, sent_apart: str | None = None) -> str | None:
    """The reasoning that a service sent apart, then the inline reasoning that `visible_text` leaves out."""
    return "\n\n".join(dict.fromkeys(filter(None, (sent_apart, split_reply(reply).reasoning)))) or None


def is_refusal(text: str) -> bool:
    """Whether free text declines at once, and does not go on to answer after all."""
    opening = _OPENS_WITH_REFUSAL.match(text)
    return opening is not None and not _GOES_ON.search(text, opening.end())


def failure_status(reply: str, stop: StopReason) -> str:
    """Why a reply in which no answer could be read has none."""
    if stop in ("refused", "blocked"):
        return stop
    parts = split_reply(reply)
    if stop == "length" or parts.is_unfinished:
        return "truncated"
    if not parts.answer:
        return "empty"
    return "refused" if _REFUSAL.search(parts.answer) else "unparsed"
