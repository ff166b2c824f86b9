"""Adding data to a home that has paid replies."""

import io
import json
import shutil

import pytest

from emobench_assets_tests.support.lab import entry

COUNT = "SELECT count(*) FROM predictions"


def add(user, *args, **options):
    return user.run("data", "add", *args, **options)


def write_situations(user, name, texts):
    lines = (json.dumps({"emotion": "Anger", "factor_id": "Anger-0", "text": text}) for text in texts)
    (user.folder / name).write_text("\n".join(lines))
    return name


def test_replaced_samples_are_announced_with_the_replies_that_they_hide(user, lab, server, monkeypatch):
    user.configure(models=[entry(server)], judge=entry(server, "judge"))
    for name in ("MOSI", "smile"):
        user.add_dataset(name, size=4)
    server.answer = lambda text: f"neutral, as line {len(server.calls)} shows"
    lab.ask()
    assert "replaces" not in add(user, "emobench-m", "bench").err

    user.write_dataset("MOSI", size=3, labels=("neutral", "positive", "negative"))
    user.write_dataset("smile", size=2, says="Other")
    before = lab.home.catalog.read_bytes()
    with monkeypatch.context() as terminal:
        terminal.setattr("emobench_assets.cli.shared.consent.can_be_answered", lambda: True)
        terminal.setattr("sys.stdin", io.StringIO("n\n"))
        assert "Nothing was added" in add(user, "emobench-m", "bench", status=1).err
    assert lab.home.catalog.read_bytes() == before

    said = add(user, "emobench-m", "bench", "--yes").err
    assert "replaces MOSI (4 rows before, 3 now), and 1 stored reply would" in said
    assert f"replaces smile (4 rows before, 2 now), and {4 + 4 * 2} stored replies" in said
    assert user.sql(COUNT) == [(3,)]


def test_situations_are_replaced_with_a_yes_or_appended(user, lab):
    first = write_situations(user, "first.jsonl", ["You lose a key.", "You miss a bus."])
    more = write_situations(user, "more.jsonl", ["You drop a cup.", "You miss a  bus."])
    add(user, "emotionbench", first, "--edition", "official")
    assert lab.ask(repeat=2) == 6
    assert "replaces" not in add(user, "emotionbench", more, "--append").err
    assert user.sql("SELECT situation_id[-1], text FROM situations WHERE edition = 'custom' ORDER BY 1") == [
        ("0", "You lose a key."),
        ("1", "You miss a bus."),
        ("2", "You drop a cup."),
    ]
    assert lab.ask(repeat=2) == 2
    said = add(user, "emotionbench", first, status=2).err
    assert (
        "replaces the custom edition of situations (3 rows before, 2 now), and 2 stored" in said
        and "--append" in said
    )


def test_samples_are_appended_unless_an_id_is_taken(user, lab):
    user.add_dataset(size=2)
    lab.ask()
    path = user.write_dataset(size=5) / "benchmark_json/MOSI.json"
    path.write_text(json.dumps(json.loads(path.read_text())[1:]))
    add(user, "emobench-m", path, "--append")
    assert lab.ask() == 3
    user.write_dataset(size=1, says="Other")
    assert 'another sample with the id "0"' in add(user, "emobench-m", path, "--append", status=2).err
    assert lab.sql(COUNT) == [(5,)]


@pytest.mark.parametrize("is_zipped", [False, True])
def test_a_corrected_file_that_comes_alone_keeps_the_clips_and_their_replies(user, lab, is_zipped):
    user.write_clips(2)
    folder = user.write_dataset(size=2)
    add(user, "emobench-m", shutil.make_archive("bench", "zip", folder) if is_zipped else folder)
    asked = {"modalities": ["video"], "frames": 1}
    lab.ask(**asked, limit=1)
    records = json.loads((folder / "benchmark_json/MOSI.json").read_text())
    records[0]["conversations"][1]["value"] = "negative"
    (user.folder / "MOSI.json").write_text(json.dumps(records))
    assert "Every stored reply still counts" in add(user, "emobench-m", "MOSI.json").err
    assert user.sql("SELECT expected, correct FROM predictions") == [("negative", False)]
    assert lab.ask(**asked) == 1 and lab.server.calls[-1].pictures

    add(user, "emobench-m", folder)
    assert not list(user.home.glob("data/clips/*"))


def test_appending_to_official_data_keeps_all_that_a_run_had(user, lab):
    for dataset in ("MOSI", "MOSEI"):
        folder = user.write_dataset(dataset, size=2)
    add(user, "emobench-m", folder, "--edition", "official")
    assert lab.ask() == 4
    path = user.write_dataset(size=3) / "benchmark_json/MOSI.json"
    add(user, "emobench-m", path, "--append")
    assert lab.ask() == 1
    assert lab.sql("SELECT edition, dataset, count(*) FROM predictions GROUP BY ALL ORDER BY ALL") == [
        ("custom", "MOSEI", 2),
        ("custom", "MOSI", 3),
        ("official", "MOSEI", 2),
        ("official", "MOSI", 2),
    ]
