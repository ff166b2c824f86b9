import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import jensenshannon
from sklearn import metrics
from sklearn.calibration import calibration_curve

from emobench_assets import evaluate
from emobench_assets.datasets.logprobs import label_probabilities
from emobench_assets_tests.datasets.kinds.conftest import compared, rows_of
from emobench_assets_tests.datasets.user.conftest import add_file, write_csv
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.servers import Error, Raw, Tokens
from emobench_assets_tests.support.wire_formats import OpenAI

CREMA = {"anger": "A", "disgust": "D", "fear": "F", "happy": "H", "neutral": "N", "sad": "S"}


def shares(user, sample_id="1"):
    return dict(user.sql("SELECT label, probability FROM probabilities WHERE sample_id = ?", sample_id))


def normalized(**weights):
    return pytest.approx({name.replace("_", " "): w / sum(weights.values()) for name, w in weights.items()})


def test_a_servers_logprobs_give_the_metrics_of_scikit_learn_and_scipy_on_crema_d(
    user, ask, server, scores, reference
):
    rows = [
        row for row in rows_of(reference / "data/crema-d/tabulatedVotes.csv") if ":" not in row["emoVote"]
    ]
    file = write_csv([list(rows[0])[1:], *(list(row.values())[1:] for row in rows)])
    labels = "--labels", *(f"{code}={name}" for name, code in CREMA.items())
    votes = "--human-votes", *(f"{name}={code}" for name, code in CREMA.items())
    flags = "--text", "fileName", "--id", "fileName", "--label", "emoVote", *labels, *votes
    assert (
        'line 10: "A:D" in "emoVote" is none of the labels'
        in add_file(user, reference / "data/crema-d/tabulatedVotes.csv", *flags, status=2).err
    )
    add_file(user, file, *flags)

    people = np.array([[float(row[code]) for code in CREMA.values()] for row in rows])
    given = np.array([np.random.default_rng(n).dirichlet(0.5 + 0.4 * row) for n, row in enumerate(people)])
    names, gold = list(CREMA), np.array([[*CREMA.values()].index(row["emoVote"]) for row in rows])
    replies = {
        row["fileName"]: Tokens(
            [(names[each.argmax()], dict(zip(names, 0.9 * each, strict=True)) | {"The": 0.1})]
        )
        for row, each in zip(rows, given, strict=True)
    }
    said = ask("m", "own", replies, "--probabilities").out
    assert (server.calls[0].body["logprobs"], server.calls[0].body["top_logprobs"]) == (True, 20)

    is_right, top = given.argmax(1) == gold, given.max(1)
    right, sure = calibration_curve(is_right, top, n_bins=10)
    sizes = np.histogram(top, 10, (0, 1))[0]
    sizes = sizes[sizes > 0]
    wanted = {
        "log_loss": metrics.log_loss(gold, given),
        "brier": metrics.brier_score_loss(gold, given),
        "ece": np.abs(right - sure) @ sizes / len(rows),
        "js_distance": jensenshannon(given, people, base=2, axis=1).mean(),
        "macro_f1": metrics.f1_score(gold, given.argmax(1), average="macro"),
        "macro_precision": metrics.precision_score(gold, given.argmax(1), average="macro"),
        "macro_recall": metrics.balanced_accuracy_score(gold, given.argmax(1)),
    }
    assert {name: scores("m")[name] for name in wanted} == pytest.approx(wanted)
    assert scores("m", "chance")["log_loss"] == pytest.approx(math.log(6)) and "js_distance" in said
    found = user.sql("SELECT n, confidence, accuracy FROM calibration")
    assert np.array(found) == pytest.approx(np.column_stack([sizes, sure, right]))
    assert shares(user, rows[0]["fileName"]) == pytest.approx(dict(zip(names, given[0], strict=True)))

    calls = len(server.calls)
    user.run("rebuild")
    ask("m", "own", replies, "--probabilities")
    assert len(server.calls) == calls
    for ending in ("json", "csv"):
        user.run("export", f"m.{ending}", "--dataset", "own", "--model", "m")
        user.run("import", f"m.{ending}", "--model", ending)
        assert scores(ending) == pytest.approx(scores("m"))
    for name in ("log_loss", "brier", "ece", "js_distance"):
        (row,) = compared(user, "m", "csv", "--metric", name)
        assert (row["a"], row["diff"]) == (pytest.approx(wanted[name]), 0)


def weighed(tokens, given, labels=("disgust", "distress", "joy", "sad", "sad and angry")):
    logprobs = [(token, {other: math.log(share) for other, share in top.items()}) for token, top in tokens]
    found = label_probabilities(logprobs, [(label, label) for label in labels], given)
    return found and found[0]


