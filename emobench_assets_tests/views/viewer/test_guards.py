import json
import re
import socket

import pytest

from emobench_assets.datasets.user.adding import add_dataset
from emobench_assets.datasets.user.reading import Columns
from emobench_assets.store.catalog import Catalog
from emobench_assets.store.home import Home
from emobench_assets.views.viewer_links import viewer_origin
from emobench_assets_tests.support.user import state_of
from emobench_assets_tests.support.viewer import Visitor
from emobench_assets_tests.views.viewer.conftest import A


def clip_of(id_, dataset="MOSI"):
    return {"dataset": dataset, "edition": "custom", "id": id_}


def test_a_clip_is_served_in_ranges_and_to_no_other_site(visitor, made):
    response = visitor.client.get("/clip", params=clip_of("0"), headers={"Range": "bytes=10-19"})
    assert (response.status_code, response.content) == (206, made.clips[0].read_bytes()[10:20])
    assert response.headers["content-type"] == "video/mp4"
    assert response.headers["cross-origin-resource-policy"] == "same-origin"


def test_only_clips_are_served_whatever_a_dataset_names(user):
    home = Home.open(create=True)
    (clip, *_) = user.write_clips(1)
    (user.folder / "notes.mp4").write_text("MY_API_KEY=made-up")
    (user.folder / "list.mp4").write_text(f"ffconcat version 1.0\nfile '{clip}'\n")
    names = {"sound": str(clip.relative_to(user.folder)), "text": "notes.mp4", "list": "list.mp4"}
    records = [
        {"id": id_, "clip": name, "mood": "calm" if n else "angry"}
        for n, (id_, name) in enumerate(names.items())
    ]
    (user.folder / "own.json").write_text(json.dumps(records))
    add_dataset(Catalog(home), "own", user.folder / "own.json", Columns(label="mood", clip="clip", id="id"))
    client = Visitor(home).client
    assert client.get("/clip", params=clip_of("sound", "own")).content == clip.read_bytes()
    for id_ in ("text", "list", "notes.mp4", "../notes.mp4", str(clip), ""):
        response = client.get("/clip", params=clip_of(id_, "own"))
        assert (response.status_code, "made-up" in response.text) == (404, False)
    assert client.get("/static/%2e%2e/app.py").status_code == 404


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:8080", 200),
        ("127.0.0.1", 200),
        ("site.example", 400),
        ("127.0.0.1.site.example:3001", 400),
    ],
)
def test_another_host_name_is_refused(visitor, host, status):
    for address in ("/", "/clip?dataset=MOSI&edition=custom&id=0"):
        assert visitor.client.get(address, headers={"Host": host}).status_code == status


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://site.example"},
        {"Origin": "http://127.0.0.1:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
def test_a_write_from_another_site_is_refused(visitor, made, headers):
    form = visitor.open("/sample", dataset="MOSI", model=A, id="4").html.select_one(".correction")
    before = state_of(made.home.root / "journal")
    visitor.submit(form, 403, headers, label="positive")
    assert state_of(made.home.root / "journal") == before


def test_the_command_notes_its_port_and_names_a_port_that_is_taken(user):
    assert "There is no home" in user.run("view", status=2).err
    home = Home.open(create=True)
    process = user.start("view", "--port", 0)
    (origin,) = re.findall(r"http://127\.0\.0\.1:\d+", process.stdout.readline())
    assert viewer_origin(home) == origin
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert (
            "Choose another with --port" in user.run("view", "--port", taken.getsockname()[1], status=2).err
        )
