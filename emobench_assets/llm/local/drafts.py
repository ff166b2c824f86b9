"""A reply while it is written: the model's vocabulary, which tokens may come next, and when it is done."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

from emobench_assets.errors import InputError
from emobench_assets.llm.base import Form, Reply

# Some tokenizers class these as special, and a reply is read by them.
_KEPT = re.compile(r"</?(?:think|thinking|answer)>", re.IGNORECASE)


class Vocabulary:
    def __init__(self, tokenizer: Any, model_stops: int | list[int] | None) -> None:
        self._tokenizer = tokenizer
        named = model_stops if isinstance(model_stops, list) else [model_stops]
        self.stops = sorted({token for token in (*named, tokenizer.eos_token_id) if token is not None})
        if not self.stops:
            raise InputError(
                f'Model "{tokenizer.name_or_path}" names no token that ends a reply. Set eos_token.'
            )
        self.pad: int = self.stops[0] if tokenizer.pad_token_id is None else tokenizer.pad_token_id
        self._hidden = {
            number
            for number, token in tokenizer.added_tokens_decoder.items()
            if token.special and not _KEPT.fullmatch(token.content)
        }

    def encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def decode(self, tokens: list[int]) -> str:
        shown = [token for token in tokens if token not in self._hidden]
        return str(self._tokenizer.decode(shown, clean_up_tokenization_spaces=False)).strip()


Tokens = tuple[int, ...]


SET_SEPARATOR = ", "


class Piece(NamedTuple):
    """A slot's lead with one of its options."""

    text: str
    is_last: bool
    member: str | None = None
    """The option, if it is one of a set, and so may come only once."""
    tokens: Tokens = ()


Steps = tuple[tuple[Piece, ...], ...]


def _pieces(form: Form) -> Iterator[list[Piece]]:
    """What may stand in each place of a reply. A set has a place for each option, and may end after any."""
    for number, slot in enumerate(form.slots, start=1):
        if slot.if_empty is None:
            is_last = number == len(form.slots)
            yield [Piece(slot.lead + option + form.closing * is_last, is_last) for option in slot.options]
            continue
        for place in range(1, len(slot.options) + 1):
            lead, alone = (SET_SEPARATOR, []) if place > 1 else ("", [Piece(slot.if_empty, True)])
            endings = (False, True) if place < len(slot.options) else (True,)
            yield [Piece(lead + option, ends, option) for option in slot.options for ends in endings] + alone


def spell_form(form: Form, encode: Callable[[str], Sequence[int]], prompt: str, opening: str) -> Steps:
    """Each place's pieces, in the tokens that the whole reply would have there.

    A lead is encoded with its option and after the text before it, since a tokenizer may join a space or
    a quote to the next word, or spell a word differently at the start of a text.
    """

    @cache
    def spell(before: str, text: str) -> Tokens:
        known, together = tuple(encode(before)), tuple(encode(before + text))
        return together[len(known) :] if together[: len(known)] == known else tuple(encode(text))

    steps = []
    before = prompt
    for pieces in _pieces(form):
        steps.append(tuple(piece._replace(tokens=spell(before, opening + piece.text)) for piece in pieces))
        before, opening = pieces[0].text, ""
    return tuple(steps)


@dataclass(frozen=True)
class _Path:
    pieces: tuple[Piece, ...]
    left: Tokens

    @property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)

    @property
    def is_last(self) -> bool:
        return self.pieces[-1].is_last


class FormDraft:
    """A reply held to a form. It follows every spelling that the tokens so far leave open."""

    def __init__(self, steps: Steps, stops: Collection[int]) -> None:
        self._steps = steps
        self._stops = stops
        self._paths = self._after(())
        self._written = 0
        self.limit = sum(max(len(piece.tokens) for piece in pieces) for pieces in steps) + 1

    @property
    def done(self) -> bool:
        """Whether the reply is decided. What remains of it need not pass through the model."""
        first = self._paths[0]
        return all(path.is_last and path.text == first.text for path in self._paths)

    def allowed(self) -> Tokens:
        return tuple(sorted({path.left[0] for path in self._paths}))

    def accept(self, token: int) -> None:
        paths = []
        for path in self._paths:
            if path.left[0] != token:
                continue
            if len(path.left) > 1 or path.is_last:
                paths.append(replace(path, left=path.left[1:]))
            else:
                paths += self._after(path.pieces)
        self._paths = paths
        self._written += 1

    def forced(self) -> Tokens:
        """Accept and return the tokens that stand before the next choice."""
        tokens = []
        while not self.done and len(allowed := self.allowed()) == 1:
            self.accept(allowed[0])
            tokens.append(allowed[0])
        return tuple(tokens)

    def reply(self) -> Reply:
        path = self._paths[0]
        return Reply(path.text, output_tokens=self._written + len(path.left))

    def _after(self, written: tuple[Piece, ...]) -> list[_Path]:
        taken = {piece.member for piece in written} - {None}
        # Only the end of the reply tells a last "1" from a last "10".
        stops = [(stop,) for stop in self._stops]
        return [
            _Path((*written, piece), piece.tokens + ending)
            for piece in self._steps[len(written)]
            if piece.member not in taken
            for ending in (stops if piece.is_last else [()])
        ]


class FreeDraft:
    """A reply that runs to a stop token or to its limit."""

    def __init__(self, decode: Callable[[list[int]], str], stops: Collection[int], limit: int) -> None:
        self._decode = decode
        self._stops = stops
        self._tokens: list[int] = []
        self._stopped = False
        self.limit = limit

    @property
    def done(self) -> bool:
        return self._stopped or len(self._tokens) >= self.limit

    def allowed(self) -> None:
        """Any token is."""

    def accept(self, token: int) -> None:
        if token in self._stops:
            self._stopped = True
        else:
            self._tokens.append(token)

    def forced(self) -> Tokens:
        return ()

    def reply(self) -> Reply:
        return Reply(
            self._decode(self._tokens),
            "stop" if self._stopped else "length",
            output_tokens=len(self._tokens) + self._stopped,
        )


Draft = FormDraft | FreeDraft
