"""A reply's answer apart from its reasoning, and its status: why it has no readable answer, where it has none."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from emobench_assets.llm.base import StopReason

_THOUGHT = r"(?:think(?:ing)?|thoughts?|reasoning|scratch_?pad|(?:inner_)?monologue|thought_process)"
_TAG = rf"(?:\w{{1,20}}:)?{_THOUGHT}"
_OPENS = (
    rf"<\|?{_TAG}\|?>|\[think\]|◁think▷"
    rf"|<[|｜](?:(?:begin|start)[_▁](?:of[_▁])?{_THOUGHT}|inner_prefix)[|｜]>"
    # gpt-oss's channels, also as they look where a server drops the special tokens.
    r"|<\|channel\|?>(?:analysis|thought)(?:<\|message\|>)?|\A\s{0,9}(?-i:analysis(?=[A-Z]))"
)
_CLOSES = (
    rf"<\|?/{_TAG}\|?>|\[/{_THOUGHT}\]|◁/think▷|<[|｜](?:end[_▁](?:of[_▁])?{_THOUGHT}|inner_suffix)[|｜]>|<channel\|>"
    r"|(?:<\|end\|>\s?)?(?:<\|start\|>assistant)?<\|channel\|>final(?: ?<\|constrain\|>\w{1,20})?(?:<\|message\|>)?"
    r"|assistantfinal|\[begin final response\]"
)
# These also have other uses, so they hold reasoning only where they open a reply that goes on after them.
_PREAMBLE = re.compile(
    r"\s*+(?:<(analysis|reflection|reason|plan|details)\b[^<>]{0,80}>(?P<tagged>.*?)</\1>"
    r"|```think(?:ing)?\n(?P<fenced>.*?)```"
    r"|(?:thinking\.\.\.\n|here is my thought process:)(?P<worded>.*?)(?:\.\.\.done thinking\.|here is my response:))"
    r"(?=\s*+\S)",
    re.IGNORECASE | re.DOTALL,
)
_OTHERS = "user|human|system|(?<=# )instruction|用户"
_MODEL = "assistant|model|助手"
# A token that nothing follows starts no turn, and an explanation that ends in one keeps its text.
_TURN = (
    rf"(?:<\|(?:im_start|start|start_header_id)\|>|<start_of_turn>)(?P<header>{_OTHERS}|{_MODEL})"
    r"(?:<\|(?:end_header_id|im_sep|message)\|>)?"
    rf"|<[|｜](?P<token>{_OTHERS}|{_MODEL})[|｜]>|\[(?P<bracket>/?inst)\]"
    rf"|^(?:#{{1,4}} |\*\*)?(?P<line>{_OTHERS}|assistant|助手)(?:\*\*)?[:：](?:\*\*)?"
    r"|(?-i:\b(?P<capitals>USER|ASSISTANT):|^(?P<bare>system|[Uu]ser|[Aa]ssistant)$|(?<=[.}])(?P<glued>Human):)"
    r"|(?:<[|｜](?:\w{0,9}_)?(?:end|eot|eom|return)(?:_?id|[_▁]?of[_▁]?(?:text|turn|sentence)(?:_token)?)?[|｜]>"
    r"|<end_of_turn>|<eos>|</s>)(?=\s*+\S)"
)
_FLAGS = re.IGNORECASE | re.MULTILINE
_REASONING = re.compile(f"(?P<opens>{_OPENS})|(?P<closes>{_CLOSES})", _FLAGS)
_MARKS = re.compile(f"{_REASONING.pattern}|{_TURN}", _FLAGS)
_MAY_HAVE_MARKS = re.compile(
    r"[<\[◁]|user|human|system|instruction|assistant|用户|助手|analysis|thinking|here is my",
)
_IN_WORDS = ("line", "capitals")
_INTRODUCES = re.compile(r"[:：]\**\s*\Z")
"""Before a role's name: what follows is a dialogue that the reply quotes, up to the next empty line."""
_EMPTY_LINE = re.compile(r"\n\r?\n|\Z")
_FIELD_ON_ITS_LINE = re.compile(r"(?<=\n)\{")
_IS_MODEL = re.compile(f"{_MODEL}|/inst", re.IGNORECASE)
_ANSWER = re.compile(
    r"(?:<answer>|<\|(?:begin_of_solution|start_response)\|>)(.*?)"
    r"(?:</answer>|<\|(?:end_of_solution|end_response)\|>|\Z)",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(frozen=True)
class ReplyParts:
    answer: str
    reasoning: str = ""
    is_unfinished: bool = False
    """The reply ends within its reasoning."""
    has_ended: bool = False
    """The answer's own end is there, so a limit on length has cut only what came after it."""


@lru_cache(maxsize=1)  # A reply's answer, status and reasoning are asked for in turn.
def split_reply(reply: str) -> ReplyParts:
    if not _MAY_HAVE_MARKS.search(reply.lower()):
        return ReplyParts(reply.strip())
    said: list[str] = []
    thoughts: list[str] = []
    last = ""
    if preamble := _PREAMBLE.match(reply):
        thoughts.append((preamble["tagged"] or preamble["fenced"] or preamble["worded"] or "").strip())
        reply = reply[preamble.end() :]
    for last, text in _first_turn(reply):
        if last == "said":
            said.append(text)
        elif last != "next turn":
            thoughts.append(text.strip())
    # What stands before the reasoning is the answer only where nothing stands after it.
    text = next((text for text in reversed(said) if text.strip()), "")
    answers: list[str] = _ANSWER.findall(text)
    return ReplyParts(
        ("\n".join(answers) if answers else text).strip(),
        "\n\n".join(filter(None, thoughts)),
        is_unfinished=last == "unfinished",
        has_ended=last == "next turn" or "</answer>" in reply.lower(),
    )


def _first_turn(reply: str) -> Iterator[tuple[str, str]]:
    """The pieces of the model's first turn, each with its kind. A reply may open with the user's turn, echoed."""
    first = _REASONING.search(reply)
    # Some templates open the reasoning themselves, in the prompt.
    is_thinking = bool(first and first["closes"])
    in_models_turn, has_spoken, start, quoted_until = True, False, 0, 0
    for mark in _MARKS.finditer(reply):
        is_model = bool(mark.lastgroup and _IS_MODEL.fullmatch(mark[mark.lastgroup]))
        # Only someone else's turn ends the model's: an explanation may quote a clip's assistant.
        if (is_thinking and not mark["closes"]) or (is_model and in_models_turn):
            continue
        if in_models_turn and mark.lastgroup in _IN_WORDS:
            if mark.start() >= quoted_until and _INTRODUCES.search(
                reply, max(0, mark.start() - 9), mark.start()
            ):
                quoted_until = next(_EMPTY_LINE.finditer(reply, mark.start())).start()
            if mark.start() < quoted_until:
                continue
        text = reply[start : mark.start()]
        if mark["closes"]:
            yield "thought", text
            is_thinking, in_models_turn = False, True
        else:
            if in_models_turn and text.strip():
                has_spoken = True
                yield "said", text
            if mark["opens"]:
                is_thinking = in_models_turn
            elif has_spoken:
                yield "next turn", ""
                return
            elif mark.lastgroup:
                in_models_turn = is_model
        start = mark.end()
    if in_models_turn:
        yield "unfinished" if is_thinking else "said", reply[start:]
    elif field := _FIELD_ON_ITS_LINE.search(reply, start):
        # The user's turn was echoed, and the model's has no mark.
        yield "said", reply[field.start() :]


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
