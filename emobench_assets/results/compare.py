"""Is B different from A? Paired tests for each scenario, dimension and questionnaire category."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, fields, replace
from typing import Literal, NamedTuple

import polars as pl

from emobench_assets.datasets.datasets import Dataset, Datasets, find_dataset
from emobench_assets.datasets.emobench_m.leaderboard import AVERAGE, aggregate
from emobench_assets.datasets.measures import Measure, measure_of
from emobench_assets.datasets.metrics import TextScorer, has_all, headline_metric
from emobench_assets.errors import InputError, find_name
from emobench_assets.results.choice import (
    Distinctions,
    EvaluationName,
    choose,
    choose_judge,
    choose_pairs,
    find_metric,
    score_metrics,
)
from emobench_assets.results.label_shares import compare_label_shares
from emobench_assets.results.pairs import (
    IS_CONTROL,
    SAMPLE,
    PairTests,
    Replies,
    caveats_of_sides,
    compare_categories,
    compare_metrics,
    in_all,
    pair_samples,
    remarks,
)
from emobench_assets.results.reader import Results
from emobench_assets.results.records import EvaluationId, Figure, Pair, Robustness, grouped
from emobench_assets.results.refresh import bert_scorer
from emobench_assets.results.robustness import Variation, variation_of
from emobench_assets.stats.paired import ALPHA, PairedTest, compare_samples, mean_test
from emobench_assets.stats.significance import holm
from emobench_assets.store.table import Row
from emobench_assets.study.caveats import Caveat, note_of, starter_caveats
from emobench_assets.study.variants import without_text_hash
from emobench_assets.workspace import Workspace

Scope = Literal["scenario", "dimension", "category", "label"]
_Replies = Mapping[EvaluationId, Replies]
_Setups = Mapping[Variation, EvaluationId]

log = logging.getLogger(__name__)


class Side(NamedTuple):
    """One side of a comparison, as the user wrote it."""

    name: str
    round: str | None = None
    variants: Sequence[str] = ()


@dataclass(frozen=True)
class Difference:
    """A share is in points, as on the leaderboard; a category is its change from control.

    For a label, it is the share of the samples for which that was chosen.
    """

    scope: Scope
    subject: str
    measure: str
    a: float
    b: float
    diff: float
    """b - a."""
    ci_low: float | None
    ci_high: float | None
    p: float | None
    """Corrected across the whole comparison, in which the labels are a family of their own."""
    pairs: int
    detectable: float | None
    """The smallest true difference that would be found, after the correction, 80% of the time."""
    variant_a: str
    variant_b: str
    edition: str
    caveats: Sequence[Caveat]
    reads_worse: bool = False
    """Whether the measure leaves out significantly more of B's replies, for want of an answer or probabilities."""
    beats_others: bool = False
    """Whether B is significantly better than A, and than each other B."""

    @property
    def scale(self) -> Measure | None:
        """None for a change of feeling or a label's share, which have no better or worse."""
        return None if self.scope in ("category", "label") else measure_of(self.measure)

    @property
    def is_share(self) -> bool:
        return self.scale.is_share if self.scale else self.scope == "label"

    @property
    def is_worse(self) -> bool:
        return self.significant and self.scale is not None and self.scale.merit(self.diff) < 0

    @property
    def figure(self) -> Figure:
        return Figure(self.diff, self.ci_low, self.ci_high)

    @property
    def note(self) -> str | None:
        return note_of(self.caveats)

    @property
    def significant(self) -> bool:
        return self.p is not None and self.p <= ALPHA

    @property
    def verdict(self) -> str:
        if self.p is None:
            return "too little data"
        if not self.significant:
            return "no clear difference"
        return "B is higher" if self.diff > 0 else "B is lower"

    def as_row(self) -> Row:
        names = [
            *(
                field.name
                for field in fields(self)
                if field.name not in ("caveats", "reads_worse", "beats_others")
            ),
            "note",
            "verdict",
        ]
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class Lead:
    """In how many of --robustness's setups each of two models is ahead."""

    a: int
    b: int
    setups: int
    samples: int
    lacking: int
    """The setups that one side has not answered."""

    def sentence(self, a: str = "A", b: str = "B") -> str:
        counts = f"{b} is ahead in {self.b} of {self.setups} setups and {a} in {self.a}"
        rest = f" {self.lacking} more cannot be counted until both have been asked." if self.lacking else ""
        return f"{counts}, on {self.samples:,} samples.{rest}"


