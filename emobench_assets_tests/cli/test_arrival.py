"""Whether pictures and sound reach a model: `doctor --model`, and what a run makes of its token counts."""

import io
import re

import av
import pytest

from emobench_assets.results.health import CHECKS
from emobench_assets_tests.support.lab import PRICE, entry
from emobench_assets_tests.support.servers import Error, Raw
from emobench_assets_tests.support.user import MODEL
from emobench_assets_tests.support.wire_formats import OpenAI

ALL = ["text", "video", "audio"]


def serve(server, sees=True, hears=True, counts=True, says=lambda call: "neutral"):
    """A server that counts four characters to a token, and of the media only what it passes on."""

    def answer(call):
        tracks = [stream.type for data in call.videos for stream in av.open(io.BytesIO(data)).streams]
        is_told = call.body.get("mm_processor_kwargs", {}).get("use_audio_in_video", False)
        pictures = len(call.pictures) + 8 * tracks.count("video")
        sounds = len(call.sounds) + is_told * tracks.count("audio")
        body = OpenAI.reply(call.model, says(call))
        tokens = 12 + len(call.text) // 4 + sees * 64 * pictures + hears * 100 * sounds
        return Raw(
            200, body | {"usage": {"prompt_tokens": tokens, "completion_tokens": 1} if counts else None}
        )

    server.fault = answer


def verdicts(user, *flags, status=0):
    lines = [
        line.split() for line in user.run("doctor", "--model", MODEL, *flags, status=status).out.splitlines()
    ]
    return [f"{words[0]} {words[2].rstrip(':')}" for words in lines if words[1] in ALL]


@pytest.mark.parametrize(
    ("passes_on", "settings", "expected"),
    [
        ({}, {"modalities": ALL}, ["ok arrives", "ok arrives"]),
        ({"sees": False}, {"modalities": ALL}, ["PROBLEM dropped", "ok arrives"]),
        ({"hears": False}, {"modalities": ALL}, ["ok arrives", "PROBLEM dropped"]),
        ({"hears": False}, {"modalities": None}, ["ok arrives", "note dropped"]),
        ({}, {"modalities": None, "sound_in_video": True}, ["ok arrives", "ok arrives"]),
        ({"hears": False}, {"modalities": None, "sound_in_video": True}, ["ok arrives", "PROBLEM dropped"]),
        ({"counts": False}, {"modalities": ALL, "constrained": True}, ["note cannot", "note cannot"]),
    ],
)
def test_doctor_tells_from_the_token_counts_what_arrives(user, server, passes_on, settings, expected):
    user.configure(models=[entry(server, **settings)])
    serve(server, **passes_on)
    assert verdicts(user, status=int("PROBLEM" in str(expected))) == expected
    assert len(server.calls) == 6 and not (user.home / "journal").exists()


def test_doctor_believes_right_replies_where_nothing_is_counted(user, server):
    serve(server, counts=False, says=color)
    assert verdicts(user, "--platform", "openkey", "--base-url", server.url) == ["ok arrives", "note cannot"]


def test_doctor_tells_a_refused_modality_from_a_server_that_answers_nothing(user, server):
    user.configure(models=[entry(server, modalities=ALL, retries=0)])
    server.text_only = True
    assert verdicts(user, status=1) == ["PROBLEM refused", "PROBLEM refused"]
    assert user.run("doctor", "--model", MODEL, status=1).out.count("use --modalities text\n") == 2
    server.text_only, server.fault = False, lambda call: Error(401, "Who are you?")
    assert "refused the key" in user.run("doctor", "--model", MODEL, status=1).err
    assert "Name it with --model" in user.run("doctor", "--platform", "openai", status=2).err


def test_a_trial_on_starter_data_warns_of_invalid_responses(user, server):
    serve(server)
    said = user.ask(server, "--edition", "starter", "--questionnaire", "PANAS", "--limit", 1, "-n", 2)
    assert "4 of 4 responses invalid" in said.err


