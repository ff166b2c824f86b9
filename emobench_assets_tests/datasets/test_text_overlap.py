import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from emobench_assets.datasets.tasks.generation import bleu, rouge


def test_chinese_is_scored_by_character():
    assert rouge("他很开心", "他很开心") == bleu("他很开心", "他很开心") == 1
    assert rouge("他很开心", "他很难过") == 0.5
    assert rouge("Tom笑了", "tom 笑了") == 1


@pytest.mark.parametrize("pair", [("", "a b c d"), ("a b c d", " "), ("", "")])
def test_an_empty_text_scores_zero(pair):
    assert bleu(*pair) == rouge(*pair) == 0


@pytest.mark.filterwarnings("error")
def test_bleu_is_unsmoothed_and_quiet():
    assert bleu("a b c d", "a b c d e") == pytest.approx(math.exp(1 - 5 / 4))
    assert bleu("a b c x", "a b c d") == pytest.approx(0)


TEXTS = st.lists(st.sampled_from(["Laughing", "laughs", "the", "café", "it's", "42", "!", "\n"])).map(
    " ".join
)


@given(TEXTS, TEXTS)
def test_english_rouge_is_that_of_rouge_score(prediction, reference):
    expected = RougeScorer(["rougeL"], use_stemmer=True).score(reference, prediction)["rougeL"].fmeasure
    assert rouge(prediction, reference) == expected