@dataclass(frozen=True)
class Comparison:
    """One side against the first."""

    pairs: Sequence[Pair]
    differences: Sequence[Difference]
    left_out: Sequence[str]
    """The subjects that one side has and that could not be compared."""
    caveats: Mapping[EvaluationId, Sequence[Caveat]]
    """Of the evaluations in `pairs`. Where only two sides are compared, the differences have them too."""
    leads: Mapping[str, Lead]
    """By dataset, where both went through --robustness."""
    distinctions: Distinctions
    """Those of the home. Where a variant was given by a part, they show its whole name."""
    system_messages: Mapping[str, str]
    """By variant, of those in `pairs` that have the setting `system`."""
    untested: Sequence[str] = ()
    """The datasets in `pairs` that have no test."""


def compare_sides(
    results: Results,
    sides: Sequence[Side],
    edition: str | None,
    datasets: Sequence[str],
    questionnaires: Sequence[str],
    metric: str | None = None,
) -> list[Comparison]:
    """Each later side against the first, on the datasets and questionnaires that are named, or on all.

    With a `metric`, the subjects that lack it are left out.
    """
    known = results.datasets
    answered = sorted({id_.subject for id_ in results.evaluations} - known.keys())
    subjects = {find_dataset(word, known).name for word in datasets} | {
        find_name(word, answered, f'There are no results for a questionnaire "{word}".')
        for word in questionnaires
    }
    models = {id_.model for id_ in results.evaluations}
    typed = [EvaluationName.parse(side.name, models, side.round, side.variants) for side in sides]
    names = [name.with_whole_variants(results.evaluations.values()) for name in typed]
    has_part = any(list(name.variants) != list(was.variants) for name, was in zip(names, typed, strict=True))
    distinctions = results.distinctions.showing("variant") if has_part else results.distinctions
    base, *others = (
        [
            id_
            for id_ in _evaluations_of(results, side, name)
            if (not subjects or id_.subject in subjects) and edition in (None, id_.edition)
        ]
        for side, name in zip(sides, names, strict=True)
    )
    if metric is not None:
        asked = (known[name] for name in dict.fromkeys(id_.subject for id_ in base) if name in known)
        offered = {dataset.name: [each.name for each in dataset.task.metrics] for dataset in asked}
        every = dict.fromkeys(name for names in offered.values() for name in names)
        metric = find_metric(metric, every, f"The results of {sides[0].name} have")
    kept = [id_ for id_ in base if metric is None or metric in offered.get(id_.subject, ())]
    for side, ids in zip(sides[1:], others, strict=True):
        if metric and not {id_.subject for id_ in kept} & {id_.subject for id_ in ids}:
            raise InputError(
                f"{sides[0].name} and {side.name} share no dataset that has the metric {metric}."
            )
    paired = _pair_with_base(sides, kept, others)
    compared = {id_ for pairs in paired for pair in pairs for id_ in pair}
    _warn_of_edited_prompts(results, compared)
    setups = {row.id: _setups(results, row) for row in results.read(Robustness, compared)}
    replies = results.replies(compared.union(*(ids.values() for ids in setups.values())))
    with bert_scorer(Workspace(results.home)) if metric == "avg_bert" else nullcontext() as bert:
        tested = compare_replies(
            paired, replies, known, results.judge, metric, bert, _in_two_moods(results, paired)
        )
    comparisons = []
    for ids, pairs, differences in zip(others, paired, tested, strict=True):
        leads = {
            a.subject: lead
            for a, b in pairs
            if (lead := find_lead(setups.get(a, {}), setups.get(b, {}), replies))
        }
        left_out = sorted({id_.subject for id_ in (*base, *ids)} - {row.subject for row in differences})
        caveats = {id_: results.caveats.get(id_, []) for pair in pairs for id_ in pair}
        settings = {id_.variant: results.evaluations[id_].setup for id_ in caveats}
        systems = {variant: setup["system"] for variant, setup in settings.items() if "system" in setup}
        with_test = {row.subject for row in differences if row.p is not None and row.scope != "label"}
        untested = [a.subject for a, _ in pairs if a.subject in known and a.subject not in with_test]
        comparisons.append(
            Comparison(pairs, differences, left_out, caveats, leads, distinctions, systems, untested)
        )
    return comparisons if len(comparisons) > 1 else [_with_notes_of_sides(comparisons[0])]