def test_a_dry_run_names_a_setting_that_the_run_would_refuse_also_without_a_key(user):
    command = "run --model m --platform anthropic --edition starter --reasoning-effort minimal --dry-run"
    assert (
        'would be refused. m: anthropic has no reasoning_effort "minimal"' in user.run(*command.split()).err
    )


@pytest.fixture
def clips(user, server):
    user.configure(models=[entry(server, modalities=["text", "video"], price=PRICE)])
    user.write_clips(6)
    user.add_dataset(size=6)


def about_samples(server):
    return [call for call in server.calls if "of MOSI" in call.text]


def scored(user):
    return user.sql("SELECT count(*) FROM predictions WHERE status = 'ok'")[0][0]


@pytest.mark.parametrize(
    ("passes_on", "flags", "remedy"),
    [
        ({"sees": False}, [], "pictures .* use --modalities text\\."),
        ({"sees": False}, ["--max-workers", 2, "--frames", 1], "pictures .* use --modalities text\\."),
        ({"hears": False}, ["--modalities", ",".join(ALL)], "sound .* use --modalities text,video\\."),
        ({"hears": False}, ["--modalities", "text,audio"], "sound .* use --modalities text\\."),
    ],
)
def test_a_run_stops_at_a_server_that_drops_media_and_counts_what_it_paid(
    clips, user, server, passes_on, flags, remedy
):
    serve(server, **passes_on)
    if "--frames" in flags:
        # Lines of several lengths, whose counts have room for one small frame.
        dataset = user.write_dataset(size=6) / "benchmark_json/MOSI.json"
        dataset.write_text(re.sub(r"Line (\d)", lambda m: "Oh! " * 9 * (int(m[1]) + 9), dataset.read_text()))
        user.run("data", "add", "emobench-m", user.folder / "bench", "--edition", "custom", "--yes")

    assert re.search(f"drops the clips' {remedy}", user.run("run", *flags, status=1).err)

    assert len(about_samples(server)) <= 4 and len(server.calls) <= 8 and scored(user) == 0
    assert user.sql("SELECT calls, failed_calls, output_tokens FROM usage") == [(0, *[len(server.calls)] * 2)]
    serve(server)
    user.run("run", *flags)
    assert scored(user) == 6 and user.sql("SELECT DISTINCT note FROM metrics") == [(None,)]


def color(call):
    red, _, blue = call.pictures[0].getpixel((0, 0)) if call.pictures else (0, 0, 0)
    return "neutral" if "of MOSI" in call.text else "It is Red." if red > blue else "Blue"


def test_a_suspicion_that_the_probe_clears_costs_no_reply(clips, user, server):
    serve(server, sees=False, says=color)
    user.run("run")
    assert (len(about_samples(server)), scored(user)) == (6, 6)
    assert user.sql("SELECT calls, failed_calls FROM usage") == [(6, len(server.calls) - 6)]
    assert user.sql("SELECT DISTINCT note FROM metrics") == [(None,)]


@pytest.mark.parametrize("counts", ["true", "none", "fixed"])
def test_a_server_that_gives_no_ground_for_suspicion_gets_no_further_call(clips, user, server, counts):
    if counts != "fixed":
        serve(server, counts=counts == "true")
    user.run("run")
    assert (len(server.calls), scored(user)) == (6, 6)


def test_one_count_for_every_request_is_not_taken_for_dropped_pictures(clips, user, server):
    body = OpenAI.reply(MODEL, "neutral") | {"usage": {"prompt_tokens": 5, "completion_tokens": 1}}
    server.fault = lambda call: Raw(200, body)
    user.run("run")
    assert (len(server.calls), scored(user)) == (7, 6)


