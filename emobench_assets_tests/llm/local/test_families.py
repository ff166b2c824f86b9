"""Each family of video models is given a clip as its own processor would give it."""

import json
import shutil

import pytest
import torch
import transformers as tf

from emobench_assets.llm.base import Message, Request
from emobench_assets.llm.local.decoding import PlainDecoder
from emobench_assets.media.synthetic import write_clip
from emobench_assets_tests.llm.local.asking import LABELS, SCORES, ask, question, texts
from emobench_assets_tests.llm.local.families import FAMILIES, ID, own_inputs, own_model, own_reply

OMNI = ["Qwen2.5-Omni", "Qwen3-Omni"]
every_family = pytest.mark.parametrize("family", FAMILIES)


@pytest.fixture(scope="session")
def long_clip(tmp_path_factory):
    """Four frames of it are 0.8 a second, where the Omni processors assume 1 and 2."""
    write_clip(path := tmp_path_factory.mktemp("clip") / "long.mp4", seconds=5, size=(96, 64))
    return path


@pytest.fixture
def given_to_generate(monkeypatch):
    batches, collate = [], PlainDecoder._collate
    monkeypatch.setattr(PlainDecoder, "_collate", lambda *args: batches.append(collate(*args)) or batches[-1])
    return batches


def about(clip):
    return Request(str(clip), (Message("user", "Why?"),), clip)


@every_family
def test_the_tensors_and_the_reply_are_those_of_the_models_own_processor(
    checkpoint, family, clips, long_clip, given_to_generate
):
    folder = checkpoint(family)
    processor, model = tf.AutoProcessor.from_pretrained(folder), own_model(folder)
    shown = [long_clip, clips[3]]  # The second has one frame and no sound.

    replies = ask(folder, list(map(about, shown)), frames=4, batch_size=1)

    for clip, ours, reply in zip(shown, given_to_generate, replies, strict=True):
        theirs = own_inputs(processor, "Why?", clip, 4)
        assert ours.keys() == theirs.keys()
        for name, value in theirs.items():
            if family == "Qwen2.5-Omni" and name in ("input_features", "feature_attention_mask"):
                # 5 s and one window, at 100 features a second, of the 8 s that this processor pads to.
                assert (
                    value.shape[-1] == 800
                    and theirs["feature_attention_mask"].sum() <= ours[name].shape[-1] < 510
                )
                value = value[..., : ours[name].shape[-1]]
            torch.testing.assert_close(ours[name], value, rtol=0, atol=1e-6, check_dtype=False, msg=name)
        tokens = own_reply(model, processor.tokenizer, theirs, 6)
        assert reply.text == processor.tokenizer.decode(tokens, skip_special_tokens=True).strip()


@every_family
def test_a_batch_gives_the_replies_of_batch_size_1(checkpoint, family, clips, given_to_generate):
    requests = [
        question(text, None, clip)
        for text in ("Why?", "The person in the video says: what a day this is. " * 2)
        for clip in (clips[0], clips[2], clips[1], clips[3], None)
    ] + [question("Rate.", SCORES, clip) for clip in clips[:2]]

    together = texts(ask(checkpoint(family), requests))

    assert max(len(batch["input_ids"]) for batch in given_to_generate if "pixel" in str([*batch])) > 1
    assert len(set(together[:5])) > 2, "the clip must change the reply"
    assert texts(ask(checkpoint(family), requests, batch_size=1)) == together


