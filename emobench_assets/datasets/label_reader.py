"""Finds the label that a reply gives as its answer. One reader serves every dataset, and it never guesses.

Each way of answering has a rank, and the highest decides. If that answer is not on the list, or leaves two labels
open, the reply has no label, whatever else it mentions.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import IntEnum, auto
from itertools import permutations
from typing import NamedTuple

from emobench_assets.datasets import phrases as p
from emobench_assets.datasets.options import Options
from emobench_assets.datasets.plain_text import spelled_out

_MOST_FILLERS = 12
_LONGEST_SENTENCE = 300
_LINE = re.compile(r"(?=.)(?P<prefix>(?P<bullet>[-•+] |\d{1,2}[.)] )?[^\w\n]{0,6}).*")
_LEAD_IN = re.compile(r"[^\n:.!?]{8,60}:")
_NO_VERDICT = ('!"', '":', "':")  # After a label, these make it speech or a key.
_ANOTHER_SENTENCE = re.compile(r"[.!?\n]\W{0,9}\w")


class Rank(IntEnum):
    IMPLIED = auto()  # The slammed door suggests anger.
    DESCRIBED = auto()  # The speaker is angry.
    STATED = auto()  # The emotion is anger. / So he is angry.
    CONCLUDED = auto()  # So the emotion is anger. / I choose anger.
    OFF_LIST = auto()  # Nostalgia.
    VERDICT = auto()  # Anger. He shouts. / Answer: anger
    LAST_WORD = auto()  # So the answer is anger.
    FIELD = auto()  # {"emotion": "anger"}
    FINAL = auto()  # Final answer: anger


_IF_FIRST_OR_LAST = {Rank.DESCRIBED: Rank.STATED, Rank.STATED: Rank.CONCLUDED, Rank.VERDICT: Rank.LAST_WORD}


class Answer(NamedTuple):
    rank: Rank
    at: int
    label: str | None
    """None for one that is not on the list, or that leaves several open."""


class Value(NamedTuple):
    label: str | None
    end: int
    stands_alone: bool = True


class Question(NamedTuple):
    options: Options
    key: str
    """A pattern for its name, where a reply answers several."""


def read_labels(text: str, questions: Sequence[Question], prompt: str, is_whole: bool) -> list[str] | None:
    """A label for each question, from a `tidy` text. In a text that was cut off, a mere description does not count."""
    text, lead_in = spelled_out(text), _LEAD_IN.match(prompt)
    first_sample = p.NEXT_SAMPLE.split(text.partition(lead_in[0])[0] if lead_in else text, 1)[0]
    if len(questions) > 1:
        return (first_sample != text and _read_several(first_sample, questions)) or _read_several(
            text, questions
        )
    # A sample that follows an answer is an invented one; before any answer it is part of the reasoning.
    answer = _read(first_sample, questions[0].options, prompt, is_whole) if first_sample != text else None
    if not (answer and answer.rank >= Rank.CONCLUDED):
        answer = _read(text, questions[0].options, prompt, is_whole)
    return [answer.label] if answer and answer.label else None


def only_label(text: str, options: Options) -> str | None:
    """The label of a `tidy` text that holds nothing else. Most replies are such, and this is quicker than the rules."""
    found = p.ONLY_A_LABEL.fullmatch(text)
    return options.names.get(found[1]) if found else None


def is_only_answers(words: str, questions: Sequence[Question]) -> bool:
    """Whether the words are only labels, with or without keys, as in a prompt's options or its examples."""

    def is_answer(part: str) -> bool:
        key = p.KEY.search(part, 0, 60)
        forms = [part[key.end() :], part] if key and p.PLAIN_KEY.fullmatch(part, 0, key.start()) else [part]
        return any(_whole_label(form, question.options) for question in questions for form in forms)

    words = spelled_out(words)
    return is_answer(words) or all(map(is_answer, re.split("[,\n]", words)))


def _whole_label(words: str, options: Options) -> str | None:
    value = _Reply(words, options).value(0, p.DECORATION)
    return value.label if value and not words[value.end :].strip(" .,'\")]") else None


