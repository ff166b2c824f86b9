"""A clip as frames, as sound, or as a video to send whole. Each function raises MediaError."""

import os
import tempfile
import weakref
from collections.abc import Iterator
from itertools import chain, groupby
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import NDArray

from emobench_assets.media.containers import (
    VIDEO_FORMATS,
    Format,
    broken,
    format_name,
    open_clip,
    picture_stream,
    require_whole,
)
from emobench_assets.media.frames import sample_plainly, sample_quickly
from emobench_assets.media.parts import Frames, MediaError, Sound, Video, with_jpegs

MAX_SOUND_SECONDS = 120
MAX_VIDEO_BYTES_IN_MEMORY = 20 << 20


def read_frames(path: Path, count: int, size: int) -> Frames:
    """`count` frames evenly spaced in time, or all that there are; the longer side is at most `size`."""
    require_whole(path)
    return sample_quickly(path, count, size) or sample_plainly(path, count, size)


def read_jpegs(path: Path, count: int, size: int) -> Frames:
    return with_jpegs(read_frames(path, count, size))


def may_have_sound(path: Path) -> bool:
    """False only for a clip that can be opened, and has no sound track."""
    try:
        with open_clip(path) as container:
            return bool(container.streams.audio)
    except MediaError:
        return True


def read_sound(path: Path, rate: int = 16000) -> Sound | None:
    """The first MAX_SOUND_SECONDS of the first sound track, or None if there is no sound."""
    require_whole(path)
    limit = MAX_SOUND_SECONDS * rate
    pieces, length = [], 0
    with open_clip(path) as container:
        if not container.streams.audio:
            return None
        if container.streams.audio[0].codec_context is None:
            raise broken(path, "its sound is in a format that FFmpeg cannot decode")
        for piece in _mono_pieces(container, rate):
            pieces.append(piece)
            length += len(piece)
            if length > limit:
                break
    return Sound(np.concatenate(pieces)[:limit], rate, cut=length > limit) if length else None


def checked_duration(path: Path) -> float:
    """The clip's seconds, once frames from all along it have decoded."""
    return read_frames(path, count=4, size=16).duration


def read_video(path: Path, duration: float | None = None, *, sound: bool) -> Video:
    """The clip itself, checked unless its `checked_duration` is given. Without `sound`, only its picture track.

    A copy that is too large for memory is a temporary file, which lasts as long as the Video does.
    """
    duration = checked_duration(path) if duration is None else duration
    with open_clip(path) as container:
        kind = VIDEO_FORMATS.get(format_name(container))
        if kind is None:
            raise broken(path, "models take no video in this format; convert it to MP4")
        has_sound = bool(container.streams.audio)
        if sound or not has_sound:
            return Video(path, kind.mime_type, duration, has_sound)
        copy = _copy_picture(container, path, kind)
    if copy.stat().st_size <= MAX_VIDEO_BYTES_IN_MEMORY:
        data = copy.read_bytes()
        copy.unlink()
        return Video(data, kind.mime_type, duration, has_sound=False)
    video = Video(copy, kind.mime_type, duration, has_sound=False)
    weakref.finalize(video, copy.unlink, missing_ok=True)
    return video


def _mono_pieces(container: InputContainer, rate: int) -> Iterator[NDArray[np.int16]]:
    # A resampler takes one kind of input, and clips joined from two sources change it midway.
    frames = container.decode(audio=0)
    for _, alike in groupby(frames, lambda frame: (frame.rate, frame.layout.name, frame.format.name)):
        resampler = av.AudioResampler("s16", "mono", rate)
        for frame in chain(alike, [None]):
            for piece in resampler.resample(frame):
                yield piece.to_ndarray()[0].astype(np.int16)


def _copy_picture(container: InputContainer, path: Path, kind: Format) -> Path:
    """A temporary file with the picture track's packets as they are."""
    descriptor, name = tempfile.mkstemp(prefix="emobench-", suffix=kind.suffix)
    os.close(descriptor)
    source = picture_stream(container, path)
    try:
        with av.open(name, "w", format=kind.muxer, options={"fflags": "+bitexact"}) as output:
            target = output.add_stream_from_template(source, opaque=True)
            for packet in container.demux(source):
                if packet.size:
                    packet.stream = target
                    output.mux(packet)
    except BaseException as error:
        Path(name).unlink()
        if isinstance(error, ValueError):
            raise broken(path, "its sound cannot be taken out; convert it to MP4 with H.264") from error
        raise
    return Path(name)
