from emobench_assets.datasets.bertscore import BertScorer
from emobench_assets.results import inputs, refresh
from emobench_assets.settings import Settings
from emobench_assets.workspace import Workspace


def test_values_are_kept_until_the_code_of_bertscore_changes(lab, user, monkeypatch):
    user.add_dataset("smile", size=1)
    values = [0.25, 0.5]
    monkeypatch.setattr(BertScorer, "score", lambda self, pairs: [values.pop()])
    workspace = Workspace(lab.home, Settings())

    def score_and_stamps():
        with refresh.bert_scorer(workspace) as score:
            return score([("A pun.", "A joke.")]), inputs.Sources(workspace).bertscore().stamps

    score, stamps = score_and_stamps()
    assert score_and_stamps() == (score, stamps) == ([0.5], stamps)
    for module in (inputs, refresh):
        monkeypatch.setattr(module, "code_version", {BertScorer: "changed"}.get)
    score, new_stamps = score_and_stamps()
    assert score == [0.25]
    assert new_stamps != stamps