def test_spellings_of_a_label_add_up_and_a_shared_token_is_followed_along_the_reply():
    first = {"dis": 0.5, " Joy": 0.1, "joy": 0.2, "sad": 0.1, "The": 0.1}
    found = weighed([("dis", first), ("gust", {"gust": 0.8, "tress": 0.2})], "disgust")
    assert found == normalized(disgust=0.4, distress=0.1, joy=0.3, sad=0.1, sad_and_angry=1e-9)


def test_a_label_that_begins_another_is_told_from_it_by_what_follows():
    first = {"sad": 0.6, "joy": 0.2, "dis": 0.2}
    found = weighed([("sad", first), (".", {".": 0.75, " and": 0.25})], "sad")
    assert found == normalized(disgust=0.1, distress=0.1, joy=0.2, sad=0.45, sad_and_angry=0.15)
    found = weighed([("sad", first)], "sad")
    assert found == normalized(disgust=0.1, distress=0.1, joy=0.2, sad=0.6, sad_and_angry=1e-9)


@pytest.mark.parametrize(
    ("top", "unlisted"),
    [
        ({"joy": 0.9, "The": 0.06}, 0.02),
        ({"joy": 0.9, "The": 0.001}, 0.001),
        ({"joy": 0.9, "The": 0.1}, 1e-9),
    ],
)
def test_unlisted_labels_share_what_is_left_up_to_the_last_listed_tokens_chance(top, unlisted):
    found = weighed([("joy", top)], "joy", ("anger", "fear", "joy"))
    assert found == normalized(anger=unlisted, fear=unlisted, joy=0.9)


def test_the_probabilities_are_those_where_the_reply_gives_its_answer():
    sure, labels = lambda *tokens: [(token, {token: 1.0}) for token in tokens], ("fear", "joy")
    decision = (" joy", {" joy": 0.7, " fear": 0.3})
    for tokens in (
        [*sure('{"', "answer", '":'), (' "joy', {' "joy': 0.7, ' "fear': 0.3}), *sure('"}')],
        [*sure("Maybe", " joy", " or", " fear", ".", " Answer", ":"), decision],
        [*sure("Maybe", " joy", " or", " not", ".", " Answer", ":"), decision],
        [decision, *sure(".", " Not", " fear", " but", " joy")],
    ):
        assert weighed(tokens, "joy", labels) == normalized(fear=0.3, joy=0.7)
    assert weighed(sure("happy"), "joy", labels) is None


def test_a_samples_own_choices_are_weighed_by_their_letters(user, ask, scores):
    add_file(user, [("id", "text", "label", "c"), (1, "One", "calm", "angry|calm|bored")], "--choices", "c")
    ask("m", "own", lambda _: Tokens([("B", {"B": 0.6, "A": 0.3, "C": 0.05, "An": 0.05})]), "--probabilities")
    assert shares(user) == normalized(angry=0.3, calm=0.6, bored=0.05)
    assert scores("m", "chance")["brier"] == pytest.approx(2 / 3)


def test_reasoning_is_not_stored_token_by_token_and_a_reply_with_no_label_is_left_out(user, ask, scores):
    add_file(user, ["joy", "fear"])
    thought = [(token, {token: 1.0}) for token in ("<think>", *["joy "] * 500, "</think>")]
    replies = {
        "Line 1": Tokens([*thought, ("joy", {"joy": 0.8, "fear": 0.2})]),
        "Line 2": Tokens([("Hm", {"Hm": 1.0})]),
    }
    ask("m", "own", replies, "--probabilities")
    assert (scores("m")["log_loss"], scores("m", "n")["log_loss"]) == (pytest.approx(-math.log(0.8)), 1)
    assert user.sql("SELECT kind, n FROM caveats") == [("no_probabilities", 1)]
    lines = [json.loads(line) for path in user.home.glob("journal/*/*/*/*.jsonl") for line in path.open()]
    assert [len(line["logprobs"]) for line in lines if "logprobs" in line] == [1, 1]


def test_a_server_without_logprobs_stops_the_run_after_one_reply_which_is_kept(user, ask, server):
    add_file(user, ["joy", "fear"] * 5)
    assert "--votes" in ask("m", "own", lambda _: "joy", "--probabilities", status=1).err
    assert len(server.calls) == 1 and user.sql("SELECT reply FROM predictions") == [("joy",)]
    server.fault = lambda call: Error(400, "logprobs are not supported with this model")
    assert "--votes" in ask("other", "own", {}, "--probabilities", status=1).err
    assert len(server.calls) == 2


