"""Whether pictures and sound reach a model: `doctor --model`, and what a run makes of its token counts."""

import io

import av
import pytest

from emobench_assets.analysis.health import CHECKS
from emobench_assets_tests.support.lab import entry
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
    def color(call):
        red, _, blue = call.pictures[0].getpixel((0, 0)) if call.pictures else (0, 0, 0)
        return "It is Red." if red > blue else "Blue"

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


def test_a_trial_on_starter_data_warns_of_dropped_sound_and_of_invalid_responses(user, server):
    serve(server, hears=False)
    trial = ("--edition", "starter", "--dataset", "MELD", "--modalities")
    user.ask(server, *trial, "text,video")
    said = user.ask(server, *trial, ",".join(ALL), "--questionnaire", "PANAS", "--limit", 1, "-n", 2).err
    assert "no more tokens than text+video" in said and "4 of 4 responses invalid" in said


def test_a_dry_run_names_a_setting_that_the_run_would_refuse_also_without_a_key(user):
    command = "run --model m --platform anthropic --edition starter --reasoning-effort minimal --dry-run"
    assert (
        'would be refused. m: anthropic has no reasoning_effort "minimal"' in user.run(*command.split()).err
    )


@pytest.fixture
def clips(user):
    user.write_clips(4)
    user.add_dataset(size=4)


@pytest.mark.parametrize(
    ("passes_on", "is_dropped"), [({}, False), ({"sees": False}, True), ({"counts": False}, False)]
)
def test_a_run_warns_and_marks_its_figures_when_the_counts_leave_no_room_for_the_pictures(
    clips, lab, caplog, passes_on, is_dropped
):
    serve(lab.server, **passes_on)
    assert lab.ask(modalities=["text", "video"]) == 4
    assert caplog.text.count("seems to have dropped") == is_dropped
    assert ("4 of 4 replies count too few tokens" in str(lab.sql("SELECT note FROM metrics"))) == is_dropped


@pytest.mark.parametrize("hears", [True, False])
def test_an_ablation_says_so_when_the_added_sound_added_no_tokens(clips, lab, hears):
    serve(lab.server, hears=hears)
    for modalities in (["text"], ["text", "video"], ALL):
        lab.ask(modalities=modalities, sound_in_video=True)
    [check] = [check for check in CHECKS if check.name == "media_arrived"]
    void = [("text+video+audio,video_url,sound_in_video", "no more tokens than text+video,video_url")]
    assert [(row[2], row[5]) for row in lab.sql(check.sql)] == ([] if hears else void)
    assert lab.sql("SELECT count(*) FROM ablations") == [(3,)]
