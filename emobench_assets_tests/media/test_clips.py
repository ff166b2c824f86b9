import shutil
import subprocess
import sys
from fractions import Fraction

import av
import numpy as np
import pytest

from emobench_assets.media import clips as reader
from emobench_assets.media.clips import read_frames, read_sound, read_video
from emobench_assets.media.frames import sample_plainly, sample_quickly
from emobench_assets.media.parts import MediaError
from emobench_assets_tests.support import clips

READERS = (lambda path: read_frames(path, 4, 64), read_sound, lambda path: read_video(path, sound=True))


def numbers(frames):
    return [clips.number_of(image) for image in frames.images]


def red_corner(image):
    """Which corner is red, as (right, lower)."""
    red = np.asarray(image)[np.ix_([4, -4], [4, -4])][..., 0]
    lower, right = np.unravel_index(red.argmax(), red.shape)
    return int(right), int(lower)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mov", "libx264"),
        ("a.mkv", "libx264"),
        ("a.webm", "libvpx"),
        ("a.avi", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.flv", "libx264"),
        ("a.ts", "libx264"),
        ("a.mpg", "mpeg2video"),
        ("a.wmv", "msmpeg4"),
    ],
)
def test_each_format_gives_even_frames_sound_and_a_copy_without_sound(tmp_path, name, codec):
    path = clips.numbered(tmp_path / name, 50, fps=25, codec=codec, tone=440)
    frames = read_frames(path, 5, 512)
    # An AVI makes room for its sound's delay by holding the first frame.
    assert numbers(frames) == pytest.approx([5, 15, 25, 35, 45], abs=1 if name == "a.avi" else 0)
    assert frames.times == pytest.approx([0.2, 0.6, 1.0, 1.4, 1.8], abs=0.04)
    assert clips.pitch(read_sound(path)) == pytest.approx(440, abs=2)
    (tmp_path / "copy").write_bytes(read_video(path, sound=False).data)
    assert read_sound(tmp_path / "copy") is None
    assert numbers(read_frames(tmp_path / "copy", 5, 512)) == numbers(frames)


@pytest.mark.parametrize(
    ("codec", "options"),
    [
        ("libx264", {"x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0"}),
        ("libx264", {"x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0:open-gop=1"}),
        ("libx265", {"x265-params": "keyint=12:log-level=none:pools=none"}),
        ("mpeg4", {"bf": "2", "g": "12"}),
    ],
)
def test_skipping_frames_gives_the_pixels_of_decoding_them_all(tmp_path, codec, options):
    path = clips.numbered(tmp_path / "a.mp4", 100, codec=codec, options=options)
    for count in (1, 2, 3, 7, 16, 100):
        quick, plain = sample_quickly(path, count, 96), sample_plainly(path, count, 96)
        assert numbers(quick) == [int((n + 0.5) * 100 / count) for n in range(count)]
        assert [image.tobytes() for image in quick.images] == [image.tobytes() for image in plain.images]


def test_a_short_clip_gives_the_frames_it_has(tmp_path):
    frames = read_frames(clips.three_frames(tmp_path / "a.mp4"), 16, 512)
    assert (numbers(frames), frames.times) == ([0, 1, 2], pytest.approx([0, 0.1, 0.2]))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts"])
def test_frames_follow_decoded_time(tmp_path, name):
    assert numbers(read_frames(clips.variable_rate(tmp_path / name), 8, 512)) == [
        7,
        22,
        30,
        31,
        32,
        33,
        34,
        35,
    ]


@pytest.mark.parametrize(("name", "first"), [("a.mp4", 15), ("a.mkv", 20), ("a.ts", 20)])
def test_a_clip_cut_between_key_frames_starts_where_a_player_does(tmp_path, name, first):
    frames = read_frames(clips.cut_between_key_frames(tmp_path / name), 64, 512)
    assert numbers(frames) == list(range(first, 40))
    assert frames.duration == pytest.approx((40 - first) / 10)


@pytest.mark.parametrize(
    ("turn", "size", "corner"),
    [
        ((0,), (64, 32), (0, 0)),
        ((90,), (32, 64), (0, 1)),
        ((180,), (64, 32), (1, 1)),
        ((-90,), (32, 64), (1, 0)),
        ((0, True), (64, 32), (1, 0)),
        ((0, False, True), (64, 32), (0, 1)),
        ((90, True), (32, 64), (1, 1)),
        ((-90, True), (32, 64), (0, 0)),
    ],
)
def test_frames_are_upright_also_in_the_copy_without_sound(tmp_path, turn, size, corner):
    path = clips.rotated(tmp_path / "a.mp4", *turn)
    (tmp_path / "copy").write_bytes(read_video(path, sound=False).data)
    for clip in (path, tmp_path / "copy"):
        assert [(image.size, red_corner(image)) for image in read_frames(clip, 2, 512).images] == [
            (size, corner)
        ] * 2


