"""Each provider's batch service, through its SDK against the loopback server."""

import json
import logging
import traceback
from contextlib import ExitStack
from datetime import UTC, datetime

import pytest

from emobench_assets.llm.attachments import attach
from emobench_assets.llm.base import (
    CallError,
    DoubtfulReplyError,
    Form,
    Message,
    Reply,
    Request,
    RunStoppedError,
    Slot,
    TransientError,
)
from emobench_assets.llm.hosted import gemini_api
from emobench_assets.llm.hosted.batch_service import (
    CancelledError,
    ExpiredError,
    Found,
    NotCreatedError,
    Progress,
    ResultsGoneError,
    WithBatches,
)
from emobench_assets.llm.prices import BATCH_SHARES
from emobench_assets.llm.registry import BUILT_IN, KEY_VARIABLES, make_platform, platform_class
from emobench_assets.llm.second_tries import NoRoomError
from emobench_assets_tests.llm.asking import KEY, Run, every_client, questions
from emobench_assets_tests.support import clips
from emobench_assets_tests.support.batch_servers import CUT
from emobench_assets_tests.support.servers import QUOTA, RESET, Error, ModelServer, Raw
from emobench_assets_tests.support.wire_formats import Anthropic, Gemini, OpenAI

NAME = "emobench-0123456789abcdef"
SETTINGS = {"temperature": 0.0, "max_tokens": 9}
WIRES = {"openai": OpenAI, "deepinfra": OpenAI, "anthropic": Anthropic, "gemini": Gemini}
DAY = 86400
every_api = pytest.mark.parametrize("platform", ["openai", "anthropic", "gemini"])
with_uploads = pytest.mark.parametrize("platform", ["openai", "gemini"])


class Client:
    """A batch service, and the steps that a run takes with it."""

    def __init__(self, platform, server, folder, **settings):
        run = Run(platform, server, **{"max_tokens": 9, **settings})
        self.spec, self.chat = run.spec, make_platform(run.cls, run.spec)
        self.service = self.chat.batch_service()
        self.settings = run.cls.batch_settings(run.spec, {**SETTINGS, "max_output_tokens": 9})
        self.path = folder / "lines.jsonl"
        self.began = datetime.now(UTC)

    def with_media(self, request):
        return attach(request, self.spec, self.chat.video_form(self.spec), as_jpegs=True)[0]

    def submit(self, requests=None, name=NAME):
        requests = map(self.with_media, requests or questions(4))
        self.lines = [self.service.line(f"{name}-{n}", r, self.settings) for n, r in enumerate(requests)]
        self.path.write_bytes(b"".join(line.data + b"\n" for line in self.lines))
        return self.service.submit(name, self.path)

    def results(self, batch_id):
        found = self.service.results(batch_id, self.settings)
        return {int(request_id.removeprefix(f"{NAME}-")): outcome for request_id, outcome in found}

    def kinds(self, batch_id):
        return [type(outcome) for _, outcome in sorted(self.results(batch_id).items())]

    def find(self, known=()):
        return self.service.find(NAME, self.began, 4, known)


@pytest.fixture
def connect(server, tmp_path, monkeypatch):
    for variables in KEY_VARIABLES.values():
        monkeypatch.setenv(variables[0], KEY)
    server.key = KEY
    with ExitStack() as stack:

        def connected(platform, **settings):
            client = Client(platform, server, tmp_path, **settings)
            stack.callback(client.chat.close)
            return client

        yield connected


@pytest.fixture
def client(connect, platform):
    return connect(platform)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return clips.with_tone(tmp_path_factory.mktemp("clips") / "tone.mp4", tone=660.0)


def at(moment, fault):
    return lambda now, batch: fault if now == moment else None


def one_spelling(value):
    """Gemini takes mimeType and mime_type alike."""
    return json.loads(
        json.dumps(value), object_hook=lambda own: {k.replace("_", "").lower(): v for k, v in own.items()}
    )


def test_only_four_platforms_take_batches():
    assert (
        {name for name in BUILT_IN if issubclass(platform_class(name), WithBatches)}
        == set(WIRES)
        == set(BATCH_SHARES)
    )


@every_client
def test_a_batch_is_answered_and_its_inputs_are_deleted(client, server):
    server.answer = lambda text: f"re:\u2028{text}"
    server.batches.hold = True
    batch_id = client.submit(questions(8))
    assert client.service.progress(batch_id) == Progress(None)
    server.batches.release()
    assert client.service.progress(batch_id) == Progress("completed")
    client.service.clean_up(NAME, batch_id, ())

    replies = client.results(batch_id)

    assert list(replies) != sorted(replies)
    assert replies == {
        n: Reply(f"re:\u2028question {n}", "stop", 100, 10, "model-1", sent=client.settings) for n in range(8)
    }
    assert (len(server.batches.billed), server.batches.inputs) == (8, [])


