"""Schedules and sensors under the real daemon."""

import pytest

from emobench_assets_tests.support.dagster_ui import RunningUi
from emobench_assets_tests.support.user import MODEL, wait_for
from emobench_assets_tests.support.webhook import webhook

SIZE = 30
LABELS = ("neutral", "positive", "negative")


@pytest.mark.slow
def test_a_schedule_catches_drift_once(user, server):
    def right_for_one_round(prompt):
        changed = sum(call.model == "hosted" for call in server.calls) > SIZE
        return LABELS[(int(prompt.split()[1]) + changed) % 3]

    server.answer = right_for_one_round
    user.run("data", "add", "emobench-m", user.write_dataset(size=SIZE))
    entry = {"platform": "openkey", "base_url": server.url, "modalities": ["text"]}
    schedule = {"name": "often", "cron": "* * * * *", "enabled": True, "models": ["hosted"]}
    with webhook() as (hook, posts):
        settings = {"models": [{"name": "hosted", **entry}], "schedules": [schedule], "webhook": hook}
        user.configure(**settings)
        ui = RunningUi(user)
        wait_for(lambda: server.calls, 300, "the first round")

        settings["models"].append({"name": MODEL, **entry})
        user.configure(**settings)
        keys = '{assetNodeOrError(assetKey:{path:["replies"]}){...on AssetNode{partitionKeys}}}'
        wait_for(
            lambda: f"MOSI|{MODEL}" in ui.ask(keys)["assetNodeOrError"]["partitionKeys"], 300, "the new model"
        )

        wait_for(
            lambda: sum(call.model == "hosted" for call in server.calls) >= 2 * SIZE, 400, "the second round"
        )
        schedule["enabled"] = False
        user.configure(**settings)
        wait_for(lambda: posts, 400, "the webhook")
        rounds = user.sql("SELECT round FROM evaluations WHERE model = 'hosted' ORDER BY round_started_at")
        assert user.sql("SELECT DISTINCT round FROM drift WHERE changed") == [rounds[1]]
        wait_for(lambda: rounds[1][0] in (user.home / "report.html").read_text(), 300, "the report")
        ui.process.terminate()
        ui.process.wait(120)
        # A command posts any drift that has not been posted.
        user.run("run", "--model", "hosted")
    assert [(post["event"], post["round"]) for post in posts] == [("drift", *rounds[1])]
    assert sum(call.model == "hosted" for call in server.calls) == len(rounds) * SIZE
