"""Which command to suggest once a home has new results."""

from collections.abc import Sequence

from emobench_assets.errors import looks_like_flag
from emobench_assets.results.choice import EvaluationName
from emobench_assets.results.pairs import compare_categories, pair_samples
from emobench_assets.results.reader import Results
from emobench_assets.results.records import EvaluationId

_MOST_TRIED = 3


def step_after(results: Results, asked: Sequence[EvaluationId]) -> tuple[str, ...]:
    """The purpose and the words of `compare`, if there is something to compare these with, and else of `view`."""
    for one, other in _rivals(results, asked)[:_MOST_TRIED]:
        if (
            _can_be_named(results, one)
            and _can_be_named(results, other)
            and _can_be_compared(results, one, other)
        ):
            edition = ["--edition", one.edition] if results.distinctions.shows("edition") else []
            return (
                "see whether the scores really differ",
                "compare",
                _side(results, one),
                _side(results, other),
                *edition,
            )
    return "see the replies behind the scores", "view"


def _rivals(results: Results, asked: Sequence[EvaluationId]) -> list[tuple[EvaluationId, EvaluationId]]:
    """Evaluations of the same data, each before one of those asked. The most telling pairs come first."""
    answered = [
        id_ for id_, each in results.evaluations.items() if each.answered and not each.robustness_only
    ]
    pairs = [
        (one, other)
        for other in reversed(asked)
        for one in reversed(answered)
        if one != other and (one.subject, one.edition) == (other.subject, other.edition)
    ]
    # Asked together; or differing only in the model; or else only in the model's settings or round.
    return sorted(
        pairs,
        key=lambda pair: (
            pair[0] not in asked,
            (pair[0].model != pair[1].model) + (pair[0].variant != pair[1].variant) > 1,
            pair[0].model == pair[1].model,
        ),
    )


def _can_be_compared(results: Results, one: EvaluationId, other: EvaluationId) -> bool:
    dataset = results.datasets.get(one.subject)
    # Whether a judge has scored enough of the laughter explanations shows only in the test itself.
    if (dataset and dataset.task.is_judged and dataset.dimension) or len(
        replies := results.replies([one, other])
    ) < 2:
        return False
    if dataset is None:
        return bool(compare_categories(replies[one], replies[other]))
    return not pair_samples(dataset, replies[one], replies[other]).is_empty()


def _can_be_named(results: Results, id_: EvaluationId) -> bool:
    """`compare` would take a model named -m for a flag, and round old of model a for a model named a@old."""
    side, models = _side(results, id_), {other.model for other in results.evaluations}
    return not looks_like_flag(side) and EvaluationName.parse(side, models).model == id_.model


def _side(results: Results, id_: EvaluationId) -> str:
    """As `compare` takes it, with no more than it needs."""
    of_model = [other for other in results.evaluations if other.model == id_.model]
    of_round = [other for other in of_model if other.round == id_.round]
    has_variants = len({(other.subject, other.variant) for other in of_round}) > len(
        {other.subject for other in of_round}
    )
    round_ = f"@{id_.round}" if len(of_round) < len(of_model) else ""
    return id_.model + round_ + (f"|{id_.variant}" if has_variants else "")
