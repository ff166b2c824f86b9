"""Ollama, llama-server and vLLM as `openkey`: nothing is scored of a prompt that was cut."""

import json
import re

import pytest

from emobench_assets.llm.base import Message, Request, RunStoppedError
from emobench_assets_tests.conftest import ROOT
from emobench_assets_tests.llm.asking import Run, questions
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.ollama import ONLY_V1, Ollama
from emobench_assets_tests.support.servers import Error, Raw
from emobench_assets_tests.support.wire_formats import OpenAI


def words(*counts):
    return [Request(str(n), (Message("user", "a " * count),)) for n, count in enumerate(counts)]


def results(user):
    return user.sql("SELECT status, input_tokens FROM predictions")


def test_ollama_gets_the_context_that_the_prompt_needs_and_is_loaded_once(user):
    user.add_dataset(size=3, says="word " * 5000)
    with Ollama(context=512) as ollama:
        user.ask(ollama, "--modalities", "text", "--top-k", 5, "--max-workers", 3)
    assert results(user) == [("ok", 5008)] * 3
    assert user.sql("SELECT DISTINCT variant FROM predictions") == [("text,top_k=5",)]
    assert (ollama.loads, ollama.completions) == ([16384], [])
    assert ollama.chats[0]["options"] == {
        "temperature": 0,
        "top_k": 5,
        "top_p": 1,
        "num_ctx": 16384,
        "num_predict": 2048,
    }


def test_every_sample_has_the_same_room_however_many_replies_have_looped_before_it(user):
    user.add_dataset(size=3)
    with Ollama(largest=131_072) as ollama:
        ollama.reply_tokens = 10**9
        user.ask(ollama, "--modalities", "text")
    assert [chat["options"]["num_predict"] for chat in ollama.chats] == [2048, 8192] * 3
    assert ollama.loads == [4096, 16384]
    assert user.sql("SELECT DISTINCT sent->>'num_predict', output_tokens FROM predictions") == [
        ("8192", 8192)
    ]


def test_a_judge_and_a_second_reader_on_ollama_get_their_context_too(user, server):
    server.answer = lambda text: "Hmm, " * 600
    with Ollama(context=512) as ollama:
        user.configure(judge=entry(ollama, "judge"), reader=entry(ollama, "reader"))
        user.ask(
            server, "--edition", "starter", "--modalities", "text", "--dataset", "MELD", "smile", "--limit", 1
        )
    assert {chat["model"] for chat in ollama.chats} == {"judge", "reader"} and not ollama.completions
    assert all(tokens > 600 for [tokens] in user.sql("SELECT input_tokens FROM usage WHERE role != 'model'"))


def test_the_context_grows_up_to_the_models_own_and_a_longer_prompt_is_our_failure():
    with Ollama() as ollama:
        run = Run("openkey", ollama, max_tokens=10).ask(words(10, 5000, 10, 40_000))
    assert [reply.input_tokens for reply in run.replies.values()] == [10, 5000, 10]
    assert "does not fit the model's context of 32,768" in run.outcomes["3"].message
    assert ollama.loads == [4096, 8192, 32768]


def test_a_given_token_limit_gets_its_room_and_the_context_that_is_loaded_is_kept():
    with Ollama() as ollama:
        ollama.reply_tokens = 9000
        assert Run("openkey", ollama, name="m").one().stop == "length"
        assert Run("openkey", ollama, name="m", max_tokens=9500).one().stop == "stop"
        Run("openkey", ollama, name="m").one()
        assert ollama.loads == [4096, 16384]
        ollama.loads, ollama.reply_tokens = [], 1000
        run = Run("openkey", ollama, max_tokens=1000).ask(words(3500))
    assert [own.output_tokens for own in (*run.attempts, run.replies["0"])] == [4096 - 3500, 1000]


@pytest.mark.parametrize(
    ("model", "settings", "expected"),
    [
        ({}, {"extra_body": {"seed": 1, "stop": "."}}, {"seed": 1, "stop": ["."]}),
        ({}, {"extra_body": {"options": {"num_ctx": 600, "min_p": 0.1}}}, {"num_ctx": 600, "min_p": 0.1}),
        ({}, {"extra_body": {"response_format": {"type": "json_object"}}}, {"format": "json"}),
        ({}, {"top_p": 0.5, "max_tokens": 7}, {"top_p": 0.5, "num_predict": 7}),
        ({"capabilities": ["thinking"]}, {"reasoning_effort": "none"}, {"think": False}),
        ({"capabilities": ["thinking"], "family": "gptoss"}, {"reasoning_effort": "low"}, {"think": "low"}),
        (
            {"capabilities": ["thinking"], "family": "gptoss"},
            {"reasoning_effort": "none"},
            "takes low, medium",
        ),
        ({"capabilities": ["thinking"]}, {"reasoning_effort": "low"}, "has no levels"),
        ({}, {"reasoning_effort": "low"}, "does not think"),
        (
            {},
            {"chat_template_kwargs": {"enable_thinking": False}},
            "chat_template_kwargs would have no effect",
        ),
        ({}, {"extra_body": {"truncate": True}}, "truncate in extra_body would have no effect"),
        ({}, {"extra_body": {"options": {"temperature": 1}}}, "which emobench sets too"),
        ({"hidden": ONLY_V1}, {"top_k": 5}, "top_k would have no effect"),
        (
            {"hidden": ONLY_V1},
            {"extra_body": {"options": {"num_ctx": 9}}},
            "options in extra_body would have no",
        ),
    ],
)
def test_a_setting_takes_effect_on_ollama_or_is_refused(model, settings, expected):
    with Ollama(**model) as ollama:
        run = Run("openkey", ollama, **settings)
        if isinstance(expected, str):
            with pytest.raises(RunStoppedError, match=expected):
                run.one()
            assert not (run.replies or ollama.chats)
        else:
            run.one()
            assert expected.items() <= (ollama.chats[0] | ollama.chats[0]["options"]).items()


