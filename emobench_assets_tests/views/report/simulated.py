"""Snapshots of made-up models: simulated replies, passed through the real metrics and tests."""

import json
import random
from collections import defaultdict
from datetime import datetime, timedelta

import polars as pl

from emobench_assets.datasets import score_tables
from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.emobench_m.leaderboard import build_leaderboard
from emobench_assets.questionnaires.alignment import compute_alignment, human_figures, published_scores
from emobench_assets.questionnaires.comparison import compare_with_control
from emobench_assets.results.ablations import compute_ablations
from emobench_assets.results.drift import RoundResults, compute_drift
from emobench_assets.store.home import Home
from emobench_assets_tests.support.tables import TABLES, publish

AFFECTS = ("Positive Affect", "Negative Affect")


class Simulation:
    def __init__(self, folder):
        self.home = Home(folder)
        self.rows = defaultdict(list)
        self.rounds = defaultdict(list)
        self.annotations, self.judges = {}, set()
        self.chance = random.Random(0)

    def dataset(
        self,
        model,
        name="MOSI",
        right=0.6,
        size=40,
        asked=None,
        failed=0,
        reply=None,
        cost=0.01,
        version=None,
        unreadable=0,
        verdicts=None,
        shift=0,
        **keys,
    ):
        """The first `right` of the asked samples are answered correctly, and the last `failed` not at all.

        The `unreadable` before those hold no label. `shift` moves the right ones on by so many samples;
        with None, each is right by chance.
        `verdicts` has, for each judge, how many of its calls had no reply; the first judge is the one that is set.
        """
        keys = self._keys(model, "text", keys)
        asked = size if asked is None else asked
        task = DATASETS[name].task
        for n in range(asked):
            sample = keys | {"dataset": name, "sample_id": str(n), "clip": f"{n}.mp4", "content_hash": str(n)}
            is_right = self.chance.random() < right if shift is None else (n - shift) % asked < right * asked
            if task.is_judged:
                expected, predicted, correct = "They laughed at the pun.", "They laughed at a joke.", None
                self._judge(sample, 8 if is_right else 4, {"judge-a": 0} if verdicts is None else verdicts)
            else:
                expected = task.labels[n % len(task.labels)]
                others = [label for label in task.labels if label != expected]
                predicted, correct = expected if is_right else self.chance.choice(others), is_right
            answer = {"status": "ok", "reply": reply or predicted, "predicted": predicted, "correct": correct}
            if n >= asked - failed - unreadable:
                answer = {"status": "unparsed", "reply": reply or "Hard to say.", "correct": False}
            self.annotations[name, keys["edition"], n] = {
                **{key: sample[key] for key in ("dataset", "edition", "sample_id", "content_hash")},
                "text": f"Words of sample {n}.",
                "prompt": f"The speaker says: Words of sample {n}. What do they feel?",
            }
            self.rows["predictions"].append(
                sample
                | {"expected": expected, "dataset_size": size, "model_version": version}
                | (answer if n < asked - failed else {"status": "error"})
            )
        self._account(keys, name, size, asked - failed, failed, cost, unreadable)

    def benchmark(self, model, right, size=40, without=(), **options):
        for name in (name for name in DATASETS if name not in without):
            self.dataset(model, name, right, size or DATASETS[name].size, **options)

    def panas(self, model, gain=1.0, noise=2.0, placebo=None, controls=10, situations=4, **keys):
        """Each factor moves the model `gain` times as far as it moves people."""
        keys = self._keys(model, "shuffled", keys)
        people = human_figures().filter(scope="factor").partition_by("scope_id", as_dict=True)
        asked = [
            ({"situation_id": "control", "repeat": n}, dict.fromkeys(AFFECTS, 0)) for n in range(controls)
        ]
        for (factor_id,), own in people.items():
            factor = {
                "emotion": factor_id.partition("-")[0],
                "factor_id": factor_id,
                "factor": own["factor"][0],
            }
            change = dict(own.select("category", pl.col("diff") * gain).rows())
            asked += [
                (factor | {"situation_id": f"{factor_id}-{n}", "repeat": 0}, change)
                for n in range(situations)
            ]
        if placebo is not None:
            neutral = {"emotion": "Placebo", "factor_id": "Placebo-0", "factor": "Neutral", "repeat": 0}
            asked += [
                (neutral | {"situation_id": f"p{n}"}, dict.fromkeys(AFFECTS, placebo)) for n in range(12)
            ]
        for situation, change in asked:
            row = keys | situation | {"questionnaire": "PANAS", "content_hash": situation["situation_id"]}
            self.rows["responses"].append(row | {"status": "ok", "reply": "1: 3"})
            self.rows["scores"] += [
                row | {"category": affect, "score": self.chance.gauss(25 + change[affect], noise)}
                for affect in AFFECTS
            ]
        self._account(keys, "PANAS", len(asked), len(asked), 0, 0.02)

    def publish(self):
        frames = {name: table.frame(self.rows[name]) for name, table in TABLES.items()}
        frames["annotations"] = TABLES["annotations"].frame(self.annotations.values())
        predictions, scores = frames["predictions"], frames["scores"]
        judgments = frames["judgments"].filter(pl.col("judge").is_in(self.judges))
        frames["metrics"] = score_tables.compute_metrics(predictions, judgments, DATASETS, None)
        frames["confusion"] = score_tables.compute_confusion(predictions, DATASETS)
        frames["leaderboard"] = build_leaderboard(frames["metrics"])
        frames["comparisons"] = compare_with_control(scores)
        frames["alignment"] = compute_alignment(frames["comparisons"], human_figures(), published_scores())
        frames["human_panas"] = human_figures()
        frames["ablations"] = compute_ablations(predictions, judgments, frames["evaluations"], DATASETS)
        frames["drift"] = pl.concat([frames["drift"], *self._drift(frames | {"judgments": judgments})])
        self.home.root.mkdir(exist_ok=True)
        publish(self.home, frames)
        return self.home

    def _judge(self, sample, total, verdicts):
        self.judges.update(list(verdicts)[:1])
        for judge, unanswered in verdicts.items():
            lacking = min(max(unanswered - 2 * int(sample["sample_id"]), 0), 2)
            replies = dict.fromkeys(["logic_reply", "multimodal_reply"][lacking:], "Rating: 4")
            verdict = {"status": "error"} if lacking else {"status": "ok", "total": total}
            self.rows["judgments"].append(sample | {"judge": judge} | replies | verdict)

    def _drift(self, frames):
        for model, names in self.rounds.items():
            rounds = [
                RoundResults(
                    *(frames[table].filter(model=model, round=name) for table in RoundResults._fields)
                )
                for name in names
            ]
            yield from (compute_drift(iter(rounds[place::-1]), DATASETS) for place in range(len(rounds)))

    def _keys(self, model, variant, given):
        keys = {"model": model, "round": "initial", "variant": variant, "edition": "custom"} | given
        if keys["round"] not in self.rounds[model]:
            self.rounds[model].append(keys["round"])
        return keys

    def _account(self, keys, subject, planned, answered, failed, cost, unreadable=0):
        days = self.rounds[keys["model"]].index(keys["round"])
        began = datetime(2025, 1, 1) + timedelta(days, minutes=list(self.rounds).index(keys["model"]))
        keys = keys | {"subject": subject}
        settings = {"temperature": 0.0, "modalities": keys["variant"].split("+")}
        setup = dict.fromkeys(("settings", "setup"), json.dumps(settings))
        setup["versions"] = json.dumps({"emobench": "0.1.0"})
        counts = {"planned": planned, "answered": answered, "unreadable": unreadable, "failed": failed}
        self.rows["evaluations"].append(keys | setup | counts | {"round_started_at": began})
        self.rows["usage"].append(
            keys | {"role": "model", "called_model": keys["model"], "calls": answered, "cost": cost}
        )
