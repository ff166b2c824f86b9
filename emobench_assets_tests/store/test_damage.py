"""The stored home of format 1, damaged in one way at a time."""

import json
import shutil
from datetime import UTC, datetime

import pytest

from emobench_assets.cli.doctor import find_damage
from emobench_assets.errors import EmobenchError
from emobench_assets.results.health import Finding, unreported_changes
from emobench_assets.runs.notes import last_access, usual_platform
from emobench_assets.store import journal_files
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.fingerprint import fingerprint, is_fresh
from emobench_assets.store.home import Home
from emobench_assets.store.journal import JournalFolder
from emobench_assets.store.warehouse import Warehouse
from emobench_assets_tests.store.test_format_1 import HOME
from emobench_assets_tests.store.test_journal import write
from emobench_assets_tests.support.lab import Lab
from emobench_assets_tests.support.user import MODEL

JUNK = [b"", b"\xff\0junk", b"null", b"{}", b"[1]"]
FOLDERS = ["journal/acme*", "journal/acme*/initial*", "journal/acme*/initial*/MOSI*"]
REPLIES = "journal/acme*/*/MOSI*/*.jsonl"
CALLS = 10


@pytest.fixture
def lab(user, server):
    shutil.copytree(HOME, user.home)
    user.configure(models=[{"name": MODEL, "frames": 2, "platform": "openkey", "base_url": server.url}])
    return Lab(server)


def one(lab, pattern):
    (path,) = lab.home.root.glob(pattern)
    return path


def spoil(path, junk):
    return path.unlink() if junk is None else path.write_bytes(junk)


def keep_lines(path, count):
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:count]))


def calls(lab):
    return lab.table("usage")["calls"].sum()


def is_named(lab, path):
    return any(str(path) in message for message in find_damage(lab.home))


def test_a_sound_home_has_no_damage_whatever_else_lies_in_it(lab):
    for folder in FOLDERS:
        (one(lab, folder) / "@eaDir").mkdir()
        (one(lab, folder) / "Thumbs.db").write_bytes(b"\0")
    with one(lab, REPLIES).open("ab") as file:
        file.write(b'{"kind":"reply","te')
    assert (find_damage(lab.home), calls(lab)) == ([], CALLS)


@pytest.mark.parametrize("folder", FOLDERS)
def test_a_lost_name_is_made_again(lab, folder):
    before, path = lab.journal.places(), one(lab, folder) / "name.json"
    for junk in (None, *JUNK):
        fresh = fingerprint(lab.home)
        spoil(path, junk)
        assert fingerprint(lab.home) != fresh and is_named(lab, path)
        assert lab.journal.places() == before and is_named(lab, path)
        lab.journal.repair()
        assert lab.journal.places() == before and find_damage(lab.home) == []


def test_reading_a_damaged_home_writes_nothing(lab):
    def on_disk():
        return {path: path.is_file() and path.read_bytes() for path in lab.home.root.rglob("*")}

    places, subject = lab.journal.places(), one(lab, FOLDERS[2])
    entries = list(map(lab.journal.read, places))
    one(lab, "journal/acme*/platform.json").unlink()
    one(lab, f"{FOLDERS[1]}/name.json").unlink()
    # As a removal leaves it if it is killed between its two steps.
    subject.rename(subject.with_name(f".next-{subject.name}"))
    before = on_disk()
    assert [lab.journal.read(place) for place in lab.journal.places()] == entries
    assert usual_platform(lab.journal, MODEL) == "openkey" and len(find_damage(lab.home)) == 2
    assert on_disk() == before
    assert lab.ask(repeat=2) == 0
    assert subject.is_dir() and find_damage(lab.home) == []


def test_an_older_home_gets_the_current_format_only_when_it_is_written_to(lab):
    def stored():
        return json.loads(one(lab, "format.json").read_text())["format"]

    assert Home.open() and lab.journal.read(JournalFolder(MODEL, "initial", "MOSI")) and stored() == 1
    lab.ask(round="second", limit=1, repeat=1)
    assert stored() == 4


def test_a_name_that_cannot_be_worked_out_is_asked_for(lab):
    write(lab.journal, JournalFolder(MODEL, "v1.5 (final)", "MOSI"), 0)
    path = one(lab, "journal/acme*/v1*/name.json")
    path.unlink()
    with pytest.raises(EmobenchError, match=f"{path} is missing.*write"):
        lab.journal.places()
    path.write_text('{"name": "v1.5 (final)"}')
    assert list(lab.journal.rounds(MODEL)) == ["initial", "v1.5 (final)"]


@pytest.mark.parametrize("shorter", ["original", "copy"])
@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        (REPLIES, "{} (1).jsonl"),
        (REPLIES, "{}.sync-conflict-20260101-120000-ABCDEFG.jsonl"),
        (REPLIES, "Copy of {}.jsonl"),
        (FOLDERS[0], "{} copy"),
        (FOLDERS[1], "{} (Ann's conflicted copy 2026-01-01)"),
        (FOLDERS[2], "{} (1)"),
    ],
)
def test_a_sync_tools_copy_adds_what_only_it_has_and_doubles_nothing(lab, pattern, name, shorter):
    replies, original, place = one(lab, REPLIES), one(lab, pattern), JournalFolder(MODEL, "initial", "MOSI")
    before, copy = lab.journal.read(place), original.with_name(name.format(original.stem))
    (shutil.copytree if original.is_dir() else shutil.copy)(original, copy)
    keep_lines(replies if shorter == "original" else copy / replies.relative_to(original), 2)
    assert (lab.journal.read(place), calls(lab)) == (before, CALLS)
    assert is_named(lab, copy)
    lab.journal.remove(MODEL, "initial")
    assert lab.journal.models() == ["m"]