@pytest.mark.parametrize(
    ("pixel", "size", "expected"),
    [("1", 512, (96, 32)), ("1", 48, (48, 16)), ("2", 512, (96, 16)), ("1/2", 512, (48, 32))],
)
def test_frames_keep_their_proportions_and_are_never_enlarged(tmp_path, pixel, size, expected):
    def setup(video):
        video.codec_context.sample_aspect_ratio = Fraction(pixel)

    (image,) = read_frames(clips.numbered(tmp_path / "a.mp4", 2, setup=setup), 1, size).images
    assert (image.size, image.mode) == (expected, "RGB")


def test_a_silent_clip_is_recorded_as_such(tmp_path):
    path = clips.silent(tmp_path / "a.mp4")
    assert read_sound(path) is None
    assert not read_video(path, sound=True).has_sound


def test_a_clip_with_its_sound_is_sent_as_it_is(tmp_path):
    path = clips.with_tone(tmp_path / "a.mp4")
    video = read_video(path, sound=True)
    assert (video.data, video.mime_type, video.duration, video.has_sound) == (path, "video/mp4", 1.0, True)


def test_a_large_copy_is_a_file_that_goes_with_its_video(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_VIDEO_BYTES_IN_MEMORY", 0)
    video = read_video(clips.with_tone(tmp_path / "a.mp4"), sound=False)
    copy = video.data
    assert read_sound(copy) is None
    del video
    assert not copy.exists()


@pytest.mark.parametrize("name", ["a.mp4", "a.wav", "a.flac", "a.mp3"])
def test_sound_alone_is_heard_but_has_no_frames(tmp_path, name):
    path = clips.sound_only(tmp_path / name, tone=1000)
    sound = read_sound(path, rate=8000)
    assert (sound.samples.dtype, sound.rate, sound.cut) == (np.int16, 8000, False)
    assert (clips.pitch(sound), len(sound.samples)) == pytest.approx((1000, 8000), rel=0.03)
    with pytest.raises(MediaError, match="no picture"):
        read_frames(path, 4, 64)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak of memory from /proc")
def test_a_long_clip_takes_bounded_memory_and_sound(tmp_path):
    """Its 3,000 decoded frames would fill a gigabyte."""
    path = clips.five_minutes(tmp_path / "a.mp4", size=(640, 360))
    script = """
import pathlib, sys
from emobench_assets.media.clips import read_frames, read_sound
def peak():
    return int(pathlib.Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) >> 10
path, before = pathlib.Path(sys.argv[1]), peak()
frames, sound = read_frames(path, 4, 512), read_sound(path)
print(frames.times[-1], len(sound.samples), sound.cut, peak() - before)
"""
    last, samples, cut, megabytes = subprocess.check_output(
        [sys.executable, "-c", script, path], text=True
    ).split()
    assert (float(last), int(samples), cut) == (pytest.approx(262.5), 120 * 16000, "True")
    assert int(megabytes) < 100


@pytest.mark.parametrize("read", READERS)
@pytest.mark.parametrize("make", clips.BROKEN)
def test_a_broken_clip_is_an_error_that_names_it(tmp_path, make, read):
    with pytest.raises(MediaError, match=r"a\.mp4"):
        read(make(tmp_path / "a.mp4"))


@pytest.mark.parametrize(
    ("name", "keep"), [("a.mp4", 0.999), ("a.mov", 0.7), ("a.mkv", 0.7), ("a.avi", 0.95), ("a.flv", 0.7)]
)
def test_a_cut_off_clip_is_not_taken_for_its_first_part(tmp_path, name, keep):
    assert len(read_frames(clips.cut_off(tmp_path / name, keep=1), 4, 64).images) == 4
    with pytest.raises(MediaError, match="cut off"):
        read_frames(clips.cut_off(tmp_path / name, keep), 4, 64)


def test_a_download_whose_end_is_still_zeros_is_an_error(tmp_path):
    path = clips.cut_off(tmp_path / "a.mp4", keep=1)
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b"\0"))
    with pytest.raises(MediaError, match="damaged"):
        read_frames(path, 4, 64)


@pytest.mark.parametrize(
    ("name", "playlist"),
    [
        ("a.mp4", "ffconcat version 1.0\nfile other.ts\n"),
        ("a.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nother.ts\n#EXT-X-ENDLIST\n"),
    ],
)
def test_a_clip_cannot_name_other_files(tmp_path, name, playlist):
    clips.numbered(tmp_path / "other.ts")
    (tmp_path / name).write_text(playlist)
    with av.open(str(tmp_path / name)) as unguarded:
        assert next(unguarded.decode(video=0))
    for read in READERS:
        with pytest.raises(MediaError, match="not a clip"):
            read(tmp_path / name)


def test_a_name_is_never_a_protocol(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.move(clips.three_frames(tmp_path / "a.mp4"), "concat:b%d 你.mp4")
    assert numbers(read_frames(next(tmp_path.iterdir()).relative_to(tmp_path), 3, 96)) == [0, 1, 2]
