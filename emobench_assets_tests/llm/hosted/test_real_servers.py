"""SmolLM2-135M on MELD and PANAS, through the commands and a real Ollama and llama-server."""

import json
from contextlib import contextmanager

import httpx2
import pytest

from emobench_assets_tests.support import real_servers
from emobench_assets_tests.support.real_servers import NAME, SMOLLM2
from emobench_assets_tests.support.servers import ModelServer, Raw

pytestmark = pytest.mark.slow

SHORT = 64
"""Less than any prompt of either benchmark."""
MELD = ("--dataset", "MELD", "--modalities", "text", "--limit", 2)
PANAS = ("--questionnaire", "PANAS", "--control", "--repeat", 1)


@pytest.fixture(scope="module")
def ollama(tmp_path_factory):
    with real_servers.ollama(tmp_path_factory.mktemp("ollama"), SHORT) as running:
        yield running


@pytest.fixture
def run(user, reference):
    user.configure()
    user.run("data", "add", "emobench-m", reference / "data/emobench-m")
    user.run("data", "add", "emotionbench", reference / "data/emotionbench-2026")
    command = ("run", "--model", NAME, "--platform", "openkey", "--base-url")
    return lambda url, *flags, status=0: user.run(*command, url, *flags, status=status)


@contextmanager
def only_v1(url):
    """A proxy."""

    def respond(method, target, headers, data):
        if not target.startswith("/v1/"):
            return Raw(404, b"Not Found")
        answer = httpx2.request(method, url + target[3:], content=data, timeout=120, trust_env=False)
        return Raw(answer.status_code, answer.content)

    with ModelServer() as proxy:
        proxy.respond = respond
        yield proxy.url


def answers_plain_and_constrained(user, run, url, reference):
    from transformers import AutoTokenizer

    run(url, *MELD, *PANAS, "--max-tokens", 12)
    run(url, *MELD, *PANAS, "--constrained")

    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2)
    records = json.loads((reference / "data/emobench-m/benchmark_json/MELD.json").read_text())[:2]
    prompts = [record["conversations"][0]["value"].removeprefix("<video>\n") for record in records]
    turns = [f"<|im_start|>user\n{prompt}<|im_end|>\n<|im_start|>assistant\n" for prompt in prompts]
    whole = [len(tokenizer.encode(turn)) for turn in turns]
    counted = [
        tokens for [tokens] in user.sql("SELECT input_tokens FROM predictions ORDER BY variant, sample_id")
    ]
    # The GGUF's tokenizer splits punctuation a little otherwise.
    assert counted == pytest.approx(whole * 2, abs=5) and min(counted) > SHORT
    assert [tokens > 3 * SHORT for [tokens] in user.sql("SELECT input_tokens FROM responses")] == [True] * 2

    held = "WHERE contains(variant, 'constrained')"
    samples = user.sql(f"SELECT reply, status, expected FROM predictions {held}")
    assert [status for _, status, _ in samples] == ["ok"] * 2
    right = [[*json.loads(reply).values()] == [gold] for reply, _, gold in samples]
    assert user.sql(f"SELECT value FROM metrics {held} AND metric = 'accuracy'") == [(sum(right) / 2,)]
    [(reply, status)] = user.sql(f"SELECT reply, status FROM responses {held}")
    assert status == "ok" and len(json.loads(reply)) == 20

    run(url, *MELD, "--constrained", "--probabilities")
    weighed = """SELECT count(*), sum(probability), min(probability) > 0
        FROM probabilities GROUP BY sample_id"""
    assert user.sql(weighed) == [(7, pytest.approx(1), True)] * 2


def scores_nothing(user):
    return not user.sql("FROM metrics WHERE value IS NOT NULL") and not user.sql(
        "SELECT 1 FROM predictions WHERE status != 'error' UNION SELECT 1 FROM responses WHERE status != 'error'"
    )


def test_ollama_answers_whole_prompts_though_its_own_context_is_shorter(user, run, ollama, reference):
    url, _ = ollama
    with only_v1(url) as proxied:
        said = run(proxied, *MELD, "--max-tokens", 2, "--round", "proxied", status=1).err
    assert f"context of {SHORT} tokens is too short" in said and scores_nothing(user)

    answers_plain_and_constrained(user, run, url, reference)

    user.write_clips(1)
    user.add_dataset(size=1)
    assert "Use --modalities text" in run(url, "--dataset", "MOSI", "--edition", "custom", status=1).err


def test_llama_server_answers_whole_prompts_or_none(user, run, ollama, reference):
    _, gguf = ollama
    # It has no context under 256 tokens, which MELD's prompts fit and PANAS's does not.
    with real_servers.llama_server(gguf, 256) as url:
        said = run(url, *PANAS, "--round", "short", status=1).err
    assert "context" in said and scores_nothing(user)
    user.run("remove", "--model", NAME, "--round", "short", "--yes")

    with real_servers.llama_server(gguf, 1024) as url:
        answers_plain_and_constrained(user, run, url, reference)
