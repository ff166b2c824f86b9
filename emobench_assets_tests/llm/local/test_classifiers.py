"""Classifiers of text and sound answer as transformers' pipelines do."""

import json
import shlex
import wave
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers as tf
from safetensors.torch import load_file, save_file
from scipy.signal import resample_poly

from emobench_assets.errors import InputError
from emobench_assets.llm.base import Form, Message, Request, Slot
from emobench_assets.llm.local.chat import LocalChat
from emobench_assets.llm.registry import check_ready
from emobench_assets_tests.llm.local import asking, tiny
from emobench_assets_tests.llm.local.asking import SCORES, texts

NAMES = ["JOY", "very_sad", "Anger"]
OPTIONS = ("anger", "joy", "very sad")
TEXTS = ["what a day this is", "Hi", "Ho", "You rate how you feel.", "a day", "The person says: no", "is a"]
ENCODER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
PLAIN = {"constrained": False, "max_tokens": None, "precision": "auto"}


def text_classifier(folder, model_type="bert", names=NAMES, **changes):
    settings = tiny.text_config(max_position_embeddings=32, id2label=dict(enumerate(names))) | changes
    config = tf.AutoConfig.for_model(model_type, **settings)
    return tiny.save(folder, tf.AutoModelForSequenceClassification, config, tiny.tokenizer(None))


def sound_classifier(folder, rate=16000):
    layers = {
        "conv_dim": (8, 8),
        "conv_stride": (8, 8),
        "conv_kernel": (10, 8),
        "num_conv_pos_embeddings": 16,
    }
    config = tf.Wav2Vec2Config(**ENCODER, **layers, initializer_range=0.3, id2label=dict(enumerate(NAMES)))
    extractor = tf.Wav2Vec2FeatureExtractor(sampling_rate=rate)
    return tiny.save(folder, tf.AutoModelForAudioClassification, config, extractor)


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    return text_classifier(tmp_path_factory.mktemp("bert"))


def one_of(*options, if_empty=None):
    return Form((Slot("", options, if_empty=if_empty),))


def sample(text, labels=None, clip=None):
    prompt = (Message("user", f"Which label fits? {text}"),)
    return Request(f"{text} {clip} {labels}", prompt, clip, text=text, labels=labels or one_of(*OPTIONS))


def ask(model, requests, **settings):
    return asking.ask(model, requests, **PLAIN | settings)


def spec_for(model, **settings):
    return asking.spec_for(model, **PLAIN | settings)


def piped(model, inputs, task="text-classification", **options):
    """For each input, the pipeline's score by the label's name in lower case with spaces."""
    pipeline = tf.pipeline(task, str(model), top_k=None, device="cpu")
    return [
        {one["label"].lower().replace("_", " "): one["score"] for one in scores}
        for scores in pipeline(inputs, **options)
    ]


def assert_scores(replies, expected):
    for reply, scores in zip(replies, expected, strict=True):
        assert reply.probabilities == pytest.approx(scores, abs=1e-5)
        assert reply.text == max(scores, key=scores.get)


def write_sound(path, seconds, tone):
    samples = (np.sin(np.arange(int(16000 * seconds)) * tone) * 9000).astype(np.int16)
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return samples / np.float32(32768)


@pytest.mark.parametrize(
    ("model_type", "changes"),
    [("bert", {}), ("roberta", {}), ("llama", {}), ("gpt2", {"pad_token_id": None})],
)
def test_a_text_classifier_gives_the_pipelines_probabilities(tmp_path, model_type, changes):
    model = text_classifier(tmp_path, model_type, **changes)

    replies = ask(model, list(map(sample, TEXTS)))

    assert_scores(replies, piped(model, TEXTS))
    assert [reply.input_tokens for reply in replies] == list(map(len, tiny.tokenizer()(TEXTS)["input_ids"]))
    assert replies[0].sent == {"modalities": ["text"], "device": "cpu", "precision": "float32"}
    assert replies[0].model_version.startswith("weights-")


@pytest.mark.parametrize(("model_type", "limit"), [("bert", 32), ("roberta", 31)])
def test_a_long_text_is_cut_and_one_that_is_missing_fails(tmp_path, model_type, limit):
    model, text = text_classifier(tmp_path, model_type), "what a day " * 40

    cut, *empty = ask(model, [sample(text), sample(None), sample(" ")])

    assert_scores([cut], piped(model, [text], truncation=True, max_length=limit))
    assert (cut.input_tokens, cut.sent["text_cut"]) == (limit, True)
    assert [(failure.status, "no text" in failure.message) for failure in empty] == [("error", True)] * 2


def test_texts_share_batches_that_shrink_when_memory_runs_out(bert, caplog):
    def small_device(module, _args, inputs, _output):
        if isinstance(module, tf.BertForSequenceClassification) and len(inputs["input_ids"]) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    words = ["A", "B B", "C", "D D", "E", "F"]
    with torch.nn.modules.module.register_module_forward_hook(small_device, with_kwargs=True):
        replies = ask(bert, list(map(sample, words)))

    assert_scores(replies, piped(bert, words))
    assert caplog.messages == ["Out of memory; going on with batches of 2."]