@pytest.mark.paced
def test_a_cap_holds_for_the_probe_and_an_unchecked_reply_is_not_scored(clips, user, server):
    serve(server, sees=False)
    # A sample costs $0.0027, and the first call of the probe $0.0015.
    assert "budget" in user.run("run", "--max-cost", 0.009, status=1).err
    assert (len(server.calls), scored(user)) == (4, 0)


@pytest.fixture
def cut_short(clips, user, server):
    """A run with sound whose probe gets no answer."""

    def run(**passes_on):
        user.configure(models=[entry(server, modalities=ALL, price=PRICE, retries=0)])
        serve(server, **passes_on)
        answer = server.fault
        server.fault = lambda call: answer(call) if "of MOSI" in call.text else 429
        assert "could not find out" in user.run("run", status=1).err
        assert (len(about_samples(server)), user.sql("SELECT count(*) FROM predictions")) == (3, [(0,)])
        server.calls.clear()
        serve(server)

    return run


def test_replies_that_wait_are_no_calls_to_make_and_outlast_a_run_without_the_clips(cut_short, user, server):
    cut_short()
    assert "\n3 calls to make" in user.run("run", "--dry-run").out
    (user.folder / "bench/dataset").rename(user.folder / "away")
    user.run("run", status=1)
    (user.folder / "away").rename(user.folder / "bench/dataset")
    user.run("run")
    # One is asked again, to see that the server is the same.
    assert len(about_samples(server)) == 3 + 1


