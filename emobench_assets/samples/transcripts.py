"""The speaker's words within an EmoBench-M prompt. Templates put them in keys, so they are found once and kept."""

import math
import re
from collections.abc import Iterable
from itertools import takewhile

_LEAD_IN = r"The (?:person|context sentences?|punchline sentence) in (?:the )?video (?:says|is|are):"
_QUESTION = r"Please watch the|Determine the emotion|Does this statement|Analyze the emotion"
_AS_PUBLISHED = re.compile(rf"(?:{_LEAD_IN}(.*))?(?:{_QUESTION})", re.DOTALL)
_NEARLY_ALL = 0.8
_OPENING = re.compile(r'.*(?:[:：]|[.!?]\s|[。\n])\s*["“]?', re.DOTALL)
_CLOSING = re.compile(r"\n|\s(?=[A-Z][a-z])|(?<=[.!?。！？])")


def transcripts(prompts: Iterable[str]) -> dict[str, str]:
    """By prompt. Where the wording is not the paper's, a transcript is what a dataset's prompts differ in."""
    published = {prompt: _AS_PUBLISHED.match(prompt) for prompt in prompts}
    # One that opens with the question may still have a transcript after it.
    others = [prompt for prompt, found in published.items() if not (found and found[1] is not None)]
    return {
        prompt: re.sub(rf"\s*{_LEAD_IN}", "", found[1]).strip()
        for prompt, found in published.items()
        if found and found[1] is not None
    } | _differing(others)


def _shared_start(texts: list[str]) -> str:
    """The longest start that nearly all have."""
    texts = sorted(texts)
    ends = zip(texts, texts[math.ceil(_NEARLY_ALL * len(texts)) - 1 :], strict=False)
    shared = (takewhile(lambda pair: pair[0] == pair[1], zip(*two, strict=False)) for two in ends)
    return max(("".join(one for one, _ in pairs) for pairs in shared), key=len)


def _differing(prompts: list[str]) -> dict[str, str]:
    if len(prompts) < 2:
        return dict.fromkeys(prompts, "")
    found = _OPENING.match(_shared_start(prompts))
    opening = found[0] if found else ""
    shared_end = _shared_start([prompt.removeprefix(opening)[::-1] for prompt in prompts])[::-1]
    found = _CLOSING.search(shared_end)
    closing = shared_end[found.start() :] if found else ""
    quote = {'"': '"', "“": "”"}.get(opening[-1:], "")
    rests = {prompt: prompt.removeprefix(opening) for prompt in prompts}
    return {
        prompt: (rest[: rest.rindex(closing)] if closing in rest else rest).strip().removesuffix(quote)
        for prompt, rest in rests.items()
    }
