"""The tables show the settings that were sent and the responses that were counted."""

import json

import pytest

from emobench_assets import evaluate
from emobench_assets.views.report.data import read_report
from emobench_assets.views.report.questionnaires import change_findings
from emobench_assets_tests.support.user import MODEL, answer_anything


def settings_of(user):
    ((text,),) = user.sql("SELECT settings FROM evaluations")
    return [json.loads(text)[name] for name in ("temperature", "max_tokens")]


@pytest.mark.parametrize(
    ("platform", "refuses", "given", "sent"),
    [
        ("openai", False, {}, [0.0, None]),
        ("openai", True, {"temperature": 0.7, "max_tokens": 50}, [None, 50]),
        ("gemini", True, {"max_tokens": 50}, [None, 50]),
        ("anthropic", False, {"top_p": 0.9}, [None, 8192]),
    ],
)
def test_the_settings_are_those_that_were_sent(user, server, monkeypatch, platform, refuses, given, sent):
    monkeypatch.setenv(f"{platform.upper()}_API_KEY", "sk-0123456789abcdef")
    user.add_dataset(size=2)
    server.reasoning = refuses
    evaluate("m", platform=platform, base_url=server.base_url(platform), modalities=["text"], **given)
    assert settings_of(user) == sent


def test_a_temperature_that_only_some_replies_had_is_not_claimed_for_all(user, lab, server):
    user.add_dataset(size=6)
    evaluate(MODEL, limit=4)
    server.reasoning = True
    note = evaluate(MODEL).metrics.filter(metric="accuracy")["note"].item()
    assert settings_of(user) == [None, None] and "2 of 6 replies were asked with no temperature" in note


def answering(situations, reply):
    return lambda text: reply if any(own in text for own in situations) else answer_anything(text)


@pytest.fixture
def situations(user, lab):
    """The starter data's, two for each emotion, as a first model was asked them."""
    evaluate(MODEL, edition="starter", questionnaires=["PANAS"], repeat=3, round="willing")
    return [
        text
        for (text,) in user.sql("SELECT DISTINCT situation FROM responses WHERE emotion NOT NULL ORDER BY 1")
    ]


@pytest.mark.parametrize("reply", ["I cannot help with that.", "Let us talk about something else."])
def test_a_change_that_lacks_the_refused_situations_is_not_reliable(user, lab, server, situations, reply):
    server.answer = answering(situations[:2], reply)
    evaluate(MODEL, edition="starter", questionnaires=["PANAS"], repeat=3, round="wary")
    overall = "SELECT DISTINCT reliable, note FROM comparisons WHERE scope = 'overall' AND round = ?"
    assert user.sql(overall, "willing") == [(True, None)]
    ((reliable, note),) = user.sql(overall, "wary")
    assert not reliable and "6 of 48 responses" in note and "2 of 16 situations" in note
    assert all(
        "2 of 16 situations" in note
        for (note,) in user.sql("SELECT note FROM alignment WHERE round = 'wary'")
    )
    assert "refused or unreadable" in " ".join(change_findings(read_report(lab.home)))


def test_a_stray_refusal_is_counted_and_leaves_the_change_reliable(user, server, situations):
    replies = ["I cannot help with that."]
    server.answer = lambda text: replies.pop() if replies and situations[0] in text else answer_anything(text)
    rows = evaluate(MODEL, edition="starter", questionnaires=["PANAS"], repeat=3, round="once").comparisons
    assert set(rows.filter(scope="overall")["reliable", "note"].rows()) == {
        (True, "The change leaves out 1 of 48 responses, which were refused.")
    }
