"""What is made to be shared names no folder, address or person."""

import json
import re
from html import unescape
from pathlib import Path

import pytest

from emobench_assets.sharing.privacy import is_private
from emobench_assets.store.home import Home
from emobench_assets.views.webhook import post_once
from emobench_assets.workspace import Workspace
from emobench_assets_tests.sharing.homes import answer, files_of
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.servers import Raw
from emobench_assets_tests.support.viewer import Visitor
from emobench_assets_tests.support.webhook import webhook
from emobench_assets_tests.support.wire_formats import OpenAI

# Every private text has this word, which no format escapes.
SECRET = "hushed"
FOLDERS = [f"/srv/{SECRET}/{name}/step-200" for name in ("one", "two")]
BODY = {
    "user": f"Lab <{SECRET}@lab.example>",
    "mm_processor_kwargs": {
        "lora": f"name=/srv/{SECRET}/adapter",
        "peer": f"{SECRET} at 10.1.2.3:8000",
        f"{SECRET}@lab.example": "owner",
        "hook": f"https://{SECRET}.example/x",
        "at": f"C:\\{SECRET}\\é",
    },
}


def test_no_output_for_others_has_a_path_or_an_address(user, server, monkeypatch):
    # A PNG has no text to search, and takes long at its full size.
    monkeypatch.setattr("emobench_assets.views.report.exports._PNG_SCALE", 0.1)

    def served_from_a_folder(call):
        if "Line 3 of MOSI" in call.text and call.model == "named" and len(server.calls) < 15:
            return Raw(
                400, {"error": {"message": f"No room in /var/{SECRET}/cache; ask {SECRET}@it.example"}}
            )
        version = f"{'/' * (call.model == 'named')}models/{SECRET} files/v{len(server.calls) // 21}.gguf"
        return Raw(200, OpenAI.reply(call.model, answer(call.text)) | {"model": version})

    server.fault = served_from_a_folder
    models = [entry(server, "named", extra_body=BODY), *(entry(server, name) for name in FOLDERS)]
    judge = entry(server, "judge", model_id=f"/opt/{SECRET}/judge")
    user.write_dataset("smile", size=1)
    data = user.write_dataset(size=4).rename(user.folder / SECRET)
    data = (data / "benchmark_json").rename(data / "bench")
    with webhook() as (hook, posts):
        user.configure(models=models, judge=judge, webhook=hook)
        user.run("data", "add", "emobench-m", data)
        for round_, status in (("first", 1), ("second", 0)):
            user.run("run", "--dataset", "MOSI", "smile", "--round", round_, status=status)
        failure = {"text": f"The run of {FOLDERS[0]} failed.", "model": FOLDERS[0]}
        post_once(Workspace.open(), ("failure", "a run"), failure, f"See /var/{SECRET}/log at {server.url}.")
    assert SECRET in str(user.sql("SELECT note FROM drift"))
    assert {post["event"] for post in posts} == {"drift", "failure"}
    assert posts[-1]["text"].endswith("failed. See [path] at [address].")

    user.run("report", "--output", "out/report.html", "--tables", "out", "--figures", "out")
    for table in ("evaluations", "predictions", "drift", "sources", "usage", "judgments", "metrics"):
        for ending in ("md", "tex"):
            user.run("export", f"out/table-{table}.{ending}", "--table", table)
    texts = {path.name: path.read_bytes().decode(errors="replace") for path in Path("out").iterdir()}
    for form in ("markdown", "latex"):
        for sides in (FOLDERS, ["named", *FOLDERS], ["named@first", "named@second"]):
            texts[f"{form} {len(texts)}"] = user.run("compare", *sides, "--format", form).out
    user.run("pack", "pack.zip", "--model", "named")
    texts |= files_of("pack.zip") | {"webhook": json.dumps(posts)}
    assert [name for name, text in texts.items() if SECRET in name + text] == []

    settings = texts["settings.md"].replace("\\", "")
    assert "'user': '[address]'" in settings and "'at': '[path]'" in settings
    assert len(set(re.findall(r"folder:step-200#\w+", settings))) == 2
    assert "folder:v0.gguf" in texts["report.html"]
    links = [unescape(own) for own in re.findall(r'href="[^"]*(/samples\?[^"]+)"', texts["report.html"])]
    visitor = Visitor(Home.open())
    pages = " ".join(visitor.open(link).text for link in links if "step-200" in link)
    assert all(name in pages for name in FOLDERS)

    user.run("export", "exact.csv", "--table", "evaluations")
    assert FOLDERS[0] in Path("exact.csv").read_text()


@pytest.mark.parametrize("text", ["/no_think", "model@v1.2", "org/model", "~", "json_object", "a@b"])
def test_a_word_is_no_path_and_no_address(text):
    assert not is_private(text)


def test_a_setting_that_the_service_refused_is_shown_as_not_sent(user, server):
    server.reasoning = True
    user.add_dataset(size=2)
    user.ask(server, "--dataset", "MOSI", "--modalities", "text")
    user.run("report", "--tables", "out")
    assert "temperature=not sent" in Path("out/settings.md").read_text()
    assert "temperature=0" not in (user.home / "report.html").read_text()


def test_a_failed_vote_leaves_no_path_in_a_table_for_a_paper(user, server):
    failure = Raw(400, {"error": {"message": f"No room in /var/{SECRET}/cache"}})
    server.fault = lambda call: failure if len(server.calls) == 2 else None
    user.add_dataset(size=2)
    user.ask(server, "--dataset", "MOSI", "--modalities", "text", "--votes", 3, "--temperature", 1, status=1)
    assert SECRET in str(user.sql("SELECT votes FROM predictions"))
    for table in ("predictions", "votes"):
        user.run("export", "out.md", "--table", table)
        assert SECRET not in Path("out.md").read_text()
    assert "No room in" in Path("out.md").read_text()
