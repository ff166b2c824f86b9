"""Sampling settings and the chat template's variables; layers off the device; a model that always fails."""

from collections import Counter
from dataclasses import replace

import pytest
import torch

from emobench_assets.errors import InputError
from emobench_assets.llm import runner
from emobench_assets.llm.base import Failure, Reply, RunStoppedError
from emobench_assets.llm.local import hardware
from emobench_assets.llm.local.chat import LocalChat
from emobench_assets.llm.local.decoding import Sampling
from emobench_assets_tests.llm.local import tiny
from emobench_assets_tests.llm.local.asking import LABELS, Reference, ask, question, spec_for, texts

THINKS = (
    tiny.CHATML + "{% if add_generation_prompt and enable_thinking is false %}<think></think>{% endif %}"
    "{% if reasoning_effort %}{{ reasoning_effort }}{% endif %}"
)


@pytest.mark.parametrize(
    ("top_k", "top_p", "shares"),
    [
        (None, None, [0.5, 0.3, 0.15, 0.05]),
        (2, None, [0.625, 0.375, 0, 0]),
        (None, 0.9, [10 / 19, 6 / 19, 3 / 19, 0]),
        (2, 0.6, [1, 0, 0, 0]),
    ],
)
def test_top_k_and_then_top_p_narrow_what_is_sampled(top_k, top_p, shares):
    torch.manual_seed(0)
    drawn = Counter(Sampling(1.0, top_k, top_p).choose(torch.tensor([[0.5, 0.3, 0.15, 0.05]] * 4000).log()))
    assert [drawn[token] / 4000 for token in range(4)] == pytest.approx(shares, abs=0.025)
    assert [drawn[token] == 0 for token in range(4)] == [share == 0 for share in shares]


@pytest.mark.parametrize("narrowest", [{"top_k": 1}, {"top_p": 0.001}])
def test_sampling_among_one_token_gives_the_greedy_reply(llama, narrowest):
    requests = [question("Hi"), question("Hi", LABELS)]
    replies = ask(llama, requests, temperature=2, **narrowest)
    assert texts(replies) == texts(ask(llama, requests))
    assert replies[0].sent.items() >= narrowest.items()


@pytest.mark.parametrize(
    ("settings", "ending"),
    [
        ({}, "assistant\n"),
        ({"chat_template_kwargs": {"enable_thinking": False}}, "assistant\n<think></think>"),
        ({"reasoning_effort": "low"}, "assistant\nlow"),
    ],
)
def test_the_chat_template_is_given_its_variables(tmp_path, model_inputs, settings, ending):
    model = tiny.text_model(tmp_path, "gpt2", THINKS)
    [reply] = ask(model, [question("Hi")], max_tokens=1, **settings)
    assert Reference(model).tokenizer.decode(model_inputs[0]["input_ids"][0]).endswith(ending)
    assert reply.sent.keys() & {"chat_template_kwargs", "reasoning_effort"} == settings.keys()


@pytest.mark.parametrize(
    ("template", "settings", "cause"),
    [
        (THINKS, {"chat_template_kwargs": {"enable_thinkng": False}}, 'Did you mean "enable_thinking"'),
        (THINKS, {"chat_template_kwargs": {"add_generation_prompt": False}}, "no variable"),
        (tiny.CHATML, {"reasoning_effort": "low"}, 'no variable "reasoning_effort"'),
        (tiny.CHATML, {"extra_body": {"seed": 1}}, "local does not take the setting extra_body"),
    ],
)
def test_a_setting_without_effect_is_refused_before_the_weights_are_read(tmp_path, template, settings, cause):
    (tiny.text_model(tmp_path, template=template) / "model.safetensors").unlink()
    with pytest.raises(InputError, match=cause):
        ask(tmp_path, [question("Hi")], **settings)


def test_a_reply_records_the_layers_that_are_not_on_the_device(llama, monkeypatch, caplog):
    [whole] = ask(llama, [question("Hi")])
    parts = ["lm_head", "model.embed_tokens", "model.rotary_emb", "model.norm", "model.layers.0"]
    placement = dict.fromkeys(parts, "cpu") | {"model.layers.1": "disk"}
    monkeypatch.setattr("emobench_assets.llm.local.loading.device_map", lambda _: placement)

    [split] = ask(llama, [question("Hi")])

    assert ("offloaded" in whole.sent, split.sent["offloaded"], split.text) == (
        False,
        {"disk": 1},
        whole.text,
    )
    assert "kept on the disk" in caplog.text
    assert hardware.offloaded({"a": 0, "b": 1, "c": "cpu", "d": "cpu"}, torch.device("cuda")) == {"cpu": 2}


def test_a_model_that_fails_every_sample_stops_the_run_early(llama, on_model_call):
    def fail(*_):
        raise RuntimeError("shapes do not match")

    on_model_call(fail)
    outcomes = []
    with pytest.raises(RunStoppedError, match=r"every request is failing.*shapes do not match"):
        runner.ask(
            LocalChat,
            spec_for(llama),
            [question(str(n)) for n in range(200)],
            lambda *pair: outcomes.append(pair),
        )
    assert len(outcomes) == 16


def test_a_stretch_of_samples_that_fail_holds_up_no_other(tmp_path):
    model = tiny.text_model(tmp_path, max_position_embeddings=64)
    too_long = [replace(question("x " * 80), key=str(n)) for n in range(15)]
    outcomes = ask(model, too_long + [question(str(n)) for n in range(40)], max_tokens=1)
    assert [isinstance(outcome, Reply) for outcome in outcomes] == [False] * 15 + [True] * 40


def test_missing_clips_among_the_probes_do_not_stop_a_model_that_answers(llama):
    class Patchy(LocalChat):
        def complete_all(self, requests, prepare):
            for request in requests:
                if request.key == "good":
                    yield from super().complete_all([request], prepare)
                else:
                    yield request, Failure("error" if int(request.key) < 8 else "media_error", "No.")

    requests = [replace(question("Hi"), key=key) for key in [*map(str, range(400)), "good"]]
    outcomes = {}
    runner.ask(Patchy, spec_for(llama, max_tokens=1), requests, lambda r, o: outcomes.update({r.key: o}))
    assert len(outcomes) == 401 and isinstance(outcomes["good"], Reply)
