"""Random sequences of commands that retry, forget flags and change addresses.

No cap is passed, nothing is bought twice, pooled or hidden without a yes, and `sql` is current or says that it is not.
"""

import json
import random
import shutil
import signal
import threading
from collections import Counter, defaultdict

import pytest

from emobench_assets.cli.main import main
from emobench_assets.results.graph import RECIPES
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.servers import ModelServer
from emobench_assets_tests.support.user import MODEL, answer_anything, wait_for

WORKERS = 2
CENT = {"input": 100, "output": 0}
"""The price at which a reply costs one."""
STEPS = ["run"] * 3 + [
    "retry",
    "forget",
    "move",
    "stop",
    "kill",
    "import",
    "import",
    "add",
    "add",
    "remove",
    "rebuild",
]
RESULTS = "SELECT round, variant, sample_id, coalesce(reply, predicted) FROM predictions"
EVERYTHING = " UNION ALL ".join(f"SELECT '{name}', {name}::VARCHAR FROM {name}" for name in RECIPES)


class Round:
    """What the servers saw of one round, by the max_tokens of its variants."""

    def __init__(self):
        self.sold, self.addresses = defaultdict(set), defaultdict(set)
        self.cents, self.highest_cap, self.in_flight = Counter(), Counter(), defaultdict(lambda: WORKERS)
        self.accepted = set()


