"""Turns a request's clip into the media that its platform takes, and says what those are."""

import os
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from emobench_assets.llm.base import Request, VideoForm
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.media.parts import Frames, MediaError, Part, Sound, frame_size, is_sound_file, with_jpegs
from emobench_assets.store.journal_entries import Mark

T = TypeVar("T")

# Workers mostly wait on the network and so may be many; each open decoder holds whole frames.
_DECODERS = threading.Semaphore(min(os.cpu_count() or 1, 4))


def clip_fault(request: Request, spec: ModelSpec) -> MediaError | None:
    """What keeps the request's clip from being sent, if that shows without decoding it."""
    if request.clip is None or {"video", "audio"}.isdisjoint(spec.modalities or ()):
        return None

    from emobench_assets.media.containers import require_whole

    try:
        require_whole(request.clip)
    except MediaError as error:
        return error
    return None


def attach(
    request: Request, spec: ModelSpec, form: VideoForm, as_jpegs: bool = False
) -> tuple[Request, dict[str, Any]]:
    """The request with media on its last message, and a record of them. Raises MediaError."""
    video, audio = (modality in (spec.modalities or ()) for modality in ("video", "audio"))
    if request.clip is None or not (video or audio):
        return request, {"modalities": ["text"]}

    from emobench_assets.media.clips import checked_duration, read_frames, read_jpegs, read_sound, read_video

    if is_sound_file(request.clip):
        if not audio:
            raise MediaError(f"{request.clip} is a sound file, and the model is sent no audio")
        video = False
    clip, decoded = request.clip, request.decoded

    def read(reader: Callable[..., T], *settings: int) -> T:
        return decoded.get(reader, clip, *settings) if decoded else reader(clip, *settings)

    parts: list[Part] = []
    has_track = form in ("clip", "clip with sound")
    with _DECODERS:
        if video and form == "frames":
            reader = read_jpegs if as_jpegs and decoded and decoded.as_jpegs else read_frames
            frames = read(reader, spec.frames, spec.frame_size)
            parts.append(with_jpegs(frames) if as_jpegs else frames)
        elif video:
            parts.append(read_video(clip, read(checked_duration), sound=audio and has_track))
        if audio and not (video and has_track) and (sound := read(read_sound)):
            parts.append(sound)

    described = describe(parts)
    heard = described.get("sound")
    modalities = [name for name, sent in (("text", True), ("video", video), ("audio", heard)) if sent]
    record = {"modalities": modalities, **described}
    if audio and not heard:
        record[Mark.NO_SOUND_TRACK] = True
    *earlier, last = request.messages
    return replace(request, messages=(*earlier, replace(last, media=tuple(parts)))), record


def describe(parts: list[Part]) -> dict[str, Any]:
    """What the parts of one request hold, as JSON values. `sound` says whether any was among them."""
    sent: dict[str, Any] = {}
    for part in parts:
        sent.setdefault("sound", False)
        if isinstance(part, Frames):
            sent["frames"] = len(part.images or part.jpegs)
            sent["frame_size"] = list(size) if (size := frame_size(part)) else None
            sent["clip_seconds"] = round(part.duration, 2)
        elif isinstance(part, Sound):
            sent["sound"] = True
            sent["sound_seconds"] = round(len(part.samples) / part.rate, 2)
            sent["sound_cut"] = part.cut
        else:
            sent["video"] = part.mime_type
            sent["clip_seconds"] = round(part.duration, 2)
            sent["sound"] |= part.has_sound
    return sent
