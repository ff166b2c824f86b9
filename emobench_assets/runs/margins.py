"""The interval that a questionnaire's change would have after a run. It writes nothing, and needs no table."""

from collections import Counter
from collections.abc import Iterator
from functools import cache

import polars as pl

from emobench_assets.files.display import listed
from emobench_assets.llm.status import OK
from emobench_assets.questionnaires.comparison import EVALUATION, identical_controls
from emobench_assets.questionnaires.design import Design, Variances, variances
from emobench_assets.questionnaires.materials import Materials
from emobench_assets.questionnaires.response_table import compute_responses
from emobench_assets.questionnaires.schema import RESPONSES
from emobench_assets.questionnaires.scoring import compute_scores
from emobench_assets.questionnaires.situations import PLACEBO
from emobench_assets.questionnaires.study import Responses
from emobench_assets.results.records import EvaluationId
from emobench_assets.runs.plan import Plan
from emobench_assets.runs.worklists import Worklist
from emobench_assets.store.journal import JournalFolder
from emobench_assets.workspace import Workspace

_MOST_CATEGORIES = 10
_NO_SITUATION = (None, None, None)


class Margins:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._materials = workspace, Materials.from_catalog(workspace.catalog)
        self._responses = cache(self._read)

    def sentences(self, plan: Plan) -> Iterator[str]:
        """For each model and questionnaire of the plan."""
        for model_run in plan.model_runs:
            for subject in (s for s in model_run.subjects if isinstance(s, Responses) and not s.is_probe):
                id_ = Worklist(self._workspace, model_run, subject).evaluation
                own = self._responses(JournalFolder(id_.model, id_.round, id_.subject)).get(
                    id_, RESPONSES.frame()
                )
                if identical := identical_controls(own):
                    yield f"{id_.model}, {id_.subject}: {identical.text}"
                elif (design := _design(subject, own)).has_interval:
                    yield f"{id_.model}, {id_.subject}: {self._forecast(id_, design)}"

    def _forecast(self, id_: EvaluationId, design: Design) -> str:
        for source, found in self._stored(id_):
            margins = (f"±{each.margin(design):.2f} in {each.category}" for each in found)
            whose = "its stored responses" if source == id_ else f"the responses of {source.name}"
            return (
                f"With {sum(design.repeats):,} responses to {len(design.repeats):,} situations, and {design.controls:,}"
                f" controls, the change's 95% interval will be about {listed(margins, _MOST_CATEGORIES)}, going by"
                f" {whose}."
            )
        return "Its interval can be forecast once some responses are stored, as by --sample 20 --repeat 3."

    def _stored(self, id_: EvaluationId) -> Iterator[tuple[EvaluationId, list[Variances]]]:
        """The evaluation itself first, then the model's others, then other models'."""
        places = [
            place for place in reversed(self._workspace.journal.places()) if place.subject == id_.subject
        ]
        for place in sorted(places, key=lambda p: (p.model != id_.model, p.round != id_.round)):
            by_id = self._responses(place)
            for source, rows in sorted(by_id.items(), key=lambda pair: (pair[0] != id_, -pair[1].height)):
                found = list(variances(compute_scores(rows, self._materials.scoring_key)))
                if found and not identical_controls(rows):
                    yield source, found

    def _read(self, place: JournalFolder) -> dict[EvaluationId, pl.DataFrame]:
        responses = compute_responses({place: self._workspace.journal.read(place)}, self._materials)
        return {
            EvaluationId(*keys): rows
            for keys, rows in responses.partition_by(EVALUATION, as_dict=True).items()
        }


def _design(subject: Responses, stored: pl.DataFrame) -> Design:
    """Of the stored and the planned responses together."""
    planned = {(s.emotion, s.factor_id, s.text) if s else _NO_SITUATION: n for s, n in subject.conditions}
    counts = Counter(stored.filter(status=OK).select("emotion", "factor_id", "situation").rows()) | Counter(
        planned
    )
    return Design(
        [n for (emotion, *_), n in counts.items() if emotion not in (None, PLACEBO)], counts[_NO_SITUATION]
    )
