import shutil

import pytest

from emobench_assets.datasets import bertscore
from emobench_assets.datasets.bertscore import BertScorer
from emobench_assets.errors import EmobenchError, InputError

PAIRS = [
    ("the audience laughed", "the crowd laughed at the joke"),
    ("a joke", "the audience laughed because the joke was about the audience " * 3),
    ("the audience laughed", "他很开心"),
    ("joke " * 700, "a joke"),
]


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Two folders with one random RoBERTa. The second's tokenizer adds the leading space itself."""
    import torch
    from transformers import RobertaConfig, RobertaModel, RobertaTokenizer

    special = {token: number for number, token in enumerate(["<s>", "<pad>", "</s>", "<unk>", "<mask>"])}
    texts = [text for pair in PAIRS for text in pair]
    plain, spaced = tmp_path_factory.mktemp("plain"), tmp_path_factory.mktemp("spaced")
    RobertaTokenizer(special, []).train_new_from_iterator(texts, 320).save_pretrained(plain)
    RobertaTokenizer.from_pretrained(plain, add_prefix_space=True, model_max_length=512).save_pretrained(
        spaced
    )
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2, "num_hidden_layers": 3}
    model = RobertaModel(
        RobertaConfig(vocab_size=320, max_position_embeddings=514, initializer_range=0.3, **sizes)
    )
    for folder in (plain, spaced):
        model.save_pretrained(folder)
    return str(plain), str(spaced)


@pytest.fixture
def warned(monkeypatch):
    messages = []
    monkeypatch.setattr(bertscore.log, "warning", lambda message, *args: messages.append(message % args))
    return messages


def test_a_batch_gives_what_bert_score_gives_for_each_pair_with_its_space(tiny, monkeypatch, warned, capfd):
    import bert_score

    plain, spaced = tiny
    monkeypatch.setitem(bert_score.utils.model2layers, plain, 2)
    capfd.readouterr()
    found = BertScorer(plain, "cpu").score(PAIRS)
    assert capfd.readouterr() == ("", "")
    assert warned == ["BERTScore cut 1 of 6 texts at its limit of 512 tokens."]
    reference = bert_score.BERTScorer(model_type=spaced, num_layers=2, device="cpu")
    assert found == pytest.approx([reference.score([a], [b])[2].item() for a, b in PAIRS], abs=1e-6)


def test_empty_texts_score_zero_and_the_model_loads_once(tiny, monkeypatch):
    loads, load = [], bertscore._load
    monkeypatch.setattr(bertscore, "_load", lambda *args: loads.append(args) or load(*args))
    scorer = BertScorer(tiny[0], "cpu")
    assert scorer.score([("", "a joke"), ("a joke", " \n")]) == [0, 0]
    assert not loads
    for _ in range(2):
        assert scorer.score([("他很开心", "他很开心"), ("", "")]) == pytest.approx([1, 0])
    scorer.close()
    assert len(loads) == 1


@pytest.mark.parametrize("is_native", [True, False])
def test_bfloat16_is_used_only_where_the_cpu_has_it(tiny, monkeypatch, warned, is_native):
    monkeypatch.setattr("torch.cpu.get_capabilities", lambda: {"avx512_bf16": is_native})
    exact, lower = (BertScorer(tiny[0], "cpu", name).score(PAIRS[:3]) for name in ("float32", "bfloat16"))
    assert lower == pytest.approx(exact, abs=0.02)
    assert (lower != exact, not warned) == (is_native, is_native)


@pytest.mark.gpu
def test_a_gpu_gives_the_scores_of_the_cpu(tiny):
    import torch

    if not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    on_cpu, on_gpu = (BertScorer(tiny[0], device).score(PAIRS) for device in ("cpu", "cuda"))
    assert on_gpu == pytest.approx(on_cpu, abs=1e-5)


def test_a_wrong_setting_is_named(tiny, tmp_path):
    with pytest.raises(InputError, match='Did you mean "bfloat16"'):
        BertScorer(precision="bfloat")
    with pytest.raises(InputError, match='no "tpu"'):
        BertScorer(tiny[0], "tpu").score(PAIRS)
    shutil.copytree(tiny[0], tmp_path, ignore=shutil.ignore_patterns("tokenizer*"), dirs_exist_ok=True)
    with pytest.raises(EmobenchError, match="tokenizer's files are missing"):
        BertScorer(str(tmp_path)).score(PAIRS)
