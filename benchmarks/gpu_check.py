"""Holds a GPU against the CPU for each family of video models, and times it against a plain loop.

It runs from a copy of the project that is not installed, with torch (and torchvision, without which
transformers reads no video), transformers, PyAV and pydantic alone.
Without --model it makes tiny checkpoints with random weights, and downloads nothing. The exit status is 1
if a reply differs or a family fails.
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import torch
import transformers

from emobench_assets.errors import EmobenchError, is_installed
from emobench_assets.llm.attachments import attach
from emobench_assets.llm.base import Message, Reply, Request
from emobench_assets.llm.local.chat import LocalChat
from emobench_assets.llm.local.hardware import choose_device, choose_precision
from emobench_assets.llm.local.loading import quiet_transformers
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.media.synthetic import write_clip
from emobench_assets_tests.llm.local.families import FAMILIES, own_inputs, own_model, own_reply

FRAMES = 4
REPLY_TOKENS = 8
COMPARED = 6
LINES = ("Fine.", "I can't believe you did that.", "We won, we really won, and nobody saw it coming!")
NEEDS = {"Gemma 3n": "timm"}
ROW = "{:<18}{:<14}{:<14}{:>12}{:>12}{:>8}"


def clip_requests(folder: Path, count: int) -> list[Request]:
    requests = []
    for n in range(count):
        path, color = folder / f"{n}.mp4", (n * 53 % 256, n * 101 % 256, 200)
        write_clip(path, seconds=2 + n % 2, size=(224, 128), color=color, tone=200.0 + 90 * n)
        question = f"The person says: {LINES[n % len(LINES)]} Which emotion does the clip convey?"
        requests.append(Request(path.name, (Message("user", question),), path))
    return requests


def timed(work: Callable[[Sequence[Request]], Any], requests: Sequence[Request]) -> tuple[Any, float]:
    """After a warm-up. Both sides end by copying their tokens from the device, so none is still at work."""
    work(requests[:1])
    started = time.perf_counter()
    return work(requests), (time.perf_counter() - started) / len(requests)


def ours(source: str, requests: Sequence[Request], **settings: Any) -> tuple[list[str], float]:
    spec = ModelSpec(name=source, platform="local", frames=FRAMES, max_tokens=REPLY_TOKENS, **settings)
    spec = spec.model_copy(update={"modalities": LocalChat.modalities(spec)})

    def answer(batch: Sequence[Request]) -> list[str]:
        texts = {}
        for request, outcome in chat.complete_all(batch, lambda own: attach(own, spec, "frames")[0]):
            if not isinstance(outcome, Reply):
                raise EmobenchError(outcome.message)
            texts[request.key] = outcome.text
        return [texts[request.key] for request in batch]

    with closing(LocalChat(source, spec=spec)) as chat:
        return timed(answer, requests)


def plain_loop(source: str, requests: Sequence[Request], device: str, precision: str) -> float:
    processor, model = (
        transformers.AutoProcessor.from_pretrained(source),
        own_model(source, precision).to(device),
    )

    def answer(batch: Sequence[Request]) -> None:
        for request in batch:
            inputs = own_inputs(processor, request.messages[0].content, request.clip, FRAMES)
            own_reply(model, processor.tokenizer, inputs, REPLY_TOKENS)

    return timed(answer, requests)[1]


def check(name: str, source: str, requests: Sequence[Request], device: str, precision: str) -> bool:
    """Prints the model's row. Only float32 has to agree: in less, rounding can turn a close choice."""
    expected, _ = ours(source, requests[:COMPARED], device="cpu", precision="float32", batch_size=1)
    exact, _ = ours(source, requests[:COMPARED], device=device, precision="float32")
    rounded, seconds = ours(source, requests, device=device, precision=precision)
    baseline = plain_loop(source, requests, device, precision)
    shares = (f"{sum(map(str.__eq__, expected, own))} of {len(expected)}" for own in (exact, rounded))
    speed = f"{baseline * 1000:.0f} ms", f"{seconds * 1000:.0f} ms", f"{baseline / seconds:.1f}x"
    print(ROW.format(name, *shares, *speed), flush=True)
    return exact == expected


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu_check", description=__doc__)
    parser.add_argument("--device", default="cuda", help="default: cuda; cpu tries the check itself")
    parser.add_argument("--family", nargs="+", choices=FAMILIES, metavar="NAME", help="default: all")
    parser.add_argument(
        "--model", nargs="+", default=[], help="trained checkpoints, in place of the tiny ones"
    )
    parser.add_argument("--clips", type=int, default=32, help="how many are timed (default: 32)")
    args = parser.parse_args()
    if not is_installed("torchvision"):
        parser.error("transformers needs torchvision for videos: pip install torchvision")
    try:
        precision = choose_precision("auto", device := choose_device(args.device))
    except EmobenchError as error:
        parser.error(str(error))
    # By default CUDA's convolutions keep only 10 bits of a float32.
    torch.backends.cudnn.allow_tf32 = False
    where = torch.cuda.get_device_name(device) if device.type == "cuda" else str(device)
    print(f"{where}; torch {torch.__version__}, transformers {transformers.__version__}")
    print(f"Replies equal to the CPU's in float32, and the time of a clip in {precision}:\n")
    print(ROW.format("model", "in float32", f"in {precision}", "plain loop", "emobench", "ratio"))
    passed = True
    with tempfile.TemporaryDirectory() as folder, quiet_transformers():
        requests = clip_requests(Path(folder), max(args.clips, 1))
        for name in args.model or args.family or FAMILIES:
            if name in NEEDS and not is_installed(NEEDS[name]):
                print(f"{name:<18}not checked: it needs {NEEDS[name]}")
                continue
            try:
                source = name if args.model else str(FAMILIES[name](Path(folder, name)))
                passed &= check(name, source, requests, str(device), precision)
            except Exception as error:  # The other families are still worth the trip.
                print(f"{name:<18}FAILED: {type(error).__name__}: {error}")
                passed = False
    if not args.model:
        print("\nTiny models time the work around a model more than the model. --model times a trained one.")
    print("Passed." if passed else "FAILED: see the rows above.")
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
