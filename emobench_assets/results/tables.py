"""Every table, as a function of its inputs. None of them calls a paid model.

A parameter is an upstream asset, or one of the settings that `Sources` offers. A function is given one round
of one model at a time, where its table has those.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime
from operator import methodcaller

import polars as pl

from emobench_assets.datasets.annotations import list_annotations
from emobench_assets.datasets.caveats import note_breakdown, note_metrics
from emobench_assets.datasets.datasets import Datasets
from emobench_assets.datasets.emobench_m.judgments import by_judge, compute_judgments
from emobench_assets.datasets.emobench_m.leaderboard import LEADERBOARD, build_leaderboard
from emobench_assets.datasets.metrics import TextScorer
from emobench_assets.datasets.predictions import compute_predictions, compute_votes, every_reply
from emobench_assets.datasets.probabilities import list_probabilities
from emobench_assets.datasets.schema import (
    ANNOTATIONS,
    CALIBRATION,
    CONFUSION,
    ERRORS,
    IS_SHOWN,
    JUDGMENTS,
    LABEL_METRICS,
    METRICS,
    PREDICTIONS,
    PROBABILITIES,
    SLICES,
    VOTES,
)
from emobench_assets.datasets.score_tables import (
    compute_calibration,
    compute_confusion,
    compute_errors,
    compute_label_metrics,
    compute_metrics,
    compute_slices,
)
from emobench_assets.questionnaires.alignment import compute_alignment, human_figures, published_scores
from emobench_assets.questionnaires.comparison import compare_with_control, note_comparisons
from emobench_assets.questionnaires.item_checks import compute_order_effects, compute_reliability
from emobench_assets.questionnaires.materials import Materials, list_questionnaires, list_situations
from emobench_assets.questionnaires.response_table import compute_responses, responses_planned
from emobench_assets.questionnaires.schema import (
    ALIGNMENT,
    COMPARISONS,
    EMOTIONBENCH_PUBLISHED,
    HUMAN_PANAS,
    ORDER_EFFECTS,
    QUESTIONNAIRES,
    RELIABILITY,
    RESPONSES,
    SCORES,
    SITUATIONS,
    VERDICTS,
)
from emobench_assets.questionnaires.scoring import compute_scores
from emobench_assets.results.ablations import compute_ablations
from emobench_assets.results.drift import RoundResults, compute_drift
from emobench_assets.results.evaluations import EVALUATIONS, compute_evaluations
from emobench_assets.results.graph import table_asset
from emobench_assets.results.pairs import ABLATIONS, DRIFT, ROBUSTNESS
from emobench_assets.results.robustness import compute_robustness
from emobench_assets.results.usage import USAGE, Prices, compute_usage
from emobench_assets.results.verdicts import compute_verdicts
from emobench_assets.store.catalog import SOURCES, Catalog, Source, list_sources
from emobench_assets.store.journal import Entries
from emobench_assets.study.caveats import CAVEATS, list_caveats
from emobench_assets.study.variants import RequestSettings

Frame = pl.DataFrame
EMOBENCH_M, EMOTIONBENCH, OVERVIEW = "emobench_m", "emotionbench", "overview"


@table_asset(ANNOTATIONS, EMOBENCH_M)
def annotations(added_samples: tuple[Catalog, list[Source]]) -> Frame:
    return list_annotations(*added_samples)


@table_asset(PREDICTIONS, EMOBENCH_M)
def predictions(
    replies: Entries,
    annotations: Frame,
    datasets: Datasets,
    reader_replies: Entries,
    reader: RequestSettings | None,
    corrections: Entries,
) -> Frame:
    return compute_predictions(replies, annotations, datasets, reader_replies, reader, corrections)


@table_asset(VOTES, EMOBENCH_M)
def votes(predictions: Frame) -> Frame:
    return compute_votes(predictions)


@table_asset(PROBABILITIES, EMOBENCH_M)
def probabilities(predictions: Frame) -> Frame:
    return list_probabilities(predictions)


@table_asset(JUDGMENTS, EMOBENCH_M)
def judgments(
    predictions: Frame, judge_replies: Entries, judge: RequestSettings | None, datasets: Datasets
) -> Frame:
    return compute_judgments(predictions, judge_replies, judge, datasets)


@table_asset(METRICS, EMOBENCH_M)
def metrics(
    predictions: Frame,
    judgments: Frame,
    annotations: Frame,
    judge: RequestSettings | None,
    reader: RequestSettings | None,
    datasets: Datasets,
    bertscore: TextScorer,
) -> Frame:
    found = compute_metrics(predictions, by_judge(judgments, judge), datasets, bertscore)
    return note_metrics(found, predictions, judgments, annotations, reader, datasets)


@table_asset(LABEL_METRICS, EMOBENCH_M)
def label_metrics(predictions: Frame, datasets: Datasets) -> Frame:
    return note_breakdown(compute_label_metrics(predictions, datasets), predictions)


@table_asset(CONFUSION, EMOBENCH_M)
def confusion(predictions: Frame, datasets: Datasets) -> Frame:
    return note_breakdown(compute_confusion(predictions, datasets), predictions)


@table_asset(ERRORS, EMOBENCH_M)
def errors(predictions: Frame, datasets: Datasets) -> Frame:
    return note_breakdown(compute_errors(predictions, datasets), predictions)


@table_asset(CALIBRATION, EMOBENCH_M)
def calibration(predictions: Frame, datasets: Datasets) -> Frame:
    return note_breakdown(compute_calibration(predictions, datasets), predictions)


@table_asset(SLICES, EMOBENCH_M)
def slices(predictions: Frame, annotations: Frame, datasets: Datasets) -> Frame:
    return note_breakdown(compute_slices(predictions, annotations, datasets), predictions)


@table_asset(LEADERBOARD, EMOBENCH_M)
def leaderboard(metrics: Frame) -> Frame:
    return build_leaderboard(metrics)


@table_asset(SITUATIONS, EMOTIONBENCH)
def situations(added_materials: Materials) -> Frame:
    return list_situations(added_materials)


@table_asset(QUESTIONNAIRES, EMOTIONBENCH)
def questionnaires(added_materials: Materials) -> Frame:
    return list_questionnaires(added_materials)


@table_asset(EMOTIONBENCH_PUBLISHED, EMOTIONBENCH)
def emotionbench_published() -> Frame:
    return published_scores()


@table_asset(HUMAN_PANAS, EMOTIONBENCH)
def human_panas() -> Frame:
    return human_figures()


@table_asset(RESPONSES, EMOTIONBENCH)
def responses(answers: Entries, questionnaires: Frame, situations: Frame) -> Frame:
    return compute_responses(answers, Materials.from_tables(questionnaires, situations))


@table_asset(SCORES, EMOTIONBENCH)
def scores(responses: Frame, questionnaires: Frame) -> Frame:
    return compute_scores(responses, Materials.from_tables(questionnaires).scoring_key)


@table_asset(COMPARISONS, EMOTIONBENCH)
def comparisons(scores: Frame, responses: Frame, situations: Frame) -> Frame:
    return note_comparisons(compare_with_control(scores), responses, situations)


@table_asset(RELIABILITY, EMOTIONBENCH)
def reliability(responses: Frame, questionnaires: Frame) -> Frame:
    return compute_reliability(responses, Materials.from_tables(questionnaires).scoring_key)


@table_asset(ORDER_EFFECTS, EMOTIONBENCH)
def order_effects(responses: Frame) -> Frame:
    return compute_order_effects(responses)


@table_asset(ALIGNMENT, EMOTIONBENCH)
def alignment(comparisons: Frame, human_panas: Frame, emotionbench_published: Frame) -> Frame:
    return compute_alignment(comparisons, human_panas, emotionbench_published)


@table_asset(SOURCES, OVERVIEW)
def sources(catalog: Catalog) -> Frame:
    return list_sources(catalog)


@table_asset(USAGE, OVERVIEW)
def usage(
    replies: Entries,
    judge_replies: Entries,
    reader_replies: Entries,
    answers: Entries,
    judged_files: Entries,
    removed_datasets: Entries,
    prices: Prices,
) -> Frame:
    return compute_usage(
        [replies, judge_replies, reader_replies, answers, judged_files, removed_datasets], prices
    )


@table_asset(EVALUATIONS, OVERVIEW)
def evaluations(
    replies: Entries,
    predictions: Frame,
    annotations: Frame,
    answers: Entries,
    responses: Frame,
    situations: Frame,
    rounds: Mapping[tuple[str, str], datetime],
) -> Frame:
    materials = Materials.from_tables(situations=situations)
    of_datasets = compute_evaluations(
        replies,
        predictions.rename({"dataset": "subject", "dataset_size": "size"}),
        lambda place, runs: annotations.filter(dataset=place.subject, edition=runs[-1].edition).height,
        rounds,
        every_reply(predictions).rename({"dataset": "subject"}),
    )
    responses = responses.rename({"questionnaire": "subject"})
    of_questionnaires = compute_evaluations(
        answers,
        responses.with_columns(size=0),
        lambda _, runs: responses_planned(runs, materials),
        rounds,
        responses,
    )
    return pl.concat([of_datasets, of_questionnaires])


@table_asset(VERDICTS, EMOTIONBENCH)
def verdicts(
    comparisons: Frame,
    reliability: Frame,
    order_effects: Frame,
    scores: Frame,
    evaluations: Frame,
    questionnaires: Frame,
) -> Frame:
    key_of = Materials.from_tables(questionnaires).scoring_key
    return compute_verdicts(comparisons, reliability, order_effects, scores, evaluations, key_of)


@table_asset(CAVEATS, OVERVIEW)
def caveats(metrics: Frame, comparisons: Frame, verdicts: Frame) -> Frame:
    return list_caveats(metrics, comparisons, verdicts)


@table_asset(ABLATIONS, OVERVIEW)
def ablations(
    predictions: Frame,
    judgments: Frame,
    evaluations: Frame,
    judge: RequestSettings | None,
    datasets: Datasets,
) -> Frame:
    return compute_ablations(predictions.filter(IS_SHOWN), by_judge(judgments, judge), evaluations, datasets)


@table_asset(ROBUSTNESS, OVERVIEW)
def robustness(predictions: Frame, evaluations: Frame) -> Frame:
    return compute_robustness(predictions, evaluations)


@table_asset(DRIFT, OVERVIEW, looks_back=True)
def drift(
    predictions: Iterator[Frame],
    judgments: Iterator[Frame],
    responses: Iterator[Frame],
    scores: Iterator[Frame],
    judge: RequestSettings | None,
    datasets: Datasets,
) -> Frame:
    judged = (by_judge(frame, judge) for frame in judgments)
    # Not a generator, which would hold on to each round while the next is loaded.
    shown = map(methodcaller("filter", IS_SHOWN), predictions)
    return compute_drift(map(RoundResults, shown, judged, responses, scores), datasets)
