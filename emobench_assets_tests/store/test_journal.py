import errno
import os
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emobench_assets.errors import InputError
from emobench_assets.store.digests import slug
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal, JournalFolder, JournalWriter
from emobench_assets.store.journal_entries import JUDGE, StoredReply

PLACE = JournalFolder("acme/o'mni:7b", "initial", "MELD")


@pytest.fixture
def journal():
    return Journal(Home.open(create=True))


def reply(number, text="neutral", role="model", run="run"):
    call = {"role": role, "variant": "text", "edition": "custom", "run": run, "key": str(number)}
    unknown = dict.fromkeys(("address", "input_tokens", "output_tokens", "model_version", "latency", "cost"))
    return StoredReply(**call, **unknown, item=str(number), called_model="m", text=text, stop="stop", sent={})


def write(journal, place, *numbers, role="model", run="run"):
    with JournalWriter(journal, run, role) as writer:
        for number in numbers:
            writer.append(place, reply(number, role=role, run=run))


def numbers(journal, place=PLACE, role="model"):
    return [int(entry.item) for entry in journal.read(place, role)]


def test_an_entry_can_be_read_before_its_writer_closes(journal):
    with JournalWriter(journal, "run") as writer:
        writer.append(PLACE, reply(1))
        assert numbers(journal) == [1]


def test_entries_keep_their_order_across_writers(journal):
    for number in range(12):
        write(journal, PLACE, number)
    assert numbers(journal) == list(range(12))


def test_threads_do_not_mix_their_lines(journal):
    with JournalWriter(journal, "run") as writer:
        threads = [
            threading.Thread(target=writer.append, args=(PLACE, reply(n, "x" * 100_000))) for n in range(16)
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert sorted(numbers(journal)) == list(range(16))


def test_a_file_cut_at_any_byte_gives_its_whole_entries(journal):
    write(journal, PLACE, 0, 1)
    (path,) = journal.home.root.rglob("*.jsonl")
    whole = path.read_bytes()
    ends = [at for at, byte in enumerate(whole) if byte == ord("\n")]
    assert len(ends) == 2
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        assert numbers(journal) == [number for number, end in enumerate(ends) if end <= length]


def test_a_damaged_line_costs_only_itself(journal):
    write(journal, PLACE, 0, 1, 2)
    (path,) = journal.home.root.rglob("*.jsonl")
    path.write_bytes(path.read_bytes().replace(b'"key":"1', b"\0\0\xff"))
    assert numbers(journal) == [0, 2]


def test_a_full_disk_still_takes_the_reply_in_hand(journal, monkeypatch):
    reserve, real_write = journal.home.locks / "disk-reserve", os.write

    def write_until_full(descriptor, data):
        if reserve.exists():
            real_write(descriptor, data[:3])
            raise OSError(errno.ENOSPC, "No space left on device")
        return real_write(descriptor, data)

    with pytest.raises(OSError, match="No space"), JournalWriter(journal, "run") as writer:
        writer.append(PLACE, reply(0))
        monkeypatch.setattr(os, "write", write_until_full)
        writer.append(PLACE, reply(1))
    assert numbers(journal) == [0, 1]


def test_a_judges_entries_leave_the_models_as_they_were(journal):
    write(journal, PLACE, 0)
    before = journal.signature(PLACE), journal.signature(PLACE, JUDGE)
    write(journal, PLACE, 1, role=JUDGE)
    assert (numbers(journal), numbers(journal, role=JUDGE)) == ([0], [1])
    assert journal.signature(PLACE) == before[0] and journal.signature(PLACE, JUDGE) != before[1]


def test_what_a_run_bought_is_found_in_every_place(journal):
    write(journal, PLACE, 0, run="earlier")
    write(journal, PLACE, 1, run="this")
    write(journal, PLACE, 2, run="this", role=JUDGE)
    write(journal, JournalFolder("other", "second", "PANAS"), 3, run="this")
    assert sorted(bought.item for bought in journal.bought_by(["this"])) == ["1", "2", "3"]


def test_rounds_are_ordered_by_when_they_began(journal):
    for name in ("zebra", "apple", "10", "9"):
        write(journal, PLACE._replace(round=name), 0)
    assert list(journal.rounds(PLACE.model)) == ["zebra", "apple", "10", "9"]
    assert (journal.latest_round(PLACE.model), journal.latest_round("new")) == ("9", "initial")


def test_removing_a_round_leaves_the_others(journal):
    write(journal, PLACE, 0)
    write(journal, PLACE._replace(round="second"), 1)
    journal.remove(PLACE.model, "second")
    assert journal.places(PLACE.model) == [PLACE]
    journal.remove(PLACE.model, "initial")
    assert journal.models() == []


@given(st.text(), st.text())
def test_any_name_is_one_safe_file_name_of_its_own(a, b):
    assert slug(a).replace("-", "").isalnum() and slug(a).isascii() and len(slug(a)) < 64
    assert (slug(a).lower() == slug(b).lower()) == (a == b)


def test_a_home_of_a_later_format_is_refused(journal):
    (journal.home.root / "format.json").write_text('{"format": 5}')
    with pytest.raises(InputError, match=r"format 5.*Upgrade"):
        Home.open()
