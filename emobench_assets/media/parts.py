"""The forms in which a clip reaches a model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    import numpy as np
    from numpy.typing import NDArray
    from PIL.Image import Image

_SOUND_FILES = (".wav", ".mp3", ".flac", ".ogg", ".oga", ".opus", ".m4a", ".aac", ".aif", ".aiff", ".wma")


class MediaError(Exception):
    """A clip is missing or cannot be decoded."""


@dataclass(frozen=True)
class Frames:
    """Upright RGB pictures, with the second at which each is shown."""

    images: tuple[Image, ...]
    times: tuple[float, ...]
    duration: float
    jpegs: tuple[bytes, ...] = ()
    """In place of `images`, for a platform that asks for them."""


@dataclass(frozen=True)
class Sound:
    """Mono 16-bit samples; `cut` if the clip's sound goes on after them."""

    samples: NDArray[np.int16]
    rate: int
    cut: bool = False


@dataclass(frozen=True)
class Video:
    """An encoded clip, for a model that takes video natively."""

    data: bytes | Path
    mime_type: str
    duration: float
    has_sound: bool


Part = Frames | Sound | Video


def is_sound_file(clip: Path | str) -> bool:
    """By its name, since a video whose picture is missing is a broken clip."""
    return str(clip).lower().endswith(_SOUND_FILES)
