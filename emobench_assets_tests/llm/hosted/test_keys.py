"""Where keys go, and where they do not."""

import logging
import traceback
from base64 import b64encode

import pytest

from emobench_assets.llm.base import RunStoppedError
from emobench_assets.llm.registry import address
from emobench_assets_tests.llm.asking import KEY, Run, every_client, questions
from emobench_assets_tests.support.servers import Error, Raw


@every_client
def test_an_echoed_key_is_in_no_outcome_log_or_traceback(platform, server, caplog):
    caplog.set_level(logging.INFO)
    faults = {
        "question 0": Error(500, f"Failed for {KEY}"),
        "question 1": Error(400, "x" * 430 + KEY + "y" * 2000),
        "question 2": Raw(200, f"<p>{KEY}</p>".encode()),
    }
    server.fault = lambda call: faults.get(call.text)
    server.answer = lambda text: f"Your key is {KEY}."
    run = Run(platform, server, retries=1).ask(questions(4))
    server.key = "another"
    with pytest.raises(RunStoppedError) as stop:
        Run(platform, server).one()

    shown = [*map(repr, run.outcomes.values()), caplog.text, "".join(traceback.format_exception(stop.value))]
    assert ["[redacted]" in text and KEY[:12] not in text for text in shown] == [True] * 6
    assert stop.value.__context__ is None


def test_a_dummy_key_that_is_a_word_stays_in_replies(server, monkeypatch):
    monkeypatch.setenv("OPENKEY_API_KEY", "anything")
    server.answer = lambda text: "I do not feel anything."
    assert Run("openkey", server).one().text == "I do not feel anything."


@pytest.mark.parametrize("platform", ["openkey", "deepinfra", "togetherai", "anthropic", "gemini"])
def test_nothing_of_an_openai_account_goes_to_another_platform(platform, server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "private-to-openai")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private-to-openai\nauthorization: private-to-openai")
    server.key = "" if platform == "openkey" else KEY
    assert Run(platform, server).one().text == "re: question 0"
    assert "private-to-openai" not in repr(server.calls[0].headers)


def test_openai_is_sent_its_own_variables(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    Run("openai").one()
    assert server.calls[0].headers["openai-organization"] == "org-1"
    assert address(Run("deepinfra").spec) == "https://api.deepinfra.com/v1/openai"
    assert address(Run("openkey").spec) is None


@every_client
def test_the_key_may_be_in_another_variable(platform, server, monkeypatch):
    monkeypatch.setenv("LAB", " lab-secret-1\n")
    server.key = "lab-secret-1"
    server.answer = lambda text: "lab-secret-1"
    assert Run(platform, server, api_key_env="LAB").one().text == "[redacted]"


def test_credentials_in_an_address_are_sent_and_never_shown(server, caplog):
    caplog.set_level(logging.INFO)
    server.fault = lambda call: Error(400, f"p@ss-word {call.headers['authorization']} {call.path}")
    run = Run("openkey", base_url=server.url.replace("//", "//me:p%40ss-word@") + "?token=t0k3n-1")

    message = run.one().message

    assert server.calls[0].headers["authorization"] == "Basic " + b64encode(b"me:p@ss-word").decode()
    assert message == "HTTP 400: [redacted] Basic [redacted] /v1/chat/completions?token=[redacted]."
    assert address(run.spec) == server.url
    assert "ss-word" not in caplog.text