def _in_two_moods(results: Results, paired: Sequence[Sequence[Pair]]) -> set[Pair]:
    """The pairs whose sides differ in --induce."""
    moods = {
        id_: results.evaluations[id_].setup.get("induce")
        for pairs in paired
        for pair in pairs
        for id_ in pair
    }
    return {(a, b) for pairs in paired for a, b in pairs if moods[a] != moods[b]}


def _evaluations_of(results: Results, side: Side, name: EvaluationName) -> list[EvaluationId]:
    ids = [each.id for each in choose(results.evaluations.values(), name)]
    if "|" in side.name and name.variants:
        return [id_ for id_ in ids if id_.variant in name.variants]
    # Datasets and questionnaires name their variants differently, so a flag narrows only its own kind.
    narrowed = {id_.subject in results.datasets for id_ in ids if id_.variant in name.variants}
    return [
        id_
        for id_ in ids
        if id_.variant in name.variants or (id_.subject in results.datasets) not in narrowed
    ]


def _pair_with_base(
    sides: Sequence[Side], base: Sequence[EvaluationId], others: Sequence[Sequence[EvaluationId]]
) -> list[list[Pair]]:
    paired: list[list[Pair]] = []
    for side, ids in zip(sides[1:], others, strict=True):
        try:
            pairs = choose_pairs(base, ids)
        except InputError as error:
            which = f"With {sides[0].name} as A and {side.name} as B: " if len(others) > 1 else ""
            raise InputError(f"{which}{error}") from None
        if pairs in paired:
            raise InputError(f"{side.name} names the same results as an earlier model. Name each once.")
        paired.append(pairs)
    return paired


def _warn_of_edited_prompts(results: Results, compared: set[EvaluationId]) -> None:
    """`run --prompt NAME` means the prompt's present text, while the variant of that name has its first."""
    edits = {
        (first.model, first.variant, id_.variant): None
        for id_, evaluation in results.evaluations.items()
        if evaluation.answered and id_ not in compared
        if (first := id_._replace(variant=without_text_hash(id_.variant))) in compared
    }
    for edit in edits:
        log.warning('%s: "%s" is the prompt\'s first text. An edited one is "%s".', *edit)


def _with_notes_of_sides(comparison: Comparison) -> Comparison:
    pairs = {a.subject: (a, b) for a, b in comparison.pairs}

    def with_notes(row: Difference) -> Difference:
        if row.scope in ("dimension", "label"):
            return row
        (a, b), lead = pairs[row.subject], comparison.leads.get(row.subject)
        of_sides = caveats_of_sides({"A": comparison.caveats[a], "B": comparison.caveats[b]})
        return replace(row, caveats=[*remarks(lead.sentence() if lead else None), *row.caveats, *of_sides])

    return replace(comparison, differences=list(map(with_notes, comparison.differences)))


def _setups(results: Results, row: Robustness) -> _Setups:
    ids = (row.id._replace(variant=variant) for variant in row.variants)
    return {variation_of(results.evaluations[id_].setup): id_ for id_ in ids}


