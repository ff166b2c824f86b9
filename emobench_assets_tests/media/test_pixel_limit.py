import pytest

from emobench_assets.media import containers, frames
from emobench_assets.media.clips import read_frames
from emobench_assets.media.containers import MediaError
from emobench_assets_tests.support import clips


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx264"), ("a.avi", "mpeg4")])
def test_a_picture_past_the_limit_is_not_called_damaged(tmp_path, monkeypatch, name, codec):
    path = clips.numbered(tmp_path / name, 2, codec=codec)
    for module in (containers, frames):
        monkeypatch.setattr(module, "MAX_PIXELS", 1000)
    monkeypatch.setitem(containers._OPTIONS, "max_pixels", "1000")
    with pytest.raises(MediaError, match=r"96 x 32, past the limit of 1,000 pixels\. Shrink"):
        read_frames(path, 1, 64)
