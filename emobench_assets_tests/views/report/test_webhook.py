import pytest

from emobench_assets.store.home import Home
from emobench_assets.views.webhook import is_posted, post_once
from emobench_assets.workspace import Workspace
from emobench_assets_tests.support.webhook import webhook

EVENT = ("failure", "run-1")


@pytest.fixture
def post(user, monkeypatch):
    home = Home.open(create=True)

    def post(url, text="It failed."):
        monkeypatch.setenv("EMOBENCH_WEBHOOK_URL", url)
        post_once(Workspace(home), EVENT, {"text": text})
        return is_posted(home, *EVENT)

    return post


def test_no_redirect_marks_a_post_as_done(post, caplog):
    with webhook(statuses=[301, 302, 303, 307, 308]) as (url, posts):
        assert [post(url) for _ in range(7)] == [False] * 5 + [True] * 2
    assert posts == [{"event": "failure", "text": "It failed."}]
    assert "redirects" in caplog.text and url not in caplog.text


def test_discord_gets_content_that_fits_and_mentions_nobody(post):
    with webhook() as (url, posts):
        assert post(url.replace("/hook", "/api/webhooks/123/token"), "<" * 3000)
    assert (posts[0]["content"], posts[0]["allowed_mentions"]) == ("<" * 2000, {"parse": []})


def test_a_teams_workflow_gets_an_adaptive_card(post):
    with webhook() as (url, posts):
        assert post(url.replace("/hook", "/workflows/abc/triggers/manual/paths/invoke?sig=x"))
    (attachment,) = posts[0]["attachments"]
    assert (posts[0]["type"], attachment["content"]["type"]) == ("message", "AdaptiveCard")
    assert attachment["content"]["body"][0]["inlines"][0]["text"] == "It failed."
