"""Random sequences of commands: nothing is bought twice unannounced, and `sql` is current or says that it is not."""

import json
import random
import shutil
import signal
import threading
from collections import Counter

import pytest

from emobench_assets.defs.table_asset import TABLE_ASSETS
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.user import MODEL, answer_anything, wait_for

WORKERS = 2
STEPS = ["run"] * 4 + ["stop", "kill", "import", "add", "add", "remove", "rebuild"]
EVERYTHING = " UNION ALL ".join(f"SELECT '{name}', {name}::VARCHAR FROM {name}" for name in TABLE_ASSETS)


class Sequence:
    """It keeps its own account of which questions each round has been sold, from what the server saw."""

    def __init__(self, user, server, seed):
        self.user, self.server, self.chance = user, server, random.Random(seed)
        self.sold, self.own_rounds, self.rounds = {}, [], []

    def do(self, step):
        getattr(self, f"_{step}")()

    def _flags(self):
        round_ = self.chance.choice([None, None, None, "second"])
        flags = [*(["--round", round_] if round_ else []), "--limit", self.chance.choice([3, 50])]
        flags += self.chance.choice([[], [], ["--max-tokens", 50]])
        return round_ or ["initial", *self.rounds, *self.own_rounds][-1], flags

    def _settle(self, round_, calls, said, in_flight=0):
        sold = self.sold.setdefault(round_, Counter())
        texts = [call.text for call in calls]
        twice = [text for text in texts if sold[text]]
        assert not twice or "replies again" in said, twice
        sold.update(texts[: len(texts) - in_flight])
        if len(texts) > in_flight:
            self._opened(round_)
            self.own_rounds = [name for name in self.rounds if name in (*self.own_rounds, round_)]

    def _opened(self, round_):
        self.rounds += [] if round_ in self.rounds else [round_]

    def _run(self):
        (round_, flags), before = self._flags(), len(self.server.calls)
        said = self.user.run("run", *flags).err
        self._settle(round_, self.server.calls[before:], said)

    def _stop(self, how=signal.SIGINT):
        """In a dataset of its own making, so that there is something to ask."""
        self._add(says=f"Take {self.chance.random()}", size=9)
        round_, flags = self._flags()
        turns, held, release = threading.Semaphore(2), [], threading.Event()

        def answer(text):
            if not turns.acquire(blocking=False):
                held.append(text)
                release.wait(60)
            return answer_anything(text)

        before, self.server.answer = len(self.server.calls), answer
        process = self.user.start("run", *flags, "--limit", 9)
        wait_for(lambda: len(held) == WORKERS)
        process.send_signal(how)
        if how == signal.SIGINT:
            release.set()
        said = process.communicate(timeout=60)[0]
        release.set()
        self.server.answer = answer_anything
        calls = sorted(self.server.calls[before:], key=lambda call: call.text in held)
        self._settle(round_, calls, said, WORKERS if how == signal.SIGKILL else 0)

    def _kill(self):
        self._stop(signal.SIGKILL)

    def _import(self):
        round_, label = self.chance.choice(["paper", "second"]), self.chance.choice(["neutral", "negative"])
        record = {"video": "videos/MOSI/clip0.mp4", "expected_value": "neutral", "predicted_value": label}
        (self.user.folder / "MOSI.json").write_text(json.dumps([record]))
        self.user.run("import", "MOSI.json", "--model", MODEL, "--dataset", "MOSI", "--round", round_)
        self._opened(round_)

    def _add(self, **options):
        options = options or {
            "says": self.chance.choice(["Line", "Other"]),
            "size": self.chance.choice([4, 6]),
        }
        bought = "SELECT count(*) FROM predictions WHERE variant <> 'imported'"
        is_current = (self.user.home / "emobench.duckdb").exists() and self._sql(bought)[1]
        before = self._sql(bought)[0][0] if is_current else None
        said = self.user.run("data", "add", "emobench-m", self.user.write_dataset(**options)).err
        assert before is None or self._sql(bought)[0][0] >= before or "out of the tables" in said

    def _remove(self):
        if self.rounds:
            round_ = self.chance.choice(self.rounds)
            self.user.run("remove", "--model", MODEL, "--round", round_, "--yes")
            self.sold.pop(round_, None)
            self.rounds, self.own_rounds = (
                [r for r in own if r != round_] for own in (self.rounds, self.own_rounds)
            )

    def _rebuild(self):
        self.user.run("rebuild")

    def _sql(self, query):
        result = self.user.run("sql", query, "--format", "json")
        return sorted(
            tuple(row.values()) for row in json.loads(result.out)
        ), "emobench status" not in result.err

    def check_tables(self, monkeypatch):
        rows, is_current = self._sql(EVERYTHING)
        if is_current:
            copy = self.user.folder / "copy"
            shutil.rmtree(copy, ignore_errors=True)
            shutil.copytree(self.user.home, copy)
            with monkeypatch.context() as elsewhere:
                elsewhere.setenv("EMOBENCH_HOME", str(copy))
                self.user.run("rebuild")
                assert self._sql(EVERYTHING) == (rows, True)
        return is_current


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_any_sequence_of_commands_keeps_both_promises(user, server, monkeypatch, seed):
    user.configure(models=[entry(server, max_workers=WORKERS)])
    sequence = Sequence(user, server, seed)
    steps = ["add", "run", *sequence.chance.sample(STEPS, len(STEPS))]
    states = []
    for step in steps:
        sequence.do(step)
        states.append(sequence.check_tables(monkeypatch))
    assert True in states and False in states
