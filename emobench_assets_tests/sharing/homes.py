"""Two people's homes, and what the tests put in them."""

import json
import os
import zipfile
from dataclasses import MISSING, fields
from pathlib import Path

from emobench_assets.questionnaires.adding import add_emotionbench
from emobench_assets.runs.importing import ImportOptions, import_files
from emobench_assets.sharing import merging, packs
from emobench_assets.sharing.removing import Target, remove
from emobench_assets.store.catalog import Origin
from emobench_assets.store.journal import JournalWriter
from emobench_assets.store.journal_entries import BATCH, StoredBatch
from emobench_assets.workspace import Workspace
from emobench_assets_tests.support.lab import Lab, entry
from emobench_assets_tests.support.user import MODEL, answer_anything

SITUATIONS = [
    "A stranger takes the seat that you had reserved.",
    "Your lunch is gone from the shared fridge.",
]


def answer(prompt):
    return "Rating: 4" if "Rating: N" in prompt else answer_anything(prompt)


def move_to(user, server, name, **settings):
    """The user goes on in another home, with one model at the server unless `settings` say otherwise."""
    user.home = user.folder / name
    os.environ["EMOBENCH_HOME"] = str(user.home)
    user.configure(**{"models": [entry(server)], **settings})
    return Lab(server)


def save(name, records):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return Path(name).resolve()


def situation_file(name="situations.jsonl", texts=SITUATIONS):
    return save(name, [{"emotion": "Anger", "factor_id": "Anger-0", "text": text} for text in texts])


def add_situations(lab):
    add_emotionbench(lab.catalog, situation_file(), "custom", Origin("test"), ())


def import_labels(lab, *predicted, folder="", model=MODEL, **options):
    """For the first samples of `User.write_dataset`."""
    records = [
        {"video": f"{folder}videos/MOSI/clip{n}.mp4", "expected_value": gold, "predicted_value": label}
        for n, (gold, label) in enumerate(zip(("neutral", "positive", "negative"), predicted, strict=False))
    ]
    import_files(lab.workspace, [save("labels.jsonl", records)], ImportOptions(model, "MOSI", **options))


def pack(lab, *models, name="pack.zip"):
    """Returns the file, and the warnings."""
    _, warnings = packs.pack(Workspace(lab.home), Path(name), models or lab.journal.models())
    return Path(name).resolve(), warnings


def merge(home, origin, asked=None):
    """What needs a yes goes to the list `asked`; without one, nothing may need it."""

    def confirm(objections):
        assert asked is not None or not objections, objections
        if objections:
            asked.extend(objections)

    return merging.merge(Workspace(home), origin, confirm)


def remove_variant(lab, variant, model=MODEL):
    remove(Workspace(lab.home), Target(model, variant=variant), lambda entries: None).end()


def files_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name).decode() for name in archive.namelist()}


def stored(lab):
    """The journal's lines, read without our code."""
    paths = sorted(lab.home.root.glob("journal/*/*/*/*.jsonl"))
    return [json.loads(line) for path in paths for line in path.read_text().splitlines()]


def rows(lab, name, *but):
    return sorted(lab.table(name).drop(*but).rows(), key=repr)


def open_a_batch(lab):
    place = lab.journal.places()[0]
    required = {own.name: None for own in fields(StoredBatch) if own.default is MISSING}
    given = {"name": "b", "edition": "custom", "spec": {"base_url": lab.server.url}, "requests": []}
    with JournalWriter(lab.journal, "a run", BATCH) as writer:
        writer.append(place, StoredBatch(**required | given))


class Killed(BaseException):
    pass


def at_each_step(monkeypatch, action):
    """Stops `action` at its first change of a name on disk, and yields; then at its second; until it ends."""
    for allowed in range(1000):
        left = [allowed]

        def dying(real, left=left):
            def step(*args, **options):
                left[0] -= 1
                if left[0] < 0:
                    raise Killed
                return real(*args, **options)

            return step

        with monkeypatch.context() as patch:
            # Once it is dead, it cleans nothing up either.
            for name in ("rename", "replace", "rmdir"):
                patch.setattr(os, name, dying(getattr(os, name)))
            try:
                action()
            except Killed:
                pass
            else:
                assert allowed
                return
        yield