def find_lead(a: _Setups, b: _Setups, replies: _Replies) -> Lead | None:
    """On the samples that are scored in all setups of both sides. None unless they share two setups."""
    both = [variation for variation in a if a[variation] in replies and b.get(variation) in replies]
    scored = [replies[side[variation]].scored for variation in both for side in (a, b)]
    if len(both) < 2 or (shared := in_all(scored, SAMPLE)).is_empty():
        return None
    right = [in_all([rows.filter("correct"), shared], SAMPLE).height for rows in scored]
    gaps = [second - first for first, second in zip(right[::2], right[1::2], strict=True)]
    ahead = sum(gap < 0 for gap in gaps), sum(gap > 0 for gap in gaps)
    return Lead(*ahead, len(both), shared.height, len(a.keys() | b.keys()) - len(both))


class _Tested(NamedTuple):
    scope: Scope
    subject: str
    measure: str
    test: PairedTest
    a: EvaluationId
    b: EvaluationId
    reads_worse: bool = False


def compare_replies(
    paired: Sequence[Sequence[Pair]],
    replies: _Replies,
    datasets: Datasets,
    judge: str | None = None,
    metric: str | None = None,
    bert: TextScorer | None = None,
    by_label: Collection[Pair] = (),
) -> list[list[Difference]]:
    """The differences of each B from A, under one correction. `paired` has each B's pairs with A.

    The pairs in `by_label` also get a test of each label's share. These have a correction of their own, so that they
    do not weaken the scores' tests.
    """
    whole, replies = replies, _comparable(paired, replies, datasets, judge, metric)
    tested, of_labels = [], []
    for pairs in paired:
        present = {a.subject: (a, b) for a, b in pairs if a in replies and b in replies}
        scenarios = list(_test_scenarios(present, replies, whole, datasets, metric, bert))
        categories = _test_categories([present[name] for name in present if name not in datasets], replies)
        tested.append([*scenarios, *_test_dimensions(scenarios, datasets), *categories])
        of_labels.append(
            [
                _Tested("label", name, label, test, a, b)
                for name, (a, b) in present.items()
                if (a, b) in by_label
                for label, test in compare_label_shares(
                    datasets[name].task,
                    pair_samples(datasets[name], replies[a], replies[b]),
                    _given(replies, name),
                )
            ]
        )
    if not any(tested):
        if metric:
            raise InputError(f"The models cannot be compared by {metric} on any dataset.")
        raise InputError(
            f"{'A and B' if len(paired) == 1 else 'The models'} have no scored sample or situation in common, so they"
            " cannot be compared. Run them on the same data; `emobench status` shows what each has."
        )
    return [
        [*scores, *labels]
        for scores, labels in zip(
            _with_leaders(tested, PairTests(replies, datasets, bert=bert)), _corrected(of_labels), strict=True
        )
    ]


def _given(replies: _Replies, dataset: str) -> Iterator[str | None]:
    """The answers of all sides, so that each comparison has the same labels."""
    return (
        each
        for id_, side in replies.items()
        if id_.subject == dataset
        for each in side.scored["predicted"].unique()
    )


def _with_leaders(tested: Sequence[Sequence[_Tested]], tests: PairTests) -> list[list[Difference]]:
    """To be ahead of all, the best has to pass each test, so those against the other Bs need no correction."""
    columns = grouped((item for items in tested for item in items), lambda item: item[:3])

    def leads(item: _Tested, row: Difference) -> bool:
        if not (row.significant and (scale := row.scale) and scale.merit(row.diff) > 0):
            return False
        others = [other for other in columns[item[:3]] if other is not item]
        part = (
            (AVERAGE if item.subject == "Average" else item.subject.lower())
            if item.scope == "dimension"
            else ""
        )
        return all(scale.merit(other.test.second - item.test.second) < 0 for other in others) and all(
            tests.p_of_lead(item.b, other.b, item.measure, part) <= ALPHA for other in others
        )

    return [
        [replace(row, beats_others=leads(item, row)) for item, row in zip(items, rows, strict=True)]
        for items, rows in zip(tested, _corrected(tested), strict=True)
    ]


