"""Models, rounds or variants of a home, set against the first of them."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import duckdb
import polars as pl

from emobench_assets.analysis.compare import Difference, compare_each, split_results
from emobench_assets.analysis.evaluation_choice import Side, choose_pairs, find_side
from emobench_assets.analysis.evaluations import Evaluation, Key, Pair
from emobench_assets.analysis.health import NOTES
from emobench_assets.analysis.robustness import Change, change_in, who_is_ahead
from emobench_assets.analysis.sample_pairs import pair_samples, preferring
from emobench_assets.analysis.shared_samples import on_shared_samples
from emobench_assets.errors import InputError, find_name
from emobench_assets.runs.grown_tables import GROWN_TABLES
from emobench_assets.runs.studies import known_datasets
from emobench_assets.samples.datasets import find_dataset
from emobench_assets.store import snapshot
from emobench_assets.store.fingerprint import warn_if_behind
from emobench_assets.store.home import Home

_EVALUATIONS = "FROM evaluations WHERE answered IS DISTINCT FROM 0 ORDER BY round_started_at, round"
_SETUPS = """
    SELECT model, round, r.variant, edition, subject, e.variant, settings
    FROM (SELECT *, dataset AS subject FROM robustness) r JOIN evaluations e USING (model, round, edition, subject)
    WHERE list_contains(variants, e.variant)"""
_RESULTS = (
    "FROM predictions WHERE list_contains(?, [model, round, variant, edition, dataset])",
    "FROM judgments WHERE list_contains(?, [model, round, variant, edition, dataset])",
    "FROM scores WHERE list_contains(?, [model, round, variant, edition, questionnaire])",
)
_SET_JUDGE = "SELECT min(judge) FROM metrics"
_Setups = Mapping[Key, Mapping[Change, Key]]


@dataclass(frozen=True)
class Comparison:
    pairs: Sequence[Pair]
    differences: Sequence[Difference]
    left_out: Sequence[str]
    """The subjects that one side has and that could not be compared."""
    judges: Mapping[str, str]
    """By dataset, where a judge's scores were compared."""


def compare_sides(
    home: Home,
    sides: Sequence[Side],
    edition: str | None,
    datasets: Sequence[str],
    questionnaires: Sequence[str],
) -> list[Comparison]:
    """Each later side against the first, on the datasets and questionnaires that are named, or on all."""
    known = known_datasets(home)
    warn_if_behind(home)
    # One connection, so that a run which ends meanwhile cannot put the sides in different snapshots.
    with snapshot.connect(home, *GROWN_TABLES) as db:
        rows = pl.DataFrame(db.sql(_EVALUATIONS)).to_dicts()
        evaluations = [Key(*(row[name] for name in Key._fields)) for row in rows]
        probes = {key for key, row in zip(evaluations, rows, strict=True) if row["robustness_only"]}
        setups = _setups(db)
        answered = sorted({key.subject for key in evaluations} - known.keys())
        named = {find_dataset(word, known).name for word in datasets} | {
            find_name(word, answered, f'There are no results for a questionnaire "{word}".')
            for word in questionnaires
        }
        base, *others = (
            [
                key
                for key in find_side(side, evaluations, known, probes)
                if (not named or key.subject in named) and edition in (None, key.edition)
            ]
            for side in sides
        )
        paired = _paired(sides, base, others)
        keys = {key for pairs in paired for pair in pairs for key in pair}
        keys |= {own for key in keys for own in setups.get(key, {}).values()}
        predictions, judgments, scores = (
            pl.DataFrame(db.sql(query, params=[list(map(list, keys))])) for query in _RESULTS
        )
        [(judge,)] = db.sql(_SET_JUDGE).fetchall()
        notes = {Key(*row[:-1]): row[-1] for row in db.sql(NOTES).fetchall()}
    results = split_results(predictions, preferring(judge, judgments), scores)
    shown = on_shared_samples(paired, results, known) if len(paired) > 1 else results
    return [
        Comparison(
            pairs,
            [_with_setups(row, pairs, setups, results) for row in found],
            sorted({key.subject for key in (*base, *own)} - {row.subject for row in found}),
            {
                row.subject: pair_samples(known[row.subject], shown[a], shown[b])["judge"].drop_nulls()[0]
                for row in found
                for a, b in pairs
                if (row.measure, row.subject) == ("judge_score", a.subject) and a.subject in known
            },
        )
        for own, pairs, found in zip(others, paired, compare_each(paired, shown, known, notes), strict=True)
    ]


def _paired(sides: Sequence[Side], base: Sequence[Key], others: Sequence[Sequence[Key]]) -> list[list[Pair]]:
    paired: list[list[Pair]] = []
    for side, own in zip(sides[1:], others, strict=True):
        try:
            pairs = choose_pairs(base, own)
        except InputError as error:
            which = f"With {sides[0].name} as A and {side.name} as B: " if len(others) > 1 else ""
            raise InputError(f"{which}{error}") from None
        if pairs in paired:
            raise InputError(f"{side.name} names the same results as an earlier model. Name each once.")
        paired.append(pairs)
    return paired


def _setups(db: duckdb.DuckDBPyConnection) -> _Setups:
    """For each variant that --robustness has varied, its setups."""
    found: dict[Key, dict[Change, Key]] = {}
    for *base, variant, settings in db.sql(_SETUPS).fetchall():
        key = Key(*base)
        found.setdefault(key, {})[change_in(json.loads(settings))] = key._replace(variant=variant)
    return found


def _with_setups(
    row: Difference, pairs: Sequence[Pair], setups: _Setups, results: Mapping[Key, Evaluation]
) -> Difference:
    """Its note says in how many setups each is ahead, where both went through --robustness."""
    pair = next((pair for pair in pairs if (row.scope, row.subject) == ("scenario", pair[0].subject)), ())
    a, b = (
        ({c: results[k] for c, k in setups.get(key, {}).items() if k in results} for key in pair)
        if pair
        else ({}, {})
    )
    shared = [(a[change].replies, b[change].replies) for change in a.keys() & b.keys()]
    if len(shared) < 2:
        return row
    first, second, samples = who_is_ahead(shared)
    said = f"B is ahead in {second} of {len(shared)} setups and A in {first}, on {samples:,} samples."
    return replace(row, note=" ".join(filter(None, [said, row.note]))) if samples else row
