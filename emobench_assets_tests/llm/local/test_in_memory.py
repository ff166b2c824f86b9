"""A model that its program goes on training."""

import nbclient
import nbformat
import pytest
import torch
import transformers as tf

from emobench_assets import InputError, evaluate
from emobench_assets.llm import runner
from emobench_assets.llm.in_memory import loaded_platform
from emobench_assets.llm.local.loading import weights_version
from emobench_assets_tests.conftest import ROOT
from emobench_assets_tests.llm.local.asking import (
    LABELS,
    ask,
    mixed_questions,
    question,
    scored,
    spec_for,
    texts,
)
from emobench_assets_tests.llm.local.families import FAMILIES
from emobench_assets_tests.llm.local.training import trained


def in_memory(model, processor, folder, requests):
    outcomes, spec = {}, spec_for(folder, device="auto", precision="auto")
    runner.ask(
        loaded_platform(model, processor), spec, requests, lambda r, reply: outcomes.update({r.key: reply})
    )
    return [outcomes[request.key] for request in requests]


def state(model, tokens):
    modes = [(module.training, len(module._forward_pre_hooks)) for module in model.modules()]
    torch.manual_seed(0)
    loss = model(input_ids=tokens, labels=tokens).loss
    loss.backward()
    return modes, loss.item(), model.generation_config.to_dict(), model.config._attn_implementation


def test_a_lora_in_training_answers_as_its_saved_adapter_and_is_left_as_it_was(llama, tmp_path):
    model = trained(tf.AutoModelForCausalLM.from_pretrained(llama), tmp_path, lora_dropout=0.5).train()
    model.get_input_embeddings().eval()
    model.generation_config.repetition_penalty = 9.0
    tokens, requests = torch.arange(10, 20)[None], mixed_questions()
    before = state(model, tokens)

    replies = in_memory(model, tf.AutoTokenizer.from_pretrained(llama), llama, requests)

    assert texts(replies) == texts(ask(tmp_path, requests)) != texts(ask(llama, requests))
    assert state(model, tokens) == before


@pytest.mark.parametrize("family", ["Qwen2.5-Omni", "InternVL3.5"])
def test_a_model_that_sees_answers_as_its_folder_and_keeps_its_processor(family, clips, tmp_path):
    folder = FAMILIES[family](tmp_path / "model")
    kind = tf.Qwen2_5OmniThinkerForConditionalGeneration if "Omni" in family else tf.AutoModelForMultimodalLM
    model, processor = kind.from_pretrained(folder).train(), tf.AutoProcessor.from_pretrained(folder)
    tokens, requests = torch.arange(30, 40)[None], [question("How?", clip=clip) for clip in clips[:2]]
    before = state(model, tokens), processor.video_processor.to_dict()

    assert texts(in_memory(model, processor, folder, requests)) == texts(ask(folder, requests))
    assert (state(model, tokens), processor.video_processor.to_dict()) == before


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_a_model_in_memory_gives_probabilities_whatever_its_attention(llama, attention):
    model = tf.AutoModelForCausalLM.from_pretrained(llama, attn_implementation=attention).train()
    request = scored("Hi", LABELS)

    [reply] = in_memory(model, tf.AutoTokenizer.from_pretrained(llama), llama, [request])

    assert reply.probabilities == pytest.approx(ask(llama, [request])[0].probabilities)
    assert (model.training, model.config._attn_implementation) == (True, attention)


def test_evaluate_takes_a_model_in_memory(user, llama):
    user.configure()
    user.add_dataset(size=2)
    model, tokenizer = tf.AutoModelForCausalLM.from_pretrained(llama), tf.AutoTokenizer.from_pretrained(llama)
    result = evaluate("step-1", model=model, processor=tokenizer, constrained=True)
    assert result.predictions.select("variant", "status").rows() == [("text,constrained", "ok")] * 2

    loaded_again = tf.AutoModelForCausalLM.from_pretrained(llama)
    assert evaluate("step-1", model=loaded_again, processor=tokenizer, constrained=True).reused_replies == 2
    with torch.no_grad():
        model.model.norm.weight[3] += 0.01
    with pytest.raises(InputError, match=r"weights of step-1 have changed.*round="):
        evaluate("step-1", model=model, processor=tokenizer, constrained=True, resume=True)
    assert evaluate("step-1", model=model, processor=tokenizer, constrained=True, round="2").new_replies == 2


def test_an_adapter_that_is_switched_off_or_weights_in_half_precision_are_other_weights(llama, tmp_path):
    model = trained(tf.AutoModelForCausalLM.from_pretrained(llama), tmp_path)
    versions = [weights_version(model)]
    with model.disable_adapter():
        versions.append(weights_version(model))
    assert weights_version(model) == versions[0]
    assert len({*versions, weights_version(model.to(torch.bfloat16)), None}) == 4


@pytest.mark.slow
def test_the_example_notebook_evaluates_two_checkpoints_and_compares_them(user):
    notebook = nbformat.read(ROOT / "examples/two_checkpoints.ipynb", 4)
    nbclient.execute(notebook, cwd=user.folder, timeout=600)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert any(output.get("name") == "stderr" and "100%" in output["text"] for output in outputs)
    assert "tone" in outputs[-1]["data"]["text/plain"]
    user.home = user.folder / "example_home"
    (_, before), (_, after) = user.sql(
        "SELECT model, value FROM metrics WHERE metric = 'accuracy' ORDER BY model"
    )
    assert after > before