@pytest.mark.parametrize(
    ("model", "outcome"),
    [
        ({"capabilities": ["vision"]}, 8 + 1 + 8 * 300),
        ({}, "takes no pictures, and Ollama would drop what it cannot take. Use --modalities text."),
        ({"hidden": ONLY_V1}, "context of 4,096 tokens is too short"),
        ({"hidden": ONLY_V1, "context": 8192}, 8 + 1 + 8 * 300),
    ],
)
def test_ollama_is_given_every_frame_or_nothing_is_scored(user, model, outcome):
    user.write_clips(2)
    user.add_dataset(size=2)
    with Ollama(**model) as ollama:
        said = user.ask(ollama, status=int(isinstance(outcome, str))).err
    if isinstance(outcome, str):
        assert outcome in said and '"kind":"reply"' not in "".join(
            path.read_text() for path in user.home.glob("journal/*/*/*/*.jsonl")
        )
    else:
        assert results(user) == [("ok", outcome)] * 2


def test_behind_a_proxy_the_context_is_measured_and_a_cut_prompt_stops_the_run():
    with Ollama(context=512, hidden=ONLY_V1) as ollama:
        run = Run("openkey", ollama)
        with pytest.raises(RunStoppedError, match=r"512 tokens is too short .* OLLAMA_CONTEXT_LENGTH"):
            run.ask(words(100, 150, 500, 700, 10))
        assert [reply.input_tokens for reply in run.replies.values()] == [100, 150, 500]
        assert len(ollama.completions) == 3 + len(run.attempts) == 6
        ollama.reply_tokens = 600
        assert "ran over Ollama's context" in Run("openkey", ollama).one().message


def test_an_ollama_that_is_known_only_by_its_first_reply_is_asked_again_with_room():
    with Ollama(context=512, hidden=["/"]) as ollama:
        run = Run("openkey", ollama).ask(words(700, 700))
    assert [own.input_tokens for own in (*run.attempts, *run.replies.values())] == [512, 700, 700]


def test_a_server_that_imitates_ollamas_version_is_asked_as_any_other(server):
    respond = server.respond
    server.respond = lambda *call: Raw(200, {"version": "1"}) if call[1] == "/api/version" else respond(*call)
    assert len(Run("openkey", server).ask(questions(2)).replies) == len(server.calls) == 2


@pytest.mark.parametrize(
    ("context", "max_tokens", "is_ours"),
    [(110, None, True), (110, 50, True), (110, 10, False), (8192, None, False)],
)
def test_a_reply_that_llama_servers_context_ends_is_our_failure(server, context, max_tokens, is_ours):
    respond, body = server.respond, OpenAI.reply("m", "Well")
    listing = {"data": [{"id": "m.gguf", "meta": {"n_ctx": context, "n_ctx_train": 8192}}]}
    body["choices"][0]["finish_reason"] = "length"
    server.respond = lambda *call: Raw(200, listing) if call[1] == "/v1/models" else respond(*call)
    server.fault = lambda call: Raw(200, body)
    run = Run("openkey", server, max_tokens=max_tokens)
    outcome = run.one()
    assert "larger --ctx-size" in outcome.message if is_ours else outcome.stop == "length"
    assert len(run.attempts) == (is_ours or not max_tokens)


def test_a_vllm_that_does_not_trust_a_requests_media_settings_stops_the_run_with_its_flag(user, server):
    user.write_clips(3)
    user.add_dataset(size=3)
    refusal = Error(400, "Per-request mm_processor_kwargs are off. Use --trust-request-mm-kwargs.")
    server.fault = lambda call: refusal if "mm_processor_kwargs" in call.body else None
    said = user.ask(server, "--sound-in-video", status=1).err
    assert "only if it is started with --trust-request-mm-kwargs" in said and len(server.calls) == 1


def test_the_manuals_vllm_commands_fix_the_frames_and_let_an_omni_model_hear():
    commands = re.findall(
        r"vllm serve .*", (ROOT / "docs/reference/servers.md").read_text().replace("\\\n", "")
    )
    assert ["--trust-request-mm-kwargs" in command for command in commands] == [False, True]
    for command in commands:
        video = json.loads(re.search(r"--media-io-kwargs '(.*?)'", command)[1])["video"]
        assert video["min_frames"] == video["max_frames"] == 8
