from dataclasses import replace

import pytest

from emobench_assets.errors import InputError
from emobench_assets.llm.base import BatchChat, Reply
from emobench_assets.media.synthetic import write_clip
from emobench_assets.results.usage import spending
from emobench_assets.runs.plan import Plan
from emobench_assets.runs.planning import Planner
from emobench_assets.runs.worklists import worklists
from emobench_assets_tests.support.lab import PRICE, entry, selection
from emobench_assets_tests.support.user import MODEL, state_of


class Watcher(BatchChat):
    """A local model that takes video."""

    takes = ("text", "video")

    def complete_all(self, requests, with_media):
        return ((request, Reply("neutral")) for request in requests)


WATCHER = {"models": [{"name": "m", "platform": "mine"}], "platforms": {"mine": f"{__name__}:Watcher"}}


def planned(lab, **flags):
    """The planner alone, as the UI's runs have it."""
    return Planner(lab.workspace, selection(**flags)).plan()


def outline(plan):
    return [(task.spec.name, [subject.name for subject in task.subjects]) for task in plan.with_reviewers]


def test_planning_writes_nothing(user, lab, server):
    user.configure(models=[entry(server, price=PRICE)], judge=entry(server, "judge", price=PRICE))
    clips = user.write_clips(2)
    user.add_dataset(size=2)
    lab.ask(edition="starter", datasets=["smile"], limit=1)
    write_clip(clips[0], color=(200, 0, 0))
    before = state_of(lab.home.root)
    plans = [
        planned(lab, modalities=["video"], round="new", max_cost=1),
        planned(lab, edition="starter"),
        planned(lab, judge_only=True, edition="starter"),
        planned(lab, models=["unheard-of"], platform="openkey", base_url=server.url),
        lab.plan_partitions((MODEL, "MOSI"), (MODEL, "MELD")),
    ]
    for plan in plans:
        assert [own for task in plan.with_reviewers for own in worklists(lab.workspace, task)]
    assert state_of(lab.home.root) == before


def test_each_variant_is_a_task_and_a_models_variants_share_one_judge(user, lab, server):
    models = [entry(server, "a"), entry(server, "a", temperature=1), entry(server, "b")]
    user.configure(models=models, judge=entry(server, "judge"))
    asked = {"edition": "starter", "datasets": ["osa", "LR", "MOSI"]}
    tasks = [(name, ["MOSI", "smile"]) for name in "aab"]
    assert outline(lab.plan(**asked)) == [*tasks, ("judge", ["smile"]), ("judge", ["smile"])]
    assert outline(lab.plan(**asked, judge=False)) == tasks
    assert outline(lab.plan(**asked, models=["a"], temperature=0.5, judge=False)) == tasks[:1]


def test_a_run_goes_on_with_each_models_latest_round(user, lab, server):
    user.configure(models=[entry(server, "a"), entry(server, "b")])
    user.add_dataset(size=1)
    lab.ask(models=["a"], round="second")
    assert [task.round for task in lab.plan().model_runs] == ["second", "initial"]
    assert [task.round for task in lab.plan(round="third").model_runs] == ["third", "third"]


def test_starter_data_is_used_only_when_asked_for(lab):
    assert len(lab.plan(edition="starter").model_runs[0].subjects) == 13 + 1
    with pytest.raises(InputError, match="no data to ask about"):
        lab.plan()


def test_an_address_and_a_price_stay_with_their_platform(user, lab, server):
    user.configure(models=[entry(server, price=PRICE, api_key_env="MINE", temperature=0.5)])
    user.add_dataset()
    (task,) = lab.plan(platform="anthropic").model_runs
    assert (task.spec.base_url, task.spec.api_key_env, task.spec.price) == (None, None, None)
    assert task.spec.temperature == 0.5


def test_a_model_that_cannot_be_asked_holds_up_no_other_but_a_command_refuses_the_whole(user, lab, server):
    user.configure(models=[entry(server, "unpriced"), entry(server, "priced", price=PRICE)])
    user.add_dataset()
    unpriced, priced = planned(lab, max_cost=5).model_runs
    assert "price of unpriced is unknown" in str(unpriced.refusal)
    assert (priced.refusal, priced.cap) == (None, 5)
    with pytest.raises(InputError, match="price of unpriced is unknown"):
        lab.plan(max_cost=5)


def test_a_partition_that_cannot_be_asked_is_skipped_with_its_reason(user, lab):
    user.add_dataset()
    plan = lab.plan_partitions((MODEL, "MOSI"), (MODEL, "MELD"), ("imported", "MOSI"))
    assert outline(plan) == [(MODEL, ["MOSI"])]
    assert list(plan.skipped) == [(MODEL, "MELD"), ("imported", "MOSI")]
    assert "has no MELD" in plan.skipped[MODEL, "MELD"]
    assert "No platform is known" in plan.skipped["imported", "MOSI"]


def test_judging_alone_needs_a_judge_and_explanations(user, lab, server):
    with pytest.raises(InputError, match="No judge is set"):
        lab.plan(judge_only=True)
    user.configure(models=[entry(server)], judge=entry(server, "judge"))
    with pytest.raises(InputError, match="no laughter explanations"):
        lab.plan(judge_only=True)
    assert "no explanations" in lab.plan_partitions((MODEL, "smile"), judge_only=True).skipped[MODEL, "smile"]


@pytest.mark.parametrize("modalities", [["video"], ["video", "text"], ["text", "video"]])
def test_a_local_model_has_one_variant_with_and_without_a_cluster(user, lab, modalities):
    user.write_clips(2)
    user.add_dataset(size=2)
    bought = []
    for cluster in ({}, {"cluster": {}}):
        user.configure(**WATCHER, **cluster)
        lab.ask(modalities=modalities, frames=1)
        bought += [(own.variant, spending(own.bought_by(lab.run)).calls) for own in lab.lists]
    assert bought == [("text+video,frames=1", 2), ("text+video,frames=1", 0)]


@pytest.mark.parametrize("cluster", [{}, {"cluster": {}}])
def test_replies_stored_under_the_variant_video_are_not_bought_again(user, lab, cluster):
    """On a cluster, the first release kept a local model's modalities as they were typed."""
    user.write_clips(3)
    user.add_dataset(size=3)
    user.configure(**WATCHER, **cluster)
    (task,) = lab.plan(modalities=["video"], limit=2).model_runs
    lab.ask(Plan([replace(task, spec=task.spec.model_copy(update={"modalities": ("video",)}))]))
    variants = "SELECT variant, count(*) FROM predictions GROUP BY 1"
    assert lab.sql(variants) == [("video", 2)]

    lab.ask(modalities=["video"])

    assert [reply.item for reply in lab.lists[0].bought_by(lab.run)] == ["2"]
    assert lab.sql(variants) == [("video", 3)]
