"""A figure says what it rests on, wherever it is shown."""

import json
import random
import re

import pytest

from emobench_assets.datasets import predictions
from emobench_assets.llm.base import BatchChat, Reply, RunStoppedError
from emobench_assets.runs.importing import ImportOptions, import_files
from emobench_assets_tests.support.dagster_ui import catch_up, shown
from emobench_assets_tests.support.lab import PRICE, entry
from emobench_assets_tests.support.servers import Raw
from emobench_assets_tests.support.user import MODEL, answer_anything
from emobench_assets_tests.support.wire_formats import OpenAI

ACCURACY = "SELECT note FROM metrics WHERE metric = 'accuracy'"
MEASURED = "FROM leaderboard WHERE source = 'measured'"


def serve_version(server, name):
    server.fault = lambda call: Raw(200, OpenAI.reply(name, answer_anything(call.text)))


def import_records(lab, dataset, records, **options):
    path = lab.home.root.parent / f"{dataset}.json"
    path.write_text(json.dumps(records))
    import_files(lab.workspace, [path], ImportOptions("elsewhere", dataset, **options))


def test_commands_that_read_the_tables_say_when_they_are_behind(user, lab):
    user.add_dataset()
    for round_ in ("one", "two"):
        lab.ask(round=round_, limit=3)
    user.run("status")
    commands = [
        ("sql", "FROM metrics", "--format", "json"),
        ("export", "out.csv", "--table", "metrics"),
        ("export", "out.json", "--dataset", "MOSI"),
        ("compare", f"{MODEL}@one", f"{MODEL}@two"),
    ]
    before = [user.run(*command) for command in commands]
    assert not any("behind" in result.err for result in before)
    lab.ask()
    for written in user.folder.glob("out.*"):
        written.unlink()
    for command, earlier in zip(commands, before, strict=True):
        result = user.run(*command)
        assert "`emobench status`" in result.err and result.out == earlier.out


def test_mixed_versions_are_marked_everywhere(user, lab, server):
    asked = {"edition": "custom", "datasets": ["MOSI"]}
    user.add_dataset()
    lab.ask(**asked, round="before")
    serve_version(server, "v1")
    lab.ask(**asked, round="mixed", limit=3)
    serve_version(server, "v2")
    run = user.run("run")
    note = "Mixes model versions: v1, v2."
    assert re.search(r"^MOSI +accuracy.* \*$", run.out, re.M) and f"* MOSI: {note}" in run.out
    assert "Ask again in a new --round" in run.err
    assert user.sql("SELECT model_versions FROM evaluations WHERE round = 'mixed'") == [(["v1", "v2"],)]
    assert user.sql("FROM caveats") == [
        (MODEL, "mixed", "text", "custom", "MOSI", "mixed_model_versions", 2, note)
    ]
    assert user.sql(f"SELECT note {MEASURED} ORDER BY round") == [(None,), (note,)]
    assert f"B: {note}" in user.run("compare", f"{MODEL}@before", f"{MODEL}@mixed").out
    user.run("report")
    catch_up()
    for preview in (shown("metrics")[f"MOSI|{MODEL}"], shown("leaderboard")[None]):
        assert "Mixes model versions" in preview["preview"]
    page = (user.home / "report.html").read_text()
    assert f"on MOSI: {note}" in page and "† scores" in page


def test_a_mixture_across_datasets_or_in_a_questionnaire_is_marked(lab, server):
    for version, dataset, limit in (("v1", "MOSI", 8), ("v2", "MELD", None)):
        serve_version(server, version)
        lab.ask(edition="starter", datasets=[dataset], questionnaires=["PANAS"], repeat=2, limit=limit)
    note = "Mixes model versions: v1, v2."
    assert lab.sql(ACCURACY) == [(None,), (None,)]
    assert lab.sql(f"SELECT note {MEASURED}")[0][0].endswith(note)
    assert lab.sql("SELECT DISTINCT note FROM comparisons") == [(note,)]
    assert lab.sql("SELECT subject, kind, text FROM caveats WHERE kind LIKE 'mixed%'") == [
        ("PANAS", "mixed_model_versions", note)
    ]
    assert all(note in text for (text,) in lab.sql("SELECT note FROM alignment WHERE source = 'measured'"))


def test_a_questionnaires_caveats_are_those_of_its_widest_comparison(lab):
    asked = {"edition": "starter", "questionnaires": ["PANAS"], "repeat": 2}
    lab.ask(**asked, round="part", sample=1, emotion="Anger")
    rows = lab.sql("SELECT kind, n, text FROM caveats")
    assert rows == [
        ("sample", 1, "Rests on a sample: 1 of 2 situations."),
        ("partial_coverage", 1, "Covers 1 of 8 emotions: Anger."),
    ]
    overall = "SELECT DISTINCT note, test_problem FROM comparisons WHERE scope = 'overall'"
    assert lab.sql(overall) == [
        (" ".join(text for *_, text in rows), "No valid control response: there is nothing to compare with.")
    ]


class Moved(BatchChat):
    """A local model whose precision follows the device, as `auto` does."""

    def __init__(self, model_name, spec):
        self.sent = {"precision": "float32" if spec.device == "cpu" else "bfloat16"}

    def complete_all(self, requests, with_media):
        return ((request, Reply("neutral", sent=self.sent)) for request in requests)


