"""A real Ollama and a real llama-server with SmolLM2-135M, on free loopback ports."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress

import httpx2

from emobench_assets_tests.conftest import ROOT, lacking
from emobench_assets_tests.support.services import free_port
from emobench_assets_tests.support.user import wait_for

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
NAME = "smollm2"


def program(name):
    return shutil.which(name) or lacking(f"{name} is not on the PATH; see docs/reference/servers.md")


@contextmanager
def _serving(command, port, ready, environment=None):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(list(map(str, command)), env=environment, start_new_session=True, **quiet)

    def is_up():
        assert process.poll() is None, f"{command} has ended"
        with suppress(httpx2.TransportError):
            return httpx2.get(f"http://127.0.0.1:{port}{ready}", trust_env=False).is_success

    try:
        wait_for(is_up, what=command[0])
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def ollama(folder, context):
    """Gives its address, and the GGUF that it has made by the manual's Modelfile."""
    from huggingface_hub import snapshot_download

    command, port = program("ollama"), free_port()
    weights = snapshot_download(
        SMOLLM2, allow_patterns=["*.json", "model.safetensors"], ignore_patterns="*/*"
    )
    (folder / NAME).mkdir()
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        shutil.copyfile(f"{weights}/{name}", folder / NAME / name)
    manual = (ROOT / "docs/reference/servers.md").read_text()
    modelfile = re.search(r"```dockerfile\n(.*?)```", manual, re.DOTALL)[1]
    (folder / "Modelfile").write_text(modelfile)
    environment = os.environ | {
        "HOME": str(folder),
        "OLLAMA_NO_CLOUD": "1",
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(folder / "models"),
        "OLLAMA_CONTEXT_LENGTH": str(context),
    }

    def run(*arguments):
        options = {"cwd": folder, "env": environment, "capture_output": True, "text": True}
        return subprocess.run([command, *arguments], check=True, **options).stdout

    with _serving([command, "serve"], port, "/api/version", environment) as url:
        run("create", NAME)
        yield url, re.search(r"^FROM (.*)", run("show", NAME, "--modelfile"), re.MULTILINE)[1]


def llama_server(gguf, context):
    port = free_port()
    flags = ["--model", gguf, "--chat-template", "chatml", "--ctx-size", context, "--parallel", 1]
    return _serving([program("llama-server"), *flags, "--port", port, "--threads", 1], port, "/health")
