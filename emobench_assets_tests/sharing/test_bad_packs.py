import hashlib
import json
import zipfile
from pathlib import Path

import pytest

from emobench_assets.errors import InputError
from emobench_assets.sharing import packs
from emobench_assets_tests.sharing.homes import files_of, import_labels, merge, move_to, pack
from emobench_assets_tests.support.user import state_of

LINES = "replies/000001.jsonl"


@pytest.fixture
def good(user, lab):
    lab.ask(limit=2)
    import_labels(lab, "neutral")
    return pack(lab)[0]


@pytest.fixture
def other(user, server, good):
    other = move_to(user, server, "other")
    user.add_dataset()
    return other


def zipped(files):
    with zipfile.ZipFile("bad.zip", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return Path("bad.zip")


def edited(files, old, new):
    """With a hash that fits, as somebody would make it on purpose."""
    assert old in files[LINES]
    lines, manifest = files[LINES].replace(old, new), json.loads(files["pack.json"])
    manifest["files"][0]["sha256"] = hashlib.sha256(lines.encode()).hexdigest()
    return {"pack.json": json.dumps(manifest), LINES: lines}


def test_a_damaged_or_hostile_pack_is_refused_and_leaves_nothing(user, good, other):
    files = files_of(good)

    def listing(old, new):
        assert old in files["pack.json"]
        return files | {"pack.json": files["pack.json"].replace(old, new)}

    cases = [
        (files | {"../out.txt": "x"}, "leads outside"),
        (files | {f"{user.folder}/out.txt": "x"}, "leads outside"),
        ({"a.txt": "x"}, "is no pack"),
        ({"pack.json": files["pack.json"]}, "000001.jsonl: missing"),
        (files | {LINES: files[LINES].replace("neutral", "negative")}, "its hash"),
        (files | {"pack.json": "[]"}, "not a pack's list"),
        (listing('"format": 2', '"format": 3'), "Upgrade"),
        (listing('"shown": 2', '"shown": "2"'), "files.0.shown"),
        (listing('"round": "initial"', '"round": "other"'), "its rounds"),
        (listing('"initial"', '"a|b"'), "cannot name a round"),
        (listing('"subject": "MOSI",\n      "shown"', '"subject": "../../x",\n      "shown"'), "no table"),
        (listing('"openkey"', '"\\u001b[2J"'), "control character"),
        (edited(files, '"setup":{', '"setup":{"base_url":"http://127.0.0.1:1",'), "line 1: not an entry"),
        (edited(files, '"setup":{', '"setup":{"trust_remote_code":true,'), "line 1: not an entry"),
        (edited(files, '"setup":{', '"setup":{"votes":1000000000,'), "no table"),
        (edited(files, '"address":null', '"address":"http://127.0.0.1:1"'), "line 2: not an entry"),
        (edited(files, '"input_tokens":100', '"input_tokens":"100"'), "line 2: not an entry"),
        (edited(files, '"cost":null', '"cost":NaN'), "line 2: not an entry"),
        (edited(files, '"text":"neutral"', '"text":"\\ud800"'), "line 2: not an entry"),
        (edited(files, '"kind":"reply"', '"kind":"batch"'), "line 2: not an entry"),
        (edited(files, '"predicted":"neutral",', ""), "no table"),
        (edited(files, files[LINES].splitlines(True)[0], ""), "no table"),
    ]
    before = state_of(other.home.root)
    for changed, words in cases:
        with pytest.raises(InputError, match=words):
            merge(other.home, zipped(changed))
    assert state_of(other.home.root) == before and not Path("out.txt").exists()


def test_a_cut_or_flipped_zip_is_refused_or_reads_the_same(good):
    data, whole = good.read_bytes(), packs.read_pack(good)
    for place in range(0, len(data), 7):
        for changed in (data[:place], data[:place] + bytes([data[place] ^ 0x55]) + data[place + 1 :]):
            Path("bad.zip").write_bytes(changed)
            try:
                assert packs.read_pack(Path("bad.zip")) == whole
            except InputError as error:
                assert "bad.zip" in str(error)


def test_the_limit_holds_for_writing_and_reading(lab, good, other, monkeypatch):
    monkeypatch.setattr(packs, "MAX_PACK_BYTES", 1000)
    for action in (lambda: pack(lab, name="large.zip"), lambda: merge(other.home, good)):
        with pytest.raises(InputError, match="the limit"):
            action()
    assert not Path("large.zip").exists()


def test_a_pack_may_have_been_unpacked_or_zipped_again(good, other):
    zipfile.ZipFile(good).extractall("unpacked")
    assert merge(other.home, Path("unpacked")).added
    again = zipped({f"paper/{name}": text for name, text in files_of(good).items()} | {"README": "Ours."})
    assert not merge(other.home, again).added
