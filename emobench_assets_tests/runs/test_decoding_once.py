"""A clip is decoded once for all the models of a run, and each is sent what it would be sent alone."""

import gc
import shutil
from collections import Counter
from types import SimpleNamespace

import pytest

from emobench_assets import evaluate
from emobench_assets.media import clips
from emobench_assets.media.decoded import Decoded
from emobench_assets.media.synthetic import write_clip
from emobench_assets_tests.support.dagster_ui import launch
from emobench_assets_tests.support.lab import PRICE, entry


@pytest.fixture
def decodings(user, monkeypatch):
    user.write_clips(3)
    user.add_dataset(size=3)
    counts = Counter()

    def count(name):
        decode = getattr(clips, name)
        monkeypatch.setattr(clips, name, lambda *args: counts.update([name]) or decode(*args))

    count("sample_quickly")
    count("_mono_pieces")
    return counts


def configure(user, server, names, modalities=("text", "video", "audio"), **more):
    user.configure(models=[entry(server, n, price=PRICE, modalities=list(modalities), **more) for n in names])


def sent(server, model):
    return sorted(str(call.body["messages"]) for call in server.calls if call.body["model"] == model)


@pytest.mark.parametrize(
    "start",
    [
        lambda user: user.run("run"),
        lambda user: user.run("run", "--max-cost", 5),
        lambda user: launch(),
    ],
    ids=["in turn", "side by side", "the UI"],
)
def test_two_models_share_each_clips_frames(user, server, decodings, start):
    configure(user, server, "ab", ["text", "video"])
    start(user)
    assert decodings == {"sample_quickly": 3}
    configure(user, server, "c", ["text", "video"])
    user.run("run")
    assert len(sent(server, "c")) == 3
    assert sent(server, "a") == sent(server, "b") == sent(server, "c")
    assert len(user.sql("SELECT DISTINCT sent FROM predictions")) == 1


def test_votes_share_a_clip_and_other_settings_do_not(user, server, decodings):
    models = [
        entry(server, "a", modalities=["text", "video"], votes=3, temperature=1, frames=2),
        entry(server, "b", modalities=["text", "video"], frames=3),
    ]
    user.configure(models=models)
    user.run("run")
    assert decodings == {"sample_quickly": 6}
    assert [sent(server, model)[0].count("data:image") for model in "ab"] == [2, 3]


def test_nothing_is_kept_for_one_model_or_after_the_run(user, lab, server, decodings):
    configure(user, server, "a")
    assert lab.plan().model_runs[0].decoded is None
    configure(user, server, "a", ["text", "video"], votes=2, temperature=1)

    def alive():
        gc.collect()
        return {id(found) for found in gc.get_objects() if type(found) is Decoded}

    before = alive()
    result = evaluate("a")
    assert (result.new_replies, decodings) == (6, {"sample_quickly": 3})
    assert alive() <= before


def test_a_changed_clip_is_decoded_again(tmp_path):
    decoded, clip = Decoded(as_jpegs=False), tmp_path / "a.mp4"
    for seconds in (1, 2):
        write_clip(clip, seconds=seconds)
        for _ in range(2):
            assert decoded.get(clips.read_frames, clip, 2, 32) == clips.read_frames(clip, 2, 32)
            assert len(decoded.get(clips.read_sound, clip).samples) == pytest.approx(16000 * seconds, rel=0.1)


def test_a_disk_that_is_nearly_full_is_left_alone(user, decodings, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=50_000))
    decoded, (clip,) = Decoded(as_jpegs=False), user.write_clips(1)
    assert len({len(decoded.get(clips.read_sound, clip).samples) for _ in range(2)}) == 1
    assert decodings == {"_mono_pieces": 2}
