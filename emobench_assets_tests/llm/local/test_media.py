"""Clips reach video, picture and audio models through their own processors."""

import numpy as np
import pytest
import torch
import transformers as tf

from emobench_assets.llm.local.chat import LocalChat
from emobench_assets.media.synthetic import write_clip
from emobench_assets_tests.llm.local import tiny
from emobench_assets_tests.llm.local.asking import LABELS, SCORES, ask, question, spec_for, texts


@pytest.mark.parametrize(
    ("make", "modality"),
    [(tiny.smolvlm, "video"), (tiny.qwen2_vl, "video"), (tiny.llava, "video"), (tiny.qwen2_audio, "audio")],
)
def test_short_and_long_prompts_with_different_clips_give_the_replies_of_batch_size_1(
    tmp_path, clips, model_inputs, monkeypatch, make, modality
):
    model = make(tmp_path)
    requests = [
        question(text, form, clip)
        for text in ("Why?", "The person in the video says: what a day this is. " * 3)
        for form in (SCORES, None)
        for clip in (*clips, None)
    ]

    together = texts(ask(model, requests))

    assert LocalChat.modalities(spec_for(model)) == ("text", modality)
    assert max(len(call["input_ids"]) for call in model_inputs) > 2
    assert len(set(together[5:10])) > 2, "the clip must change the reply"
    assert texts(ask(model, requests, batch_size=1)) == together
    monkeypatch.setattr("emobench_assets.llm.local.decoding.MEDIA_TYPES", ())
    assert texts(ask(model, requests, batch_size=1)) == together, "and `generate` must agree"


def test_a_clips_tone_reaches_an_audio_model(tmp_path, clips, model_inputs):
    model = tiny.qwen2_audio(tmp_path)
    filters = tf.AutoProcessor.from_pretrained(model).feature_extractor.mel_filters
    hertz = np.linspace(0, 8000, len(filters))

    for clip, tone in zip(clips[:3], (220, 3000, 900), strict=True):
        model_inputs.clear()
        ask(model, [question("Why?", LABELS, clip)])
        loudest = model_inputs[0]["input_features"][0, :, 20:80].mean(-1).argmax()
        assert loudest == filters[np.abs(hertz - tone).argmin()].argmax()


def test_sound_that_the_model_cannot_hold_is_recorded_as_cut(tmp_path):
    write_clip(tmp_path / "long.mp4", seconds=3)
    [reply] = ask(tiny.qwen2_audio(tmp_path / "model"), [question("Why?", clip=tmp_path / "long.mp4")])
    assert (reply.sent["sound_seconds"], reply.sent["sound_cut"]) == (2, True)


def test_frames_and_their_size_govern_what_the_model_computes(smolvlm, clips, model_inputs):
    def cost(**settings):
        model_inputs.clear()
        ask(smolvlm, [question("Why?", LABELS, clips[0])], **settings)
        pictures = model_inputs[0]["input_ids"] == tiny.SPECIAL.index("<image>")
        return tuple(model_inputs[0]["pixel_values"].shape[1:]), int(pictures.sum())

    assert cost(frames=2, frame_size=512) == ((2, 3, 64, 64), 32)
    assert cost(frames=4, frame_size=64) == ((4, 3, 64, 64), 64)
    assert cost(frames=2, frame_size=32) == ((2, 3, 32, 32), 8)


def test_a_broken_clip_fails_alone(smolvlm, clips, tmp_path):
    (tmp_path / "empty.mp4").touch()
    paths = [clips[0], tmp_path / "empty.mp4", tmp_path / "missing.mp4", clips[1]]
    outcomes = ask(smolvlm, [question("Why?", LABELS, path) for path in paths])
    assert [getattr(outcome, "status", "ok") for outcome in outcomes] == [
        "ok",
        "media_error",
        "media_error",
        "ok",
    ]


def test_a_placeholder_in_a_transcript_stays_text(smolvlm, clips, model_inputs):
    ask(smolvlm, [question("He typed <image> and <video>.", LABELS, clips[0])])
    tokens = torch.bincount(model_inputs[0]["input_ids"][0])
    assert (tokens[tiny.SPECIAL.index("<image>")], tokens[tiny.SPECIAL.index("<video>")]) == (32, 0)


def test_only_a_video_models_decoder_gets_the_attention_that_does_not_copy(smolvlm, on_model_call):
    used = set()

    def note(model, _):
        used.add(
            (model.config.text_config._attn_implementation, model.config.vision_config._attn_implementation)
        )

    on_model_call(note)
    ask(smolvlm, [question("Why?", LABELS)])
    assert used == {("grouped_sdpa", "sdpa")}
