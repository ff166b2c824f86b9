"""Small questionnaires, situations and frames for these tests."""

from emobench_assets.questionnaires.keys import ScoringKey
from emobench_assets.questionnaires.questionnaires import Questionnaire
from emobench_assets.questionnaires.schema import RESPONSES
from emobench_assets.questionnaires.situations import Situation

EVALUATION = {"model": "m", "round": "initial", "variant": "shuffled", "edition": "custom"}


def questionnaire(items=("Interested", "Distressed", "Excited"), low=1, high=5, **key):
    categories = key.pop("categories", {"All": range(1, len(items) + 1)})
    return Questionnaire(
        "Q", tuple(items), ScoringKey.of(len(items), low, high, categories, **key), "SCENARIO"
    )


def situation(number=0, text=None):
    text = text or f"Something happens, number {number}."
    return Situation(f"anger-4/scenario-{number}", "Anger", "Anger-4", "Driving Situations", text)


def responses_frame(responses, name, **columns):
    rows = []
    for response in responses:
        fields = dict(vars(response.situation)) if response.situation else {"situation_id": "control"}
        fields["situation"] = fields.pop("text", None)
        status = "ok" if response.answers else "unparsed"
        given = {"repeat": response.repeat, "answers": response.answers, "status": status}
        rows.append({**EVALUATION, "questionnaire": name, **fields, **given, **columns})
    return RESPONSES.frame(rows)
