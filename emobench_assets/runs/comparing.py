"""Two models, rounds or variants of a home, set against each other."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from emobench_assets.analysis.compare import Difference, compare
from emobench_assets.analysis.evaluation_choice import Side, choose_pairs, find_side
from emobench_assets.analysis.evaluations import Key, Pair
from emobench_assets.analysis.health import NOTES
from emobench_assets.errors import find_name
from emobench_assets.runs.studies import known_datasets
from emobench_assets.samples.datasets import find_dataset
from emobench_assets.store import snapshot
from emobench_assets.store.fingerprint import warn_if_behind
from emobench_assets.store.home import Home

_EVALUATIONS = (
    "SELECT model, round, variant, edition, subject FROM evaluations"
    " WHERE answered IS DISTINCT FROM 0 ORDER BY round_started_at, round"
)
_RESULTS = (
    "FROM predictions WHERE list_contains(?, [model, round, variant, edition, dataset])",
    "FROM judgments WHERE list_contains(?, [model, round, variant, edition, dataset])",
    "FROM scores WHERE list_contains(?, [model, round, variant, edition, questionnaire])",
)


@dataclass(frozen=True)
class Comparison:
    pairs: Sequence[Pair]
    differences: Sequence[Difference]
    left_out: Sequence[str]
    """The subjects that one side has and that could not be compared."""


def compare_sides(
    home: Home,
    sides: tuple[Side, Side],
    edition: str | None,
    datasets: Sequence[str],
    questionnaires: Sequence[str],
) -> Comparison:
    """On the datasets and questionnaires that are named, or on all."""
    known = known_datasets(home)
    warn_if_behind(home)
    # One connection, so that a run which ends meanwhile cannot put the two sides in different snapshots.
    with snapshot.connect(home) as db:
        evaluations = [Key(*row) for row in db.sql(_EVALUATIONS).fetchall()]
        answered = sorted({key.subject for key in evaluations} - known.keys())
        named = {find_dataset(word, known).name for word in datasets} | {
            find_name(word, answered, f'There are no results for a questionnaire "{word}".')
            for word in questionnaires
        }
        a, b = (
            [
                key
                for key in find_side(side, evaluations, known)
                if (not named or key.subject in named) and edition in (None, key.edition)
            ]
            for side in sides
        )
        pairs = choose_pairs(a, b)
        params = [[list(key) for pair in pairs for key in pair]]
        predictions, judgments, scores = (pl.DataFrame(db.sql(query, params=params)) for query in _RESULTS)
        notes = {Key(*row[:-1]): row[-1] for row in db.sql(NOTES).fetchall()}
    differences = compare(pairs, predictions, judgments, scores, known, notes)
    left_out = {key.subject for key in (*a, *b)} - {row.subject for row in differences}
    return Comparison(pairs, differences, sorted(left_out))