class Sequence:
    """It keeps its own account, from what the servers saw."""

    def __init__(self, user, servers, seed):
        self.user, self.servers, self.chance = user, servers, random.Random(seed)
        self.accounts, self.own_rounds, self.rounds = defaultdict(Round), [], []
        self.refusals = 0

    def do(self, step):
        getattr(self, f"_{step}")()

    def _choose(self, **fixed):
        options = {
            "round": [None, None, None, "second"],
            "limit": [3, 50],
            "max-tokens": [None, None, 50],
            "max-cost": [0.015, 0.045, 0.3],
            "server": [0, 0, 0, 1],
            "yes": [False, False, True],
        }
        return {name: self.chance.choice(values) for name, values in options.items()} | fixed

    def _command(self, chosen):
        flags = [
            (f"--{name}", value) for name, value in chosen.items() if value and name not in ("server", "yes")
        ]
        address = "--base-url", self.servers[chosen["server"]].url
        return ["run", *(word for flag in flags for word in flag), *address, *["--yes"] * chosen["yes"]]

    def _round_of(self, chosen):
        return chosen["round"] or ["initial", *self.rounds, *self.own_rounds][-1]

    def _settle(self, chosen, status, calls, lost=0):
        round_, variant, address = self._round_of(chosen), chosen["max-tokens"], chosen["server"]
        account, texts = self.accounts[round_], [call.text for call in calls]
        self.refusals += status == 2
        assert status != 2 or not (calls or chosen["yes"])
        assert account.sold[variant].isdisjoint(texts)
        assert chosen["yes"] or variant or account.sold[50].isdisjoint(texts)
        if account.addresses[variant] and address not in {*account.addresses[variant], *account.accepted}:
            assert chosen["yes"] or status == 2
            account.accepted |= {address} if chosen["yes"] else set()
        account.sold[variant].update(texts[: len(texts) - lost])
        account.cents[variant] += len(texts)
        account.in_flight[variant] += lost
        account.highest_cap[variant] = max(account.highest_cap[variant], 100 * chosen["max-cost"])
        assert account.cents[variant] < account.highest_cap[variant] + account.in_flight[variant]
        if len(texts) > lost:
            account.addresses[variant].add(address)
            self._opened(round_)
            self.own_rounds = [name for name in self.rounds if name in (*self.own_rounds, round_)]

    def _opened(self, round_):
        self.rounds += [] if round_ in self.rounds else [round_]

    def _status(self, *command):
        return main([str(word) for word in command])

    def _run(self, **fixed):
        chosen = self._choose(**fixed)
        server = self.servers[chosen["server"]]
        before = len(server.calls)
        self._settle(chosen, self._status(*self._command(chosen)), server.calls[before:])
        return chosen

    def _retry(self):
        self._add(says=f"Take {self.chance.random()}", size=9, yes=True)
        chosen = self._run(**{"max-cost": 0.025, "limit": 50, "yes": True})
        for _ in range(2):
            self._run(**chosen)

    def _forget(self):
        chosen = self._run(**{"max-tokens": 50, "max-cost": 0.3, "yes": True})
        self._run(**chosen | {"max-tokens": None, "yes": False})

    def _move(self):
        chosen = self._run(**{"max-cost": 0.3, "yes": True})
        self._run(**chosen | {"server": 1 - chosen["server"], "yes": False})

    def _stop(self, how=signal.SIGINT):
        """In a dataset of its own making, so that there is something to ask."""
        self._add(says=f"Take {self.chance.random()}", size=9, yes=True)
        chosen = self._choose(limit=9, yes=True)
        spent = self.accounts[self._round_of(chosen)].cents[chosen["max-tokens"]]
        chosen["max-cost"], server = (spent + 9) / 100, self.servers[chosen["server"]]
        turns, held, release = threading.Semaphore(2), [], threading.Event()

        def answer(text):
            if not turns.acquire(blocking=False):
                held.append(text)
                release.wait(60)
            return answer_anything(text)

        before, server.answer = len(server.calls), answer
        process = self.user.start(*self._command(chosen))
        wait_for(lambda: len(held) == WORKERS)
        process.send_signal(how)
        if how == signal.SIGINT:
            release.set()
        process.communicate(timeout=60)
        release.set()
        server.answer = answer_anything
        calls = sorted(server.calls[before:], key=lambda call: call.text in held)
        self._settle(chosen, process.returncode, calls, WORKERS if how == signal.SIGKILL else 0)

    def _kill(self):
        self._stop(signal.SIGKILL)

    def _hiding_nothing(self, *command, yes=None):
        """Whether the command went through."""
        if self.chance.random() < 0.3 if yes is None else yes:
            return self.user.run(*command, "--yes")
        if not self.rounds:
            return self.user.run(*command)
        self.user.run("status")
        before, status = self._sql(RESULTS)[0], self._status(*command)
        assert status in (0, 2) and set(before) <= set(self._sql(RESULTS)[0])
        self.refusals += status == 2
        return status == 0

    def _import(self):
        round_, label = self.chance.choice(["paper", "second"]), self.chance.choice(["neutral", "negative"])
        record = {"video": "videos/MOSI/clip0.mp4", "expected_value": "neutral", "predicted_value": label}
        (self.user.folder / "MOSI.json").write_text(json.dumps([record]))
        if self._hiding_nothing(
            "import", "MOSI.json", "--model", MODEL, "--dataset", "MOSI", "--round", round_
        ):
            self._opened(round_)

    def _add(self, yes=None, **options):
        options = options or {
            "says": self.chance.choice(["Line", "Other"]),
            "size": self.chance.choice([4, 6]),
        }
        self._hiding_nothing("data", "add", "emobench-m", self.user.write_dataset(**options), yes=yes)

    def _remove(self):
        if self.rounds:
            round_ = self.chance.choice(self.rounds)
            self.user.run("remove", "--model", MODEL, "--round", round_, "--yes")
            self.accounts.pop(round_, None)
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
@pytest.mark.paced
def test_any_sequence_of_commands_keeps_both_promises(user, server, monkeypatch, seed):
    user.configure(models=[entry(server, max_workers=WORKERS, price=CENT)])
    with ModelServer(answer_anything) as other:
        sequence = Sequence(user, [server, other], seed)
        steps = ["add", "retry", *sequence.chance.sample(STEPS, len(STEPS))]
        states = []
        for step in steps:
            sequence.do(step)
            states.append(sequence.check_tables(monkeypatch))
    assert True in states and False in states and sequence.refusals
