"""One measurement of the local platform, or of a plain transformers loop on the same work.

Prints one JSON line. `seconds` is for one response or clip, after loading and a warm-up.

panas       Shuffled PANAS, 10 repeats a situation. Ours is constrained; the baseline is `generate` in float32.
panas-free  The same, with neither side constrained.
clips       Three seconds of 720p, two frames, decoding included. Neither side is constrained, and both have
            the same frames and precision.
labels      The tutorial's 48 messages, with four labels. Ours gives their probabilities; the baseline is our own
            constrained reply.

A free PANAS reply may be only as long as a complete, valid one, so the baseline is not charged for rambling.
"""

import argparse
import csv
import json
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import transformers
from transformers.video_utils import VideoMetadata

from emobench_assets.datasets.tasks.choice import Choice
from emobench_assets.llm.attachments import attach
from emobench_assets.llm.base import Message, Reply, Request
from emobench_assets.llm.local.chat import LocalChat
from emobench_assets.llm.local.hardware import choose_device, choose_precision
from emobench_assets.llm.local.loading import quiet_transformers
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.media.clips import read_frames
from emobench_assets.media.synthetic import write_clip
from emobench_assets.questionnaires.prompts import build_messages, item_order, reply_form
from emobench_assets.questionnaires.questionnaires import builtin_panas
from emobench_assets.questionnaires.situations import starter_situations

TEXT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
VIDEO_MODEL = "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"
REPEATS = 10
CLIP_FPS = 24
CLIP_PROMPT = (
    "The person in the video says: {} Watch the video and decide which emotion it conveys. Choose one of: "
    "neutral, surprise, fear, sadness, joy, disgust, anger. Respond in the format: {{'emotion': 'label'}}."
)
LINES = ("I can't believe you did that.", "Fine.", "We won, we really won!", "Is somebody there?")
MESSAGES = Path(__file__).parents[1] / "docs/data/messages.csv"
WARM_UP = Request("warm-up", (Message("user", "Reply with one word: yes."),))

Answer = Callable[[Sequence[Request]], list[int]]
"""Answers the requests, and gives the number of tokens in each reply."""


def panas_work(constrained: bool, situations: int) -> tuple[ModelSpec, list[Request]]:
    panas = builtin_panas()
    form = reply_form(panas)
    complete = "".join(slot.lead + slot.options[0] for slot in form.slots) + form.closing
    limit = len(transformers.AutoTokenizer.from_pretrained(TEXT_MODEL).encode(complete)) + 1
    requests = [
        Request(
            f"{situation.situation_id}/{repeat}",
            build_messages(panas, situation, item_order(panas, situation, repeat, 0, True)),
            form=form,
        )
        for situation in starter_situations()[:situations]
        for repeat in range(REPEATS)
    ]
    spec = ModelSpec(
        name=TEXT_MODEL, platform="local", modalities=("text",), constrained=constrained, max_tokens=limit
    )
    return spec, requests


def clip_work(folder: Path, count: int) -> tuple[ModelSpec, list[Request]]:
    requests = []
    for number in range(count):
        path = folder / f"{number}.mp4"
        color = (number * 53 % 256, 90, 200 - number)
        write_clip(path, seconds=3, fps=CLIP_FPS, size=(1280, 720), color=color)
        requests.append(Request(path.name, (Message("user", CLIP_PROMPT.format(LINES[number % 4])),), path))
    spec = ModelSpec(
        name=VIDEO_MODEL, platform="local", modalities=("text", "video"), frames=2, max_tokens=64
    )
    return spec, requests


def label_work(probabilities: bool) -> tuple[ModelSpec, list[Request]]:
    rows = list(csv.DictReader(MESSAGES.read_text(encoding="utf-8").splitlines()))
    task = Choice.defined(sorted({row["emotion"] for row in rows}), ())
    question, form = f"{task.question.format(what='text')}\n\n{task.instructions}", task.form()
    requests = [
        Request(
            row["id"],
            (Message("user", f"{row['text']}\n\n{question}"),),
            form=form,
            labels=form,
            wants_probabilities=probabilities,
        )
        for row in rows
    ]
    return ModelSpec(name=TEXT_MODEL, platform="local", modalities=("text",), constrained=True), requests


