"""Loading, refusing, running out of memory and letting go."""

import json
import logging
import shutil
import subprocess
import sys
import threading
import weakref
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
import torch
import transformers as tf
from safetensors.torch import load_file, save_file

from emobench_assets.errors import InputError, MissingExtraError
from emobench_assets.llm.base import Failure, Message, RunStoppedError
from emobench_assets.llm.local import hardware
from emobench_assets.llm.local.chat import LocalChat
from emobench_assets.llm.local.checkpoint import find_checkpoint
from emobench_assets.llm.local.prompts import Prompter, Template
from emobench_assets_tests.llm.local import tiny
from emobench_assets_tests.llm.local.asking import (
    LABELS,
    SYSTEM,
    Reference,
    ask,
    every_reply,
    mixed_questions,
    needs_gpu,
    question,
    spec_for,
    texts,
)


@pytest.fixture
def copy(llama, tmp_path):
    return shutil.copytree(llama, tmp_path / "acme's model")


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_modalities_are_found_without_torch(smolvlm):
    code = (
        "import sys\n"
        "from emobench_assets.llm.local.chat import LocalChat, ModelSpec\n"
        "print(*LocalChat.modalities(ModelSpec(name=sys.argv[1], platform='local')))\n"
        "print(*{'torch', 'transformers'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, smolvlm], text=True) == "text video\n\n"


def test_a_missing_extra_says_how_to_install_it(llama, monkeypatch):
    monkeypatch.setattr("emobench_assets.errors.is_installed", lambda *_: False)
    with pytest.raises(MissingExtraError, match=r"\.\[local\]"):
        spec_for(llama)


@pytest.mark.parametrize(
    ("name", "cause"), [("acme/o'mni:7b", "no such folder"), ("acme/unknown", "Hub did not supply it")]
)
def test_an_unknown_model_is_refused_by_name(monkeypatch, name, cause):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        spec_for(name)


def test_a_model_is_found_on_a_mirror_that_answers_a_plain_404(llama, tmp_path, monkeypatch):
    class Mirror(SimpleHTTPRequestHandler):
        def end_headers(self):
            if self.path == "/config.json":
                self.send_header("X-Repo-Commit", "a" * 40)
                self.send_header("ETag", "b" * 40)
            super().end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Mirror, directory=llama)) as mirror:
        threading.Thread(target=mirror.serve_forever, args=(0.01,), daemon=True).start()
        address = f"http://127.0.0.1:{mirror.server_port}/{{filename}}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", address)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr("huggingface_hub.constants.HF_TOKEN_PATH", str(tmp_path / "no-token"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.delenv("HF_TOKEN", raising=False)
        found = find_checkpoint("acme/model")
        mirror.shutdown()
    assert (found.version, found.config["model_type"], found.adapter) == ("a" * 40, "llama", None)


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("config.json", "{", "cannot be read"),
        ("config.json", "[]", "not a model's configuration"),
        ("config.json", '{"model_type": "unheard-of"}', "cannot be loaded"),
        ("model.safetensors", "cut off", "cannot be loaded"),
        ("chat_template.jinja", "", "no chat template"),
        ("chat_template.jinja", "{% if", "template fails"),
    ],
)
def test_a_broken_folder_is_refused(copy, file, content, cause):
    (copy / file).write_text(content)
    with pytest.raises(InputError, match=cause):
        ask(copy, [question("Hi")])


def test_missing_weights_are_not_made_up(copy):
    weights = load_file(copy / "model.safetensors")
    del weights["lm_head.weight"]
    save_file(weights, copy / "model.safetensors")
    with pytest.raises(InputError, match=r"lack 1 of its weights, such as lm_head\.weight"):
        ask(copy, [question("Hi")])