def test_a_copy_of_the_whole_journal_is_named_if_it_has_more(lab):
    copy = shutil.copytree(lab.home.root / "journal", lab.home.root / "journal (1)")
    assert find_damage(lab.home) == []
    keep_lines(one(lab, REPLIES), 2)
    assert is_named(lab, copy)


@pytest.mark.parametrize(("subject", "table"), [("MOSI", "predictions"), ("PANAS", "responses")])
def test_replies_without_their_plan_stop_the_tables_until_the_run_is_repeated(lab, subject, table):
    before, path = lab.table(table), one(lab, f"journal/acme*/*/{subject}*/*.jsonl")
    path.write_bytes(b"\0" + path.read_bytes())
    with pytest.raises(EmobenchError, match=rf"{path}: its first line.* \d replies.*repeat the run"):
        lab.table(table)
    assert is_named(lab, path)
    assert lab.ask(repeat=2) == 0
    assert lab.table(table).equals(before)


@pytest.mark.parametrize("junk", [None, b"", b"junk", b"junk\n"])
@pytest.mark.parametrize("pattern", [REPLIES, "journal/acme*/*/smile*/000001*"])
def test_a_lost_file_is_named_before_its_replies_are_bought_again(lab, caplog, pattern, junk):
    path = one(lab, pattern)
    spoil(path, junk)
    lab.journal.read(JournalFolder(MODEL, "initial", path.parent.name.partition("-")[0]))
    assert str(path.parent) in caplog.text and "from your backup" in caplog.text


@pytest.mark.parametrize("table", ["predictions", "responses"])
def test_replies_without_their_data_stop_the_tables(lab, table):
    shutil.rmtree(lab.home.catalog.parent)
    with pytest.raises(EmobenchError, match=f"{lab.home.catalog} is missing.*emobench data add"):
        lab.table(table)
    assert is_named(lab, lab.home.catalog)


def test_replies_to_a_questionnaire_that_the_data_lacks_stop_the_tables(lab):
    write(lab.journal, JournalFolder(MODEL, "initial", "Own"), 0)
    with pytest.raises(EmobenchError, match="lacks the custom edition's Own"):
        lab.table("responses")


def test_a_control_for_the_built_in_questionnaire_needs_no_data(lab):
    lab.journal.remove(MODEL)
    shutil.rmtree(lab.home.catalog.parent)
    assert lab.ask(control=True, repeat=1) == 1
    assert find_damage(lab.home) == []


@pytest.mark.parametrize("junk", JUNK)
@pytest.mark.parametrize("pattern", ["data/catalog.json", "data/contents/3*", "format.json"])
def test_what_cannot_be_made_again_is_refused_with_its_name(lab, pattern, junk):
    path = one(lab, pattern)
    spoil(path, junk)
    with pytest.raises(EmobenchError, match=f"{path} .*Restore it from your backup"):
        catalog = Catalog(Home.open())
        list(map(catalog.load, catalog.sources))


@pytest.mark.parametrize("junk", JUNK)
def test_damaged_notes_are_written_again_and_nothing_is_bought(lab, junk):
    notes = [one(lab, f"journal/acme*/{name}.json") for name in ("platform", "last-run")]
    for note in notes:
        spoil(note, junk)
        assert is_named(lab, note)
    assert (usual_platform(lab.journal, MODEL), last_access(lab.journal, MODEL)) == ("openkey", {})
    assert lab.ask(repeat=2) == 0
    assert find_damage(lab.home) == [] and last_access(lab.journal, MODEL)["platform"] == "openkey"


def test_damaged_markers_and_alerts_count_as_absent(lab):
    for name in ("warehouse/fingerprint", "warehouse/tables.copy", "warehouse/tables.published"):
        (lab.home.root / name).parent.mkdir(exist_ok=True)
        spoil(lab.home.root / name, b"\xff\0")
    assert not is_fresh(lab.home) and Warehouse(lab.home).published_state() is None
    seen = lab.home.root / "alerts/drift-checked.json"
    seen.parent.mkdir()
    spoil(seen, b"[")
    assert is_named(lab, seen)
    change = Finding(MODEL, "second", "text", "custom", "MOSI", "accuracy fell")
    assert unreported_changes(lab.home, [change], {MODEL: "third"}) == [change]
    assert find_damage(lab.home) == []


def test_rounds_keep_the_order_of_opening_whatever_the_clock_said(lab, monkeypatch):
    for name, year in (("fast clock", 2090), ("slow clock", 1999), ("mended", 2030)):
        clock = type("Clock", (datetime,), {"now": lambda zone, year=year: datetime(year, 1, 1, tzinfo=zone)})
        with monkeypatch.context() as patch:
            patch.setattr(journal_files, "datetime", clock)
            lab.ask(round=name, control=True, repeat=1)
    opened = ["initial", "fast clock", "slow clock", "mended"]
    assert list(lab.journal.rounds(MODEL)) == opened
    times = (
        "SELECT round FROM evaluations WHERE model = ? GROUP BY round ORDER BY min(round_started_at), round"
    )
    assert [name for (name,) in lab.sql(times, MODEL)] == opened
    lab.journal.remove(MODEL, "fast clock")
    assert lab.journal.rounds(MODEL)["mended"] == datetime(2030, 1, 1, tzinfo=UTC)
    assert json.loads(one(lab, "journal/acme*/slow*/name.json").read_text())["began"].startswith("1999")