def ours(spec: ModelSpec, requests: Sequence[Request]) -> dict[str, Any]:
    def answer(batch: Sequence[Request]) -> list[int]:
        counts = []
        for _, outcome in chat.complete_all(batch, lambda r: attach(r, spec, chat.video_form(spec))[0]):
            if not isinstance(outcome, Reply):
                raise SystemExit(outcome.message)
            counts.append(outcome.output_tokens or 0)
        return counts

    with closing(LocalChat(spec.name, spec=spec)) as chat:
        return measure(answer, requests)


def baseline(spec: ModelSpec, requests: Sequence[Request]) -> dict[str, Any]:
    video = spec.name == VIDEO_MODEL
    model_class: Any = (
        transformers.AutoModelForImageTextToText if video else transformers.AutoModelForCausalLM
    )
    model = model_class.from_pretrained(spec.name, dtype=spec.precision).to(spec.device)
    processor_class: Any = transformers.AutoProcessor if video else transformers.AutoTokenizer
    processor = processor_class.from_pretrained(spec.name)

    def generate(request: Request) -> int:
        turns: list[dict[str, Any]] = [{"role": m.role, "content": m.content} for m in request.messages]
        options = {}
        if request.clip:
            frames = read_frames(request.clip, spec.frames, spec.frame_size)
            turns[-1]["content"] = [
                {"type": "video", "video": np.stack([np.asarray(image) for image in frames.images])},
                {"type": "text", "text": turns[-1]["content"]},
            ]
            metadata = VideoMetadata(
                round(frames.duration * CLIP_FPS),
                fps=CLIP_FPS,
                duration=frames.duration,
                frames_indices=[round(second * CLIP_FPS) for second in frames.times],
            )
            options["processor_kwargs"] = {"do_sample_frames": False, "video_metadata": [metadata]}
        inputs = processor.apply_chat_template(
            turns, add_generation_prompt=True, tokenize=True, return_dict=True, return_tensors="pt", **options
        ).to(model.device)
        output = model.generate(**inputs, do_sample=False, max_new_tokens=spec.max_tokens, use_cache=True)
        return len(output[0, inputs["input_ids"].shape[1] :].tolist())

    return measure(lambda batch: [generate(request) for request in batch], requests)


def measure(answer: Answer, requests: Sequence[Request]) -> dict[str, Any]:
    answer([WARM_UP])
    started, cpu_started = time.perf_counter(), time.process_time()
    counts = answer(requests)
    return {
        "seconds": (time.perf_counter() - started) / len(requests),
        "cpu_seconds": (time.process_time() - cpu_started) / len(requests),
        "count": len(requests),
        "reply_tokens": sum(counts) / len(requests),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", choices=("panas", "panas-free", "clips", "labels"))
    parser.add_argument("side", choices=("ours", "baseline"))
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    device = choose_device(args.device)
    scale = 1 if device.type == "cpu" else 8
    precision = choose_precision("auto", device)
    with tempfile.TemporaryDirectory() as folder, quiet_transformers():
        if args.work == "clips":
            spec, requests = clip_work(Path(folder), 12 if device.type == "cpu" else 32)
        elif args.work == "labels":
            spec, requests = label_work(args.side == "ours")
        else:
            spec, requests = panas_work(args.work == "panas", 2 * scale)
            if args.side == "baseline":
                # One at a time, the cost of a response does not depend on how many there are.
                requests, precision = requests[::REPEATS], "float32"
        spec = spec.model_copy(update={"device": str(device), "precision": precision})
        result = (ours if args.side == "ours" or args.work == "labels" else baseline)(spec, requests)
    print(json.dumps({**result, "device": str(device), "precision": precision}))


if __name__ == "__main__":
    main()
