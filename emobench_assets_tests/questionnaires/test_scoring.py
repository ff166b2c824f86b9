import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emobench_assets.errors import EmobenchError
from emobench_assets.questionnaires.keys import KEYS
from emobench_assets.questionnaires.prompts import build_messages
from emobench_assets.questionnaires.reading import read_response
from emobench_assets.questionnaires.result_files import Response
from emobench_assets.questionnaires.schema import RESPONSES, SCORES
from emobench_assets.questionnaires.scoring import category_scores, compute_scores
from emobench_assets_tests.questionnaires.makers import questionnaire, responses_frame


@given(st.sampled_from([(0, 3), (1, 5), (1, 7)]), st.sampled_from(["SUM", "SUM*2", "AVG"]), st.data())
def test_shuffled_and_reversed_items_score_as_plain_ones(scale, mode, data):
    """A respondent with fixed feelings reads the prompt, and mirrors its answer to an item worded in reverse."""
    moods = ["calm", "glad", "safe", "keen", "warm"]
    felt = {mood: data.draw(st.integers(*scale)) for mood in moods}
    reverse = data.draw(st.sets(st.integers(1, 5)))
    order = data.draw(st.permutations([1, 2, 3, 4, 5]))
    items = [f"I am {'not ' * (n in reverse)}{mood}" for n, mood in enumerate(moods, 1)]
    asked = questionnaire(items, *scale, categories={"A": [1, 2], "B": [3, 4, 5]}, reverse=reverse, mode=mode)

    reply = ""
    for line in build_messages(asked, None, order)[-1].content.strip().splitlines():
        number, *words = line.split()
        reply += f"{number} {sum(scale) - felt[words[-1]] if 'not' in words else felt[words[-1]]}\n"
    scores = category_scores(asked.key, [read_response(asked, order, reply, "stop")[1]])

    for category, part in (("A", moods[:2]), ("B", moods[2:])):
        total = sum(felt[mood] for mood in part)
        assert scores[category].tolist() == [
            {"SUM": total, "SUM*2": 2 * total, "AVG": total / len(part)}[mode]
        ]


def test_each_edition_has_its_own_key_and_invalid_responses_have_no_score():
    responses = [Response(None, 0, [1, 2, 5]), Response(None, 1, None)]
    frame = pl.concat(responses_frame(responses, "Q", edition=edition) for edition in ("custom", "official"))
    keys = {"custom": questionnaire().key, "official": questionnaire(reverse=[3]).key}
    scores = compute_scores(frame, lambda edition, _: keys[edition])
    assert scores.select("edition", "repeat", "score").rows() == [("custom", 0, 8), ("official", 0, 4)]
    assert scores.schema == compute_scores(RESPONSES.frame(), keys.get).schema == SCORES.polars_schema


@pytest.mark.parametrize("answers", [[1] * 11, [0] * 12])
def test_answers_that_do_not_fit_the_key_are_never_scored(answers):
    with pytest.raises(EmobenchError, match="not 12 answers from 1 to 5"):
        compute_scores(responses_frame([Response(None, 0, answers)], "BFNE"), lambda _, name: KEYS[name])
