from types import SimpleNamespace

import dagster as dg

from emobench_assets.defs import inputs, resources
from emobench_assets.samples.bertscore import BertScorer
from emobench_assets.settings import Settings


def test_values_are_kept_until_the_code_of_bertscore_changes(lab, user, monkeypatch):
    user.add_dataset("smile", size=1)
    values = [0.25, 0.5]
    monkeypatch.setattr(BertScorer, "score", lambda self, pairs: [values.pop()])
    given = {"home": lab.home, "settings": SimpleNamespace(load=Settings)}

    def score_and_stamps():
        with dg.build_resources({**given, "bertscore": resources.bertscore}) as built:
            return built.bertscore([("A pun.", "A joke.")]), inputs.Sources(
                lab.home, Settings()
            ).bertscore().stamps

    score, stamps = score_and_stamps()
    assert score_and_stamps() == (score, stamps) == ([0.5], stamps)
    for module in (inputs, resources):
        monkeypatch.setattr(module, "code_version", {BertScorer: "changed"}.get)
    score, new_stamps = score_and_stamps()
    assert score == [0.25]
    assert new_stamps != stamps
