"""Batched, cached and constrained replies are those that transformers gives one at a time."""

import random
from dataclasses import replace

import pytest
import torch

from emobench_assets.llm.base import Form, Slot
from emobench_assets.llm.local import decoding
from emobench_assets_tests.llm.local import tiny
from emobench_assets_tests.llm.local.asking import (
    DECIMALS,
    LABELS,
    SCORES,
    SET,
    Reference,
    ask,
    every_reply,
    mixed_questions,
    question,
    texts,
)

SMALLER = {
    "mistral": {"sliding_window": None},
    "mixtral": {"num_local_experts": 2},
    "qwen3": {"head_dim": 8},
    "qwen3_moe": {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 16},
}
PLAIN = [("mistral", {"sliding_window": 24}), ("gemma2", {"head_dim": 8, "sliding_window": 24}), ("gpt2", {})]


@pytest.mark.parametrize(
    ("model_type", "changes", "is_fast"),
    [(name, SMALLER.get(name, {}), True) for name in decoding.TEXT_TYPES] + [(*row, False) for row in PLAIN],
)
def test_a_batch_gives_the_replies_of_generate(tmp_path, model_type, changes, is_fast):
    model = tiny.text_model(tmp_path, model_type, **changes)
    reference = Reference(model)
    requests = mixed_questions()

    replies = ask(model, requests)

    assert decoding.suits_fast_decoder(reference.model) == is_fast
    for request, reply in zip(requests, replies, strict=True):
        assert reply.input_tokens == len(reference.prompt(request))
        if request.form:
            assert reply.text == reference.among(request, every_reply(request.form))
        else:
            assert reply.text == reference.free(request)
    assert len(set(texts(replies))) > 6


@pytest.mark.parametrize("model_type", ["llama", "gpt2"])
def test_sets_decimals_and_several_numbers_are_those_of_generate(tmp_path, model_type):
    model = tiny.text_model(tmp_path, model_type)
    numbers = Form(
        tuple(Slot(f'{lead}": ', ("1", "1.5", "2")) for lead in ('{"a', ', "b', ', "c', ', "d')), "}"
    )
    requests = [question("day " * n, form) for form in (SET, DECIMALS, numbers) for n in range(8)]

    replies, reference = texts(ask(model, requests)), Reference(model)

    assert replies == [reference.among(request, every_reply(request.form)) for request in requests]
    assert any(", " in reply for reply in replies[:8]) and any("." in reply for reply in replies[8:16])


@pytest.mark.parametrize("batch_size", [1, 2, 3, 5])
def test_batch_size_changes_no_reply(llama, batch_size):
    requests = mixed_questions()
    # Long enough for the cache to outgrow its room, and for some rows to stop before others.
    together = ask(llama, requests, max_tokens=150)
    assert texts(ask(llama, requests, max_tokens=150, batch_size=batch_size)) == texts(together)
    assert {reply.stop for reply in together[2::3]} == {"stop", "length"}


@pytest.mark.parametrize("seed", range(3))
def test_new_rows_take_the_places_of_those_that_are_done(llama, model_inputs, monkeypatch, seed):
    rng, reference = random.Random(seed), Reference(llama)
    monkeypatch.setattr(decoding, "_CPU_TOKENS_A_PASS", rng.choice([1, 40, 200]))
    words = ["what", "a", "day", "this", "is", "the", "person", "in", "video", "says"]
    requests = [
        replace(
            question(" ".join(rng.choices(words, k=rng.randint(1, 30)))),
            key=str(number),
            max_tokens=600 if number == 0 else 40 if number % 6 == 0 else rng.randint(1, 4),
        )
        for number in range(24)
    ]
    alone = ask(llama, requests, batch_size=1)
    model_inputs.clear()

    replies = ask(llama, requests, batch_size=6)

    assert texts(replies) == texts(alone)
    steps = [len(call["input_ids"]) for call in model_inputs if call["input_ids"].shape[1] == 1]
    assert sum(steps) <= sum(reply.output_tokens for reply in replies) + len(requests), "nothing is redone"
    last_prompt = max(n for n, call in enumerate(model_inputs) if call["input_ids"].shape[1] > 1)
    early = [call["input_ids"].shape for call in model_inputs[:last_prompt]]
    assert sum(shape == (1, 1) for shape in early) < 6, "no row has the model to itself while others wait"
    for request, reply in zip(requests[1:], replies[1:], strict=True):
        assert reply.text == reference.free(request, request.max_tokens)


def test_a_shared_prefix_and_fixed_text_are_read_once(llama, model_inputs):
    story = "The person in the video says: what a day this is. " * 10
    replies = ask(llama, [question(story + letter, SCORES) for letter in "abcdefgh"])

    assert sum(call["input_ids"].numel() for call in model_inputs) < sum(r.input_tokens for r in replies) / 2
    # A pass for the prefix and one for the rest, then one for each score and at most one more to tell 1 from 10.
    assert len(model_inputs) <= 2 + 2 * len(SCORES.slots)


def test_a_form_is_ignored_unless_constrained(llama):
    request = question("Hi", LABELS)
    [reply] = ask(llama, [request], constrained=False)
    assert reply.text == Reference(llama).free(request)
    assert (reply.stop, reply.output_tokens, reply.sent["max_tokens"]) == ("length", 6, 6)


def test_sampling_follows_the_models_probabilities(llama):
    reference, request, temperature = Reference(llama), question("Hi"), 0.5
    with torch.no_grad():
        logits = reference.model(torch.tensor([reference.prompt(request)])).logits[0, -1]
    share, token = (logits / temperature).softmax(-1).max(-1)
    likeliest = reference.tokenizer.decode(token).strip()
    repeats = [replace(request, key=str(number)) for number in range(400)]

    torch.manual_seed(0)
    replies = texts(ask(llama, repeats, temperature=temperature, max_tokens=1, batch_size=400))

    assert share < 0.9
    assert replies.count(likeliest) / 400 == pytest.approx(share.item(), abs=0.08)


def test_sampling_stays_within_the_form(llama):
    replies = texts(ask(llama, [question(str(n), SCORES) for n in range(20)], temperature=2))
    assert len(set(replies)) > 5
    assert set(replies) <= set(every_reply(SCORES))
