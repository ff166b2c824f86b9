"""A sample's clip, and its frames as they were sent. A file is reached only through the sample that names it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from emobench_assets.datasets.annotations import StoredSample, samples_of, source_of
from emobench_assets.media.clips import read_frames
from emobench_assets.media.containers import VIDEO_FORMATS, format_name, open_clip, require_whole
from emobench_assets.media.parts import MediaError, is_sound_file, payloads
from emobench_assets.store.home import Home
from emobench_assets.views.viewer.address import Side
from emobench_assets.views.viewer.replies import Prediction
from emobench_assets.workspace import Workspace

_SOUND_TYPES = {"mp3": "audio/mpeg", "mov": "audio/mp4"}


@dataclass(frozen=True)
class Clip:
    path: Path
    mime_type: str
    is_sound: bool
    has_sound: bool
    sample: StoredSample


@dataclass(frozen=True)
class Strip:
    """The frames that some of the sides were sent: each one's second, and its picture as an address."""

    letters: Sequence[str]
    frames: Sequence[tuple[float, str]]


def find_clip(workspace: Workspace, dataset: str, edition: str, sample_id: str) -> Clip:
    """Raises MediaError. A dataset's file may name any path, so only what opens as a clip is one."""
    home, source = workspace.home, source_of(workspace.catalog, edition, dataset)
    sample = _samples(home, edition, dataset, source.content).get(sample_id) if source else None
    if sample is None or not sample.clip:
        raise MediaError("The home's data has no clip for this sample.")
    path = home.root / sample.path
    require_whole(path)
    with open_clip(path) as container:
        kind, has_sound = format_name(container), bool(container.streams.audio)
    is_sound = is_sound_file(path) or kind not in VIDEO_FORMATS
    mime_type = _SOUND_TYPES.get(kind, f"audio/{kind}") if is_sound else VIDEO_FORMATS[kind].mime_type
    return Clip(path, mime_type, is_sound, has_sound, sample)


@lru_cache(maxsize=4)
def _samples(home: Home, edition: str, dataset: str, content: str) -> dict[str, StoredSample]:
    return {sample.sample_id: sample for sample in samples_of(Workspace(home).catalog, edition, dataset)}


def frames_sent(clip: Clip, sides: Sequence[Side], replies: Sequence[Prediction | None]) -> list[Strip]:
    """They are not stored, but made again by the code that sent them. Raises MediaError."""
    letters: dict[tuple[int, int], list[str]] = {}
    for side, reply in zip(sides, replies, strict=True):
        if reply and json.loads(reply.sent or "{}").get("frames"):
            setup = side.evaluation.setup
            letters.setdefault((setup["frames"], setup["frame_size"]), []).append(side.letter)
    strips = []
    for sampling, of_sides in letters.items():
        frames = read_frames(clip.path, *sampling)
        strips.append(
            Strip(of_sides, list(zip(frames.times, (p.url for p in payloads(frames)), strict=True)))
        )
    return strips


def media_in_words(sent: str | None) -> str:
    """What a reply's `sent` says that the request held."""
    media = json.loads(sent or "{}")
    if "modalities" not in media:
        return ""
    parts = ["text"]
    if media.get("frames"):
        parts.append("{} frames of {} × {}".format(media["frames"], *media["frame_size"]))
    elif media.get("video"):
        parts.append("the whole clip")
    if media.get("sound"):
        parts.append(
            f"the first {media['sound_seconds']:g} s of sound" if media.get("sound_cut") else "sound"
        )
    return ", ".join(parts) if len(parts) > 1 else "text only"
