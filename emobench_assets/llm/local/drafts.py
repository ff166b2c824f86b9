"""A reply while it is written: the model's vocabulary, which tokens may come next, and when it is done."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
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


class Piece(NamedTuple):
    """A slot's lead with one of its options."""

    text: str
    tokens: Tokens


Steps = tuple[tuple[Piece, ...], ...]


def spell_form(
    form: Form, encode: Callable[[str], Sequence[int]], prompt: str, opening: str, stops: Collection[int]
) -> Steps:
    """Each slot's pieces, in the tokens that the whole reply would have there.

    A lead is encoded with its option and after the text before it, since a tokenizer may join a space or
    a quote to the next word, or spell a word differently at the start of a text.
    """
    steps = []
    before = prompt
    for number, slot in enumerate(form.slots, start=1):
        last = number == len(form.slots)
        known = tuple(encode(before))
        pieces = []
        for option in slot.options:
            text = slot.lead + option + (form.closing if last else "")
            written = (opening if number == 1 else "") + text
            together = tuple(encode(before + written))
            tokens = together[len(known) :] if together[: len(known)] == known else tuple(encode(written))
            # Only the end of the reply tells a last "1" from a last "10".
            endings = [(stop,) for stop in stops] if last else [()]
            pieces += [Piece(text, tokens + ending) for ending in endings]
        steps.append(tuple(pieces))
        before = slot.lead + slot.options[0]
    return tuple(steps)


@dataclass(frozen=True)
class _Path:
    step: int
    text: str
    left: Tokens


class FormDraft:
    """A reply held to a form. It follows every spelling that the tokens so far leave open."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._paths = self._enter(0, "")
        self._written = 0
        self.limit = sum(max(len(piece.tokens) for piece in pieces) for pieces in steps)

    @property
    def done(self) -> bool:
        """Whether the reply is decided. What remains of it need not pass through the model."""
        first = self._paths[0]
        return all(path.step == len(self._steps) - 1 and path.text == first.text for path in self._paths)

    def allowed(self) -> Tokens:
        return tuple(sorted({path.left[0] for path in self._paths}))

    def accept(self, token: int) -> None:
        paths = []
        for path in self._paths:
            if path.left[0] != token:
                continue
            if len(path.left) > 1 or path.step == len(self._steps) - 1:
                paths.append(_Path(path.step, path.text, path.left[1:]))
            else:
                paths += self._enter(path.step + 1, path.text)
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

    def _enter(self, step: int, text: str) -> list[_Path]:
        return [_Path(step, text + piece.text, piece.tokens) for piece in self._steps[step]]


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
