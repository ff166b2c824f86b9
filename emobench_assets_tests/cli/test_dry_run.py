"""`run --dry-run` says what a run would ask and cost, and leaves every file as it was."""

import json

import pytest

from emobench_assets.media.synthetic import write_clip
from emobench_assets_tests.support.lab import PRICE, entry
from emobench_assets_tests.support.user import state_of


@pytest.fixture
def dry_run(user, server):
    def run(*flags):
        before, calls = state_of(user.folder), len(server.calls)
        result = user.ask(server, *flags, "--dry-run")
        assert (state_of(user.folder), len(server.calls)) == (before, calls)
        return result

    return run


def test_with_no_home_none_is_made(user, dry_run):
    # 13 datasets of 3 samples, and 50 control and 16 x 10 target responses.
    assert f"\n{39 + 210} calls to make; the cost is unknown" in dry_run("--edition", "starter").out
    assert not user.home.exists()


def test_starter_data_is_not_added_and_the_judges_calls_are_counted(user, lab, server, dry_run):
    user.configure(models=[entry(server, price=PRICE)], judge=entry(server, "judge", price=PRICE))
    # Two verdicts on each of three explanations.
    assert f"\n{39 + 210 + 6} calls to make; about $" in dry_run("--edition", "starter").out
    lab.ask(edition="starter", datasets=["smile"])
    assert f"\n{36 + 210} calls to make" in dry_run("--edition", "starter").out


def test_a_changed_clip_is_counted_but_not_noted(user, lab, dry_run):
    clips = user.write_clips(3)
    user.add_dataset(size=3)
    lab.ask(modalities=["video"], frames=2)
    flags = ("--modalities", "video", "--frames", 2)
    assert "\n0 calls to make" in dry_run(*flags).out
    write_clip(clips[0], color=(200, 0, 0))
    assert "\n1 calls to make" in dry_run(*flags).out


@pytest.mark.parametrize("has_home", [True, False])
def test_a_checkouts_data_is_counted_but_not_added(user, request, dry_run, has_home):
    if has_home:
        request.getfixturevalue("lab")
    situations = [
        {"emotion": "Anger", "factor_id": "Anger-0", "text": f"Train {n} is late."} for n in range(3)
    ]
    (user.folder / "data").mkdir()
    (user.folder / "data/reformatted_situations.jsonl").write_text("\n".join(map(json.dumps, situations)))
    assert "\n6 calls to make" in dry_run("--emotion", "Anger", "--repeat", 2).out


def test_missing_clips_get_a_warning_and_no_call(user, dry_run):
    user.add_dataset(size=4)
    forecast = dry_run("--modalities", "text,video")
    assert "4 of 4 samples have no clip" in forecast.err and "\n0 calls to make" in forecast.out


def test_each_model_has_a_subtotal_and_the_total_is_of_what_has_a_price(user, lab, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    user.configure(models=[entry(server, "paid", platform="openai", price=PRICE), entry(server, "free")])
    for name in ("MOSI", "SIMS"):
        user.add_dataset(name, size=10)
    lab.ask(models=["paid"], limit=2)
    printed = user.run("run", "--dry-run").out
    rows = [line.split() for line in printed.splitlines()]
    # Wilson's interval for 5 of 10 is 23.7% to 76.3%.
    assert ["paid", "MOSI", "2", "8", "800", "80", "$0.0960", "$0.0480", "±26.3"] in rows
    assert ["paid", "subtotal", "4", "16", "1600", "160", "$0.1920", "$0.0960"] in rows
    assert "36 calls to make; about $0.1920, or $0.0960 with --batch, without free, whose cost" in printed
