"""A question, and the key under which the journal keeps its reply.

A change to a key, or to a prompt, would orphan stored replies: a test holds both to a stored home.
"""

from dataclasses import dataclass
from pathlib import Path

from emobench_assets.llm.base import Form, Message, Request
from emobench_assets.store.digests import digest
from emobench_assets.store.journal import Place
from emobench_assets.study.variants import Setup, keyed_settings


@dataclass(frozen=True)
class Question:
    item: str
    """The sample, situation or criterion that it is about."""
    messages: tuple[Message, ...]
    form: Form | None = None
    """The form of a right reply, to which constrained decoding holds the model."""
    clip: Path | None = None
    clip_hash: str | None = None
    repeat: int | None = None
    item_order: list[int] | None = None
    is_held: bool = False
    """Whether a result file has its reply, so that it is not to be bought."""

    def key(self, place: Place, setup: Setup) -> str:
        turns = [(message.role, message.content) for message in self.messages]
        return digest(place, keyed_settings(setup), self.item, turns, self.clip_hash, self.repeat or 0)

    def request(self, key: str, is_constrained: bool) -> Request:
        return Request(key, self.messages, self.clip, self.form if is_constrained else None)
