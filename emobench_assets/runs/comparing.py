"""Models, rounds or variants of a home, set against the first of them."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import duckdb
import polars as pl

from emobench_assets.analysis.compare import Difference, compare_each, split_results
from emobench_assets.analysis.evaluation_choice import Side, choose_pairs, find_side
from emobench_assets.analysis.evaluations import Key, Pair
from emobench_assets.analysis.health import NOTES
from emobench_assets.analysis.robustness import Change, change_in
from emobench_assets.analysis.sample_pairs import preferring
from emobench_assets.analysis.shared_samples import on_shared_samples
from emobench_assets.analysis.who_is_ahead import Ahead, who_is_ahead
from emobench_assets.errors import InputError, find_name
from emobench_assets.runs.grown_tables import GROWN_TABLES
from emobench_assets.runs.studies import known_datasets
from emobench_assets.samples.datasets import find_dataset
from emobench_assets.store import snapshot
from emobench_assets.store.fingerprint import warn_if_behind
from emobench_assets.store.home import Home
from emobench_assets.study.variants import without_text_hash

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

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Comparison:
    pairs: Sequence[Pair]
    differences: Sequence[Difference]
    left_out: Sequence[str]
    """The subjects that one side has and that could not be compared."""
    notes: Mapping[Key, str]
    """What an evaluation's figure rests on. Where only two are compared, the differences' notes say it too."""
    ahead: Mapping[str, Ahead]
    """By dataset, where both went through --robustness."""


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
        compared = {key for pairs in paired for pair in pairs for key in pair}
        keys = compared | {own for key in compared for own in setups.get(key, {}).values()}
        predictions, judgments, scores = (
            pl.DataFrame(db.sql(query, params=[list(map(list, keys))])) for query in _RESULTS
        )
        [(judge,)] = db.sql(_SET_JUDGE).fetchall()
        notes = {Key(*row[:-1]): row[-1] for row in db.sql(NOTES).fetchall()}
    _warn_of_edited_prompts([key for key in evaluations if key in compared], evaluations)
    results = split_results(predictions, preferring(judge, judgments), scores)
    ahead = [
        {
            a.subject: found
            for a, b in pairs
            if (found := who_is_ahead(setups.get(a, {}), setups.get(b, {}), results))
        }
        for pairs in paired
    ]
    if len(paired) > 1:
        differences = compare_each(paired, on_shared_samples(paired, results, known), known, {})
    else:
        differences = [[_noted(row, ahead[0]) for row in compare_each(paired, results, known, notes)[0]]]
    return [
        Comparison(
            pairs,
            found,
            sorted({key.subject for key in (*base, *own)} - {row.subject for row in found}),
            notes,
            setups_won,
        )
        for own, pairs, found, setups_won in zip(others, paired, differences, ahead, strict=True)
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


def _noted(row: Difference, ahead: Mapping[str, Ahead]) -> Difference:
    if row.scope != "scenario" or row.subject not in ahead:
        return row
    return replace(row, note=" ".join(filter(None, [ahead[row.subject].sentence(), row.note])))


def _warn_of_edited_prompts(compared: Sequence[Key], evaluations: Sequence[Key]) -> None:
    """To `run` a prompt's name means its present text, and in a variant its first."""
    edits = {
        (first.model, first.variant, key.variant): None
        for key in evaluations
        if (first := key._replace(variant=without_text_hash(key.variant))) in compared and key not in compared
    }
    for edit in edits:
        log.warning('%s: "%s" is the prompt\'s first text. An edited one is "%s".', *edit)
