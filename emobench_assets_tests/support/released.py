"""The released code, taken from git and run in a process of its own.

That process runs this file, so the file imports nothing of today's.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
from pathlib import Path

COMMIT = "0a5407a"


def unpack(checkout, folder):
    """Put the released package in `folder`. False if the clone lacks the commit, as a shallow one does."""
    command = ["git", "-C", checkout, "archive", COMMIT, "emobench_assets"]
    archive = subprocess.run(command, capture_output=True, check=False)
    if archive.returncode == 0:
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            files.extractall(folder, filter="data")
    return archive.returncode == 0


def run(code, commands, cwd):
    """Run the commands with the package in `code`, and return the names that Dagster then knows."""
    names = cwd / "released-names.json"
    process = subprocess.run(
        # Without -P this file's folder would lead the path, and its modules hide libraries of their names.
        [sys.executable, "-P", __file__, json.dumps(commands), names],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(code)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stdout
    return json.loads(names.read_text())


def _run_here(commands):
    from emobench_assets.cli.main import main

    for command in commands:
        assert main(command) == 0, command


def _dagster_names():
    from emobench_assets.defs.build import build_definitions
    from emobench_assets.defs.instance import open_instance
    from emobench_assets.store.home import Home

    home = Home.open()
    definitions = build_definitions(home)
    with open_instance(home) as instance:
        keys = definitions.resolve_all_asset_keys()
        partitions = {key.to_user_string(): sorted(instance.get_materialized_partitions(key)) for key in keys}
    return {"jobs": [job.name for job in definitions.jobs], "partitions_by_asset": partitions}


def _assert_only_released_modules():
    """An editable install of today's code is on the path too."""
    code = Path(os.environ["PYTHONPATH"])
    ours = [module for name, module in sys.modules.items() if name.partition(".")[0] == "emobench_assets"]
    strangers = [module.__file__ for module in ours if not Path(module.__file__).is_relative_to(code)]
    assert ours and not strangers, strangers


if __name__ == "__main__":
    import gc

    gc.set_threshold(20_000, 10, 50)
    _run_here(json.loads(sys.argv[1]))
    Path(sys.argv[2]).write_text(json.dumps(_dagster_names()))
    _assert_only_released_modules()
    gc.freeze()
