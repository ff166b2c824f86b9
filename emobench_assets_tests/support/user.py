"""A user at the command line: in this process for speed, or in another where it has to be killed."""

import json
import os
import random
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import duckdb
import yaml

from emobench_assets.cli.main import main

MODEL = "acme/o'mni:7b"
IN_MEMORY = duckdb.connect()
"""For the tests' own queries: a new database takes longer to start than they do to run."""


def answer_anything(prompt):
    """A readable reply to any question of either benchmark, the same whenever the prompt is."""
    chance = random.Random(prompt)
    if items := re.findall(r"^(\d+)\. ", prompt, re.MULTILINE):
        return json.dumps({item: chance.randint(1, 3) for item in items})
    if "intent" in prompt:
        return "{'emotion label': 'happy', 'intent label': 'neutral'}"
    if "true" in prompt and "false" in prompt:
        return chance.choice(["true", "false"])
    return "neutral" if "neutral" in prompt else "The audience laughed at the pun."


def wait_for(condition, seconds=120, what="the condition"):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.02 if seconds <= 120 else 0.5)
    return found


def state_of(folder):
    """Changes when anything in the folder is made, deleted or written, even with the same bytes."""
    return {
        path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes())
        for path in (folder, *folder.rglob("*"))
    }


def imported_by(*args):
    """The modules that a command imports in a process of its own, and what it prints."""
    script = "import sys; from emobench_assets.cli.main import main\n"
    script += "try: sys.exit(main())\nfinally: print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", script, *map(str, args)], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    *printed, modules = done.stdout.splitlines()
    return set(modules.split()), "\n".join(printed) + done.stderr


@dataclass
class Result:
    status: int
    out: str
    err: str


class User:
    def __init__(self, folder, capsys):
        self.folder, self.home = folder, folder / "home"
        self._capsys, self._processes = capsys, []

    def run(self, *args, status=0):
        self._capsys.readouterr()
        result = Result(main([str(arg) for arg in args]), *self._capsys.readouterr())
        assert result.status == status, result.out + result.err
        assert "Traceback" not in result.err
        return result

    def ask(self, server, *args, status=0):
        return self.run(*self.run_command(server), *args, status=status)

    def run_command(self, server):
        return ["run", "--model", MODEL, "--platform", "openkey", "--base-url", server.url]

    def start(self, *args, program=(sys.executable, "-m", "emobench_assets"), **options):
        """The command as a process, in a group of its own that ends with the test."""
        command = [*program, *map(str, args)]
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, **options}
        self._processes.append(subprocess.Popen(command, text=True, start_new_session=True, **options))
        return self._processes[-1]

    def stop_processes(self):
        for process in self._processes:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def sql(self, query, *params):
        """Rows from the snapshot, read as any DuckDB client would."""
        with IN_MEMORY.cursor() as db:
            db.execute(f"ATTACH '{self.home / 'emobench.duckdb'}' AS e (READ_ONLY); USE e")
            try:
                return db.execute(query, list(params)).fetchall()
            finally:
                db.execute("USE memory; DETACH e")

    def configure(self, **settings):
        self.home.mkdir(exist_ok=True)
        draft = self.home / "draft.yaml"
        draft.write_text(yaml.safe_dump({"bertscore": {"enabled": False}, **settings}))
        draft.replace(self.home / "emobench.yaml")

    def write_dataset(self, name="MOSI", size=6, says="Line", labels=("neutral", "positive", "negative")):
        """A dataset in EmoBench-M's layout, without clips. Returns the benchmark's folder."""
        records = [
            {
                "id": str(n),
                "video": f"videos/{name}/clip{n}.mp4",
                "conversations": [
                    {
                        "from": "human",
                        "value": f"<video>\n{says} {n} of {name}. One of: {', '.join(labels)}.",
                    },
                    {"from": "gpt", "value": labels[n % len(labels)]},
                ],
            }
            for n in range(size)
        ]
        path = self.folder / "bench" / "benchmark_json" / f"{name}.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(records))
        return self.folder / "bench"

    def write_clips(self, size, name="MOSI"):
        """A clip of its own for each sample of `write_dataset`."""
        from emobench_assets.media.synthetic import write_clip

        clips = [self.folder / f"bench/dataset/{name}/videos/{name}/clip{n}.mp4" for n in range(size)]
        for number, clip in enumerate(clips):
            write_clip(clip, color=(0, 0, 50 * number))
        return clips

    def add_dataset(self, *args, edition="custom", **options):
        """`data add` without making the tables, which the next command does."""
        from emobench_assets.datasets.emobench_m.adding import add_emobench_m
        from emobench_assets.store.catalog import Catalog, Origin
        from emobench_assets.store.home import Home

        add_emobench_m(
            Catalog(Home.open(create=True)), self.write_dataset(*args, **options), edition, Origin("test")
        )
