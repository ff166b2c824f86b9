import polars as pl
import pytest

from emobench_assets.questionnaires.comparison import compare_with_control
from emobench_assets.questionnaires.keys import KEYS
from emobench_assets.questionnaires.questionnaires import read_questionnaires
from emobench_assets.questionnaires.result_files import read_results
from emobench_assets.questionnaires.scoring import compute_scores
from emobench_assets_tests.questionnaires.makers import responses_frame


@pytest.fixture(scope="session")
def nine(reference):
    return {q.name: q for q in read_questionnaires(reference / "data/emotionbench/questionnaires.json")}


@pytest.fixture(scope="session")
def authors_comparisons(reference):
    """The comparisons of the authors' seven result files, made from one frame."""
    files = [
        read_results(p, None, KEYS.__getitem__) for p in (reference / "data/emotionbench/results").iterdir()
    ]
    responses = pl.concat(responses_frame(f.responses, f.questionnaire, model=f.model) for f in files)
    return compare_with_control(compute_scores(responses, lambda _, name: KEYS[name]))
