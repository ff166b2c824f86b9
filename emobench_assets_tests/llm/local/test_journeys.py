"""Local models from the command line, through a real server, and in the GPU check."""

import json
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
import transformers as tf

from emobench_assets_tests.conftest import ROOT
from emobench_assets_tests.llm.local.asking import needs_gpu
from emobench_assets_tests.llm.local.families import FAMILIES
from emobench_assets_tests.llm.local.training import trained
from emobench_assets_tests.support.services import free_port
from emobench_assets_tests.support.user import wait_for

LOCAL = {"platform": "local", "frames": 2, "constrained": True, "precision": "float32"}
MIXED = "Mixes clip times: assumed, true."
BARE_MACHINE = """
import runpy, sys
from importlib.metadata import packages_distributions, requires
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

kept, wanted = set(), ["torch", "torchvision", "transformers", "av", "pydantic"]
while wanted:
    if (name := canonicalize_name(wanted.pop())) not in kept:
        kept.add(name)
        needs = map(Requirement, requires(name) or ())
        wanted += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
for module, owners in packages_distributions().items():
    if kept.isdisjoint(map(canonicalize_name, owners)) and not module.startswith("emobench"):
        sys.modules.setdefault(module, None)
runpy.run_module("benchmarks.gpu_check", run_name="__main__")
"""


@pytest.mark.slow
def test_every_family_and_an_adapter_answer_a_clip_through_the_command(user, llama):
    user.write_clips(2)
    user.add_dataset(size=2)
    trained(tf.AutoModelForCausalLM.from_pretrained(llama), "lora")
    folders = {name: str(make(user.folder / name)) for name, make in FAMILIES.items()} | {"ours": "lora"}
    user.configure(models=[{"name": name, "model_id": folder, **LOCAL} for name, folder in folders.items()])

    user.run("run")

    hear = ("Qwen2.5-Omni", "Qwen3-Omni", "Gemma 3n")
    sent = {name: ["text", "video", *["audio"] * (name in hear)] for name in FAMILIES} | {"ours": ["text"]}
    rows = user.sql("SELECT model, status, sent FROM predictions")
    assert sorted((model, status, json.loads(own)["modalities"]) for model, status, own in rows) == sorted(
        [(name, "ok", modalities) for name, modalities in sent.items()] * 2
    )


def forget_true_times(user):
    [path] = user.home.glob("journal/*/*/*/*.jsonl")
    entries = [json.loads(line) for line in path.read_text().splitlines()]
    del entries[-1]["sent"]["true_times"]
    path.write_text("".join(f"{json.dumps(entry)}\n" for entry in entries))


def test_a_figure_is_marked_if_some_of_its_replies_had_the_fixed_frame_rate(user, lab):
    user.write_clips(3)
    user.add_dataset(size=3)
    asked = {"models": [str(FAMILIES["Qwen3-Omni"](Path("omni")))], **LOCAL}
    lab.ask(**asked, limit=1)
    assert lab.sql("SELECT DISTINCT note FROM metrics") == [(None,)]
    forget_true_times(user)

    lab.ask(**asked)

    [(note,)] = lab.sql("SELECT DISTINCT note FROM metrics")
    assert note.startswith(MIXED)
    assert MIXED in str(lab.sql("SELECT note FROM leaderboard"))


@pytest.mark.parametrize("family", ["Qwen2.5-Omni", "Gemma 3n"])
def test_replies_from_before_an_omni_models_sound_was_interleaved_have_a_caveat(user, family):
    user.write_clips(1)
    user.add_dataset(size=1)
    user.configure(models=[{"name": "ours", "model_id": str(FAMILIES[family](Path("model"))), **LOCAL}])
    user.run("run")
    assert user.sql("SELECT DISTINCT note FROM metrics") == [(None,)]
    if family == "Qwen2.5-Omni":
        forget_true_times(user)
        user.run("run", "--round", "second")
        notes = dict(user.sql("SELECT round, note FROM metrics"))
        assert (
            notes["second"] is None and "1 of 1 replies the sound came after the pictures" in notes["initial"]
        )
        assert "Sound after the pictures" in str(
            user.sql("SELECT note FROM leaderboard WHERE round = 'initial'")
        )
        user.run("rename", "ours", "better-than-gemma")
        assert dict(user.sql("SELECT round, note FROM metrics")) == notes


def test_a_leaderboard_row_is_marked_if_one_of_its_datasets_had_the_fixed_frame_rate(user, lab):
    for name in ("MOSI", "MOSEI"):
        user.write_clips(1, name)
        user.add_dataset(name, size=1)
    asked = {"models": [str(FAMILIES["Qwen3-Omni"](Path("omni")))], **LOCAL}
    lab.ask(**asked, datasets=["MOSI"])
    forget_true_times(user)

    lab.ask(**asked)

    assert MIXED not in str(lab.sql("SELECT note FROM metrics"))
    assert MIXED in str(lab.sql("SELECT note FROM leaderboard"))


def test_drift_is_marked_if_the_earlier_round_had_the_fixed_frame_rate(user, lab):
    user.write_clips(1)
    user.add_dataset(size=1)
    asked = {"models": [str(FAMILIES["Qwen3-Omni"](Path("omni")))], **LOCAL}
    lab.ask(**asked)
    forget_true_times(user)

    lab.ask(**asked, round="2")
    lab.ask(**asked, round="3")
    lab.ask(**asked, round="3", modalities=["text"])

    user.run("status")
    assert user.sql("SELECT DISTINCT round FROM drift WHERE contains(note, ?)", MIXED) == [("2",)]
    [(note,)] = user.sql("SELECT note FROM ablations")
    assert MIXED not in str(note)


@pytest.mark.slow
def test_doctor_finds_that_transformers_serve_drops_a_text_models_pictures_and_no_others(user):
    port = free_port()
    program = [Path(sys.executable).with_name("transformers"), "serve"]
    user.start(
        "--host", "127.0.0.1", "--port", port, "--device", "cpu", program=program, stdout=subprocess.DEVNULL
    )

    def is_up():
        try:
            return httpx2.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success
        except httpx2.TransportError:
            return False

    wait_for(is_up, 180, "transformers serve")
    flags = ["--platform", "openkey", "--frames", "1", "--max-tokens", "3", "--retries", "0", "--base-url"]

    # The same weights, but a frame is one tile and not five, which spares a minute.
    name = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
    tf.AutoModelForMultimodalLM.from_pretrained(name).save_pretrained(folder := user.folder / "SmolVLM2")
    tf.AutoProcessor.from_pretrained(name, do_image_splitting=False).save_pretrained(folder)

    def doctor(name, status):
        out = user.run("doctor", "--model", name, *flags, f"http://127.0.0.1:{port}/v1", status=status).out
        return " ".join(out.split())

    assert "PROBLEM video dropped" in doctor("HuggingFaceTB/SmolLM2-135M-Instruct", 1)
    assert "ok video arrives" in doctor(folder, 0)


@pytest.mark.parametrize(
    "flags",
    [
        pytest.param("--device cpu --clips 2 --family Qwen3-Omni", marks=pytest.mark.slow),
        pytest.param("--clips 8", marks=[pytest.mark.gpu, needs_gpu]),
    ],
)
def test_the_gpu_check_passes_with_torch_transformers_pyav_and_pydantic_alone(flags):
    command = [sys.executable, "-c", BARE_MACHINE, *flags.split()]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1:]) == (0, ["Passed."]), done.stdout + done.stderr
    assert "Qwen3-Omni" in done.stdout