def test_replies_that_are_cut_off_stop_the_run_too_and_a_model_with_few_probabilities_fails_the_gate(
    user, ask, server
):
    add_file(user, ["joy", "fear"] * 20)
    body = OpenAI.reply("cut", "joy. It")
    body["choices"][0]["finish_reason"] = "length"
    server.fault = lambda call: Raw(200, body)
    ask("cut", "own", {}, "--probabilities", "--max-tokens", 2, status=1)
    assert len(server.calls) == 1
    for model, size in (("all", 40), ("few", 3)):
        rows = [
            {
                "id": n + 1,
                "predicted_value": "joy",
                "probabilities": {"joy": 0.6, "fear": 0.4} if n < size else None,
            }
            for n in range(40)
        ]
        Path("r.json").write_text(json.dumps(rows))
        user.run("import", "r.json", "--model", model, "--dataset", "own")
    user.run("compare", "all", "few", "--metric", "log_loss", "--fail-if-worse", status=1)


def test_votes_give_shares_on_any_platform_and_buy_nothing_more_with_the_flag(
    user, server, scores, monkeypatch
):
    add_file(user, ["joy", "fear"])
    monkeypatch.setenv("ANTHROPIC_API_KEY", "test-key")
    user.configure(models=[entry(server, "m", platform="anthropic", base_url=server.root)])
    assert "--votes" in user.run("run", "--dataset", "own", "--probabilities", status=2).err
    replies = iter(["joy", "joy", "Hmm", "fear", "joy", *["joy"] * 5])
    server.answer = lambda _: next(replies)
    for flags in ((), ("--probabilities",)):
        user.run("run", "--dataset", "own", "--votes", 5, "--temperature", 1, *flags)
    assert len(server.calls) == 10 and shares(user) == {"joy": 0.75, "fear": 0.25}
    assert scores("m")["log_loss"] == pytest.approx(metrics.log_loss([1, 0], [[0.25, 0.75], [0, 1]]))
    assert user.sql("SELECT kind, n FROM caveats") == [("zero_probability", 1)]


def test_from_python_and_on_a_dataset_that_has_no_single_label(user, server):
    add_file(user, ["joy", "fear"])
    add_file(user, [1, 2], "--rating", 1, 5, name="rated")
    server.answer = lambda text: "3" if "number" in text else Tokens([("joy", {"joy": 0.75, "fear": 0.25})])
    result = evaluate(
        "m", platform="openkey", base_url=server.url, datasets=["own", "rated"], probabilities=True
    )
    assert result.probabilities["probability"].to_list() == pytest.approx([0.25, 0.75] * 2)
    assert set(result.metrics.select("dataset", "variant").rows()) == {
        ("own", "text,probabilities"),
        ("rated", "text"),
    }
    assert ["logprobs" in call.body for call in server.calls] == [True, True, False, False]


@pytest.mark.parametrize(
    ("votes", "words"),
    [
        (["joy=a", "fear=b"], None),
        (["joy=a", "fear=c"], 'line 3: "many" in "c" is no number of votes'),
        (["joy=a", "fear=d"], 'line 3: no votes in "a" and "d"'),
        (["joy=a", "fear=e"], 'no column "e", which --human-votes names'),
        (["joy=a"], 'line 3: "fear" in "label" is none of the labels'),
        (["joy=a", "fear=a"], "twice"),
        (["joy", "fear"], "LABEL=COLUMN"),
        (["joy=a", "awe=b", "--labels", "joy", "fear"], 'names "awe", which is none of the labels'),
        (["joy=a", "--labels", "joy", "fear"], 'no column for "fear"'),
        (["joy=a", "fear=b", "--multi-label"], "one label each"),
    ],
)
def test_peoples_votes_are_shares_or_are_refused_with_their_place(user, votes, words):
    rows = [
        ("text", "label", "a", "b", "c", "d"),
        ("x", "joy", "3", "1", 1, 1),
        ("y", "fear", "", "0,5", "many", 0),
    ]
    said = add_file(user, rows, "--human-votes", *votes, status=2 if words else 0).err
    if words:
        assert words in said
    else:
        found = [json.loads(text) for (text,) in user.sql("SELECT human_votes FROM annotations")]
        assert found == [{"joy": 0.75, "fear": 0.25}, {"joy": 0, "fear": 1}]


@pytest.mark.parametrize(
    "given", [{"joy": 0.5}, {"joy": 0.5, "awe": 0.5}, {"joy": "most"}, [0.5, 0.5], {"joy": 2, "fear": -1}]
)
def test_imported_probabilities_that_do_not_fit_are_refused_with_their_place(user, given):
    add_file(user, ["joy", "fear"])
    Path("r.json").write_text(json.dumps([{"id": 1, "predicted_value": "joy", "probabilities": given}]))
    said = user.run("import", "r.json", "--model", "m", "--dataset", "own", status=2).err
    assert 'r.json, record 1: "probabilities"' in said
