"""Choosing frames evenly in time, decoding as little else as possible, and showing them as a player would."""

import struct
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import av
from av.container import InputContainer
from av.sidedata.sidedata import Type
from av.video.frame import VideoFrame
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream
from PIL.Image import Image, Transpose

from emobench_assets.media.containers import MAX_PIXELS, broken, open_clip, picture_stream
from emobench_assets.media.parts import Frames

# An AVI's or MPEG's packets lack their time of showing, or carry a guess at it.
_TIMED_PACKETS = ("mov", "matroska", "flv")


@dataclass(frozen=True)
class _Choice:
    """Positions among a clip's frames in the order of showing, and the second that each stands for."""

    positions: tuple[int, ...]
    times: tuple[float, ...]
    duration: float


@dataclass(frozen=True)
class _Packet:
    number: int
    pts: int
    length: int
    is_key: bool
    is_hidden: bool


def sample_quickly(path: Path, count: int, size: int) -> Frames | None:
    """Choose by the packets' times, and decode only what the chosen frames depend on.

    None where the packets do not foretell what is decoded; `sample_plainly` then decides.
    """
    with open_clip(path) as container:
        stream = picture_stream(container, path)
        if not container.format.name.startswith(_TIMED_PACKETS) or stream.time_base is None:
            return None
        packets = _list_packets(container, stream)
        unit = float(stream.time_base)
        frame_length = _frame_length(stream)
    keys = [packet for packet in packets if packet.is_key]
    if not keys:
        return None
    # What comes before the first key frame cannot be decoded, and an edit list hides more.
    shown = sorted((p for p in packets if p.pts >= keys[0].pts and not p.is_hidden), key=lambda p: p.pts)
    if not shown or len({packet.pts for packet in shown}) < len(shown):
        return None
    choice = _choose([packet.pts * unit for packet in shown], shown[-1].length * unit or frame_length, count)
    wanted = [shown[position] for position in choice.positions]
    with open_clip(path) as container, suppress(av.FFmpegError):
        stream = _decodable(container, path)
        picture = PictureMaker(stream, size)
        wanted_pts = {packet.pts for packet in wanted}
        images = {
            frame.pts: picture(frame)
            for frame in _decode_runs(container, stream, _runs(wanted, keys), wanted_pts.__contains__)
            if frame.pts in wanted_pts and not frame.is_corrupt
        }
        if len(images) == len(wanted_pts):
            return Frames(tuple(images[packet.pts] for packet in wanted), choice.times, choice.duration)
    return None


def sample_plainly(path: Path, count: int, size: int) -> Frames:
    """Decode everything twice: for the times, then for the pictures, so that memory stays bounded."""
    with open_clip(path) as container:
        stream = _decodable(container, path)
        step = _frame_length(stream)
        times: list[float] = []
        last_length = step
        for frame in _decode_all(container, stream):
            untimed = times[-1] + step if times else 0.0
            times.append(untimed if frame.pts is None else frame.time)
            last_length = float(frame.duration * (stream.time_base or 0)) or step
    if not times:
        raise broken(path, "no frame can be decoded")
    # Frames come out in the order of showing even where their time stamps are in the order of decoding.
    choice = _choose(sorted(times), last_length, count)
    images: dict[int, Image] = {}
    with open_clip(path) as container:
        stream = _decodable(container, path)
        picture = PictureMaker(stream, size)
        for position, frame in enumerate(_decode_all(container, stream)):
            if position in choice.positions:
                if frame.is_corrupt:
                    raise broken(path, f"frame {position + 1} is damaged")
                images[position] = picture(frame)
            if position == choice.positions[-1]:
                return Frames(tuple(images[n] for n in choice.positions), choice.times, choice.duration)
    raise broken(path, "the file changed while it was read")


def _choose(times: Sequence[float], last_length: float, count: int) -> _Choice:
    """The frame on screen in the middle of each of `count` equal spans; all frames if there are no more."""
    starts = [time - times[0] for time in times]
    duration = starts[-1] + last_length
    if len(starts) <= count:
        return _Choice(tuple(range(len(starts))), tuple(starts), duration)
    moments = tuple((n + 0.5) * duration / count for n in range(count))
    # A moment often falls exactly on a frame's start, where rounding must not decide.
    return _Choice(tuple(bisect_right(starts, moment + 1e-6) - 1 for moment in moments), moments, duration)


def _frame_length(stream: VideoStream) -> float:
    return float(1 / (stream.guessed_rate or stream.average_rate or 25))