@every_client
def test_a_line_is_the_body_of_an_ordinary_call(platform, connect, server, clip):
    extra = {
        "anthropic": {"metadata": {"user_id": "me"}},
        "gemini": {"generation_config": {"seed": 7, "thinking_config": {"include_thoughts": True}}},
    }.get(platform, {"seed": 7})
    client = connect(platform, frames=2, frame_size=32, top_p=0.5, reasoning_effort="low", extra_body=extra)
    messages = (Message("system", "Be brief."), Message("user", "a"), Message("assistant", "b"))
    request = Request("0", (*messages, Message("user", "é")), clip, Form((Slot("", ("sad", "glad")),)))

    ordinary = client.chat.complete(client.with_media(request))
    (reply,) = client.results(client.submit([request])).values()

    call, line = server.answered
    assert line.pictures or line.videos
    assert one_spelling(line.body) == one_spelling(call.body)
    assert platform == "gemini" or line.body == call.body
    assert {**reply.sent, **client.lines[0].sent} == ordinary.sent


@pytest.mark.parametrize("platform", ["openai", "anthropic"])
def test_a_line_is_never_streamed(platform, connect):
    client = connect(platform, extra_body={"stream": True, "stream_options": {"include_usage": True}})
    client.settings = {**client.settings, "stream": True}
    assert client.results(client.submit())[0].sent == SETTINGS
    assert b"stream" not in client.path.read_bytes()


@every_client
def test_the_settings_are_those_that_the_service_took(platform, server):
    server.reasoning = True
    run = Run(platform, server, max_tokens=9, top_p=0.5)
    sent = {**run.one().sent, "stream": True, "frames": 8}
    name = {"anthropic": "max_tokens", "gemini": "max_output_tokens"}.get(platform, "max_completion_tokens")
    assert run.cls.batch_settings(run.spec, sent) == {name: 9, "top_p": 0.5}


@every_api
def test_a_line_s_error_means_what_an_ordinary_one_does(platform, client, server):
    nothing = WIRES[platform].reply("model-1", None)
    if platform == "gemini":
        del nothing["candidates"][0]["content"]
    faults = [
        Error(400, "Refused by the content policy."),
        Error(400, "Invalid prompt: it was flagged."),
        Raw(200, nothing),
        500,
        429,
        Error(400, "The prompt is too long."),
        Error(401, f"Wrong key {KEY}"),
        404,
        Raw(200, b'{"cut": '),
        Raw(200, [1]),
        RESET,
        None,
    ]
    server.fault = lambda call: faults[int(call.text.split()[1])]

    outcomes = client.results(client.submit(questions(len(faults))))

    assert (outcomes[0].stop, outcomes[0].cost, outcomes[0].sent) == ("blocked", 0.0, client.settings)
    assert [(type(outcomes[n]), outcomes[n].reply.sent) for n in (1, 2)] == [
        (DoubtfulReplyError, client.settings)
    ] * 2
    assert [type(outcomes[n]) for n in range(3, 10)] == [TransientError] * 2 + [NoRoomError] + [CallError] * 4
    assert str(outcomes[6]) == "HTTP 401: Wrong key [redacted]."
    assert '{"cut": ' in outcomes[8].billed.text
    assert 10 not in outcomes
    assert outcomes[11].text == "re: question 11"


@pytest.mark.parametrize("platform", ["openai"])
def test_a_failed_line_keeps_what_was_billed(client, server):
    broken = OpenAI.reply("model-1", "half")
    broken["choices"][0]["finish_reason"] = "error"
    server.fault = lambda call: Raw(200, broken)
    error = client.results(client.submit())[0]
    assert (type(error), error.billed.text, error.billed.input_tokens) == (TransientError, "half", 100)


@every_api
@pytest.mark.parametrize(("ending", "error"), [("expired", ExpiredError), ("cancelled", CancelledError)])
def test_a_batch_that_is_cut_short_keeps_what_was_finished(platform, client, server, ending, error):
    server.batches.hold = True
    batch_id = client.submit()
    if ending == "expired":
        server.batches.release(ending)
    client.service.cancel(batch_id)
    assert client.service.progress(batch_id).ending == ending
    assert client.kinds(batch_id) == ([] if platform == "gemini" else [Reply, Reply, error, error])


