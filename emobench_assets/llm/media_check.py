"""Whether a clip's pictures and sound really reach a model. Some servers drop them without an error.

`probe` asks one question with and without a modality and compares the token counts. `doctor` calls it directly;
in a run, `MediaCheck` calls it when a reply's count looks too low, and holds such replies back until then.
"""

import re
import secrets
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from emobench_assets.llm.attachments import attach
from emobench_assets.llm.base import (
    Failure,
    LLMChat,
    Message,
    Reply,
    Request,
    RunStoppedError,
    promoted,
    prompt_bytes,
)
from emobench_assets.llm.delivery import OnAttempt, OnOutcome
from emobench_assets.llm.registry import possible_modalities
from emobench_assets.llm.spec import Modality, ModelSpec
from emobench_assets.llm.status import visible_text
from emobench_assets.store.journal_entries import Mark

ARRIVES, DROPPED, REFUSED, UNKNOWN = "arrives", "dropped", "refused", "cannot tell"

Ask = Callable[[ModelSpec, Sequence[Request], OnOutcome], None]

_SECONDS = 4
# Wide and low, since some servers enlarge a frame and cut it into square tiles.
_SIZE = 512, 128
_MOST_FRAMES = 2
_MOST_RETRIES = 2
_QUOTED_CHARACTERS = 40
_WITHOUT = "without"


# Below what the thriftiest known models count, so that a count under their sum leaves no room for the media.
_PIXELS_PER_TOKEN = 1200
_LARGE_FRAME_TOKENS = 32
_CLIP_TOKENS = 64
_SOUND_TOKENS_PER_SECOND = 5
_SHORTEST_SOUND_LIMIT = 30


def least_media_tokens(sent: Mapping[str, Any]) -> float:
    """The fewest tokens that a model can have been given for the media in a reply's `sent`."""
    width, height = sent.get("frame_size") or (0, 0)
    frames: float = sent.get("frames", 0) * min(width * height / _PIXELS_PER_TOKEN, _LARGE_FRAME_TOKENS)
    sound: float = min(sent.get("sound_seconds", 0), _SHORTEST_SOUND_LIMIT) * _SOUND_TOKENS_PER_SECOND
    return frames + sound + (_CLIP_TOKENS if "video" in sent else 0)


@dataclass(frozen=True)
class _Trial:
    question: str
    clips: Mapping[str, Mapping[str, Any]]
    """How each of two clips is made, by the word that answers the question about it."""


_TRIALS: dict[Modality, _Trial] = {
    "video": _Trial(
        "What color is the background? Answer in one word.",
        {"red": {"color": (230, 20, 20)}, "blue": {"color": (20, 20, 230)}},
    ),
    "audio": _Trial(
        'Is the sound a tone, or silence? Answer "tone" or "silence".',
        {"tone": {"tone": 440.0}, "silence": {"tone": 0.0}},
    ),
}


@dataclass(frozen=True)
class Arrival:
    """What a probe found out about one modality."""

    modality: Modality
    verdict: str
    evidence: str
    replies: Sequence[Reply] = ()
    is_final: bool = True
    """False if a call was lost to something other than its clip, such as a spent cap."""


def check_arrival(cls: type[LLMChat], spec: ModelSpec, ask: Ask) -> Iterator[Arrival]:
    """Probe pictures and sound, each together with what else `spec` sends. Raises if even text gets no reply."""
    possible = possible_modalities(cls, spec)
    for modality in _TRIALS:
        if modality not in possible:
            yield Arrival(modality, REFUSED, f"{spec.platform} cannot send it to this model")
            continue
        others = tuple(other for other in spec.modalities or () if other != modality)
        try:
            yield probe(cls, spec, modality, others, ask)
        except RunStoppedError:
            if others == ("text",):
                raise
            # It may be the other modality that the model refuses.
            yield probe(cls, spec, modality, ("text",), ask)


