"""A folder is one model under any spelling, and another once its weights change."""

import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

from emobench_assets.errors import InputError
from emobench_assets.runs.plan import Plan
from emobench_assets.runs.worklists import reused_in

LOCAL = {"platform": "local", "modalities": ["text"], "constrained": True}


@pytest.fixture
def folder(user, llama):
    user.add_dataset(size=3)
    return shutil.copytree(llama, Path("ft/step-200"))


def test_changed_weights_stop_a_run_and_the_same_weights_copied_do_not(lab, folder, llama):
    asked = {"models": [str(folder)], **LOCAL}
    lab.ask(**asked, limit=2)
    shutil.rmtree(folder)
    shutil.copytree(llama, folder, copy_function=shutil.copyfile)
    plan = lab.plan(**asked)

    weights = load_file(folder / "model.safetensors")
    weights[max(weights)].view(-1)[-1] += 1
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    for attempt in (lambda: lab.plan(**asked, limit=2), lambda: lab.ask(Plan(plan.model_runs))):
        with pytest.raises(InputError, match=r"weights of ft/step-200 have changed.*--round"):
            attempt()
    lab.ask(**asked, round="retrained")
    found = lab.sql("SELECT answered, model_versions FROM evaluations ORDER BY 1")
    assert [(n, len(versions)) for n, versions in found] == [(2, 1), (3, 1)] and found[0][1] != found[1][1]


def test_a_folder_keeps_the_spelling_that_was_stored_first(user, lab, folder):
    first = "./ft/step-200/"
    assert [task.model for task in lab.plan(models=[first, "ft/step-200"], **LOCAL).model_runs] == [first]
    lab.ask(models=[first], **LOCAL)
    for spelling in ("ft/step-200", str(folder.resolve())):
        assert [task.model for task in lab.plan(models=[spelling]).model_runs] == [first]
    user.configure(models=[{"name": "ft/step-200", **LOCAL}])
    lab.ask()
    assert (lab.journal.models(), reused_in(lab.lists, lab.run)) == ([first], 3)
    assert first in lab.plan_partitions(("ft/step-200", "MOSI")).skipped["ft/step-200", "MOSI"]

    lab.journal.set_note("ft/step-200", "platform", "local")
    assert [task.model for task in lab.plan().model_runs] == ["ft/step-200"]