def _corrected(tested: Sequence[Sequence[_Tested]]) -> list[list[Difference]]:
    ps = holm([item.test.p for items in tested for item in items])
    strictest, in_turn = ALPHA / max(1, sum(p is not None for p in ps)), iter(ps)
    return [[_difference(item, next(in_turn), strictest) for item in items] for items in tested]


def _comparable(
    paired: Sequence[Sequence[Pair]],
    replies: _Replies,
    datasets: Datasets,
    configured_judge: str | None,
    metric: str | None,
) -> _Replies:
    """Each subject's evaluations under one judge. With several Bs, they are cut down to what all of them have."""
    present = (pair for pairs in paired for pair in pairs if replies.keys() >= set(pair))
    comparable: dict[EvaluationId, Replies] = {}
    for subject, pairs in grouped(present, lambda pair: pair[0].subject).items():
        if len(bases := dict.fromkeys(a for a, _ in pairs)) > 1:
            found = " and ".join(f'"{base.variant}" ({base.edition} data)' for base in bases)
            raise InputError(
                f"{subject}: the base would be both {found}. Choose with --variant-a or --edition."
            )
        column = {id_: replies[id_] for pair in pairs for id_ in pair}
        dataset = datasets.get(subject)
        if dataset and dataset.task.is_judged:
            base, *others = column.values()
            judge = choose_judge(base, others, configured_judge)
            if configured_judge and not all(
                side.is_mostly_judged(configured_judge) for side in column.values()
            ):
                message = "%s: the judge %s has yet to score most of it. `run --judge-only` does so."
                log.warning(message, subject, configured_judge)
            column = {id_: side.judged_by(judge) for id_, side in column.items()}
            column = _on_shared_totals(column, judge) if len(paired) > 1 else column
        if len(paired) > 1:
            column = (
                _on_shared_samples(column, _needs(dataset, metric))
                if dataset
                else _on_shared_situations(column)
            )
        comparable |= column
    return comparable


def _shared(
    frames: Mapping[EvaluationId, pl.DataFrame], on: list[str]
) -> tuple[list[EvaluationId], pl.DataFrame]:
    """The first id and those that share some rows with it, and the rows that all of these have.

    An evaluation that cannot be set against the base is left out, and so takes nothing from the others.
    """
    first = next(iter(frames.values()), pl.DataFrame(schema=on))
    ids = [id_ for id_, frame in frames.items() if in_all([first, frame], on).height]
    shared = in_all([first, *(frames[id_] for id_ in ids)], on)
    if ids and shared.is_empty():
        log.warning("%s is left out: the models have no part of it in common. Compare fewer.", ids[0].subject)
        return [], shared
    return ids, shared


def _on_shared_totals(column: _Replies, judge: str | None) -> dict[EvaluationId, Replies]:
    """The evaluations that the judge has mostly scored. Unless the base and another are, all, with no scores."""
    judged = {id_: side.scores for id_, side in column.items() if side.is_mostly_judged(judge)}
    if next(iter(column)) not in judged or len(judged) < 2:
        return {id_: Replies(side.rows, side.scores.clear()) for id_, side in column.items()}
    ids, shared = _shared(judged, SAMPLE)
    return {id_: Replies(column[id_].rows, judged[id_].join(shared, on=SAMPLE, how="semi")) for id_ in ids}


def _needs(dataset: Dataset, chosen: str | None) -> list[str]:
    """The columns without which a sample does not count in the dataset's score."""
    name = score_metrics(dataset, chosen)[0]
    return [column for metric in dataset.task.metrics if metric.name == name for column in metric.needs]


def _on_shared_samples(column: _Replies, needs: list[str]) -> dict[EvaluationId, Replies]:
    ids, shared = _shared(
        {id_: side.scored.filter(has_all(side.scored, needs)) for id_, side in column.items()}, SAMPLE
    )
    return {
        id_: Replies(column[id_].rows.join(shared, on=SAMPLE, how="semi"), column[id_].scores) for id_ in ids
    }