def test_mixed_precisions_are_marked(user, lab):
    user.configure(models=[{"name": "m", "platform": f"{__name__}:Moved"}])
    user.add_dataset()
    lab.ask(device="cpu", limit=3)
    lab.ask(device="cuda")
    assert lab.sql(ACCURACY) == [("Mixes precisions: bfloat16, float32.",)]
    assert lab.sql("SELECT precisions FROM evaluations") == [(["bfloat16", "float32"],)]


def test_lr_is_null_until_judged_and_a_part_is_not_pulled_down_by_the_missing_explanations(user, lab, server):
    records = [
        {"video": f"{n}.mp4", "reference": "A pun.", "prediction": f"Joke {n}." if n % 10 else ""}
        for n in range(20)
    ]
    import_records(lab, "smile", records)
    user.configure(judge=entry(server, "judge", price=PRICE))
    lr = f"SELECT lr, note {MEASURED}"
    assert lab.sql(lr) == [(None, "Partly judged: LR.")]
    server.answer = lambda text: "Rating: 5"
    with pytest.raises(RunStoppedError, match="budget"):
        lab.ask(judge_only=True, max_cost=17.5 * 0.012)
    assert lab.sql(lr) == [(pytest.approx(90), "Partly judged: LR.")]
    assert lab.sql("SELECT note FROM metrics WHERE metric = 'judge_score'") == [
        ("The judge has scored 9 of 18 explanations.",)
    ]
    lab.ask(judge_only=True)
    assert lab.sql(lr) == [(pytest.approx(90), None)]


def test_a_comparison_that_lacks_emotions_or_factors_says_so_and_is_not_reliable(user, lab, reference):
    user.run("data", "add", "emotionbench", reference / "data/emotionbench", "--all-situations")
    run = user.run("run", "--limit", 43, "--repeat", 2)
    rows = "SELECT DISTINCT reliable, reason FROM comparisons WHERE scope = ? AND scope_id LIKE ?"
    assert user.sql(rows, "overall", "%") == [(False, "Covers 1 of 8 emotions: Anger.")]
    assert user.sql(rows, "factor", "Anger-0") == [(True, None)]
    assert run.out.count("Covers 1 of 8 emotions: Anger.") == 1 and "* PANAS: " in run.out
    user.run("report")
    assert "in the emotions that were asked" in (user.home / "report.html").read_text()
    lab.ask(round="few", limit=3, repeat=2)
    few = "SELECT DISTINCT reason FROM comparisons WHERE round = 'few' AND scope = 'emotion'"
    assert lab.sql(few) == [("Covers 1 of 5 factors: Anger-0.",)]


def test_a_subset_is_called_skewed_only_where_its_labels_are(user, lab):
    user.add_dataset(size=60, labels=["neutral"] * 20 + ["positive"] * 20 + ["negative"] * 20)
    lab.ask(limit=15)
    ((note,),) = lab.sql(ACCURACY)
    assert '15 samples scored are unlike the whole 60: "neutral" is the gold label of 100% of them' in note
    user.add_dataset(size=60)
    lab.ask(limit=15)
    assert lab.sql(ACCURACY) == [(None,)]


def test_the_summary_has_the_commonest_labels_share(user, server):
    user.add_dataset(size=4)
    out = user.ask(server, "--modalities", "text").out
    assert "commonest label" in out and re.search(r" 33\.3% +4 +100\.0% +50\.0%", out)


def test_a_short_official_dataset_has_one_coverage_asked_or_imported(user, lab):
    user.add_dataset(size=5, edition="official")
    lab.ask()
    samples = lab.sql("SELECT clip, expected FROM annotations")
    records = [{"video": clip, "expected_value": gold, "predicted_value": gold} for clip, gold in samples]
    import_records(lab, "MOSI", records, edition="official")
    assert lab.sql("SELECT value FROM metrics WHERE metric = 'coverage'") == [(5 / 500,)] * 2
    assert lab.sql(f"SELECT partial {MEASURED}") == [("OSA 1%",)] * 2


def match_slowly(results, samples):
    taken, matches = set(), []
    for result in results:
        ours = result["clip"].split("/")
        found = [
            s
            for s in samples
            if s["sample_id"] not in taken
            and all(a == b for a, b in zip(ours[::-1], s["clip"].split("/")[::-1], strict=False))
        ]
        found = [s for s in found if len(found) == 1 or s["sample_id"] == result["sample_id"]]
        matches.append(found[0] if found else None)
        taken.update(s["sample_id"] for s in found)
    return matches


def test_imported_records_find_their_samples_as_a_search_of_all_would():
    chance = random.Random(0)

    def rows(ids):
        return [{"sample_id": n, "clip": "/".join(chance.choices("ab", k=chance.randint(1, 3)))} for n in ids]

    for _ in range(500):
        samples, results = rows("012345"), rows(chance.choices("0123456", k=7))
        assert predictions.match_samples(results, samples) == match_slowly(results, samples)


@pytest.mark.parametrize("clip", ["{}/video.mp4", "video.mp4"])
def test_clips_that_share_a_name_are_not_each_set_against_all(monkeypatch, clip):
    rows, split = [{"sample_id": str(n), "clip": clip.format(n)} for n in range(500)], []
    original = predictions._parts
    monkeypatch.setattr(predictions, "_parts", lambda text: split.append(text) or original(text))
    assert predictions.match_samples(rows, rows) == rows
    assert len(split) <= 3 * len(rows)