def test_no_batch_follows_a_reply_whose_count_has_room_for_a_long_template_alone(
    clips, user, server, monkeypatch
):
    def dropping(call):
        usage = {"prompt_tokens": 50 + len(call.text) // 4, "completion_tokens": 1}
        return Raw(200, OpenAI.reply(call.model, "neutral") | {"usage": usage})

    monkeypatch.setenv("DEEPINFRA_API_KEY", "sk-test-0123456789")
    user.configure(models=[entry(server, platform="deepinfra", modalities=["text", "video"], price=PRICE)])
    server.fault = dropping
    assert "drops the clips' pictures" in user.run("run", "--batch", status=1).err
    assert server.batches.all == []


def test_replies_that_wait_for_a_verdict_are_scored_by_the_next_run(cut_short, user, server):
    cut_short()
    [(before,)] = user.sql("SELECT input_tokens FROM usage")
    assert "6 new replies" in user.run("run").err
    # The first is the check that the server still counts as it did.
    assert [re.search(r"Line (\d)", call.text)[1] for call in about_samples(server)] == list("0345")
    assert scored(user) == 6 and user.sql("SELECT DISTINCT note FROM metrics") == [(None,)]
    [(calls, failed, tokens_in, tokens_out, cost)] = user.sql(
        "SELECT calls, failed_calls, input_tokens, output_tokens, cost FROM usage"
    )
    assert before > 0 and (calls, tokens_out) == (6, 6 + failed) == (6, 3 + len(server.calls))
    assert cost == pytest.approx((tokens_in * PRICE["input"] + tokens_out * PRICE["output"]) / 1e6)


def test_waiting_replies_are_not_scored_when_the_server_was_mended_meanwhile(cut_short, user, server):
    cut_short(hears=False)
    user.run("run")
    assert scored(user) == 6 and len(about_samples(server)) == 1 + 6
    assert user.sql("SELECT count(DISTINCT input_tokens) FROM predictions") == [(1,)]


def test_a_waiting_reply_is_not_bought_again_in_a_batch(clips, user, server, monkeypatch):
    monkeypatch.setenv("DEEPINFRA_API_KEY", "key")
    user.configure(models=[entry(server, platform="deepinfra", modalities=["text", "video"], price=PRICE)])
    serve(server, sees=False, says=color)
    assert "budget" in user.run("run", "--max-cost", 0.009, status=1).err
    user.run("run", "--batch")
    assert (sum(bool(call.batch) for call in server.calls), scored(user)) == (3, 6)


def test_a_reply_is_in_the_journal_before_the_probe_begins(clips, user, server):
    serve(server, sees=False, says=color)
    answer, stored = server.fault, []

    def look(call):
        if "of MOSI" not in call.text:
            stored.append(
                sum(p.read_text().count('"held_by"') for p in user.home.glob("journal/*/*/*/*.jsonl"))
            )
        return answer(call)

    server.fault = look
    user.run("run")
    assert stored[0] == 3


def test_sound_that_a_probe_has_cleared_is_not_probed_again_in_that_round(clips, user, server):
    serve(server)
    probes = []
    for flags in (["--limit", 3], [], ["--round", "second"]):
        server.calls.clear()
        user.run("run", "--modalities", ",".join(ALL), *flags)
        probes.append(sum("Is the sound" in call.text for call in server.calls))
    assert probes == [3, 0, 3]


def test_two_counts_that_are_equal_by_chance_do_not_hide_dropped_pictures(clips, user, server):
    dataset = user.write_dataset(size=6) / "benchmark_json/MOSI.json"
    text = dataset.read_text().replace("Line 1", "Unquestionablyextraordinary 1")
    dataset.write_text(text.replace("Line 2", "Line a b c 2"))
    user.run("data", "add", "emobench-m", user.folder / "bench", "--edition", "custom", "--yes")

    def by_words(call):
        usage = {"prompt_tokens": 12 + len(call.text.split()), "completion_tokens": 1}
        return Raw(200, OpenAI.reply(MODEL, "neutral") | {"usage": usage})

    server.fault = by_words
    assert "drops the clips' pictures" in user.run("run", status=1).err
    assert (len(about_samples(server)), scored(user)) == (3, 0)


def test_no_batch_is_made_for_a_service_that_drops_pictures(clips, user, server, monkeypatch):
    monkeypatch.setenv("DEEPINFRA_API_KEY", "key")
    user.configure(models=[entry(server, platform="deepinfra", modalities=["text", "video"])])
    serve(server, sees=False)
    assert "drops the clips' pictures" in user.run("run", "--batch", status=1).err
    assert len(about_samples(server)) == 1 and not any(call.batch for call in server.calls)


def test_stored_replies_that_count_too_few_tokens_keep_their_figure_and_get_its_caveat(clips, user, server):
    user.run("run")
    figures = user.sql("SELECT metric, value FROM metrics ORDER BY ALL")
    [path] = user.home.glob("journal/*/*/*/*.jsonl")
    path.write_text(path.read_text().replace('"sent":{', '"sent":{"too_few_tokens":true,'))

    user.run("run")

    assert len(server.calls) == 6 and user.sql("SELECT metric, value FROM metrics ORDER BY ALL") == figures
    assert "6 of 6 replies count too few tokens" in str(user.sql("SELECT note FROM metrics"))


@pytest.mark.parametrize("hears", [True, False])
def test_an_ablation_says_so_when_the_added_sound_added_no_tokens(clips, lab, hears):
    """Where the probe's replies follow its sounds, a run goes on."""

    def sound(call):
        tracks = [av.open(io.BytesIO(data)) for data in call.videos]
        frames = [frame for own in tracks if own.streams.audio for frame in own.decode(audio=0)]
        heard = "tone" if any(frame.to_ndarray().max() > 0.01 for frame in frames) else "silence"
        return "neutral" if "of MOSI" in call.text else heard

    serve(lab.server, hears=hears, says=sound)
    for modalities in (["text"], ["text", "video"], ALL):
        lab.ask(modalities=modalities, sound_in_video=True)
    [check] = [check for check in CHECKS if check.name == "media_arrived"]
    void = [("text+video+audio,video_url,sound_in_video", "no more tokens than text+video,video_url")]
    assert [(row[2], row[5]) for row in lab.sql(check.sql)] == ([] if hears else void)
    assert lab.sql("SELECT count(*) FROM ablations") == [(3,)]