def _on_shared_situations(column: _Replies) -> dict[EvaluationId, Replies]:
    targets = {id_: side.scores.filter(~IS_CONTROL, IS_CONTROL.any()) for id_, side in column.items()}
    ids, shared = _shared(targets, ["content_hash"])
    is_kept = IS_CONTROL | pl.col("content_hash").is_in(shared["content_hash"].implode())
    return {id_: Replies(column[id_].rows, column[id_].scores.filter(is_kept)) for id_ in ids}


def _test_scenarios(
    pairs: Mapping[str, Pair],
    replies: _Replies,
    whole: _Replies,
    datasets: Datasets,
    chosen: str | None,
    bert: TextScorer | None,
) -> Iterator[_Tested]:
    """`whole` has the `replies` before they were cut down to what all models have."""
    for name in filter(pairs.__contains__, datasets):
        (a, b), dataset = pairs[name], datasets[name]
        samples = pair_samples(dataset, replies[a], replies[b])
        # A dimension must not average a stand-in with true scores.
        by_name = {metric.name: metric for metric in dataset.task.metrics}
        for metric in score_metrics(dataset, chosen)[: 1 if dataset.dimension else None]:
            if test := compare_metrics(dataset, samples, metric, bert=bert).get(metric):
                stand_in = dataset.task.stand_in
                note = stand_in.note if stand_in and not chosen and metric == stand_in.metric else None
                reads_worse = _lacks_more(dataset, whole[a], whole[b], by_name[metric].needs)
                yield _Tested("scenario", name, metric, test.noting(note), a, b, reads_worse)
                break
        else:
            cause = "no sample is scored in both" if samples.is_empty() else by_name[metric].if_untested
            log.warning("%s is left out: %s.", name, cause)


def _lacks_more(dataset: Dataset, a: Replies, b: Replies, needs: Sequence[str]) -> bool:
    """Whether B lacks what a metric needs in significantly more samples than A."""
    if not needs:
        return False
    pairs = pair_samples(dataset, a, b)
    first, second = (~has_all(pairs, [name + side for name in needs]) for side in ("", "_2"))
    test = compare_samples(first, second, pairs["group"].to_list())
    return test.diff > 0 and test.p is not None and test.p <= ALPHA


def _test_dimensions(scenarios: Sequence[_Tested], datasets: Datasets) -> Iterator[_Tested]:
    """A dimension is of the leaderboard's scores, and never mixes variants, rounds or editions."""
    alike: dict[Pair, dict[str, PairedTest]] = defaultdict(dict)
    for item in scenarios:
        if not (dataset := datasets[item.subject]).dimension or item.measure != headline_metric(dataset):
            continue
        alike[item.a.across_subjects, item.b.across_subjects][dataset.code.lower()] = item.test
    for pair, tests in alike.items():
        for name, test in aggregate(tests, mean_test).items():
            yield _Tested("dimension", "Average" if name == AVERAGE else name.upper(), "mean", test, *pair)


def _test_categories(pairs: Sequence[Pair], replies: _Replies) -> Iterator[_Tested]:
    for a, b in pairs:
        tests = compare_categories(replies[a], replies[b])
        if not tests:
            log.warning(
                "%s is left out: it takes a control on each side, and a situation in both.", a.subject
            )
        for category, test in tests.items():
            yield _Tested("category", a.subject, category, test, a, b)


def _difference(item: _Tested, p: float | None, alpha: float) -> Difference:
    test, unit = item.test, {"category": 1, "label": 100}.get(item.scope) or measure_of(item.measure).factor
    low, high, detectable = (
        None if value is None else unit * value for value in (*test.interval, test.detectable(alpha))
    )
    return Difference(
        scope=item.scope,
        subject=item.subject,
        measure=item.measure,
        a=unit * test.first,
        b=unit * test.second,
        diff=unit * test.diff,
        ci_low=low,
        ci_high=high,
        p=p,
        pairs=test.pairs,
        detectable=detectable,
        variant_a=item.a.variant,
        variant_b=item.b.variant,
        edition=item.a.edition,
        caveats=[*starter_caveats(item.a.edition), *remarks(test.note)],
        reads_worse=item.reads_worse,
    )
