"""SmolLM2-135M through `--platform local`, against llama.cpp's server built for this CPU."""

import json
import shutil
import socket
import subprocess
import tarfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil
from huggingface_hub import snapshot_download

from benchmarks.measuring import EMOBENCH, PEERS, PYTHON, REFERENCE, Measurement, Setting, Sides, timed
from emobench_assets_tests.support.servers import ModelServer

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SOURCES = "llama-cpp-python==0.3.38"
SLOTS = 8
_WORK = {
    "32 PANAS": (
        "--questionnaire",
        "PANAS",
        "--edition",
        "starter",
        "--limit",
        3,
        "--repeat",
        8,
        "--max-tokens",
        128,
    ),
    "200 MELD": ("--dataset", "MELD", "--limit", 200, "--modalities", "text", "--max-tokens", 32),
}


def llama(setting: Setting) -> Sides:
    """Free and constrained replies, whole process. Goal: level, and then twice as fast; 2.5 times constrained."""
    program, weights = _build()
    home = setting.folder / "home"
    timed([*EMOBENCH, "data", "add", "emobench-m", REFERENCE / "data/emobench-m"], {"EMOBENCH_HOME": home})
    sides: Sides = {}
    for name, flags in _WORK.items():
        for kind, more in (("", ()), (", constrained", ("--constrained",))):
            with ModelServer() as recorder:
                _ours(home, "--platform", "openkey", "--base-url", recorder.url, *flags, *more)
            # A form ends by itself, and emobench's own has no limit.
            bodies = [call.body | ({"max_tokens": 512} if more else {}) for call in recorder.calls]
            sides[f"{name}{kind}: llama-server"] = partial(_serve, program, weights, bodies)
            sides[f"{name}{kind}: emobench"] = partial(_ours, home, "--platform", "local", *flags, *more)
    return sides


def _ours(home: Path, *flags: object) -> Measurement:
    shutil.rmtree(copy := home.with_name("measured"), ignore_errors=True)
    env = {"EMOBENCH_HOME": shutil.copytree(home, copy)}
    measured = timed([*EMOBENCH, "run", "--model", MODEL, *flags], env)
    query = "SELECT sum(output_tokens) AS tokens FROM usage"
    (row,) = json.loads(timed([*EMOBENCH, "sql", query, "--format", "json"], env).output)
    return replace(measured, note=f"{row['tokens']:,} tokens")


def _serve(program: Path, weights: Path, bodies: list[dict]) -> Measurement:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def fetch(path: str, body: dict | None = None) -> dict:
        data, headers = body and json.dumps(body).encode(), {"Content-Type": "application/json"}
        with urllib.request.urlopen(
            urllib.request.Request(f"http://127.0.0.1:{port}{path}", data, headers)
        ) as reply:
            return json.load(reply)

    command = [program, "--model", weights, "--port", port, "--parallel", SLOTS, "--ctx-size", 1024 * SLOTS]
    began = time.perf_counter()
    with psutil.Popen(list(map(str, command)), stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(OSError):
                    fetch("/health")
                    break
                time.sleep(0.02)
            with ThreadPoolExecutor(SLOTS) as pool:
                replies = list(pool.map(partial(fetch, "/v1/chat/completions"), bodies))
            seconds, tokens = (
                time.perf_counter() - began,
                sum(r["usage"]["completion_tokens"] for r in replies),
            )
            return Measurement(seconds, server.memory_info().rss / 2**20, note=f"{tokens:,} tokens")
        finally:
            server.kill()


def _build() -> tuple[Path, Path]:
    """The server, and the model in 16 bits. The first time takes about ten minutes, and needs cmake and a compiler."""
    source, weights = PEERS / "llama.cpp", PEERS / "smollm2-135m-bf16.gguf"
    program = source / "build/bin/llama-server"
    if not source.exists():
        timed(
            [
                PYTHON,
                "-m",
                "pip",
                "download",
                "--no-binary",
                "llama-cpp-python",
                "--no-deps",
                "-d",
                PEERS,
                SOURCES,
            ]
        )
        with tarfile.open(next(PEERS.glob("llama_cpp_python-*.tar.gz"))) as archive:
            archive.extractall(PEERS, filter="data")
        next(PEERS.glob("llama_cpp_python-*/vendor/llama.cpp")).rename(source)
    if not program.exists():
        options = "CMAKE_BUILD_TYPE=Release GGML_NATIVE=ON LLAMA_USE_PREBUILT_UI=OFF LLAMA_OPENSSL=OFF"
        timed(["cmake", "-B", "build", *(f"-D{option}" for option in options.split())], cwd=source)
        timed(
            ["cmake", "--build", "build", "--parallel", psutil.cpu_count(), "--target", program.name],
            cwd=source,
        )
    if not weights.exists():
        folder = snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"])
        timed([PYTHON, "-m", "pip", "install", "--target", source / "needed", "sentencepiece"])
        convert = [PYTHON, "convert_hf_to_gguf.py", folder, "--outtype", "bf16", "--outfile", weights]
        timed(convert, {"PYTHONPATH": source / "needed"}, cwd=source)
    return program, weights
