"""A label's probability is its share of the likelihoods that a whole pass for each label gives."""

import json
from dataclasses import replace

import pytest
import torch
import transformers as tf

from emobench_assets.llm.base import Failure, Form, Slot
from emobench_assets.llm.local import decoding
from emobench_assets_tests.llm.local import tiny
from emobench_assets_tests.llm.local.asking import (
    LABELS,
    SET,
    ask,
    every_reply,
    mixed_questions,
    question,
    scored,
    texts,
)
from emobench_assets_tests.llm.local.families import FAMILIES, own_inputs, own_model
from emobench_assets_tests.llm.local.test_decoding import PLAIN, SMALLER

NESTED = Form((Slot("", ("weak", "weak negative", "weak positive", "sad")),))
"""Its first label begins two others, so the end of the reply counts."""
LETTERS = Form((Slot("", ("A", "B", "C")),))
EMOTIONS = ("happy", "surprise", "sad", "disgust", "anger", "fear", "neutral")
INTENTS = ("ask", "agree", "acknowledge", "console", "encourage", "suggest", "wish", "neutral")
PAIRS = Form((Slot("{'emotion': '", EMOTIONS), Slot("', 'intent': '", INTENTS)), "'}")
STORY = "The person in the video says: what a day this is, and what a night it was before. "


@torch.no_grad()
def log_likelihood(model, inputs, tokens):
    added = torch.tensor([tokens])
    fillers = {"input_ids": added, "attention_mask": torch.ones_like(added)}
    fillers |= {name: torch.zeros_like(added) for name in inputs if name.endswith("token_type_ids")}
    whole = inputs | {name: torch.cat([inputs[name], more], 1) for name, more in fillers.items()}
    logits = model(**whole, use_cache=False).logits[0, -len(tokens) - 1 : -1]
    return logits.double().log_softmax(-1)[range(len(tokens)), tokens].sum()


def assert_likelihoods(reply, form, model, tokenizer, inputs, stops=None):
    endings = [[stop] for stop in stops or [tokenizer.eos_token_id]] if form is NESTED else [[]]
    spellings = tokenizer(every_reply(form), add_special_tokens=False)["input_ids"]
    sums = [[log_likelihood(model, inputs, tokens + ending) for ending in endings] for tokens in spellings]
    expected = torch.tensor(sums).logsumexp(1).log_softmax(0)

    assert list(reply.probabilities) == form.answers
    # As logarithms, since a random model gives a long label next to nothing.
    found = torch.tensor(list(reply.probabilities.values()), dtype=torch.float64).log()
    torch.testing.assert_close(found, expected, rtol=0, atol=2e-3)
    assert reply.text == every_reply(form)[expected.argmax()]


def text_inputs(processor, text):
    content = [{"type": "text", "text": text}] if hasattr(processor, "tokenizer") else text
    prompt = processor.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True, tokenize=False
    )
    tokenizer = getattr(processor, "tokenizer", processor)
    return dict(tokenizer(prompt, add_special_tokens=False, return_tensors="pt"))


def assert_text_model(folder, requests, stops=None, **settings):
    model = tf.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokenizer = tf.AutoTokenizer.from_pretrained(folder)
    for request, reply in zip(requests, ask(folder, requests, **settings), strict=True):
        inputs = text_inputs(tokenizer, request.text)
        assert_likelihoods(reply, request.labels, model, tokenizer, inputs, stops)
        assert reply.input_tokens == inputs["input_ids"].shape[1]


@pytest.mark.parametrize(
    ("model_type", "changes"), [(name, SMALLER.get(name, {})) for name in decoding.TEXT_TYPES] + PLAIN
)
def test_a_text_model(tmp_path, model_type, changes):
    prompts = ["Hi", STORY + "Sad?", STORY + "Very glad?"]
    requests = [scored(text, form) for text in prompts for form in (LABELS, NESTED, LETTERS)]
    assert_text_model(tiny.text_model(tmp_path, model_type, **changes), requests)