def _read(text: str, options: Options, prompt: str = "", is_whole: bool = True) -> Answer | None:
    """The answer to one question.

    Where the reply corrects itself, an answer after the correction replaces the earlier one.
    """
    if '"' in text or "'" in text or "says: " in text:
        text = p.QUOTATION.sub(lambda found: _unless_speech(found, options), text)
    text = p.COURTESY.sub("", text).strip()
    turns = list(p.CORRECTION.finditer(text))
    ends = [*(turn.start() + 1 for turn in turns), len(text)]
    answer = _Reply(text[: ends[0]], options, prompt, is_whole).answer()
    for turn, end in zip(turns, ends[1:], strict=True):
        after = _Reply(text[turn.end() : end].lstrip(",.:!- "), options, prompt, is_whole)
        later = after.answer()
        if turn["retracts"] or turn["regrets"]:
            # In "Yes. Wait, no." the retraction is itself the answer.
            answer = later or Answer(Rank.IMPLIED, 0, _whole_label(turn["retracts"] or "", options))
        elif later and (not answer or later.rank >= (Rank.VERDICT if later.label else Rank.FIELD)):
            answer = later
        elif answer and later and later.label not in (None, answer.label):
            # "Actually" may as well go on to a reason, so it settles nothing.
            if after.is_first(later.at) or later.rank >= Rank.STATED:
                answer = later if turn["sure"] else answer._replace(label=None)
            elif turn["sure"] and not _ANOTHER_SENTENCE.search(after.text, later.at):
                answer = later
    return answer


def _unless_speech(quotation: re.Match[str], options: Options) -> str:
    """Replace a quotation by "…", as someone else's words, unless it is short, an option, a field's value or a whole
    line.
    """
    text, start, words = quotation.string, quotation.start(), quotation[0].strip("\"'")
    is_plain = not p.SPEECH.search(words) or p.OPENS_VALUE.search(text[max(0, start - 4) : start])
    if (is_plain and words != quotation[0]) or _whole_label(words, options):
        return quotation[0]
    return "…." if p.NEW_SENTENCE.match(text, quotation.end()) else "…"


def _read_several(text: str, questions: Sequence[Question]) -> list[str] | None:
    """A label for each question: after the question's key, or else in a row at the reply's start or end."""
    keys, given = "|".join(f"({question.key})" for question in questions), dict[int, set[str | None]]()
    for form in p.KEYS_OF_SEVERAL:
        marks, found = list(re.finditer(form.format(keys), text)), defaultdict(set)
        for mark, end in zip(marks, [*(mark.start() for mark in marks[1:]), len(text)], strict=False):
            place, section = (mark.lastindex or 1) - 1, text[mark.end() : end].rstrip(" ,'\"|")
            if answer := _read(f"answer:{section}", questions[place].options):
                found[place].add(answer.label)
        given = {place: labels - {None} for place, labels in found.items()} | given
        if len(given) == len(questions):
            return _all([labels.pop() if len(labels) == 1 else None for _, labels in sorted(given.items())])
    count, lines = len(questions), re.findall(r"(?m)^(?:(?:final )?answer: ?|\d[.)] )?(.*\w.*)", text) or [""]
    ends = [re.split(r"[,;/+|]| and | - ", line) for line in (lines[0].partition(". ")[0], lines[-1])]
    rows = [_in_a_row(parts, questions) for parts in (*ends, lines[:count], lines[-count:])]
    agreed = {tuple(row) for row in rows if row}
    return list(agreed.pop()) if len(agreed) == 1 else None


def _in_a_row(parts: list[str], questions: Sequence[Question]) -> list[str] | None:
    """A label from each part. Letters must come in the questions' order; words may come in any."""
    if len(parts) == len(questions):
        for order in [parts] if any(re.match(r"\W*\w\b", part) for part in parts) else permutations(parts):
            if labels := _all([_whole_label(a, b.options) for a, b in zip(order, questions, strict=True)]):
                return labels
    return None


def _all(labels: list[str | None]) -> list[str] | None:
    return list(filter(None, labels)) if all(labels) else None


def _clause(before: str) -> str:
    start = p.CLAUSE_START.match(before)
    return before[start.end() :] if start else before


