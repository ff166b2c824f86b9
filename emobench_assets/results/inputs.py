"""What tables are made from besides other tables: the journal, the catalog and the settings."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from emobench_assets.datasets.annotations import sample_sources
from emobench_assets.datasets.bertscore import MODULES, BertScorer
from emobench_assets.datasets.emobench_m.judgments import JUDGED_FILES
from emobench_assets.datasets.metrics import TextScorer
from emobench_assets.datasets.study import reviewer_of
from emobench_assets.datasets.user.definitions import removed_datasets
from emobench_assets.errors import is_installed
from emobench_assets.questionnaires import materials
from emobench_assets.results.code_versions import code_version
from emobench_assets.results.graph import Input
from emobench_assets.results.hidden_replies import read_for_tables, require_known_subjects
from emobench_assets.results.usage import prices_in
from emobench_assets.store.catalog import Source
from emobench_assets.store.digests import digest
from emobench_assets.store.journal import JournalFolder, Signature
from emobench_assets.store.journal_entries import JUDGE, MODEL, PERSON, READER, ROLES
from emobench_assets.store.table import WHOLE, TablePartition
from emobench_assets.study.variants import reviewer_setup
from emobench_assets.workspace import Workspace, known_datasets, taken_names


@dataclass
class Sources:
    """One look at a home. Stamps are taken before what they cover is read: a race then leaves rows stale.

    Each public method is an input, which a table's function gets by naming it as a parameter.
    """

    workspace: Workspace
    bert_scorer: TextScorer | None = None

    def replies(self) -> Input:
        return self._journal(MODEL, known_datasets(self.workspace.home).__contains__)

    def judge_replies(self) -> Input:
        return self._journal(JUDGE, self._reviewed_by(JUDGE).__contains__)

    def reader_replies(self) -> Input:
        return self._journal(READER, self._reviewed_by(READER).__contains__)

    def corrections(self) -> Input:
        """The readings that a person has corrected."""
        return self._journal(PERSON, self._reviewed_by(READER).__contains__)

    def answers(self) -> Input:
        require_known_subjects(self.workspace.home, list(self._places))
        taken = taken_names(self.workspace.home)
        return self._journal(MODEL, lambda name: name not in taken)

    def judged_files(self) -> Input:
        """The replies that `emobench judge` has bought."""
        return self._journal(JUDGE, lambda subject: subject == JUDGED_FILES)

    def removed_datasets(self) -> Input:
        """The calls about datasets that have been removed, which still count in what was spent."""
        journal, removed = self.workspace.journal, removed_datasets(self.workspace.home)
        places = {TablePartition(*place): place for place in self._places if place.subject in removed}
        return Input(
            TablePartition._fields,
            {part: digest(self._places[place]) for part, place in places.items()},
            lambda parts: {
                places[p]: [e for role in ROLES for e in journal.read(places[p], role)] for p in parts
            },
        )

    def rounds(self) -> Input:
        """When each round began, by model and round."""
        journal = self.workspace.journal
        began = {(m, name): time for m in journal.models() for name, time in journal.rounds(m).items()}
        stamps = {
            TablePartition(*key): datetime.isoformat(time, timespec="microseconds")
            for key, time in began.items()
        }
        return Input(("model", "round"), stamps, lambda _: began)

    def catalog(self) -> Input:
        return _whole(self.workspace.catalog, [vars(source) for source in self.workspace.catalog.sources])

    def added_samples(self) -> Input:
        """The catalog, with its sources of the datasets at hand."""

        def of(parts: Sequence[TablePartition]) -> list[Source]:
            return [
                s
                for s in sample_sources(self.workspace.catalog)
                if TablePartition(subject=s.subject) in parts
            ]

        parts = {TablePartition(subject=source.subject) for source in sample_sources(self.workspace.catalog)}
        stamps = {part: digest(_contents(of([part]))) for part in parts}
        return Input(("subject",), stamps, lambda chosen: (self.workspace.catalog, of(chosen)))

    def added_materials(self) -> Input:
        """The catalog's questionnaires and situations."""
        stamp = digest(_contents(self.workspace.catalog.of(materials.BENCHMARK)))
        return Input((), {WHOLE: stamp}, lambda _: materials.Materials.from_catalog(self.workspace.catalog))

    def datasets(self) -> Input:
        known = known_datasets(self.workspace.home)
        # No table's function names the class of a task, so its code counts here.
        versions = {kind: code_version(kind) for kind in {type(row.task) for row in known.values()}}
        stamps = {
            TablePartition(subject=n): digest(repr(row), versions[type(row.task)]) for n, row in known.items()
        }
        return Input(("subject",), stamps, lambda _: known)

    def judge(self) -> Input:
        """The setup of the judge in emobench.yaml, or None."""
        return self._reviewer(JUDGE)

    def reader(self) -> Input:
        """The setup of the second reader in emobench.yaml, or None."""
        return self._reviewer(READER)

    def bertscore(self) -> Input:
        bert = self.workspace.settings.bertscore
        return self._for_datasets_of(
            JUDGE,
            self.bert_scorer,
            bert.enabled
            and is_installed(*MODULES)
            and (bert.model, bert.precision, code_version(BertScorer)),
        )

    def prices(self) -> Input:
        priced = prices_in(self.workspace.settings.all_entries)
        return _whole(priced, sorted((key, repr(spec.price)) for key, spec in priced.items()))

    @cached_property
    def _places(self) -> dict[JournalFolder, dict[str, Signature]]:
        return self.workspace.journal.signatures()

    def _reviewed_by(self, role: str) -> list[str]:
        return [
            name
            for name, dataset in known_datasets(self.workspace.home).items()
            if reviewer_of(dataset) == role
        ]

    def _reviewer(self, role: str) -> Input:
        spec = self.workspace.settings.reviewer(role)
        setup = reviewer_setup(role, spec) if spec else None
        return self._for_datasets_of(role, setup, setup)

    def _for_datasets_of(self, role: str, value: object, state: object) -> Input:
        stamps = {TablePartition(subject=name): digest(state) for name in self._reviewed_by(role)}
        return Input(("subject",), stamps, lambda _: value)

    def _journal(self, role: str, belongs: Callable[[str], bool]) -> Input:
        places = {TablePartition(*place): place for place in self._places if belongs(place.subject)}
        stamps = {part: digest(self._places[place][role]) for part, place in places.items()}
        return Input(
            TablePartition._fields,
            stamps,
            lambda parts: {places[p]: read_for_tables(self.workspace.home, places[p], role) for p in parts},
        )


def _whole(value: object, state: object) -> Input:
    return Input((), {WHOLE: digest(state)}, lambda _: value)


def _contents(sources: Iterable[Source]) -> list[tuple[str, str, str]]:
    return [(source.edition, source.subject, source.content) for source in sources]