def test_remote_code_runs_only_when_trusted(llama, copy, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    folder, witness = copy.rename(tmp_path / "own"), tmp_path / "ran"
    (folder / "own.py").write_text(
        "from transformers import LlamaConfig, LlamaForCausalLM\n"
        f"open({str(witness)!r}, 'w').close()\n"
        "class Config(LlamaConfig): model_type = 'own'\n"
        "class Model(LlamaForCausalLM): config_class = Config\n"
    )
    auto_map = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    edit_json(folder / "config.json", model_type="own", auto_map=auto_map)
    requests = [question("Hi")]

    with pytest.raises(InputError, match="set trust_remote_code: true"):
        ask(folder, requests)
    assert not witness.exists()
    assert texts(ask(folder, requests, trust_remote_code=True)) == texts(ask(llama, requests))


def test_the_checkpoints_sampling_settings_are_not_applied(tmp_path):
    model = tiny.text_model(tmp_path, "gpt2")
    expected = Reference(model).free(question("Hi"), 30)
    edit_json(model / "generation_config.json", do_sample=True, repetition_penalty=50.0)
    assert texts(ask(model, [question("Hi")], max_tokens=30)) == [expected]


@pytest.mark.parametrize(
    "template",
    [
        "{% if messages[0].role == 'system' %}{{ raise_exception('no system role') }}{% endif %}"
        + tiny.CHATML,
        tiny.CHATML.replace("in messages", "in messages if m.role != 'system'"),
    ],
    ids=["refuses", "drops"],
)
def test_a_template_with_no_system_role_gets_its_text_in_the_user_turn(template):
    tokenizer = tiny.tokenizer(template)
    prompter = Prompter(tokenizer, Template(tokenizer, {}, "m"), tf.LlamaConfig(), 512)
    inputs = prompter.encode([SYSTEM, Message("user", "Hi")])
    assert tokenizer.decode(inputs["input_ids"][0]) == (
        "<|im_start|>user\nYou rate how you feel.\n\nHi<|im_end|>\n<|im_start|>assistant\n"
    )


@pytest.mark.parametrize(
    ("template", "opening"),
    [
        (tiny.CHATML, ""),
        (
            "{% for m in messages %}{{ m.role }}: {{ m.content }};{% endfor %}"
            "{{ 'assistant:' * add_generation_prompt }}",
            " ",
        ),
        (tiny.CHATML.replace("assistant\n", "assistant\n<think>"), "\n</think>\n\n"),
    ],
    ids=["nothing", "space", "reasoning"],
)
def test_a_form_starts_where_the_template_puts_an_answer(template, opening):
    assert Template(tiny.tokenizer(template), {}, "m").opening == opening


def test_the_context_limits_prompt_and_reply(tmp_path):
    model = tiny.text_model(tmp_path, max_position_embeddings=40)
    requests = [question("day " * 100), question("day " * 100, LABELS), question("Hi")]

    *too_long, cut = ask(model, requests, max_tokens=500)

    assert [(failure.status, "context of 40" in failure.message) for failure in too_long] == [
        ("error", True)
    ] * 2
    assert (cut.stop, cut.input_tokens + cut.output_tokens) == ("length", 40)


def test_running_out_of_memory_halves_the_batch_and_fails_only_what_never_fits(llama, on_model_call, caplog):
    requests = [*mixed_questions(), question("day " * 900, LABELS)]
    expected = texts(ask(llama, requests[:-1]))

    def small_device(_, inputs):
        rows, tokens = inputs["attention_mask"].shape
        if rows > 2 or tokens > 800:
            raise torch.OutOfMemoryError("CUDA out of memory.")

    on_model_call(small_device)
    *replies, failure = ask(llama, requests, batch_size=4)

    assert texts(replies) == expected
    assert (failure.status, "out of memory" in failure.message) == ("error", True)
    assert caplog.messages[0] == "Out of memory; going on with batches of 2."


def test_any_error_of_a_template_or_a_model_fails_only_its_sample(copy, on_model_call):
    picky = "{% if messages[-1].content == 'No' %}{{ raise_exception('not that') }}{% endif %}"
    (copy / "chat_template.jinja").write_text(picky + tiny.CHATML)

    def careless_code(_, inputs):
        if inputs["attention_mask"].shape[1] > 100:
            raise TypeError("unexpected length")

    on_model_call(careless_code)
    refused, failed, reply = ask(copy, [question("No"), question("day " * 120), question("Hi", LABELS)])

    assert refused == Failure("error", "The model's processor refused the request: not that")
    assert failed == Failure("error", "The model failed: unexpected length")
    assert reply.text in every_reply(LABELS)


def test_a_failed_gpu_stops_the_run_at_once(llama, on_model_call):
    passes = []

    def failed_device(*_):
        passes.append(1)
        raise torch.AcceleratorError("CUDA error: device-side assert triggered\nFor debugging...")

    on_model_call(failed_device)
    with pytest.raises(RunStoppedError, match=r"the GPU failed \(CUDA error: device-side assert triggered\)"):
        ask(llama, mixed_questions())
    assert len(passes) == 1


def test_overflowed_scores_are_a_failure_and_not_a_label(copy):
    weights = load_file(copy / "model.safetensors")
    save_file(weights | {"model.norm.weight": torch.full((32,), 6e4)}, copy / "model.safetensors")
    [outcome] = ask(copy, [question("Hi", LABELS)], precision="float16")
    assert isinstance(outcome, Failure)
    assert "overflowed" in outcome.message


def test_replies_come_before_the_run_ends_and_close_frees_the_model(llama, on_model_call):
    passes = []
    on_model_call(lambda model, _: passes.append(weakref.ref(model)))
    chat = LocalChat(str(llama), spec=spec_for(llama, batch_size=2))
    outcomes = chat.complete_all([question(str(n)) for n in range(10)], lambda request: request)

    next(outcomes)
    assert len(passes) <= 2 + 6, "two for the prompts, and one for each token"
    assert passes[0]() is not None
    chat.close()
    assert passes[0]() is None


def test_a_run_prints_nothing_and_leaves_transformers_settings(smolvlm, clips, capfd, recwarn):
    [reply] = ask(smolvlm, [question("Hi", LABELS, clips[0])])

    assert capfd.readouterr() == ("", "")
    assert not recwarn.list
    assert tf.logging.get_verbosity() == logging.WARNING
    assert reply.sent.items() >= {"device": "cpu", "precision": "float32", "constrained": True}.items()


def test_chat_answers_one_conversation(llama):
    chat, request = LocalChat(str(llama), spec=spec_for(llama)), question("Hi")
    assert chat.chat(list(request.messages)) == [Reference(llama).free(request)]
    chat.close()


@pytest.mark.parametrize(
    ("gpus", "mps", "name", "placement"),
    [
        (0, False, "auto", "cpu"),
        (0, True, "auto", "mps"),
        (1, True, "auto", "cuda"),
        (4, False, "auto", "auto"),
        (4, False, "cuda:2", "cuda:2"),
        (4, False, "cpu", "cpu"),
    ],
)
def test_the_best_device_is_chosen_and_several_gpus_share_a_model(monkeypatch, gpus, mps, name, placement):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    assert hardware.device_map(hardware.choose_device(name)) == placement


def test_a_device_that_is_not_there_is_refused(llama):
    with pytest.raises(InputError, match=r'no "cuda:99".*cpu'):
        ask(llama, [question("Hi")], device="cuda:99")


@pytest.mark.parametrize(("native", "precision"), [(True, "bfloat16"), (False, "float32")])
def test_auto_precision_follows_the_hardware(llama, monkeypatch, native, precision):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx2": True, "avx512_bf16": native})
    [reply] = ask(llama, [question("Hi", LABELS)], precision="auto")
    assert reply.sent["precision"] == precision
    assert reply.text in every_reply(LABELS)


@pytest.mark.gpu
@needs_gpu
def test_a_gpu_gives_the_cpus_replies_and_gets_its_memory_back(smolvlm, clips):
    requests = [*mixed_questions(), *(question("Why?", LABELS, clip) for clip in clips)]
    assert texts(ask(smolvlm, requests, device="cuda")) == texts(ask(smolvlm, requests))
    # The first run leaves cuBLAS's workspace behind.
    before = torch.cuda.memory_allocated()
    ask(smolvlm, requests, device="cuda")
    assert torch.cuda.memory_allocated() == before


def test_a_reply_that_our_own_limit_cuts_off_gets_four_times_the_room(llama, monkeypatch):
    monkeypatch.setattr("emobench_assets.llm.local.engine.DEFAULT_MAX_TOKENS", 2)
    requests = [question("Why?"), question("How so?")]
    assert texts(ask(llama, requests, max_tokens=None)) == texts(ask(llama, requests, max_tokens=8))
    assert texts(ask(llama, requests, max_tokens=8)) != texts(ask(llama, requests, max_tokens=2))