class _Reply:
    def __init__(self, text: str, options: Options, prompt: str = "", is_whole: bool = True) -> None:
        self.text, self.options, self.prompt, self.is_whole = text, options, prompt, is_whole
        preamble = p.PREAMBLE.match(text)
        self.start = preamble.end() if preamble and not options.name_at(text, 0) else 0

    def answer(self) -> Answer | None:
        answers = [*self.verdicts(), *self.keyed()]
        # Descriptions are slow to read, and cannot outweigh a verdict, nor add to a conclusion that they repeat.
        concluded = {found.label for found in answers if found.rank == Rank.CONCLUDED and found.label}
        named = (self.options.names[name] for _, name in self.options.names_in(self.text))
        if all(found.rank < Rank.VERDICT for found in answers) and not (
            concluded and concluded.issuperset(named)
        ):
            answers += (
                found for found in self.descriptions() if self.is_whole or found.rank >= Rank.CONCLUDED
            )
        answers = sorted((a for a in answers if self.is_whole or a.rank >= Rank.STATED), key=lambda a: a.at)
        # What follows a verdict is its reasons, whatever other words they have for the feeling.
        for rank, at, label in answers:
            if label and (rank >= Rank.VERDICT or (rank > Rank.IMPLIED and self.is_first(at))):
                reasons = Rank.LAST_WORD if rank >= Rank.VERDICT else Rank.CONCLUDED
                answers = [
                    found for found in answers if found.label or found.at <= at or found.rank > reasons
                ]
                break
        if not answers:
            return None
        best = max(answers, key=lambda found: found.rank)
        rivals = (Rank.VERDICT, Rank.CONCLUDED) if best.rank == Rank.VERDICT else (best.rank,)
        labels = {
            found.label for found in answers if found.label and found.rank in rivals and found.at >= best.at
        }
        return best if labels == {best.label} else best._replace(label=None)

    def verdicts(self) -> Iterator[Answer]:
        """A label that opens the reply or has a line to itself."""
        text, start, shapes, above = self.text, self.start, defaultdict(list), ""
        if not self.skip(start, p.FILLER)[1] and (words := p.OTHER_VERDICT.match(text, start)):
            keyed = self.value(words.end()) if words[0].endswith(": ") else None
            if not (keyed and keyed.label and keyed.stands_alone):
                yield Answer(Rank.OFF_LIST if words["sure"] else Rank.DESCRIBED, start, None)
        is_numbered = text.startswith("1. ") and "\n2. " in text
        for line in _LINE.finditer(text, start):
            bullet = line["bullet"] or ""
            if bullet and not is_numbered and self.options.name_at(text, line.start()):
                bullet = ""
            is_item = bullet and above and (line.end() < len(text) or above.startswith(bullet))
            is_under_key, above = above.endswith(":") and above.count(" ") < 3, line[0]
            value = None if is_under_key else self.value(line.start() + len(bullet), p.DECORATION, line.end())
            if value and value.stands_alone and not text.startswith(_NO_VERDICT, value.end):
                sign = "" if p.NOTHING_MORE.match(text, value.end) else text[value.end]
                shapes[bullet[1:] or line["prefix"], sign].append((line, value, is_item))
        for (_, sign), lines in shapes.items():
            # Lines of one shape that open with different labels go through the options.
            if sign != "," and len({value.label for _, value, _ in lines}) > 1:
                if not sign:
                    yield Answer(Rank.DESCRIBED, 0, None)
                continue
            for line, (label, end, _), is_item in lines:
                if line.start() == start and not p.SUPPOSED.match(text, end):
                    as_heading = Rank.STATED if self.is_whole else Rank.IMPLIED
                    rank = Rank.DESCRIBED if not label else as_heading if sign == ":" else Rank.VERDICT
                    yield Answer(rank, start, None if self.is_contradicted(label, end) else label)
                elif self.is_whole and label and not sign and not is_item:
                    rank = Rank.VERDICT if line.end() == len(text) else Rank.CONCLUDED
                    is_to_itself = p.MERE_WORD.fullmatch(label) and text.endswith("?\n", 0, line.start())
                    yield Answer(Rank.IMPLIED if is_to_itself else rank, line.start(), label)

    def is_contradicted(self, label: str | None, end: int) -> bool:
        """Whether the label was only a heading, as "Sarcasm" is where no sarcasm is found under it."""
        opposite = self.options.opposites.get(label)
        later = _Reply(self.text[end:].lstrip(".,:\n "), self.options).descriptions(True) if opposite else []
        return any(found.label == opposite and found.rank > Rank.IMPLIED for found in later)

    def keyed(self) -> Iterator[Answer]:
        """A field, "Answer: ..." or "the emotion is ..."."""
        text = self.text
        for key in p.KEY.finditer(text):
            if not (value := self.value(key.end())) or p.SUPPOSED.match(text, value.end):
                continue
            before, colon, gap = self.sentence_before(key.start()), key["colon"], key["gap"]
            if not (words := p.BEFORE_KEY.search(before[-80:])) or p.NOT_CLAIMED.search(before):
                continue
            # A heading may be followed by a list of the options, or by prose.
            is_list = text.startswith(("\n-", "\n•"), key.end()) or text.startswith(":", value.end)
            is_prose = colon == "\n" and not (value.label and value.stands_alone)
            if (is_list or is_prose) and not p.NOTHING_MORE.match(text, value.end):
                continue
            # "Option A is wrong" and "emotions are complex" name no answer.
            needs_article = gap or (gap == "" and not value.label)
            is_denied = not colon and p.DENIAL.search(_clause(before))
            if is_denied or (needs_article and not p.DEFINITE.search(words[0])):
                continue
            if rank := self.rank_of_key(key, words[0], value.label):
                opens = rank < Rank.VERDICT and not colon and self.is_first(key.start())
                rank = _IF_FIRST_OR_LAST.get(rank, rank) if opens or p.CONCLUDING.search(before) else rank
                yield Answer(rank, key.end(), value.label)

    def rank_of_key(self, key: re.Match[str], words: str, label: str | None) -> Rank | None:
        """`words` stand before it. A key for something else than was asked counts only if a label follows."""
        plain, colon, topic = p.PLAIN_KEY.fullmatch(words), key["colon"] or "", key["topic"]
        is_field = colon.startswith(("'", '"')) or (colon and "{" in words)
        unasked = Rank.DESCRIBED if colon and self.is_first(key.start()) else None
        if key["hedge"] or not (plain or is_field) or (plain and plain["someones"] and not topic):
            return Rank.IMPLIED if label else unasked
        if not key["gap"] and re.search(r"\bfinal |最终", words) and (label or colon or not topic):
            return Rank.FINAL
        if not topic or topic in self.prompt or p.ASKED["positive" in self.options.names].match(topic):
            if is_field:
                return Rank.FIELD if label or not topic else Rank.OFF_LIST
            if colon or not topic:
                return Rank.VERDICT if label or (colon and not topic) else Rank.OFF_LIST
            return Rank.STATED
        return unasked if not label else Rank.STATED if colon else Rank.DESCRIBED

    def descriptions(self, only_alone: bool = False) -> list[Answer]:
        """Labels that a main clause affirms in other words."""
        found, listed_until = [], -1
        for at, name in self.options.names_in(self.text):
            before = self.sentence_before(at)
            value = self.value(at, p.DECORATION, at, is_denied=bool(p.DENIAL.search(_clause(before))))
            is_listed = at <= listed_until and before.strip()
            listed_until = at + len(name) + len(", and ") if value and not value.label else -1
            if value and value.label and not is_listed and (value.stands_alone or not only_alone):
                rank = self.rank_of_description(at, name, before, value)
                found += [Answer(rank, at, value.label)] if rank else []
        # A step of the reasoning may begin with "so" too.
        found[:-1] = [a._replace(rank=Rank.DESCRIBED) if a.rank == Rank.STATED else a for a in found[:-1]]
        # A first sentence that describes the sample with no label has given its answer.
        lead = p.OTHER_DESCRIPTION.match(self.text, self.start)
        other = self.value(lead.end()) if lead and not (found and self.is_first(found[0].at)) else None
        return [Answer(Rank.DESCRIBED, 0, None), *found] if other and not other.label else found

    def rank_of_description(self, at: int, name: str, before: str, value: Value) -> Rank | None:
        """How firmly the sentence `before` a name gives it as the answer."""
        text, clause = self.text, _clause(before)
        is_denial = value.label in self.options.opposites.values()
        if p.NOT_CLAIMED.search(before) or (p.ONE_OF_SEVERAL.search(clause[-20:]) and not is_denial):
            return None
        if text.startswith(("':", '":'), at + len(name)):
            return Rank.FIELD if p.YES_OR_NO.match(text, at + len(name)) else None
        is_choice, link = p.CHOOSING.search(clause), p.LINK.search(clause[-80:])
        if (link and p.IS_RIGHT.match(text, value.end)) or (is_choice and value.stands_alone):
            return None if p.SUPPOSED.match(text, value.end) else Rank.CONCLUDED
        is_mere, key = p.MERE_WORD.fullmatch(name), p.OWN_KEY.search(before)
        # A yes or no under a key of the model's own may answer another question than the prompt's.
        if key and (p.REMARK.search(key["words"]) or (is_mere and key["noun"][:5] not in self.prompt)):
            return None
        if key and key["quote"] and value.stands_alone:
            return Rank.STATED
        # A label that opens a clause may be what the clause speaks of.
        opens, is_first_word = not clause.strip(" '\"("), not re.search(r"[^\W\d]", before)
        is_bare = p.NOTHING_MORE.match(text, value.end) if is_first_word else value.stands_alone
        is_said = is_bare if opens or is_first_word else link or is_denial
        if not is_said or p.ASIDE.search(clause) or p.TAKEN_BACK.match(text, value.end):
            return None
        if is_choice or p.CONCLUDING.search(before):
            return Rank.STATED
        is_at_an_end = self.is_first(at) or not _ANOTHER_SENTENCE.search(text, value.end, value.end + 200)
        if p.OF_THE_SAMPLE.match(clause):
            return Rank.DESCRIBED if is_at_an_end else None if is_mere else Rank.IMPLIED
        return Rank.IMPLIED if is_at_an_end and not (is_mere and len(name) > 1 and not opens) else None

    def value(
        self, at: int, filler: re.Pattern[str] = p.FILLER, until: int | None = None, is_denied: bool = False
    ) -> Value | None:
        """The label that the words from here on give, or other words in its place; None if they are no answer."""
        text, names = self.text, self.options.names
        at, name, is_denied = self.skip(at, filler, until, is_denied)
        if not name:
            other = p.OTHER_VALUE.match(text, at) if filler is p.FILLER and not is_denied else None
            return Value(None, other.end()) if other else None
        label, end = names[name], at + len(name)
        if len(name) == 1 and name.isascii() and (mark := p.LETTER_MARK.match(text, end)):
            if len(spelled := self.options.name_at(text, mark.end())) > 1:
                label = label if names[spelled] == label else None
                name, end = spelled, mark.end() + len(spelled)
            elif paraphrase := p.PARAPHRASE.match(text, end):
                end = paraphrase.end()
        if said := p.YES_OR_NO.match(text, end):
            end, is_denied = said.end(), not said["yes"]
        if (scale := p.OUT_OF.match(text, end)) and scale[1] in names:
            end = scale.end()
        other = p.ALTERNATIVE.match(text, end)
        # After a yes or a polarity, and in a description, one more word only says it again.
        is_gloss = until == at or "positive" in names or p.MERE_WORD.fullmatch(name)
        is_open = other and not (other["word"] and (is_gloss or names.get(other["word"]) == label))
        if is_open or self.has_rival(label, end):
            return None if is_denied else Value(None, end)
        stands_alone = bool(p.ENDS.match(text, end) or (until == at and p.IS_RIGHT.match(text, end)))
        may_go_on = not p.MERE_WORD.fullmatch(name) or text.endswith(" a ", 0, at)
        if not (stands_alone or (may_go_on and p.GOES_ON.match(text, end))) or (said and said["number"]):
            return None
        if (rejected := p.REJECTED.match(text, end)) and names.get(rejected["word"]) != label:
            return None
        if is_denied and not (label := self.options.opposites.get(label)):
            return None
        return Value(label, end, stands_alone)

    def skip(
        self, at: int, filler: re.Pattern[str], until: int | None = None, is_denied: bool = False
    ) -> tuple[int, str, bool]:
        """Where the fillers end, the name that starts there, and whether they deny it."""
        for _ in range(_MOST_FILLERS):
            name = self.options.name_at(self.text, at)
            if name and not (len(name) <= 2 and p.ARTICLE.match(self.text, at)):
                return at, name, is_denied
            if not (skipped := filler.match(self.text, at, len(self.text) if until is None else until)):
                break
            at, is_denied = skipped.end(), is_denied != (skipped.lastgroup == "denies")
        return at, "", is_denied

    def has_rival(self, label: str | None, end: int) -> bool:
        """Whether another label is listed next."""
        joiner = p.JOINER.match(self.text, end)
        at, name, _ = self.skip(joiner.end(), p.DECORATION) if joiner else (end, "", False)
        if not name or self.options.names[name] == label or p.YES_OR_NO.match(self.text, at + len(name)):
            return False
        return any(after.match(self.text, at + len(name)) for after in (p.ENDS, p.JOINER, p.ALTERNATIVE))

    def sentence_before(self, at: int) -> str:
        near = self.text[max(0, at - _LONGEST_SENTENCE) : at]
        return near[max(map(near.rfind, ".!?\n")) + 1 :]

    def is_first(self, at: int) -> bool:
        return at - len(self.sentence_before(at)) <= self.start