@pytest.mark.parametrize("rate", [16000, 8000])
def test_a_sound_classifier_gives_the_pipelines_probabilities(tmp_path, clips, rate):
    model, paths = sound_classifier(tmp_path / "model", rate), [tmp_path / "a.wav", tmp_path / "b.wav"]
    sounds = [write_sound(paths[0], 0.5, 0.1), write_sound(paths[1], 0.2, 0.9)]
    weights = load_file(model / "model.safetensors")
    del weights["wav2vec2.masked_spec_embed"]
    save_file(weights, model / "model.safetensors")

    *replies, silent, no_clip = ask(model, [sample(None, clip=clip) for clip in (*paths, clips[3], None)])

    assert_scores(
        replies, piped(model, [resample_poly(s, rate, 16000) for s in sounds], "audio-classification")
    )
    assert replies[0].sent["modalities"] == ["text", "audio"]
    assert (silent.status, no_clip.status) == ("media_error", "media_error")
    with pytest.raises(InputError, match=r"classifies sound.*--modalities text,audio"):
        ask(model, [sample("Hi", clip=paths[0])], modalities=("text",))


@pytest.mark.filterwarnings("ignore:At least one mel filter")
@pytest.mark.parametrize("model_type", ["whisper", "audio-spectrogram-transformer"])
def test_a_classifier_that_hears_only_the_start_records_it(tmp_path, model_type):
    settings, extractor = ENCODER | {"max_length": 100}, tf.ASTFeatureExtractor(max_length=100)
    if model_type == "whisper":
        settings = {"d_model": 24, "encoder_layers": 1, "encoder_ffn_dim": 16, "max_source_positions": 50}
        extractor = tf.WhisperFeatureExtractor(chunk_length=1)
    config = tf.AutoConfig.for_model(model_type, **settings, id2label=dict(enumerate(NAMES)))
    model = tiny.save(tmp_path / "model", tf.AutoModelForAudioClassification, config, extractor)
    sound = write_sound(tmp_path / "a.wav", 1.5, 0.1)

    [reply] = ask(model, [sample(None, clip=tmp_path / "a.wav")])

    assert_scores([reply], piped(model, [sound], "audio-classification"))
    assert (reply.sent["sound_seconds"], reply.sent["sound_cut"]) == (1, True)


def test_a_map_renames_sums_and_leaves_out(bert):
    [scores] = piped(bert, ["Hi"])
    joy, sad, anger = scores["joy"], scores["very sad"], scores["anger"]
    label_map = {"joy": "Positive", "very_sad": "negative", "Anger": "negative"}
    both = [sample("Hi", one_of("negative", "neutral", "positive")), sample("Hi")]

    assert_scores(
        ask(bert, both, label_map=label_map),
        [{"negative": sad + anger, "neutral": 0, "positive": joy}, scores],
    )
    assert_scores(
        ask(bert, [sample("Hi", one_of("joy", "anger"))], label_map={"very_sad": None}),
        [{"joy": joy / (joy + anger), "anger": anger / (joy + anger)}],
    )


@pytest.mark.parametrize("options", [("joy", "sadness", "anger"), ("joy", "anger"), (*OPTIONS, "fear")])
def test_a_mismatch_shows_both_lists_and_a_map_that_works(tmp_path, options):
    model, labels = text_classifier(tmp_path), one_of(*options)
    with pytest.raises(InputError, match="do not match"):
        ask(model, [sample("Hi"), sample("Hi", labels)])
    (model / "model.safetensors").unlink()

    with pytest.raises(InputError, match="do not match those of tweets") as refusal:
        LocalChat.check_subject(spec_for(model), "tweets", labels)

    message = str(refusal.value)
    assert ", ".join(NAMES) in message and ", ".join(options) in message
    [example] = shlex.split(message.partition("--label-map")[2].partition("\n")[0])
    assert message.endswith(f"label_map: {example}")
    LocalChat.check_subject(spec_for(model, label_map=example.replace("?", "anger")), "tweets", labels)


def test_a_mistyped_name_in_a_map_is_named(bert):
    with pytest.raises(InputError, match=r'(?s)The map has angri, .*"very_sad": "anger"'):
        LocalChat.check_subject(
            spec_for(bert, label_map={"very_sad": "angri"}), "tweets", one_of("joy", "anger")
        )


def test_the_example_pairs_labels_that_look_alike(tmp_path):
    spec = spec_for(text_classifier(tmp_path, names=["neu", "HAP", "ang"]))
    with pytest.raises(InputError, match=r'{"neu": "neutral", "HAP": "happy", "ang": "angry"}'):
        LocalChat.check_subject(spec, "calls", one_of("angry", "happy", "neutral"))


def test_labels_that_were_never_named_can_be_mapped(tmp_path):
    model = text_classifier(tmp_path, id2label=None)
    assert "id2label" not in json.loads((model / "config.json").read_text())
    [scores] = piped(model, ["Hi"])
    replies = ask(model, [sample("Hi", one_of("1", "-1"))], label_map={"LABEL_0": "-1", "LABEL_1": "1"})
    assert_scores(replies, [{"-1": scores["label 0"], "1": scores["label 1"]}])