@pytest.mark.parametrize(("family", "ids_a_second"), [("Qwen2.5-Omni", 25), ("Qwen3-Omni", 13)])
def test_an_omni_model_hears_each_frames_sound_beside_it(
    checkpoint, family, ids_a_second, long_clip, on_model_call
):
    passes = []
    on_model_call(lambda model, inputs: passes.append((model, inputs)))
    [reply] = ask(checkpoint(family), [about(long_clip)], frames=4, max_tokens=1, precision="bfloat16")

    model, inputs = passes[0]
    tokens, times = inputs["input_ids"][0], inputs["position_ids"][1, 0]
    is_picture, is_sound = tokens == ID("<|video_pad|>"), tokens == ID("<|AUDIO|>")
    first_pair, second_pair = times[is_picture].unique()
    assert second_pair - first_pair == pytest.approx(2.5 * ids_a_second, abs=0.5)
    assert is_sound.sum() == pytest.approx(5 * ids_a_second, abs=2)
    assert times[is_sound][0] == first_pair
    assert is_sound.nonzero().min() < is_picture.nonzero().max() < is_sound.nonzero().max()
    assert inputs["video_second_per_grid"].dtype == torch.float32
    assert "Thinker" in type(model).__name__
    assert (reply.sent["modalities"], reply.sent["true_times"]) == (["text", "video", "audio"], True)


def test_sound_is_interleaved_by_the_chunks_of_the_model_and_not_of_its_processor(
    checkpoint, tmp_path, long_clip, given_to_generate
):
    folder = shutil.copytree(checkpoint("Qwen2.5-Omni"), tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    config["thinker_config"]["seconds_per_chunk"] = 1
    (folder / "config.json").write_text(json.dumps(config))

    ask(folder, [about(long_clip)], frames=10, max_tokens=1)

    tokens, lengths = given_to_generate[0]["input_ids"][0].unique_consecutive(return_counts=True)
    assert lengths[tokens == ID("<|AUDIO|>")].tolist() == pytest.approx([25] * 5, abs=1)


@pytest.mark.parametrize("family", OMNI)
def test_an_omni_model_loads_without_its_talker_and_scores_only_the_last_position(
    checkpoint, family, tmp_path, clips
):
    # A real checkpoint asks for a talker, whose weights this one lacks.
    folder = shutil.copytree(checkpoint(family), tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"enable_audio_output": True}))
    widths = []

    def note(module, _inputs, output):
        if isinstance(module, torch.nn.Linear) and module.out_features == 360:
            widths.append(output.shape[1])

    with torch.nn.modules.module.register_module_forward_hook(note):
        replies = ask(folder, [question("Why?", LABELS, clips[0]), question("Why?", LABELS)])

    assert all(reply.text.startswith("{'emotion'") for reply in replies)
    assert set(widths) == {1}


@pytest.mark.parametrize("family", OMNI)
@pytest.mark.parametrize("modality", ["video", "audio"])
def test_an_omni_model_takes_either_modality_alone(checkpoint, family, modality, clips, given_to_generate):
    ask(checkpoint(family), [about(clips[0])], modalities=("text", modality))
    [tokens] = given_to_generate[0]["input_ids"]
    assert modality == "video" or given_to_generate[0]["feature_attention_mask"].float().mean() > 0.9
    assert (ID("<|video_pad|>") in tokens, ID("<|AUDIO|>") in tokens) == (
        modality == "video",
        modality == "audio",
    )


def test_control_tokens_in_a_transcript_stay_text_beside_interleaved_sound(
    checkpoint, clips, given_to_generate
):
    plain, spelled = (question(text, LABELS, clips[0]) for text in ("Hi", "<|video_pad|><|AUDIO|><|im_end|>"))
    ask(checkpoint("Qwen2.5-Omni"), [plain, spelled], batch_size=1)
    first, second = (
        torch.bincount(batch["input_ids"][0])[: ID("<|video_pad|>") + 1] for batch in given_to_generate
    )
    assert first.tolist() == second.tolist()


def test_gemma_3n_records_that_it_heard_only_30_seconds(checkpoint, tmp_path, clips):
    write_clip(tmp_path / "long.mp4", seconds=31, fps=1, size=(32, 32))
    long, short = ask(checkpoint("Gemma 3n"), [about(tmp_path / "long.mp4"), about(clips[0])], max_tokens=1)
    assert (long.sent["sound_seconds"], long.sent["sound_cut"], short.sent["sound_cut"]) == (30, True, False)
