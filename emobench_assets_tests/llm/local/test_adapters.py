"""A PEFT adapter's folder runs on its base model."""

import json
import shutil

import pytest
import torch
import transformers as tf
from safetensors.torch import load_file, save_file

from emobench_assets.errors import InputError
from emobench_assets_tests.llm.local import families, tiny
from emobench_assets_tests.llm.local.asking import LABELS, Reference, ask, every_reply, question, texts
from emobench_assets_tests.llm.local.training import trained

REQUESTS = [question(text, form) for text in ("Hi", "Why so sad?") for form in (None, LABELS)]


@pytest.fixture
def adapter(llama, tmp_path):
    trained(tf.AutoModelForCausalLM.from_pretrained(llama), tmp_path / "adapter")
    return tmp_path / "adapter"


def edit_config(adapter, **changes):
    path = adapter / "adapter_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("settings", [{}, {"use_dora": True, "modules_to_save": ["lm_head"]}])
def test_an_adapter_gives_pefts_own_replies_and_a_version_of_its_own(llama, tmp_path, settings):
    reference = Reference(llama)
    reference.model = trained(reference.model, tmp_path, **settings).eval()

    replies, base = ask(tmp_path, REQUESTS), ask(llama, REQUESTS)

    expected = [reference.among(r, every_reply(r.form)) if r.form else reference.free(r) for r in REQUESTS]
    assert texts(replies) == expected != texts(base)
    assert replies[0].model_version.startswith(f"{base[0].model_version}+adapter-")
    edit_config(tmp_path, lora_alpha=64)
    assert ask(tmp_path, REQUESTS[:1])[0].model_version != replies[0].model_version


@pytest.mark.parametrize("whole", [False, True], ids=["thinker", "whole model"])
def test_an_adapter_for_an_omni_model_takes_its_bases_modalities(tmp_path, clips, whole):
    base = families.qwen25_omni(tmp_path / "base")
    torch.save({}, base / "spk_dict.pt")
    model = (
        tf.Qwen2_5OmniForConditionalGeneration.from_pretrained(base) if whole else families.own_model(base)
    )
    trained(
        model,
        tmp_path / "adapter",
        lora_alpha=32,
        target_modules=r"thinker\." * whole + r"model\..*\.[qv]_proj",
    )
    edit_config(tmp_path / "adapter", base_model_name_or_path=str(base))
    processor, request = tf.AutoProcessor.from_pretrained(base), question("Why?", clip=clips[0])
    request = type(request)(request.key, request.messages[1:], request.clip)

    [reply] = ask(tmp_path / "adapter", [request])

    inputs = families.own_inputs(processor, "Why?", clips[0], 2)
    tokens = families.own_reply(getattr(model, "thinker", model), processor.tokenizer, inputs, 6)
    assert reply.text == processor.tokenizer.decode(tokens, skip_special_tokens=True).strip()
    assert reply.text != ask(base, [request])[0].text
    assert reply.sent["modalities"] == ["text", "video", "audio"]


@pytest.mark.filterwarnings("ignore:Setting `save_embedding_layers`")
def test_an_adapters_own_template_and_added_tokens_are_used(llama, tmp_path, model_inputs):
    tokenizer = tiny.tokenizer(tiny.CHATML + "<mood>")
    tokenizer.add_tokens([f"<extra{n}>" for n in range(30)] + ["<mood>"])
    model = tf.AutoModelForCausalLM.from_pretrained(llama)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    trained(model, tmp_path, modules_to_save=["embed_tokens", "lm_head"])
    tokenizer.save_pretrained(tmp_path)
    ask(tmp_path, [question("Hi")], max_tokens=1)
    assert model_inputs[-1]["input_ids"][0, -1] == len(tokenizer) - 1 >= 360


def test_an_adapter_beside_whole_weights_is_refused(llama, adapter):
    tf.AutoModelForCausalLM.from_pretrained(llama).save_pretrained(adapter)
    with pytest.raises(InputError, match="both a model's weights and an adapter"):
        ask(adapter, REQUESTS)


def test_a_hub_adapter_is_one_even_beside_its_bases_configuration(llama, adapter, tmp_path, monkeypatch):
    repository, commit = tmp_path / "cache" / "models--acme--lora", "a" * 40
    shutil.copy(llama / "config.json", shutil.copytree(adapter, repository / "snapshots" / commit))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)

    replies = ask("acme/lora", REQUESTS)

    assert texts(replies) == texts(ask(adapter, REQUESTS))
    assert replies[0].model_version.endswith(f"+adapter-{commit[:12]}")


def test_an_adapter_whose_weights_would_be_passed_over_is_refused(adapter):
    weights = load_file(path := adapter / "adapter_model.safetensors")
    save_file({name.replace("layers", "blocks"): value for name, value in weights.items()}, path)
    with pytest.raises(InputError, match="of its weights do not fit its base model"):
        ask(adapter, REQUESTS)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (
            {"base_model_name_or_path": "/no/such/folder"},
            "adapter_config.json: the adapter's base.*no such folder",
        ),
        ({"base_model_name_or_path": None}, "It names none"),
        ({"r": 5}, "cannot be put on its base model|do not fit"),
        ({"target_modules": ["nothing"]}, "cannot be put on its base model"),
    ],
)
def test_an_adapter_without_a_fitting_base_is_refused(adapter, changes, cause):
    edit_config(adapter, **changes)
    with pytest.raises(InputError, match=cause):
        ask(adapter, REQUESTS)