@every_api
def test_a_cancellation_that_fails_is_an_error(client, server):
    server.batches.hold, server.batches.hook = True, at("before cancel", 500)
    with pytest.raises(TransientError):
        client.service.cancel(client.submit())


@with_uploads
def test_a_batch_that_fails_says_why(client, server):
    server.batches.endings = ["failed"]
    batch_id = client.submit()
    assert client.service.progress(batch_id) == Progress("failed", "The batch could not be processed.")
    assert client.results(batch_id) == {}


@every_api
@pytest.mark.parametrize(
    ("fault", "is_passing", "words"),
    [(429, True, "Run again"), (400, False, "Without --batch"), (QUOTA, False, "quota or credit")],
)
def test_a_refused_batch_was_certainly_not_created(platform, client, server, fault, is_passing, words):
    if (platform, fault) == ("gemini", 429):
        is_passing, words = False, "HTTP 429"  # A full queue, for which the same batch is not tried again.
    server.batches.hook = at("before create", fault)
    with pytest.raises(NotCreatedError, match=words) as caught:
        client.submit()
    assert caught.value.is_passing == is_passing
    assert client.find() == []
    server.batches.hook = at("never", None)
    client.service.clean_up(NAME, client.submit(), ())
    assert (len(server.batches.all), server.batches.inputs) == (1, [])


@with_uploads
@pytest.mark.parametrize(("moment", "fault"), [("before upload", 500), ("after upload", RESET)])
def test_a_failed_upload_creates_nothing(client, server, moment, fault):
    server.batches.hook = at(moment, fault)
    with pytest.raises(NotCreatedError) as caught:
        client.submit()
    client.service.clean_up(NAME, None, ())
    assert caught.value.is_passing
    assert server.batches.all == server.batches.inputs == []


@every_api
def test_a_batch_over_the_limit_is_not_created(client, server):
    server.batches.most_bytes = 100
    with pytest.raises(NotCreatedError, match="too large"):
        client.submit()


@every_api
def test_a_service_that_cannot_be_reached_creates_nothing(platform, connect):
    with ModelServer() as closed:
        pass
    with pytest.raises(NotCreatedError, match="cannot reach") as caught:
        connect(platform, base_url=closed.base_url(platform)).submit()
    assert caught.value.is_passing


@every_api
@pytest.mark.parametrize("fault", [RESET, 500, 408, Raw(200, b"<html>"), Raw(200, {})])
def test_a_batch_whose_answer_is_lost_is_created_once_and_found(platform, client, server, fault):
    server.batches.hook = at("after create", fault)
    with pytest.raises(CallError) as caught:
        client.submit()
    assert not isinstance(caught.value, NotCreatedError)
    (batch,) = server.batches.all
    server.batches.page_size = 2
    for _ in range(3):
        server.batches.add_foreign(WIRES[platform].name, 4, ended=True)
    assert client.find() == [Found(batch.id, True)]


@every_api
@pytest.mark.parametrize("skew", [-DAY, DAY])
def test_a_batch_is_found_though_the_clocks_differ(platform, client, server, skew):
    server.batches.hold, server.batches.skew = True, skew
    batch_id = client.submit()
    assert client.find() == [Found(batch_id, platform != "anthropic")]


@pytest.mark.parametrize("platform", ["openai", "anthropic"])
def test_a_listing_is_not_read_far_into_the_past(platform, client, server):
    server.batches.page_size = 2
    for days in range(3, 13):
        server.batches.add_foreign(platform, 4, age=days * DAY)
    assert client.find() == []
    assert len(server.batches.headers) == 1


@every_api
@pytest.mark.parametrize("fault", [500, Raw(200, b"<html>"), Raw(200, {"error": "busy"})])
def test_a_listing_that_fails_is_not_taken_for_an_empty_one(client, server, fault):
    server.batches.hook = at("before list", fault)
    with pytest.raises(TransientError):
        client.find()


@pytest.mark.parametrize("platform", ["anthropic"])
def test_anthropic_s_batch_is_in_doubt_until_it_ends(client, server):
    batches = server.batches
    batches.hold = True
    batches.add_foreign("anthropic", 5)
    batches.add_foreign("anthropic", 4, age=DAY / 2)
    twin, known = batches.add_foreign("anthropic", 4), client.submit(name="emobench-another")
    batch_id = client.submit()
    assert client.find([known]) == [Found(batch_id, False), Found(twin.id, False)]
    batches.end(twin)
    assert client.find([known]) == [Found(batch_id, False)]
    batches.release()
    assert client.find() == [Found(batch_id, True)]


