"""Opening a clip safely, and checking that all of it is there."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from emobench_assets.media.parts import MediaError


@dataclass(frozen=True)
class Format:
    muxer: str
    suffix: str
    mime_type: str


# By demuxer. Each holds its own data, unlike a playlist or a concat list, which names other files.
VIDEO_FORMATS = {
    "mov": Format("mp4", ".mp4", "video/mp4"),
    "matroska": Format("matroska", ".mkv", "video/webm"),
    "avi": Format("avi", ".avi", "video/avi"),
    "flv": Format("flv", ".flv", "video/x-flv"),
    "asf": Format("asf", ".wmv", "video/wmv"),
    "mpeg": Format("mpeg", ".mpg", "video/mpeg"),
    "mpegts": Format("mpegts", ".ts", "video/mpeg"),
}
SOUND_FORMATS = ("wav", "mp3", "flac", "ogg", "aac")
MAX_PIXELS = 8192 * 4352
# A header's duration may include an encoder's padding or the last frame's time on screen.
_SLACK_SECONDS = 0.5

_OPTIONS = {
    "protocol_whitelist": "file",
    "format_whitelist": ",".join((*VIDEO_FORMATS, *SOUND_FORMATS)),
    "max_pixels": str(MAX_PIXELS),
}


@contextmanager
def open_clip(path: Path) -> Iterator[InputContainer]:
    """The clip at `path`. What FFmpeg refuses inside the block becomes MediaError."""
    try:
        if not path.is_file():
            raise MediaError(f"{path}: no such clip. Put it there, or add the data again with its clips.")
        if not path.stat().st_size:
            raise broken(path, "the file is empty")
        with av.open(f"file:{path.absolute()}", options=_OPTIONS, metadata_errors="replace") as container:
            yield container
    except (av.FFmpegError, OSError, ValueError) as error:  # PyAV's own checks raise a plain ValueError.
        if size := _size_past_the_limit(path):
            raise MediaError(
                f"{path}: its picture is {size}, past the limit of {MAX_PIXELS:,} pixels."
                " Shrink the clip, then run again."
            ) from error
        cause = getattr(error, "strerror", None) or error
        raise broken(path, f"damaged, cut off or not a clip ({cause})") from error


def _size_past_the_limit(path: Path) -> str | None:
    """FFmpeg refuses such a picture as it does damage. Here it reads the headers and decodes no frame."""
    options = {name: value for name, value in _OPTIONS.items() if name != "max_pixels"} | {
        "skip_frame": "all"
    }
    with (
        suppress(av.FFmpegError, OSError, ValueError),
        av.open(f"file:{path.absolute()}", options=options, metadata_errors="replace") as container,
    ):
        for codec in (stream.codec_context for stream in container.streams.video):
            if codec and codec.width * codec.height > MAX_PIXELS:
                return f"{codec.width} x {codec.height}"
    return None


def broken(path: Path, cause: str) -> MediaError:
    return MediaError(f"{path}: {cause}. Replace the clip, then run again.")


def format_name(container: InputContainer) -> str:
    return container.format.name.partition(",")[0]


def picture_stream(container: InputContainer, path: Path) -> VideoStream:
    """The moving picture, which an album cover is not."""
    for stream in container.streams.video:
        if not stream.disposition & Disposition.attached_pic:
            if stream.codec_context is None:
                raise broken(path, "its picture is in a format that FFmpeg cannot decode")
            return stream
    raise MediaError(f"{path}: the clip has no picture. Replace it, or run with --modalities text,audio.")


def require_whole(path: Path) -> None:
    """Refuse a clip that ends before its header says. FFmpeg would play its first part without complaint."""
    with open_clip(path) as container:
        if _CUT_OFF.get(format_name(container), _ends_in_a_packet)(container):
            raise broken(path, "the file is cut off")


def _file(container: InputContainer) -> Path:
    return Path(container.name.removeprefix("file:"))


def _index_overshoots(container: InputContainer) -> bool:
    size = _file(container).stat().st_size
    return any(
        entry.pos + entry.size > size for stream in container.streams for entry in stream.index_entries
    )


def _ends_early(container: InputContainer) -> bool:
    declared = (container.duration or 0) / av.time_base
    end = 0.0
    for packet in container.demux():
        if packet.pts is not None:
            end = max(end, float((packet.pts + (packet.duration or 0)) * packet.time_base))
    return end < declared - _SLACK_SECONDS


def _riff_overshoots(container: InputContainer) -> bool:
    with _file(container).open("rb") as file:
        declared = int.from_bytes(file.read(8)[4:], "little")
    # A writer that could not seek back leaves all ones as the size.
    return _file(container).stat().st_size < declared < 0x7FFFFFFF


def _ends_in_a_packet(container: InputContainer) -> bool:
    packets = [packet.is_corrupt for packet in container.demux() if packet.size]
    return bool(packets) and packets[-1]


_CUT_OFF = {
    "mov": _index_overshoots,
    "matroska": _ends_early,
    "flv": _ends_early,
    "flac": _ends_early,
    "avi": _riff_overshoots,
    "wav": _riff_overshoots,
}
