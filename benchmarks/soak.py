"""Kill runs at random moments while a reader queries throughout; then fill the disk. Not part of CI.

Usage: python -m benchmarks.soak [--kills 200] [--small-disk FOLDER]

FOLDER is on a file system of about 100 MB that may be filled: mount -t tmpfs -o size=100m tmpfs FOLDER.
Runs are forked from a process that has made its imports, so that the kills fall in the work itself.
"""

import argparse
import multiprocessing
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from multiprocessing.sharedctypes import Synchronized
from pathlib import Path

import duckdb

from benchmarks.homes import make_home, write_data
from benchmarks.measuring import EMOBENCH
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal
from emobench_assets.store.journal_entries import StoredReply, of_kind
from emobench_assets_tests.support.servers import ModelServer

SAMPLES, WORKERS = 90, 4
LABELS = ("neutral", "negative", "positive")
_PRELOADED = [
    "emobench_assets.results.refresh",
    "emobench_assets.cli.shared.evaluation",
    "openai",
]

# Every reply must be the one that its sample gets, once; and a metric must be that of the predictions beside it.
_WRONG = """
    WITH found AS (
        SELECT model, count(*) AS n, count(DISTINCT sample_id) AS samples, avg(correct::INT) AS accuracy,
               bool_and(reply = ['neutral', 'negative', 'positive'][sample_id::INT // 2 % 3 + 1]) AS replies_right
        FROM predictions GROUP BY model)
    SELECT count(*) FROM found FULL JOIN (FROM metrics WHERE metric = 'accuracy') AS m USING (model)
    WHERE (replies_right AND samples = found.n AND m.n = found.n AND abs(value - accuracy) < 1e-9) IS NOT TRUE"""


def answer(prompt: str) -> str:
    return LABELS[int(re.findall(r"line (\d+)", prompt)[0]) // 2 % 3]


def command(model: str, url: str) -> list[str]:
    flags = f"--platform openkey --base-url {url} --modalities text --max-workers {WORKERS}"
    return ["run", "--model", model, *flags.split()]


def run(args: list[str], log: Path) -> None:
    from emobench_assets.cli.main import main

    sys.stdout = sys.stderr = log.open("w")
    sys.exit(main(args))


def read_forever(snapshot: Path, reads: "Synchronized[int]", wrong: "Synchronized[int]") -> None:
    while True:
        try:
            with duckdb.connect(snapshot, read_only=True) as db:
                wrong.value += db.execute(_WRONG).fetchall()[0][0] > 0
        except duckdb.Error:
            wrong.value += 1
        reads.value += 1
        time.sleep(0.2)


def stored(model: str) -> Counter[str]:
    journal = Journal(Home.open())
    entries = (entry for place in journal.places(model) for entry in journal.read(place))
    return Counter(reply.item for reply in of_kind(entries, StoredReply))


def kill_runs(folder: Path, data: Path, server: ModelServer, kills: int) -> None:
    home = make_home(folder / "home", data)
    os.environ["EMOBENCH_HOME"] = str(home)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_PRELOADED)
    reads, wrong = context.Value("i"), context.Value("i")
    context.Process(target=read_forever, args=(home / "emobench.duckdb", reads, wrong), daemon=True).start()
    chance, stages, finished, longest = random.Random(0), Counter[str](), 0, None
    while True:
        model, last = f"model-{finished}", stages.total() == kills
        before, calls = stored(model), len(server.calls)
        process = context.Process(target=run, args=(command(model, server.url), folder / "run.log"))
        process.start()
        began = time.monotonic()
        process.join(None if longest is None or last else chance.uniform(0, longest))
        process.kill()
        process.join()
        # Follows the machine's pace, so that most runs are killed, yet at every stage.
        longest = time.monotonic() - began if process.exitcode == 0 or longest is None else longest * 1.02
        after, asked = stored(model), len(server.calls) - calls
        assert before <= after and set(after.values()) <= {1}, "a reply was lost, or stored twice"
        assert asked - (after.total() - before.total()) <= WORKERS, "more were lost than were in flight"
        if process.exitcode == 0:
            assert len(after) == SAMPLES
            finished += 1
            if last:
                break
        else:
            assert process.exitcode == -9, (folder / "run.log").read_text()
            stages["making tables" if len(after) == SAMPLES else "asking" if asked else "starting"] += 1
    print(f"{kills} kills {dict(stages)}; {finished} evaluations finished; no reply lost.")
    print(
        f"{len(server.calls) - finished * SAMPLES} requests were in flight at a kill, and were asked again."
    )
    print(f"{reads.value} reads, {wrong.value} wrong.")
    assert reads.value and not wrong.value


def fill_disk(folder: Path, data: Path, server: ModelServer) -> None:
    os.environ["EMOBENCH_HOME"] = str(make_home(folder / "home", data))
    filler, calls = folder / "filler", len(server.calls)

    def fill(call: object) -> None:
        if len(server.calls) - calls == SAMPLES // 3:
            with suppress(OSError), filler.open("wb", buffering=0) as file:
                while file.write(bytes(2**16)):
                    pass

    server.fault = fill
    args = [*EMOBENCH, *command("model", server.url)]
    for attempt in ("as it fills", "while it is full"):
        full = subprocess.run(args, capture_output=True, text=True)
        print(f"The disk, {attempt}: exit {full.returncode}\n{full.stderr}")
        assert full.returncode == 1 and "disk" in full.stderr and "Traceback" not in full.stderr
        assert stored("model").total() == len(server.calls) - calls, "a reply was lost"
    filler.unlink()
    subprocess.run(args, capture_output=True, check=True)
    assert len(server.calls) - calls == len(stored("model")) == SAMPLES
    print("With space again, the run finished, and no sample was asked twice.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--small-disk", type=Path, metavar="FOLDER")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ModelServer(answer, latency=0.05) as server:
        data = write_data(Path(folder, "data"), {"MOSI": SAMPLES})
        if args.small_disk:
            with tempfile.TemporaryDirectory(dir=args.small_disk) as small:
                fill_disk(Path(small), data, server)
            server.calls.clear()
            server.fault = lambda call: None
        if args.kills:
            kill_runs(Path(folder), data, server, args.kills)


if __name__ == "__main__":
    main()
