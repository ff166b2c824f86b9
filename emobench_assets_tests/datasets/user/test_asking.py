"""An own dataset in the pipeline."""

import json
from pathlib import Path

import pytest
from statsmodels.stats.proportion import proportion_confint

from emobench_assets import evaluate
from emobench_assets.errors import InputError
from emobench_assets.media.synthetic import write_clip
from emobench_assets.runs.importing import ImportOptions, import_files
from emobench_assets.stats import label_counts
from emobench_assets_tests.datasets.user.conftest import write_csv
from emobench_assets_tests.support.clips import sound_only
from emobench_assets_tests.support.lab import PRICE, entry
from emobench_assets_tests.support.user import MODEL

HEADER = ("text", "label")
# Whoever always says "calm down" is right about all that a0 and a1 say, and about one in four of the rest.
ROWS = [("id", *HEADER, "Speaker", "channel")] + [
    (
        n,
        f"Line {n}",
        "Calm down" if n < 8 or n % 4 == 0 else "speak up",
        f"{'a' if n % 3 else 'A'}{n // 4}",
        "Mail " if n == 0 else "mail" if n < 8 else "",
    )
    for n in range(24)
]
FLAGS = ("--name", "mine", "--label", "label", "--group", "speaker", "--slice", "channel")
CHOICES = [("id", *HEADER, "c"), (1, "a", "Go", "Stay|Go"), (2, "b", "Run", "Run|Hide|Wait|Shout")]


def test_from_the_file_to_the_report_and_out_of_the_home_again(user, server):
    user.configure(
        models=[entry(server, price=PRICE, modalities=None)],
        schedules=[{"name": "nightly", "cron": "0 3 * * *", "datasets": ["mine"]}],
    )
    user.add_dataset(edition="official", size=3)
    server.answer = lambda text: (
        "Hmm." if "Line 9" in text else "Calm down." if "Labels" in text else "neutral"
    )
    assert (
        '2 labels: "Calm down", "speak up"' in user.run("data", "add", "dataset", write_csv(ROWS), *FLAGS).out
    )

    assert "mine" not in user.run("run", "--dry-run").out
    said = user.run("run", "--dataset", "MINE", "--edition", "official").out
    assert f"\n{MODEL}\n" in said and "mail" in said and "mine: 1 reply has no readable label." in said
    assert user.sql("SELECT value, n, groups, chance FROM metrics WHERE metric = 'accuracy'") == [
        (0.5, 24, 6, 0.5)
    ]
    assert user.sql("SELECT field, value, n, accuracy FROM slices ORDER BY value") == [
        ("channel", "mail", 8, 1.0),
        ("channel", None, 16, 0.25),
    ]
    assert user.sql("FROM leaderboard WHERE source = 'measured'") == []

    user.run("export", "out.csv", "--dataset", "mine")
    user.run("import", "out.csv", "--model", "copy")
    [row] = json.loads(user.run("compare", MODEL, "copy", "--format", "json").out)
    assert (row["subject"], row["a"], row["b"], row["pairs"]) == ("mine", 50, 50, 24)
    user.run("report")
    page = (user.home / "report.html").read_text()
    assert "mine by channel" in page and "copy: mine" in page and "official sample" not in page

    spent = user.sql("SELECT sum(cost) FROM usage")
    user.run("data", "remove", "MELD", "--yes", status=2)
    assert "nightly" in user.run("data", "remove", "mine", "--yes").err
    for table in ("annotations", "predictions", "slices"):
        assert user.sql(f"FROM {table} WHERE dataset = 'mine'") == []
    assert user.sql("FROM evaluations") == [] and user.sql("SELECT sum(cost) FROM usage") == spent
    assert not any("speak up" in path.read_text() for path in user.home.glob("data/contents/*"))
    user.run("data", "add", "dataset", "own.csv", *FLAGS)
    assert user.sql("SELECT count(*) FROM predictions") == [(48,)] and len(server.calls) == 24


def test_a_slices_interval_is_wilsons_and_groups_widen_it(lab, add):
    lab.server.answer = lambda text: "calm down"
    add(ROWS, "alone", slice=["channel"])
    add(ROWS, "grouped", slice=["channel"], group="speaker")
    lab.ask(datasets=["alone", "grouped"])
    alone, grouped = lab.sql("SELECT ci_low, ci_high FROM slices WHERE value = 'mail' ORDER BY dataset")
    assert alone == pytest.approx(proportion_confint(8, 8, method="wilson"))
    assert grouped == pytest.approx(proportion_confint(2, 2, method="wilson"))


