"""Reads which of the prompt's options a reply chooses.

An option may be any word, such as "content" or "other", so it counts only where the reply gives it as its answer.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from emobench_assets.llm.base import Form, Slot
from emobench_assets.samples.datasets import JOINT, Choice
from emobench_assets.samples.options import REJECTS, Options, folded, letters_of, options_in, plain_options

_LONGEST_REPLY = 50_000
_SAMPLE = "(?:speaker|person|writer|author|customer|caller|text|message|clip|review|voice)"
_KEY = (
    r"(?:(?:the|my|correct|best(?:[ -]fitting)?|predicted|final|overall|dominant|most \w+) ){0,3}"
    r"(?:answer|label|choice|option|class|category|classification|prediction|rating|score|emotion|sentiment|tone|intent)"
    r"(?: that (?:best )?fits(?: \w+){0,3}?|(?: expressed)? (?:of|in|for) (?:the|this) " + _SAMPLE + ")?"
    r"|(?:最终|正确|最佳)?的?(?:答案|标签|选项|选择|类别|情绪|情感|回答)"
)
_ASIDE = re.compile("reason|expla|rationale|justif|confiden|note|error")
_IS_KEY = re.compile(_KEY)
_FINAL = re.compile(
    r"(?:\bfinal answer|最终答案)\W{0,3}(?:is|[是为])?[: *]*+(.+)|\\boxed\{(?:\\text\{)?([^{}]+)\}"
)
_FIELD = re.compile(
    r"""(?:\A|[{,])\s*+(["']?)(?P<key>\w[\w ]{0,30})\1 ?: ?(?P<value>"[^"]*+"|'[^']*+'|[^,}]*+)"""
)
_KEYED = re.compile(
    rf"(?:\A|(?<=[.!] )|, (?:so )?(?=the answer))"
    rf"[#* ]{{0,6}}(?:{_KEY})[* ]{{0,3}}(?::|(?: is(?: best described as)?| would be)\b:?|[是为]:?)[* ]*+(.*)"
)
_REASON = re.compile(r"[.!:] |(?:(?<=\Ayes)|(?<=\Ano)), |,? (?:because|since)\b|, as\b| [-–—] | \(|[,.]因为")
_STATES = re.compile(
    r"(?:(?:\A|(?<=[.!] ))"
    rf"(?:(?:the|this) (?:\w+'s )?(?:{_SAMPLE}|mood)|this|he|she|they|it)"
    r" (?:(?:is|are|seems|sounds|feels|looks)(?: to be| feeling)?|expresses|conveys|(?:best )?fits the label)"
    r"|\bi(?: would|'d)? (?:choose|pick|select|(?<!i )say|(?:classify|label) (?:\w+ ){1,2}as)"
    r"|\A(?:说话[人者]|作者|他|她)感到)"
    r"(?: clearly| probably| most likely)?(?: |(?<=到))(.+)"
)
_HEADING = re.compile(r"#.*|\*\*[^*]+\*\*")
_NUMBERED = re.compile(r"\A\d{1,2}[.)] ")
_LETTER_IS_RIGHT = re.compile(r"(.{1,12}?) is (?:the )?(?:correct|right|best|most effective)\b.*")
_FITS = re.compile(rf"(?:the label )?(.+?) (?:fits(?: (?:the|this) {_SAMPLE})? best|best fits)\b.*")
_TAGGED = re.compile(r"<(\w{1,30})>([^<>]*+)</\1>")
_DOUBT = re.compile(
    r"\b(?:not|no|never|cannot|neither|nor|or|if|unless|but|however|maybe|perhaps|unclear|unable|sorry)\b|n't\b|\?"
    r"|[不没或但]|无法"
)
_TURNS = re.compile(
    r"(?:\A|[.!,;\n] ?)(?:but )?(?:wait\b|actually\b|correction\b|on second thought|no,|or\b)"
    r"|\bi (?:cannot|can't)\b"
)


def read_choices(task: Choice, text: str, prompt: str = "") -> str | None:
    """The option that the reply gives to each question, joined."""
    if not task.options:
        return None
    questions = [
        plain_options(own, letters_of(own)) if task.by_sample else options_in(prompt, own)
        for own in task.options
    ]
    if len(questions) == 1:
        return _read(questions[0], text, prompt)
    answers = _by_question(text, task.keys)
    chosen = [_agreed(options, own) for options, own in zip(questions, answers, strict=True)]
    return JOINT.join(filter(None, chosen)) if all(chosen) else None


def read_letter(labels: tuple[str, ...], text: str, prompt: str) -> str | None:
    """The label whose letter the reply gives, where the prompt letters them."""
    options = options_in(prompt, labels)
    return _read(replace(options, only_by_letter=True), text, prompt) if options.letters else None


def choice_form(task: Choice) -> Form:
    """What the prompt asks for: the option or its letter, alone or in a JSON object."""
    allowed = [tuple((task.by_sample and letters_of(own)) or own) for own in task.options]
    if not task.keys:
        return Form(tuple(Slot("", own) for own in allowed))
    slots = zip(task.keys, allowed, strict=False)
    return Form(
        tuple(Slot(('", ' if n else "{") + f'"{key}": "', own, key) for n, (key, own) in enumerate(slots)),
        '"}',
    )


def _read(options: Options, text: str, prompt: str) -> str | None:
    """The most explicit way in which the reply answers decides, also where it names no option."""
    text = _unfenced(text)
    lines = [line for line in map(folded, text.split("\n")) if line]
    if not lines or len(text) > _LONGEST_REPLY:
        return None
    if (len(lines) == 1 or folded(text) in options.names) and (whole := options.named_by(text)):
        return whole
    if finals := [found[1] or found[2] for line in lines for found in _FINAL.finditer(line)]:
        return _agreed(options, finals)
    if fields := _answer_fields(text):
        return _agreed(options, fields)
    echoed = folded(prompt)
    stated = list(_keyed(lines, echoed))
    # With more after it, a heading only says what that is about.
    if not stated and any(map(_HEADING.fullmatch, lines[1:-1])) | (
        len(lines) > 1 and lines[0].startswith("#")
    ):
        lines = [line for line in lines[:-1] if not _HEADING.fullmatch(line)] + lines[-1:]
    alone = {option for line in lines if (option := options.named_by(line))}
    if stated:
        chosen = _agreed(options, stated)
        return chosen if alone <= {chosen} and not _is_withdrawn(options, chosen, lines) else None
    if alone:
        chosen = options.named_by(lines[0]) or options.named_by(lines[-1])
        return chosen if alone == {chosen} and not _is_withdrawn(options, chosen, lines) else None
    return _in_a_sentence(options, lines, echoed)


def _unfenced(text: str) -> str:
    return re.sub(r"```(?:json\b)?", "\n", text).strip()


def _fields(text: str) -> list[tuple[str, str]]:
    """Those between the reply's braces, as JSON or as models write it."""
    start, end = text.find("{"), text.rfind("}")
    if start < 0:
        return []
    braced = text[start : end + 1] if end > start else text[start:]
    with suppress(ValueError, RecursionError):
        pairs = json.loads(braced, object_pairs_hook=list, parse_int=str, parse_float=str)
        return [(folded(key), value if isinstance(value, str) else json.dumps(value)) for key, value in pairs]
    return [(found["key"].strip(), found["value"]) for found in _FIELD.finditer(folded(braced))]


def _answer_fields(text: str) -> list[str]:
    """The values under an answer's key, or else the only one that is no reason or remark."""
    fields = _fields(text)
    keyed = [
        value
        for key, value in (*fields, *_TAGGED.findall(folded(text)))
        if _IS_KEY.fullmatch(key.replace("_", " "))
    ]
    others = [value for key, value in fields if not _ASIDE.search(key)]
    return keyed or (others if len(others) == 1 else [])


def _keyed(lines: Sequence[str], echoed: str) -> Iterator[str]:
    for line, after in zip(lines, [*lines[1:], ""], strict=True):
        unquoted = re.sub(r'\A"(\w+)":', r"\1:", line)
        if (found := _KEYED.search(unquoted)) and not (found[1] and line in echoed):
            yield found[1] or after


def _by_question(text: str, keys: Sequence[str]) -> list[list[str]]:
    """What the reply gives under each question's key or number, or else in order."""
    text = _unfenced(text)[:_LONGEST_REPLY]
    lines = [line for line in map(folded, text.split("\n")) if line]
    pairs = _fields(text) or [
        (key, value) for key, _, value in (line.partition(":") for line in lines) if value
    ]
    numbered = [
        [
            value.strip(" *")
            for key, value in pairs
            if re.fullmatch(rf"\W*(?:(?:answer|question|q|to|问题|答案)[_ ]?){{1,3}}{n}\W*", key)
        ]
        for n in range(1, len(keys) + 1)
    ]
    in_order = [_NUMBERED.sub("", line) for line in lines]
    return numbered if any(numbered) or len(lines) != len(keys) else [[line] for line in in_order]


def _agreed(options: Options, values: Sequence[str]) -> str | None:
    chosen = {_opening(options, value) for value in values}
    return chosen.pop() if len(chosen) == 1 else None


def _opening(options: Options, words: str) -> str | None:
    """The option that the words are, or open with before they give a reason that names no other."""
    if whole := options.named_by(words):
        return whole
    words = folded(words)
    reason = _REASON.search(words)
    head, rest = (words[: reason.start()], words[reason.end() :]) if reason else (words, "")
    chosen = options.named_by(head) or options.named_by(re.sub(r"\Aan? (?=\W*\w\w)", "", head))
    if chosen is None:
        return None
    own = options.without(chosen, rest)
    return None if options.has_rival(chosen, rest) or _TURNS.search(own) or REJECTS.match(own) else chosen


def _is_withdrawn(options: Options, chosen: str | None, lines: Sequence[str]) -> bool:
    """An explanation may weigh other options, but a second thought that names one leaves the answer open."""
    if chosen is None:
        return True
    text = options.without(chosen, "\n".join(lines))
    turn = _TURNS.search(text)
    return turn is not None and options.has_rival(chosen, text[turn.end() :])


def _in_a_sentence(options: Options, lines: Sequence[str], echoed: str) -> str | None:
    """As in "Joy, because ..." and "The speaker is content.", if nothing casts doubt or names another option."""
    text = "\n".join(lines)
    if " ".join(lines).rstrip(".!") in echoed or _NUMBERED.match(text):
        return None
    chosen = _opening(options, lines[0])
    found = _LETTER_IS_RIGHT.fullmatch(lines[0]) or _STATES.search(lines[0]) or _FITS.fullmatch(lines[0])
    if found and not chosen:
        is_own = found[0].rstrip(".!") not in echoed
        chosen = _opening(options, found[1]) if is_own else None
    if not chosen or options.has_rival(chosen, text):
        return None
    own = options.without(chosen, text)
    return None if _TURNS.search(own) or _DOUBT.search(own) or REJECTS.search(own) else chosen