def test_sets_and_multi_label_models(bert, tmp_path):
    multi = text_classifier(tmp_path, problem_type="multi_label_classification")
    weights = load_file(multi / "model.safetensors")
    # A bias that puts each label above the threshold for some texts only.
    raw = piped(multi, TEXTS, function_to_apply="none")
    logits = torch.tensor([[scores[label] for label in ("joy", "very sad", "anger")] for scores in raw])
    save_file(weights | {"classifier.bias": -logits.mean(0)}, multi / "model.safetensors")
    sets = [sample(text, one_of(*OPTIONS, if_empty="none")) for text in TEXTS]
    sigmoids = piped(multi, TEXTS)

    replies = [*ask(multi, sets), *ask(multi, list(map(sample, TEXTS))), *ask(bert, sets)]

    chosen = [", ".join(label for label in OPTIONS if scores[label] >= 0.5) or "none" for scores in sigmoids]
    assert texts(replies) == chosen + [
        max(scores, key=scores.get) for scores in sigmoids + piped(bert, TEXTS)
    ]
    assert {reply.probabilities for reply in replies} == {None}
    assert "none" in chosen and any(", " in text for text in chosen), chosen


@pytest.mark.parametrize(
    "settings",
    [
        *({"temperature": 1}, {"max_tokens": 5}, {"constrained": True}, {"top_p": 0.5}, {"top_k": 2}),
        *(
            {"reasoning_effort": "low"},
            {"chat_template_kwargs": {"a": 1}},
            {"prompt": "mine"},
            {"system": ""},
        ),
        *({"votes": 3}, {"label_order": 1}),
    ],
    ids=lambda settings: next(iter(settings)),
)
def test_a_chat_models_setting_is_refused(bert, settings):
    with pytest.raises(InputError, match=f"{next(iter(settings))} would have no effect on a classifier"):
        check_ready(LocalChat, spec_for(bert, **settings))


@pytest.mark.parametrize(
    ("label_map", "cause"),
    [
        ({"glee": "joy"}, '"glee", which is not one.*JOY, very_sad, Anger'),
        ({"JOY": 1}, "gives 1 for"),
        (dict.fromkeys(NAMES), "leaves out every label"),
    ],
)
def test_a_faulty_map_is_refused(bert, label_map, cause):
    with pytest.raises(InputError, match=cause):
        check_ready(LocalChat, spec_for(bert, label_map=label_map))


def test_a_chat_model_takes_any_subject_and_no_map(llama):
    LocalChat.check_subject(spec_for(llama), "PANAS", None)
    with pytest.raises(InputError, match="label_map would have no effect on a chat model"):
        check_ready(LocalChat, spec_for(llama, label_map={"a": "b"}))


@pytest.mark.parametrize("labels", [None, SCORES])
def test_what_is_not_one_list_of_labels_is_refused(bert, labels):
    with pytest.raises(InputError, match="one fixed list of labels, and PANAS"):
        LocalChat.check_subject(spec_for(bert), "PANAS", labels)
    with pytest.raises(InputError, match="one fixed list of labels"):
        ask(bert, [replace(sample("Hi"), labels=labels)])


@pytest.mark.parametrize("changes", [{"problem_type": "regression"}, {"names": ["score"]}])
def test_a_regression_head_is_refused(tmp_path, changes):
    with pytest.raises(InputError, match="regression head"):
        spec_for(text_classifier(tmp_path, **changes))


def test_an_adapter_for_a_classifier_is_refused(bert, llama, tmp_path):
    for base, task in ((bert, None), (llama, "SEQ_CLS")):
        config = {"base_model_name_or_path": str(base), "task_type": task}
        (tmp_path / "adapter_config.json").write_text(json.dumps(config))
        with pytest.raises(InputError, match="is for a classifier"):
            spec_for(tmp_path)


def test_a_missing_head_or_tokenizer_is_not_made_up(tmp_path):
    model = text_classifier(tmp_path)
    weights = load_file(model / "model.safetensors")
    del weights["classifier.weight"]
    save_file(weights, model / "model.safetensors")
    with pytest.raises(InputError, match=r"lack 1 of its weights, such as classifier\.weight"):
        ask(model, [sample("Hi")])

    for path in model.glob("tokenizer*"):
        path.unlink()
    with pytest.raises(InputError, match="no tokenizer files"):
        ask(model, [sample("Hi")])


@pytest.mark.slow
def test_distilbert_gives_the_pipelines_probabilities():
    model = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    reviews = ["A fine film.", "A dull film.", "It was neither here nor there.", "So very long. " * 200]

    replies = ask(model, [sample(text, one_of("negative", "positive")) for text in reviews])

    assert_scores(replies, piped(model, reviews, truncation=True))
    assert (texts(replies[:2]), replies[-1].input_tokens) == (["positive", "negative"], 512)
