"""The forms in which a clip reaches a model."""

from __future__ import annotations

import io
import wave
from base64 import b64encode
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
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
    """The pictures, in order."""
    times: tuple[float, ...]
    """When each is shown, in seconds."""
    duration: float
    """The clip's length, in seconds."""
    jpegs: tuple[bytes, ...] = ()
    """In place of `images`, for a platform that asks for them."""


@dataclass(frozen=True)
class Sound:
    """A clip's sound."""

    samples: NDArray[np.int16]
    """Mono, 16 bits."""
    rate: int
    """Samples a second."""
    cut: bool = False
    """Whether the clip's sound goes on after these samples."""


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


@dataclass(frozen=True)
class Payload:
    mime_type: str
    source: bytes | Path

    @property
    def size(self) -> int:
        return len(self.source) if isinstance(self.source, bytes) else self.source.stat().st_size

    @property
    def data(self) -> bytes:
        return self.source if isinstance(self.source, bytes) else self.source.read_bytes()

    def open(self) -> io.IOBase:
        """For sending a large clip without holding it in memory."""
        return io.BytesIO(self.source) if isinstance(self.source, bytes) else self.source.open("rb")

    @property
    def base64(self) -> str:
        return b64encode(self.data).decode("ascii")

    @property
    def url(self) -> str:
        return f"data:{self.mime_type};base64,{self.base64}"


def payloads(part: Part) -> list[Payload]:
    """One for each frame, or one for a sound or a clip."""
    if isinstance(part, Frames):
        return [Payload("image/jpeg", data) for data in part.jpegs or map(jpeg, part.images)]
    if isinstance(part, Sound):
        return [Payload("audio/wav", wav(part))]
    return [Payload(part.mime_type, part.data)]


def with_jpegs(frames: Frames) -> Frames:
    return replace(frames, images=(), jpegs=frames.jpegs or tuple(map(jpeg, frames.images)))


def frame_size(frames: Frames) -> tuple[int, int] | None:
    from PIL import Image

    pictures = frames.images or [Image.open(io.BytesIO(data)) for data in frames.jpegs[:1]]
    return pictures[0].size if pictures else None


def jpeg(image: Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=90)
    return buffer.getvalue()


def wav(sound: Sound) -> bytes:
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(sound.rate)
        file.writeframes(sound.samples.tobytes())
    return buffer.getvalue()
