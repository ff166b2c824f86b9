"""What one model's trouble does to the others, and what a run with nothing to ask waits for."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from emobench_assets import evaluate
from emobench_assets.runs.recording import Recorder
from emobench_assets_tests.support.lab import PRICE, entry


def test_a_fault_that_nobody_foresaw_stops_only_its_model(user, server, monkeypatch):
    user.add_dataset(size=2)
    user.configure(models=[entry(server, name) for name in "abc"])
    request = Recorder._request
    monkeypatch.setattr(
        Recorder, "_request", lambda self, key: {}[key] if self.model_run.model == "b" else request(self, key)
    )
    assert "error: b: an unexpected KeyError(" in user.run("run", status=1).err
    assert user.sql("SELECT model, count(*) FROM predictions GROUP BY 1 ORDER BY 1") == [("a", 2), ("c", 2)]


def test_a_capped_run_with_nothing_to_ask_waits_for_no_other(user, lab, server):
    user.add_dataset(size=2)
    user.configure(models=[entry(server, name, price=PRICE) for name in "ab"])
    lab.ask(max_cost=1)
    with ThreadPoolExecutor() as threads, lab.journal.lock(*lab.journal.places()):
        assert threads.submit(lab.ask, max_cost=1).result(timeout=30) == 0


def test_numpys_numbers_are_settings_too(user, server):
    user.add_dataset(size=6)
    user.configure(models=[entry(server, "a")])
    result = evaluate("a", sample=np.int64(3), max_tokens=np.int64(9), temperature=np.float32(0.5))
    assert result.new_replies == 3
