import io
import wave

import numpy as np
import pytest
from PIL import Image

from emobench_assets.llm.attachments import describe
from emobench_assets.media.clips import read_frames, read_sound
from emobench_assets.media.parts import Frames, Sound, Video, jpeg, wav
from emobench_assets.media.synthetic import write_clip


def test_a_generated_clip_moves_keeps_its_color_and_is_the_same_each_time(tmp_path):
    for name in ("a.mp4", "new/b.mp4"):
        write_clip(tmp_path / name, color=(200, 30, 90))
    assert (tmp_path / "a.mp4").read_bytes() == (tmp_path / "new/b.mp4").read_bytes()
    images = read_frames(tmp_path / "a.mp4", 16, 512).images
    assert len({image.tobytes() for image in images}) == 8
    picture = Image.open(io.BytesIO(jpeg(images[0])))
    assert (picture.format, picture.size) == ("JPEG", (128, 96))
    assert picture.getpixel((64, 4)) == pytest.approx((200, 30, 90), abs=6)


def test_wav_holds_the_samples(tmp_path):
    write_clip(tmp_path / "a.mp4")
    sound = read_sound(tmp_path / "a.mp4")
    with wave.open(io.BytesIO(wav(sound))) as file:
        assert file.getparams()[:3] == (1, 2, 16000)
        assert np.array_equal(np.frombuffer(file.readframes(10**6), np.int16), sound.samples)


def test_describe_says_what_was_sent():
    frames = Frames((Image.new("RGB", (4, 2)),) * 3, (0, 1, 2), 3.0)
    seen = {"frames": 3, "frame_size": [4, 2], "clip_seconds": 3.0}
    assert describe([]) == {}
    assert describe([frames]) == {**seen, "sound": False}
    assert describe([Sound(np.zeros(20, np.int16), 10, cut=True), frames]) == {
        **seen,
        "sound": True,
        "sound_seconds": 2.0,
        "sound_cut": True,
    }
    assert describe([Video(b"", "video/mp4", 1.0, has_sound=True)]) == {
        "video": "video/mp4",
        "clip_seconds": 1.0,
        "sound": True,
    }