@pytest.mark.parametrize("model_type", ["llama", "gpt2"])
def test_two_slots_one_label_and_several_stop_tokens_at_any_temperature(tmp_path, model_type):
    folder, stops = tiny.text_model(tmp_path, model_type), [2, 5]
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": stops}))
    forms = (PAIRS, NESTED, Form((Slot("", ("sad day",)),)))
    requests = [scored(text, form) for text in ("Hi", STORY) for form in forms]
    assert_text_model(folder, requests, stops, temperature=2, top_k=1, constrained=False)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_with_and_without_a_clip(checkpoint, family, clips):
    folder = checkpoint(family)
    processor, model = tf.AutoProcessor.from_pretrained(folder), own_model(folder)
    shown = [("Why?", clips[0]), (STORY, clips[2]), ("Why?", None), (STORY, None)]
    requests = [scored(text, form, clip) for text, clip in shown for form in (LABELS, NESTED)]

    for request, reply in zip(requests, ask(folder, requests), strict=True):
        text, clip = request.text, request.clip
        inputs = own_inputs(processor, text, clip, 2) if clip else text_inputs(processor, text)
        assert_likelihoods(reply, request.labels, model, processor.tokenizer, inputs)


@pytest.mark.parametrize("make", [tiny.smolvlm, tiny.qwen2_audio])
def test_a_clip_through_the_fast_decoder(tmp_path, clips, model_inputs, make):
    folder = make(tmp_path)
    requests = [scored("Why?", NESTED, clips[0]), scored(STORY, NESTED, clips[1])]
    replies = ask(folder, requests)
    model, tokenizer = own_model(folder), tf.AutoTokenizer.from_pretrained(folder)

    # Each prompt has a pass of its own, and its last token opens the pass over the labels.
    *alone, together = model_inputs
    for reply, given, last in zip(replies, alone, together["input_ids"][:, :1], strict=True):
        tokens = torch.tensor([given["input_ids"][0].tolist() + last.tolist()])
        media = {name: value.clone() for name, value in given.items() if torch.is_tensor(value)}
        inputs = media | {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
        assert_likelihoods(reply, NESTED, model, tokenizer, inputs)


@pytest.mark.parametrize("model_type", ["llama", "gpt2"])
def test_the_prompt_is_read_once_for_all_labels(tmp_path, model_type, model_inputs):
    [reply] = ask(tiny.text_model(tmp_path, model_type), [scored(STORY * 10, LABELS)])
    assert (
        reply.input_tokens < sum(call["input_ids"].numel() for call in model_inputs) < reply.input_tokens + 25
    )


def test_a_run_mixes_requests_with_and_without_probabilities(llama):
    others = [*mixed_questions(), replace(question("Hi", SET), labels=SET, wants_probabilities=True)]
    wanting = [replace(scored(STORY * n, LABELS), form=LABELS) for n in range(5)]

    replies = ask(llama, wanting[:2] + others + wanting[2:], batch_size=3)

    assert texts(replies[2:-3]) == texts(ask(llama, others))
    assert {reply.probabilities for reply in replies[2:-3]} == {None}
    for reply, alone in zip(replies[:2] + replies[-3:], ask(llama, wanting, batch_size=1), strict=True):
        assert reply.probabilities == pytest.approx(alone.probabilities, rel=1e-3)


def test_running_out_of_memory_halves_the_batch(llama, on_model_call):
    requests = [scored(str(n), NESTED) for n in range(5)] + [scored("day " * 900, NESTED)]

    def small_device(_, inputs):
        if len(inputs["input_ids"]) > 2 or inputs["attention_mask"].shape[-1] > 800:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    on_model_call(small_device)
    *replies, failure = ask(llama, requests)

    assert texts(replies) == texts(ask(llama, requests[:-1], batch_size=1))
    assert isinstance(failure, Failure)


@pytest.mark.slow
def test_smollm2():
    labels = Form((Slot("", ("anger", "fear", "joy", "sadness")),))
    requests = [scored("I lost my dog. Name my emotion.", form) for form in (labels, LABELS, NESTED)]
    assert_text_model("HuggingFaceTB/SmolLM2-135M-Instruct", requests)