def probe(
    cls: type[LLMChat], spec: ModelSpec, modality: Modality, others: tuple[Modality, ...], ask: Ask
) -> Arrival:
    """Ask once without the modality and twice with it. Raises RunStoppedError if the first gets no reply."""
    from emobench_assets.media.synthetic import write_clip

    # One request at a time, so that the one without the modality comes first.
    spec = spec.model_copy(update={"max_workers": 1, "retries": min(spec.retries, _MOST_RETRIES)})
    trial, outcomes = _TRIALS[modality], dict[str, Reply | Failure]()
    with tempfile.TemporaryDirectory() as folder:
        clips = {word: Path(folder, f"{word}.mp4") for word in trial.clips}
        for word, path in clips.items():
            write_clip(path, seconds=_SECONDS, size=_SIZE, **trial.clips[word])
        both = (*others, modality)
        cases = {
            _WITHOUT: (next(iter(clips.values())), others),
            **{w: (path, both) for w, path in clips.items()},
        }
        requests, media = zip(
            *(_request(cls, spec, key, trial, *case) for key, case in cases.items()), strict=True
        )
        try:
            ask(spec, requests, lambda request, outcome: outcomes.update({request.key: outcome}))
        except RunStoppedError as error:
            if not isinstance(outcomes.get(_WITHOUT), Reply):
                raise
            outcomes["stopped"] = Failure("error", str(error).removeprefix(f"{spec.name}: "))
    if isinstance(baseline := outcomes[_WITHOUT], Failure):
        raise RunStoppedError(f"{spec.name}: {baseline.message}")
    replies = {key: found for key, found in outcomes.items() if isinstance(found, Reply)}
    for failure in (found for found in outcomes.values() if isinstance(found, Failure)):
        verdict = REFUSED if len(replies) == 1 else UNKNOWN
        is_final = verdict == REFUSED and "stopped" not in outcomes
        return Arrival(modality, verdict, failure.message.rstrip("."), [*replies.values()], is_final)
    probed = {**media[1], "sound_seconds": 0} if modality == "video" else {"sound_seconds": _SECONDS}
    verdict, evidence = _verdict(replies, list(clips), least_media_tokens(probed))
    return Arrival(modality, verdict, evidence, [*replies.values()])


def _request(
    cls: type[LLMChat], spec: ModelSpec, key: str, trial: _Trial, clip: Path, modalities: tuple[Modality, ...]
) -> tuple[Request, dict[str, Any]]:
    narrowed = spec.model_copy(update={"modalities": modalities, "frames": min(spec.frames, _MOST_FRAMES)})
    question = Request(key, (Message("user", trial.question),), clip)
    ready, media = attach(question, narrowed, cls.video_form(spec), cls.takes_jpegs)
    # Without a clip of its own, the runner leaves its media as they are.
    return replace(ready, clip=None), media


def _verdict(replies: Mapping[str, Reply], words: Sequence[str], least: float) -> tuple[str, str]:
    """Go by the token counts. A right answer also proves arrival; a wrong one proves nothing, as small models err."""
    texts = {word: " ".join(visible_text(replies[word].text).split()) for word in words}
    is_right = all(
        set(re.findall(r"\w+", text.lower())) & set(words) == {word} for word, text in texts.items()
    )
    said = " and ".join(f'"{text[:_QUOTED_CHARACTERS]}" to {word}' for word, text in texts.items())
    more, fewer = replies[words[0]].input_tokens, replies[_WITHOUT].input_tokens
    if more is None or fewer is None:
        return ARRIVES if is_right else UNKNOWN, f"no tokens are counted; the model said {said}"
    evidence = f"{more:,} tokens with it and {fewer:,} without; the model said {said}"
    return ARRIVES if is_right or more - fewer >= max(least, 1) else DROPPED, evidence


_FEWEST_BYTES_PER_TOKEN, _MOST_BYTES_PER_TOKEN = 3, 5
_TEMPLATE_TOKENS = 32
_BYTES_THAT_CHANGE_A_COUNT = 16
_MOST_HELD = 3
_MOST_HELD_ALIKE = 8
"""While prompts of several lengths have one count, which a few may have by chance."""
_SHORT_QUESTION = Request("count", (Message("user", "Say OK."),))
_NAMES: dict[Modality, str] = {"video": "pictures", "audio": "sound"}


