"""Small real models on real data of each kind, through the command."""

import pytest

from emobench_assets_tests.datasets.user.conftest import add_file

pytestmark = pytest.mark.slow

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def test_smollm2_answers_each_kind_and_always_readably_when_constrained(user, reference):
    data = reference / "data"
    names = (data / "goemotions/labels.txt").read_text().split()
    columns = "--no-header", "--text", 1, "--label", 2
    add_file(user, data / "goemotions/dev.tsv", *columns, "--multi-label", "--labels", *names, name="sets")
    add_file(user, data / "emobank/dev.csv", "--label", "V", "--rating", 1, 5, name="rated")
    rows = [("text", "label"), ("I passed the exam!", "happy, proud"), ("My cat has died.", "sad")]
    add_file(user, rows, "--open-vocabulary", name="words")
    user.run("data", "add", "emotion-wheels", data / "ov-merd")
    user.run("data", "add", "eq-bench", data / "eq-bench")
    user.run("data", "add", "emobench-m", data / "emobench-m")

    run = "run", "--model", SMOLLM2, "--platform", "local", "--limit", 2, "--max-tokens", 32, "--dataset"
    user.run(*run, "sets", "rated", "EQ-Bench", "words", "MELD", "--constrained", "--probabilities")
    assert user.sql("SELECT DISTINCT status FROM predictions WHERE dataset != 'words'") == [("ok",)]
    assert user.sql("SELECT count(*), sum(probability) FROM probabilities") == [(14, pytest.approx(2))]
    scored = {name for (name,) in user.sql("SELECT metric FROM metrics WHERE value NOTNULL")}
    assert scored >= {"micro_f1", "mae", "eq_bench", "wheel_f1", "log_loss"}


def test_the_sentiment_classifier_gives_the_probabilities_of_its_pipeline(user):
    from transformers import pipeline

    texts = ["What a lovely day.", "The soup was cold, and so was the waiter.", "It is not bad at all."]
    add_file(user, [("id", "text", "label"), *zip("012", texts, ("good", "bad", "good"), strict=True)])
    run = "run", "--model", SENTIMENT, "--platform", "local", "--dataset", "own"
    said = user.run(*run, status=2).err
    assert "NEGATIVE, POSITIVE" in said and "bad, good" in said

    user.run(*run, "--label-map", '{"NEGATIVE": "bad", "POSITIVE": "good"}')
    wanted = [
        next(each["score"] for each in found if each["label"] == "POSITIVE")
        for found in pipeline("text-classification", SENTIMENT, top_k=None)(texts)
    ]
    found = user.sql("SELECT probability FROM probabilities WHERE label = 'good' ORDER BY sample_id")
    assert [share for (share,) in found] == pytest.approx(wanted, abs=1e-6)
