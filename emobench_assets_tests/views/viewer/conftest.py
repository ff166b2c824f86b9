"""One home for these tests, whose replies are written out below."""

import csv
import json
import re
import shutil
from types import SimpleNamespace

import pytest

from emobench_assets.cli.shared.tables import refresh_tables
from emobench_assets.datasets.user.adding import add_dataset
from emobench_assets.datasets.user.reading import Columns
from emobench_assets.questionnaires.adding import add_emotionbench
from emobench_assets.store.catalog import Origin
from emobench_assets.store.home import Home
from emobench_assets_tests.support import clips
from emobench_assets_tests.support.lab import Lab, entry
from emobench_assets_tests.support.servers import ModelServer
from emobench_assets_tests.support.user import User
from emobench_assets_tests.support.viewer import Visitor

A, B = "acme/o'mni:7b", '<img src=x onerror="alert(1)">&b@2'
SCRIPT = "Cloud nine. </blockquote><script>alert(1)</script>"
# The gold labels go neutral, positive, negative. A is right on 0, 1 and 3; B on 0, 2 and 4.
REPLIES = {
    A: ["neutral", "positive", "positive", "neutral", SCRIPT, "positive"],
    B: [
        "<think>It is flat.</think>neutral",
        "negative",
        "negative",
        "I cannot help.",
        "positive",
        "positive",
    ],
}
TICKETS = 120


def answer(model, prompt):
    if "Rating: N" in prompt:
        return "Rating: 5" if "Line 0" in prompt else "Rating: 2"
    if found := re.search(r"Line (\d) of (MOSI|smile)", prompt):
        return REPLIES[model][int(found[1])] if found[2] == "MOSI" else f"They laughed at Line {found[1]}."
    if items := re.findall(r"^(\d+)\. (\w+)", prompt, re.MULTILINE):
        moved = {"Upset": 5 if model == A else 1} if "seat" in prompt else {}
        return (
            "Hmm."
            if "fridge" in prompt and model == B
            else json.dumps({n: moved.get(w, 2) for n, w in items})
        )
    return "{'emotion label': 'happy', 'intent label': 'neutral'}" if "MC-EIU" in prompt else "calm"


@pytest.fixture(scope="session")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("viewed")
    user = User(folder, None)
    with pytest.MonkeyPatch.context() as patch, ModelServer() as server:
        patch.setenv("EMOBENCH_HOME", str(user.home))
        user.configure(models=[entry(server, A), entry(server, B)], judge=entry(server, "judge"))
        paths = user.write_clips(6)
        clips.numbered(paths[0], tone=440.0)
        # No browser has this codec.
        clips.numbered(paths[1], codec="mpeg4")
        user.write_dataset("smile", size=2, labels=("A pun.",))
        user.write_dataset("MC-EIU", size=3, labels=("happy, neutral", "happy, agreeing", "sad, neutral"))
        user.add_dataset()
        lab = Lab(server)
        with (folder / "tickets.csv").open("w", newline="") as file:
            channels = ("Email", "email ", "phone", "")
            rows = (
                [n, f"Ticket {n}.", "angry" if n % 3 else "calm", channels[n % 4]] for n in range(TICKETS)
            )
            csv.writer(file).writerows([["id", "text", "mood", "channel"], *rows])
        columns = Columns(label="mood", text="text", id="id", slice=("channel",))
        add_dataset(lab.catalog, "tickets", folder / "tickets.csv", columns)
        texts = ("A stranger takes your seat.", "Your lunch is gone from the fridge.")
        lines = (json.dumps({"emotion": "Anger", "factor_id": "Anger-0", "text": text}) for text in texts)
        (folder / "situations.jsonl").write_text("\n".join(lines))
        add_emotionbench(lab.catalog, folder / "situations.jsonl", "custom", Origin("test"), ())
        subjects = {
            "datasets": ["MOSI", "smile", "MC-EIU", "tickets"],
            "questionnaires": ["PANAS"],
            "repeat": 2,
        }
        for model in (A, B):
            server.answer = lambda prompt, model=model: answer(model, prompt)
            lab.ask(models=[model], **subjects)
        lab.ask(models=[B], datasets=["MOSI"], round="second", votes=3, temperature=0.5, limit=2)
        server.answer = lambda prompt: "negative"
        lab.ask(models=[A], datasets=["MOSI"], modalities=["text", "video", "audio"], frames=4, limit=5)
        paths[2].unlink()
        clips.silent(paths[3])
        clips.corrupt(paths[4])
        refresh_tables(lab.home)
        return SimpleNamespace(home=lab.home, calls=server.calls, clips=paths)


@pytest.fixture
def visitor(made):
    return Visitor(made.home)


@pytest.fixture
def own_home(made, user):
    """A copy that a test may change."""
    return Home(shutil.copytree(made.home.root, user.home))