class MediaCheck:
    """Keeps a reply from being scored while its token count suggests that the media were dropped.

    Such a reply is held: it is stored as an attempt, and promoted to a reply once a probe has cleared it, in this
    run or a later one. Some servers report the same count for every request, which shows nothing and is worth
    no probe. So the probe waits for a second, different count, for at most a few replies.
    """

    def __init__(
        self,
        cls: type[LLMChat],
        spec: ModelSpec,
        on_outcome: OnOutcome,
        on_attempt: OnAttempt,
        ask_for: Callable[[Request], Ask],
    ) -> None:
        """`ask_for` gives the way to make further calls, which are stored as attempts at that request."""
        self._cls, self._spec, self._ask_for = cls, spec, ask_for
        self._on_outcome, self._on_attempt = on_outcome, on_attempt
        self._lock, self._deciding = threading.RLock(), threading.Lock()
        self._held: list[tuple[Request, Reply]] = []
        self._counts, self._lengths = set[int](), set[int]()
        self._counted = 0
        self._cleared = set[Modality]()
        self._has_waited = self._is_placeholder = False
        self._id = secrets.token_hex(4)
        self._is_same_server: dict[str | None, bool] = {self._id: True}
        """By the check that held a reply."""
        self._dropped: str | None = None
        self._stop: str | None = None
        self.outdated: list[Request] = []
        """Those to be asked again, since the server has changed after an earlier run held their replies."""

    def take_over(self, requests: Sequence[Request]) -> None:
        """Hold the replies that earlier runs stored without a verdict."""
        for request in requests:
            assert request.held
            self._count(request, request.held)
            self._held.append((replace(request, held=None), request.held))
        self._decide_if_due()

    def deliver(self, request: Request, outcome: Reply | Failure) -> None:
        """Raises RunStoppedError if the server drops media. During a probe, it holds up the workers."""
        with self._lock:
            is_held = isinstance(outcome, Reply) and self._hold(request, outcome)
        if not is_held:
            self._on_outcome(request, outcome)
        self._decide_if_due()

    def decide(self) -> None:
        """Probe if needed, and release the held replies. Without a verdict they stay held, and the run stops."""
        with self._deciding:
            while (held := self._held[:1]) and (self._dropped or not self._stop):
                try:
                    self._release(held[0], self._dropped or self._find_fault(*held[0]))
                except RunStoppedError as error:
                    cause = str(error).removeprefix(f"{self._spec.name}: ").rstrip(".")
                    self._stop = (
                        f"the run could not find out whether the server passes on pictures and sound: {cause}."
                        " The replies so far are stored, and are scored once a run has found out."
                    )
                self._has_waited = True
        if reason := self._dropped or self._stop:
            raise RunStoppedError(f"{self._spec.name}: {reason}")

    def close(self) -> None:
        """A run that has stopped makes no further call, so the replies that need one stay held."""
        for held in list(self._held):
            if self._dropped or not self._needs_call(*held):
                self._release(held, self._dropped)

    def _decide_if_due(self) -> None:
        most = _MOST_HELD_ALIKE if self._counts_are_fixed else _MOST_HELD
        if self._has_waited or self._counts_vary or len(self._held) >= most:
            self.decide()

    def _count(self, request: Request, reply: Reply) -> None:
        if reply.input_tokens:
            self._counted += 1
            self._counts.add(reply.input_tokens)
            self._lengths.add(prompt_bytes(request))

    def _hold(self, request: Request, reply: Reply) -> bool:
        """False if the reply need not wait."""
        self._count(request, reply)
        if must_wait := self._must_wait(request, reply):
            self._held.append((request, held := replace(reply, held_by=self._id)))
            self._on_attempt(request, held)
        return must_wait

    def _release(self, held: tuple[Request, Reply], fault: str | None) -> None:
        with self._lock:
            # A probe may outlast the run that was interrupted.
            if held not in self._held:
                return
            self._held.remove(held)
        request, reply = held
        marks: dict[str, object] = {Mark.PROBED: sorted(self._cleared)} if self._cleared else {}
        self._on_outcome(request, Failure("error", fault) if fault else promoted(reply, **marks))

    @property
    def _counts_vary(self) -> bool:
        return len(self._counts) > 1

    @property
    def _counts_are_fixed(self) -> bool:
        with self._lock:
            spread = max(self._lengths, default=0) - min(self._lengths, default=0)
        return not self._counts_vary and (self._is_placeholder or spread >= _BYTES_THAT_CHANGE_A_COUNT)

    def _must_wait(self, request: Request, reply: Reply) -> bool:
        if self._dropped:
            return bool(self._media(reply))
        is_unproven = bool(self._unproven(request, reply))
        return is_unproven and (not self._has_waited or self._is_telling(request, reply))

    def _media(self, reply: Reply) -> list[Modality]:
        return [name for name in _NAMES if name in reply.sent.get("modalities", ())]

    def _unproven(self, request: Request, reply: Reply) -> list[Modality]:
        """The modalities that the reply's count does not show to have arrived."""
        sent = self._media(reply) if reply.input_tokens else []
        if not _has_too_few(request, reply):
            # The pictures' tokens would hide that the sound has none. The providers' own APIs drop no sound.
            hidden = sent[1:] if self._spec.platform == "openkey" else []
            sent = [name for name in hidden if name not in request.probed]
        return [
            name
            for name in sent
            if name not in self._cleared and not (name == "audio" and reply.audio_tokens)
        ]

    def _is_telling(self, request: Request, reply: Reply) -> bool:
        """Whether the count is worth a probe. A single one is, if it looks like text alone or text with pictures."""
        has_pictures = (reply.input_tokens or 0) > prompt_bytes(request) + 2 * _TEMPLATE_TOKENS
        # A batch is sent on the strength of one reply.
        is_low = _has_too_few if self._counted >= _MOST_HELD or self._spec.batch else _may_be_text_alone
        return (self._counts_vary or has_pictures or is_low(request, reply)) and not self._counts_are_fixed

    def _needs_call(self, request: Request, reply: Reply) -> bool:
        is_open = bool(self._unproven(request, reply)) or not self._is_same_server.get(reply.held_by)
        return is_open and self._is_telling(request, reply)

    def _find_fault(self, request: Request, reply: Reply) -> str | None:
        """Raises RunStoppedError where the server gives no verdict."""
        if not self._needs_call(request, reply):
            return None
        ask, sent = self._ask_for(request), self._spec.modalities or ()
        if not self._counts_vary and self._counts_alike(ask, _SHORT_QUESTION, reply):
            self._is_placeholder = True
            return None
        for modality in self._unproven(request, reply):
            others = tuple(other for other in sent if other != modality)
            found = probe(self._cls, self._spec, modality, others, ask)
            if found.verdict == DROPPED:
                self._dropped = (
                    f"the server drops the clips' {_NAMES[modality]} ({found.evidence}), so its replies to"
                    f" them are not scored. Mend the server's settings, which `emobench doctor --model` checks,"
                    f" or use --modalities {','.join(others)}."
                )
                return self._dropped
            if not found.is_final:
                raise RunStoppedError(found.evidence)
            self._cleared.add(modality)
        # A server that has been mended since passes the probe too, but counts the same request otherwise.
        if reply.held_by not in self._is_same_server:
            self._is_same_server[reply.held_by] = self._counts_alike(ask, request, reply)
        if self._is_same_server[reply.held_by]:
            return None
        self.outdated.append(request)
        return "the server has changed since it gave a reply whose clip may not have arrived."

    def _counts_alike(self, ask: Ask, request: Request, reply: Reply) -> bool:
        outcomes = list[Reply | Failure]()
        ask(self._spec, [request], lambda _, outcome: outcomes.append(outcome))
        if isinstance(found := outcomes[0], Failure) and found.status == "error":
            raise RunStoppedError(found.message)
        return isinstance(found, Reply) and found.input_tokens == reply.input_tokens


def _may_be_text_alone(request: Request, reply: Reply) -> bool:
    return (reply.input_tokens or 0) < prompt_bytes(request) / _FEWEST_BYTES_PER_TOKEN + _TEMPLATE_TOKENS


def _has_too_few(request: Request, reply: Reply) -> bool:
    least = prompt_bytes(request) / _MOST_BYTES_PER_TOKEN + least_media_tokens(reply.sent)
    return (reply.input_tokens or 0) < least or _may_be_text_alone(request, reply)