@pytest.mark.parametrize("platform", ["deepinfra"])
def test_without_metadata_a_batch_is_known_by_its_file_or_its_results(client, server):
    server.batches.hold, server.batches.echoes_metadata = True, False
    server.batches.add_foreign("openai", 4)
    client.submit(name="emobench-another")
    assert client.find() == []
    batch_id = client.submit()
    assert client.find() == [Found(batch_id, True)]
    client.service.clean_up(NAME, None, ())
    assert server.batches.inputs == ["emobench-another.jsonl"]
    assert client.find() == [Found(batch_id, False)]
    server.batches.release()
    assert client.find() == [Found(batch_id, True)]


@every_api
def test_an_unknown_batch_stops_the_run(client):
    with pytest.raises(RunStoppedError, match=r"does not know batch .* account"):
        client.service.progress("batches/none")


@every_api
@pytest.mark.parametrize("fault", [CUT, RESET, Raw(200, b""), Raw(200, b'{"custom_id": "a"}\n{"custom')])
def test_a_download_that_breaks_off_can_be_tried_again(client, server, fault):
    batch_id = client.submit()
    server.batches.hook = at("after results", fault)
    with pytest.raises(TransientError):
        list(client.service.results(batch_id, {}))
    server.batches.hook = at("never", None)
    assert client.kinds(batch_id) == [Reply] * 4


@every_api
def test_results_that_are_gone_are_told_from_a_passing_fault(client, server):
    server.batches.hook = at("before results", 404)
    with pytest.raises(ResultsGoneError):
        client.results(client.submit())


@pytest.mark.parametrize(
    ("platform", "fault"), [("openai", None), ("gemini", None), ("anthropic", None), ("anthropic", 404)]
)
def test_results_on_another_host_are_fetched_without_any_secret(platform, connect, server, fault):
    client = connect(platform, base_url=server.base_url(platform).replace("//", "//me:pass-word@"))
    server.key = None
    with ModelServer() as other:
        other.batches.all, server.batches.results_root = server.batches.all, other.root
        server.batches.hook = at("before results", fault)
        assert client.kinds(client.submit()) == [Reply] * 4
    assert [set(headers) for headers in other.batches.headers] == [{"host"}]


@every_client
def test_an_echoed_key_is_in_no_error_or_log(client, server, caplog):
    caplog.set_level(logging.INFO)
    batch_id = client.submit()
    server.key = "another"
    shown = []
    for call, error in (
        (client.submit, NotCreatedError),
        (client.find, RunStoppedError),
        (lambda: client.service.progress(batch_id), RunStoppedError),
        (lambda: client.service.cancel(batch_id), RunStoppedError),
    ):
        with pytest.raises(error, match=r"refused the key.*\[redacted\]") as caught:
            call()
        shown += [*traceback.format_exception(caught.value), repr(caught.value.__context__)]
    client.service.clean_up(NAME, batch_id, ())
    assert KEY not in "".join([*shown, caplog.text])


@pytest.mark.parametrize("platform", ["openai", "deepinfra"])
def test_only_openai_is_told_of_an_openai_account(platform, connect, server, monkeypatch):
    for name in ("OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "private-to-openai")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: private-to-openai\nauthorization: private-to-openai")
    client = connect(platform)
    batch_id = client.submit()
    assert client.find() and client.results(batch_id)
    client.service.cancel(batch_id)
    client.service.clean_up(NAME, batch_id, ())
    assert server.batches.inputs == []
    assert {"private-to-openai" in repr(headers) for headers in server.batches.headers} == {
        platform == "openai"
    }


def test_gemini_s_large_clips_outlive_the_process_until_they_are_cleaned_up(
    connect, server, clip, monkeypatch
):
    monkeypatch.setattr(gemini_api, "INLINE_BYTES", 100)
    monkeypatch.setattr(gemini_api, "POLL_SECONDS", 0.001)
    server.batches.hold = True
    first = connect("gemini")
    batch_id = first.submit(questions(2, clip))
    first.chat.close()
    server.batches.release()

    later = connect("gemini")
    later.service.clean_up(NAME, batch_id, [name for line in first.lines for name in line.uploads])

    assert [line.sent["uploaded"] for line in first.lines] == [True, True]
    assert later.kinds(batch_id) == [Reply, Reply]
    assert server.batches.inputs == []


@with_uploads
def test_an_upload_that_cannot_be_deleted_is_warned_of(client, server, caplog):
    batch_id = client.submit()
    server.batches.hook = at("before delete", 500)
    client.service.clean_up(NAME, batch_id, ())
    assert "could not be deleted" in caplog.text
    assert NAME in caplog.text