def _decodable(container: InputContainer, path: Path) -> VideoStream:
    stream = picture_stream(container, path)
    stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
    # Requests already decode side by side, and each further thread holds frames of its own.
    stream.codec_context.thread_count = 1
    return stream


def _list_packets(container: InputContainer, stream: VideoStream) -> list[_Packet]:
    """Empty if any packet has no time."""
    packets = []
    for number, packet in enumerate(packet for packet in container.demux(stream) if packet.size):
        if packet.pts is None:
            return []
        packets.append(
            _Packet(number, packet.pts, packet.duration or 0, packet.is_keyframe, packet.is_discard)
        )
    return packets


def _runs(wanted: Sequence[_Packet], keys: Sequence[_Packet]) -> list[range]:
    """The stretches of packets that lead from a key frame to wanted frames, in order and apart."""
    runs: list[range] = []
    starts = [keys[bisect_right(keys, packet.pts, key=lambda key: key.pts) - 1].number for packet in wanted]
    for start, packet in sorted(zip(starts, wanted, strict=True), key=lambda pair: pair[0]):
        if runs and start <= runs[-1].stop:
            runs[-1] = range(runs[-1].start, max(runs[-1].stop, packet.number + 1))
        else:
            runs.append(range(start, packet.number + 1))
    return runs


def _decode_runs(
    container: InputContainer, stream: VideoStream, runs: Sequence[range], is_wanted: Callable[[object], bool]
) -> Iterator[VideoFrame]:
    decoder = stream.codec_context
    packets = enumerate(packet for packet in container.demux(stream) if packet.size)
    for run in runs:
        for number, packet in packets:
            if number in run:
                # The decoder then passes over an unwanted frame if no other frame is built from it.
                decoder.skip_frame = "DEFAULT" if is_wanted(packet.pts) else "NONREF"
                yield from decoder.decode(packet)
            if number >= run.stop - 1:
                break
        yield from decoder.decode(None)
        decoder.flush_buffers()


def _decode_all(container: InputContainer, stream: VideoStream) -> Iterator[VideoFrame]:
    started = False
    for packet in container.demux(stream):
        started = started or packet.is_keyframe
        if started and packet.size:
            yield from stream.decode(packet)
    yield from stream.decode(None)


# By the display matrix's upper left corner (a, b, c, d), each rounded to -1, 0 or 1.
_TURNS = {
    (0, -1, 1, 0): Transpose.ROTATE_90,
    (-1, 0, 0, -1): Transpose.ROTATE_180,
    (0, 1, -1, 0): Transpose.ROTATE_270,
    (-1, 0, 0, 1): Transpose.FLIP_LEFT_RIGHT,
    (1, 0, 0, -1): Transpose.FLIP_TOP_BOTTOM,
    (0, 1, 1, 0): Transpose.TRANSPOSE,
    (0, -1, -1, 0): Transpose.TRANSVERSE,
}


class PictureMaker:
    """Makes one stream's frames into RGB pictures of one size, with the longer side at most `size`."""

    def __init__(self, stream: VideoStream, size: int) -> None:
        self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
        self._size = size
        self._reformatter = VideoReformatter()
        self._layout: tuple[int, int, Transpose | None] | None = None

    def __call__(self, frame: VideoFrame) -> Image:
        self._layout = self._layout or (*self._fit(frame), _turn(frame))
        width, height, turn = self._layout
        rgb = self._reformatter.reformat(frame, width, height, "rgb24", interpolation="BICUBIC", threads=1)
        image: Image = rgb.to_image()  # type: ignore[no-untyped-call]
        return image if turn is None else image.transpose(turn)

    def _fit(self, frame: VideoFrame) -> tuple[int, int]:
        # Pixels that are not square are made so by shrinking one side, never by stretching the other.
        width = frame.width * min(1, self._pixel_aspect)
        height = frame.height / max(1, self._pixel_aspect)
        scale = min(1, self._size / max(width, height))
        return max(1, round(width * scale)), max(1, round(height * scale))


def _turn(frame: VideoFrame) -> Transpose | None:
    matrix = frame.side_data.get(Type.DISPLAYMATRIX)
    if matrix is None:
        return None
    a, b, _, c, d = struct.unpack_from("=5i", bytes(matrix))
    unit = max(abs(a), abs(b), abs(c), abs(d)) or 1
    return _TURNS.get((round(a / unit), round(b / unit), round(c / unit), round(d / unit)))
