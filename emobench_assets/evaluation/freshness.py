"""Which partitions are stale: those whose stored stamp is not that of today's journal, data and code.

So no command has to remember what it changed, and what a killed one left undone the next one finds.
"""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Mapping
from functools import cache, cached_property
from pathlib import Path

from emobench_assets.emobench_m.datasets import DATASETS
from emobench_assets.evaluation.bert_scores import bertscore_is_on
from emobench_assets.evaluation.data import EMOBENCH_M, EMOTIONBENCH, SITUATIONS, Data
from emobench_assets.evaluation.planning import LAUGHTER
from emobench_assets.evaluation.variants import judge_setup
from emobench_assets.files.writing import write_text
from emobench_assets.settings import load_settings
from emobench_assets.store.digests import digest
from emobench_assets.store.home import Home
from emobench_assets.store.journal import Journal, Place
from emobench_assets.store.warehouse import Partition, Stamps, Warehouse, state_of

DATASET_TABLES = ("predictions", "judgments", "metrics", "label_metrics", "confusion")
QUESTIONNAIRE_TABLES = ("responses", "scores", "comparisons")
MODEL_TABLES = ("evaluations", "usage", "ablations", "drift")
DATA_TABLES = ("situations", "questionnaires", "sources", "emotionbench_published", "human_panas")
SUMMARIES = {"leaderboard": "metrics", "alignment": "comparisons"}
WHOLE: Partition = ()

REPORT_CODE = ("report",)

_REPORT_MARKER = "cache/report-stamp"
_SCORING_CODE = ("analysis", "emobench_m", "emotionbench", "samples", "evaluation", "stats", "llm/status.py")


@cache
def code_version(parts: tuple[str, ...] = _SCORING_CODE) -> str:
    """A hash of the code and figures that turn replies into numbers; nobody has to remember to raise it."""
    package, hashed = Path(__file__).parents[1], hashlib.sha256()
    for part in (package / name for name in parts):
        for path in sorted(part.rglob("*")) if part.is_dir() else [part]:
            if path.is_file() and path.suffix != ".pyc":
                hashed.update(path.read_bytes())
    return hashed.hexdigest()[:12]


class Inputs:
    """One look at a home. Take a stamp before reading what it covers: a race then leaves the rows stale."""

    def __init__(self, home: Home) -> None:
        self.home = home
        self.data = Data(home)
        self.journal = Journal(home)
        self.settings = load_settings(home)
        self._signatures: dict[str, dict[Place, object]] = {}

    @cached_property
    def stored(self) -> dict[str, dict[Partition, str]]:
        return Warehouse(self.home).stamps()

    def places(self, model: str, subject: str | None = None) -> list[Place]:
        return [place for place in self._signed(model) if subject in (None, place.subject)]

    def data_stamp(self) -> str:
        return digest(code_version(), [vars(source) for source in self.data.catalog.sources])

    def annotations_stamp(self, dataset: str) -> str:
        return digest(code_version(), self._contents(EMOBENCH_M, dataset))

    def subject_stamp(self, model: str, subject: str) -> str:
        journal = [(place.round, self._signed(model)[place]) for place in self.places(model, subject)]
        if subject not in DATASETS:
            return digest(code_version(), journal, self._contents(EMOTIONBENCH, subject, SITUATIONS))
        scorers = None
        if subject == LAUGHTER:
            judge, bert = self.settings.judge, self.settings.bertscore
            scorers = judge and judge_setup(judge), bertscore_is_on(bert) and (bert.model, bert.precision)
        return digest(journal, self.annotations_stamp(subject), scorers)

    def model_stamp(self, model: str) -> str:
        specs = [*self.settings.entries(model), *filter(None, [self.settings.judge])]
        prices = [(spec.name, spec.price.input, spec.price.output) for spec in specs if spec.price]
        return digest(
            code_version(), list(self._signed(model).items()), self._stored_by_model.get(model), prices
        )

    def summary_stamp(self, table: str) -> str:
        source = SUMMARIES[table]
        return digest(code_version(), state_of({source: self.stored[source]}))

    def stale_annotations(self) -> list[str]:
        present = {source.subject for source in self.data.sources(EMOBENCH_M)}
        return [
            d
            for d in DATASETS
            if d in present and self._is_stale(["annotations"], (d,), self.annotations_stamp(d))
        ]

    def stale_subjects(self, model: str) -> set[str]:
        """Also those whose last round was removed: their rows have to go."""
        subjects = {place.subject for place in self.places(model)}
        subjects |= {subject for _, subject, _ in self._stored_by_model.get(model, ())}
        known = {*DATASETS, *self.data.questionnaire_names()}
        return {
            subject
            for subject in subjects & known
            if self._is_stale(
                DATASET_TABLES if subject in DATASETS else QUESTIONNAIRE_TABLES,
                (model, subject),
                self.subject_stamp(model, subject),
            )
        }

    def stale_models(self, tables: Collection[str] = MODEL_TABLES) -> Stamps:
        """The current stamps of the models for which one of `tables` is stale."""
        stamps: Stamps = {(model,): self.model_stamp(model) for model in self.journal.models()}
        return {
            partition: stamp
            for partition, stamp in stamps.items()
            if self._is_stale(tables, partition, stamp)
        }

    def stale_whole_tables(self) -> list[str]:
        expected = {
            **dict.fromkeys(DATA_TABLES, self.data_stamp()),
            **{t: self.summary_stamp(t) for t in SUMMARIES},
        }
        return [table for table, stamp in expected.items() if self._is_stale([table], WHOLE, stamp)]

    def removed_models(self) -> set[str]:
        in_tables = {model for (model,) in self.stored["evaluations"]} | self._stored_by_model.keys()
        return in_tables - set(self.journal.models())

    def snapshot_is_stale(self) -> bool:
        return Warehouse(self.home).published_state() != state_of(self.stored)

    def report_stamp(self) -> str:
        return digest(code_version(REPORT_CODE), Warehouse(self.home).published_state())

    def mark_report(self, stamp: str) -> None:
        write_text(self.home.root / _REPORT_MARKER, stamp)

    def report_is_stale(self) -> bool:
        marker = self.home.root / _REPORT_MARKER
        return not (
            self.home.report.exists() and marker.exists() and marker.read_text() == self.report_stamp()
        )

    def is_behind(self) -> bool:
        """Whether the snapshot lacks anything that the journal, the data or the code would give it."""
        return bool(
            self.snapshot_is_stale()
            or self.stale_whole_tables()
            or self.stale_annotations()
            or self.stale_models()
            or self.removed_models()
            or any(map(self.stale_subjects, self.journal.models()))
        )

    @cached_property
    def _stored_by_model(self) -> Mapping[str, list[tuple[str, str, str]]]:
        found: dict[str, list[tuple[str, str, str]]] = {}
        for table in (*DATASET_TABLES, *QUESTIONNAIRE_TABLES):
            for (model, subject), stamp in sorted(self.stored[table].items()):
                found.setdefault(model, []).append((table, subject, stamp))
        return found

    def _signed(self, model: str) -> dict[Place, object]:
        if model not in self._signatures:
            self._signatures[model] = {
                place: self.journal.signature(place) for place in self.journal.places(model)
            }
        return self._signatures[model]

    def _contents(self, benchmark: str, *subjects: str) -> list[tuple[str, str]]:
        return sorted((s.edition, s.content) for s in self.data.sources(benchmark) if s.subject in subjects)

    def _is_stale(self, tables: Collection[str], partition: Partition, stamp: str) -> bool:
        return any(self.stored[table].get(partition) != stamp for table in tables)
