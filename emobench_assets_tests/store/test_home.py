"""Keys in .env, which the UI's long-lived processes and their children must see mended."""

import os
import subprocess
import sys

import pytest

from emobench_assets.store.home import Home

NAME = "OPENAI_API_KEY"


def here():
    Home.open()
    return os.environ.get(NAME)


def in_a_child():
    script = f"import os, emobench_assets.store.home as h; h.Home.open(); print(os.environ.get('{NAME}'))"
    return subprocess.check_output([sys.executable, "-c", script], text=True).strip()


@pytest.mark.parametrize("folder", [".", "home"])
def test_a_mended_key_is_seen_by_a_child_and_by_the_same_process(user, folder):
    Home.open(create=True)
    file = user.folder / folder / ".env"
    file.write_text(f"{NAME}=wrong")
    assert here() == "wrong"
    file.write_text(f"{NAME}=mended")
    assert (in_a_child(), here()) == ("mended", "mended")


def test_a_real_variable_wins_before_and_after_an_edit(user, monkeypatch):
    monkeypatch.setenv(NAME, "real")
    Home.open(create=True)
    for value in ("first", "second"):
        (user.home / ".env").write_text(f"{NAME}={value}\nOTHER_API_KEY={value}")
        assert (here(), in_a_child(), os.environ["OTHER_API_KEY"]) == ("real", "real", value)


def test_the_working_folders_file_wins_over_the_homes(user):
    Home.open(create=True)
    (user.home / ".env").write_text(f"{NAME}=home")
    (user.folder / ".env").write_text(f"{NAME}=working")
    assert here() == "working"