def test_choices_have_their_own_chance_form_and_import(lab, add):
    add(CHOICES, choices="c")
    lab.server.answer = lambda text: '{"answer": "B"}'
    lab.ask(datasets=["own"], constrained=True)
    allowed = [
        call.body["response_format"]["json_schema"]["schema"]["properties"] for call in lab.server.calls
    ]
    assert [own["answer"]["enum"] for own in allowed] == [["A", "B"], ["A", "B", "C", "D"]]
    results = write_csv([("id", "predicted_value"), (2, "a"), (1, "GO")], "results.csv")
    import_files(lab.workspace, [results], ImportOptions("other", "own"))
    assert lab.sql(
        "SELECT model, value, chance, majority FROM metrics WHERE metric = 'accuracy' ORDER BY model"
    ) == [
        (MODEL, 0.5, 0.375, 0.5),
        ("other", 1.0, 0.375, 0.5),
    ]


def test_a_corrected_gold_label_rescores_replies_and_marks_an_import(lab, add):
    rows = [("id", *HEADER), (1, "a", "x"), (2, "b", "y"), (3, "c", "y")]
    add(rows)
    with pytest.raises(InputError, match="The home has: own"):
        lab.plan()
    lab.server.answer = lambda text: "x"
    lab.ask(datasets=["own"])
    results = write_csv([("id", "predicted_value"), (1, "x"), (2, "x"), (3, "x")], "results.csv")
    scores = "SELECT round(value * 3), note FROM metrics WHERE metric = 'accuracy' ORDER BY model"
    import_files(lab.workspace, [results], ImportOptions("other", "own"))
    add([*rows[:3], (3, "c", "x")])
    asked, (right, note) = lab.sql(scores)
    assert (asked, right) == ((2, None), 1) and note.startswith("For 1 of 3 samples the import's gold answer")
    import_files(lab.workspace, [results], ImportOptions("other", "own"), lambda objections: None)
    assert lab.sql(scores) == [(2, None)] * 2


def test_the_second_reader_gets_the_samples_choices_and_a_label_may_be_none(user, lab, add):
    user.configure(models=[entry(lab.server)], reader=entry(lab.server, "reader"))
    add(CHOICES, "choices", choices="c")
    add([HEADER, ("a", "none"), ("b", "some")], "labels")
    readings = {"B) Go": '{"answer": "B"}', "D) Shout": '{"answer": "E"}', "- some": '{"answer": "none"}'}
    lab.server.answer = lambda text: next(
        (readings[k] for k in readings if k in text and "<reply>" in text), "Hmm."
    )
    lab.ask(datasets=["choices", "labels"])
    assert lab.sql("SELECT predicted, read_by FROM predictions ORDER BY dataset, sample_id") == [
        (label, "model") for label in ("Go", None, "none", "none")
    ]


def test_free_text_is_judged_without_a_word_of_laughter(user, lab, add):
    user.configure(models=[entry(lab.server)], judge=entry(lab.server, "judge"))
    add([HEADER, ("He lost.", "He is sad about the game.")], free_text=True, question="How is he?")
    lab.server.answer = lambda text: "Rating: 4" if "<reference>" in text else "Sad about the game."
    assert lab.ask(datasets=["own"]) == 3
    assert lab.server.calls[0].text == "He lost.\n\nHow is he?"
    assert not any("laugh" in json.dumps(call.body) for call in lab.server.calls)
    assert lab.sql("SELECT sum(total) FROM judgments") == [(8,)]


def test_texts_clips_and_sound_files_mix(user, lab, add):
    write_clip(Path("a.mp4"))
    sound_only(Path("b.wav"))
    header = ("id", "text", "clip", "label")
    add([header, (1, "Hi", "", "x"), (2, "Hi", "a.mp4", "y"), (3, "", Path("b.wav").absolute(), "x")])
    add([header, (3, "", "b.wav", "x")], "sounds")
    lab.ask(datasets=["own", "sounds"], modalities=["text", "video", "audio"])
    assert lab.sql("SELECT variant, sent->>'modalities' FROM predictions ORDER BY dataset, sample_id") == [
        ("text+video+audio", '["text"]'),
        ("text+video+audio", '["text","video","audio"]'),
        ("text+video+audio", '["text","audio"]'),
        ("text+audio", '["text","audio"]'),
    ]
    assert lab.ask(datasets=["own"], modalities=["text", "video"]) == 2
    assert "b.wav is a sound file" in lab.problems[0]
    user.configure(models=[entry(lab.server, modalities=None)])
    with pytest.raises(InputError, match="sounds has samples of audio alone"):
        lab.plan(datasets=["sounds"])
    user.configure()
    with pytest.raises(InputError, match="own has samples of video or audio alone"):
        evaluate("blind", ask=lambda messages: "x", datasets="own")


def test_past_the_memory_limit_f1_keeps_its_value_and_says_that_it_has_no_interval(lab, add, monkeypatch):
    add(ROWS)
    lab.server.answer = lambda text: "calm down"
    lab.ask(datasets=["own"])
    monkeypatch.setattr(label_counts, "_MOST_MARKS", 10)
    [(value, low, method)] = lab.sql("SELECT value, ci_low, method FROM metrics WHERE metric = 'f1_score'")
    assert (value, low) == (pytest.approx(1 / 3), None) and method.startswith("none")
