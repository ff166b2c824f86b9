"""The interval that a questionnaire's change would have after a run. It writes nothing, and needs no table."""

from collections.abc import Iterator
from functools import cache

import polars as pl

from emobench_assets.files.display import count, listed
from emobench_assets.questionnaires.comparison import identical_controls
from emobench_assets.questionnaires.design import Design, Variances, variances
from emobench_assets.questionnaires.materials import Materials
from emobench_assets.questionnaires.response_table import compute_responses
from emobench_assets.questionnaires.scoring import compute_scores
from emobench_assets.questionnaires.study import Responses
from emobench_assets.results.records import EvaluationId
from emobench_assets.runs.plan import Plan
from emobench_assets.runs.worklists import Worklist
from emobench_assets.store.journal import JournalFolder
from emobench_assets.store.table import RESULT_KEYS
from emobench_assets.workspace import Workspace

_MOST_CATEGORIES = 10


class Margins:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._materials = workspace, Materials.from_catalog(workspace.catalog)
        self._responses = cache(self._read)

    def sentences(self, plan: Plan) -> Iterator[str]:
        """For each model and questionnaire of the plan."""
        for model_run in plan.model_runs:
            for subject in (s for s in model_run.subjects if isinstance(s, Responses) and not s.is_probe):
                id_ = Worklist(self._workspace, model_run, subject).evaluation
                own = self._responses(JournalFolder(id_.model, id_.round, id_.subject)).get(id_)
                identical = None if own is None else identical_controls(own)
                said = [*self._forecast(id_, subject.design), *([identical.text] if identical else [])]
                yield from [f"{id_.model}, {id_.subject}: {' '.join(said)}"] if said else []

    def _forecast(self, id_: EvaluationId, design: Design) -> Iterator[str]:
        if not design.has_interval:
            return
        for source, found in self._stored(id_):
            margins = listed(
                (f"±{each.margin(design):.2f} in {each.category}" for each in found), _MOST_CATEGORIES
            )
            whose = "its stored responses" if source == id_ else f"the responses of {source.name}"
            yield (
                f"With {design.situations:,} situations, {count(design.repeats, 'response')} to each and"
                f" {design.controls:,} controls, the change's 95% interval will be about {margins}, going by {whose}."
            )
            return
        yield "Its interval can be forecast once some responses are stored, as by --sample 20 --repeat 3 --controls 10."

    def _stored(self, id_: EvaluationId) -> Iterator[tuple[EvaluationId, list[Variances]]]:
        """The evaluation itself first, then the model's others, then other models'."""
        places = [
            place for place in reversed(self._workspace.journal.places()) if place.subject == id_.subject
        ]
        for place in sorted(places, key=lambda p: (p.model != id_.model, p.round != id_.round)):
            by_id = self._responses(place)
            for source in sorted(by_id, key=lambda other: (other != id_, -by_id[other].height)):
                if found := list(variances(compute_scores(by_id[source], self._materials.scoring_key))):
                    yield source, found

    def _read(self, place: JournalFolder) -> dict[EvaluationId, pl.DataFrame]:
        responses = compute_responses({place: self._workspace.journal.read(place)}, self._materials)
        parts = responses.partition_by(*RESULT_KEYS, "questionnaire", as_dict=True)
        return {EvaluationId(*keys): rows for keys, rows in parts.items()}
