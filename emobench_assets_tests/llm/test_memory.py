"""What a request holds while it waits. Pictures are counted, so no clock or allocator has a say."""

import threading
import weakref

import pytest

from emobench_assets.llm import throttle
from emobench_assets.llm.base import LLMChat, TransientError
from emobench_assets.llm.threads import Stopping
from emobench_assets.media import clips as reading
from emobench_assets_tests.llm.asking import Run, questions
from emobench_assets_tests.support import clips


@pytest.fixture
def decoded(monkeypatch):
    """A weak reference to every picture that is decoded."""
    references, read = [], reading.read_frames

    def read_frames(*args):
        frames = read(*args)
        references.extend(map(weakref.ref, frames.images))
        return frames

    monkeypatch.setattr(reading, "read_frames", read_frames)
    return references


def alive(references):
    return sum(reference() is not None for reference in references)


@pytest.mark.parametrize("platform", ["openai", "anthropic"])
def test_requests_in_flight_hold_no_decoded_picture(platform, decoded, server, tmp_path):
    held = []
    together = threading.Barrier(4, lambda: held.append(alive(decoded)), timeout=30)
    server.answer = lambda text: str(together.wait())
    Run(platform, server, max_workers=4, frames=2).ask(questions(4, clips.silent(tmp_path / "a.mp4")))
    assert (len(decoded), held, [len(call.pictures) for call in server.calls]) == (8, [0], [2] * 4)


def test_a_request_that_waits_for_a_retry_holds_no_media(decoded, tmp_path, monkeypatch):
    held = []

    def wait(stopping, timeout=None):
        if timeout == 0:
            held.append(alive(decoded))
        return threading.Event.wait(stopping, timeout)

    class Chat(LLMChat):
        takes = ("text", "video")

        def chat(self, messages):
            raise TransientError(f"busy with {len(messages[-1].media[0].images)}")

    monkeypatch.setattr(throttle, "delay", lambda *_: 0)
    monkeypatch.setattr(Stopping, "wait", wait)
    failure = Run(Chat, frames=2, retries=1).one(clips.silent(tmp_path / "a.mp4"))
    assert (failure.message, held) == ("busy with 2", [0])
