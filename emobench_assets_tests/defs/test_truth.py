"""What the real web server says of each run, whoever started it and however it ended. Each reply costs a cent."""

import json
import signal
import threading

import pytest

from emobench_assets_tests.support.dagster_ui import RunningUi, entry
from emobench_assets_tests.support.user import wait_for

pytestmark = pytest.mark.slow
PLACE = {"repositoryLocationName": "emobench_assets.definitions", "repositoryName": "__repository__"}


def hold_after(server, count):
    """Lets `count` more requests through, and holds the others until the returned event is set."""
    release, limit = threading.Event(), len(server.calls) + count
    server.fault = lambda call: (len(server.calls) > limit and release.wait(300) and None) or None
    return release


def becomes(look, expected):
    """Sensors take a few ticks."""
    seen = []
    try:
        wait_for(lambda: seen.append(look()) or seen[-1] == expected, 121)
    except AssertionError:
        assert seen[-1] == expected


def test_the_runs_of_commands(user, server):
    user.add_dataset("MOSI", size=6)
    user.add_dataset("SIMS", size=6)
    models = [entry(server, "a"), entry(server, "unpriced", price=None)]
    user.configure(models=models)
    user.run("run", "--model", "a", "--dataset", "MOSI", "--limit", 2)
    release = hold_after(server, 1)
    stopped = user.start("run", "--model", "a", "--dataset", "SIMS")
    wait_for(lambda: len(server.calls) == 2 + 2)
    stopped.send_signal(signal.SIGINT)
    assert stopped.wait(60) == 1
    release.set()
    ui = RunningUi(user, quick_sensors=True)

    def states():
        return [(run["status"], run["tags"].get("emobench/cost")) for run in ui.evaluations()]

    # Ctrl-C cancels, and leaves its partition missing.
    becomes(states, [("SUCCESS", "$0.0200"), ("CANCELED", "$0.0100")])
    assert ui.colours("replies") == {"MOSI|a": "green"}
    first = ui.evaluations()[0]
    assert first["tags"] == {
        "emobench/models": "a",
        "emobench/subjects": "MOSI",
        "emobench/rounds": '{"a": "initial"}',
        "emobench/cost": "$0.0200",
        "emobench/tokens": "200 in, 20 out",
    }
    assert first["creationTime"] == pytest.approx(first["startTime"], abs=1)

    # A running command and a killed one show what they have cost.
    release = hold_after(server, 3)
    killed = user.start("run", "--model", "a", "--dataset", "MOSI")
    becomes(lambda: states()[2:], [("STARTED", "$0.0300")])
    killed.kill()
    killed.wait()
    release.set()
    becomes(lambda: states()[2:], [("FAILURE", "$0.0300")])
    assert ui.colours("replies") == {"MOSI|a": "red"}

    # Each can be executed again, and never has its parent's cost.
    release, again = hold_after(server, 0), ui.execute_again(ui.evaluations()[2]["id"], "FROM_FAILURE")
    assert {tag["key"]: tag["value"] for tag in again["tags"]}["emobench/cost"] == "$0.0000"
    release.set()
    becomes(lambda: states()[3:], [("SUCCESS", "$0.0100")])
    ui.execute_again(ui.evaluations()[1]["id"], "ALL_STEPS")
    becomes(lambda: states()[4:], [("SUCCESS", "$0.0500")])
    assert ui.colours("replies") == {"MOSI|a": "green", "SIMS|a": "green"}

    # A model that was never asked has no green partition.
    assert ui.backfill(["metrics"])["status"] == "COMPLETED_SUCCESS"
    becomes(lambda: ui.colours("metrics"), {"MOSI|a": "green", "SIMS|a": "green"})

    # One model with no price hides nothing of the others' cost.
    user.run("run", "--round", "second", "--limit", 1)
    becomes(lambda: states()[5:], [("SUCCESS", "at least $0.0200")])
    becomes(
        lambda: ui.metadata("usage").get("cost"),
        "$0.1400, without the calls to unpriced whose cost is unknown",
    )
    becomes(ui.unsynced, [])


def test_the_runs_of_the_ui(user, server):
    user.add_dataset("MOSI", size=6)
    user.configure(models=[entry(server, "done"), entry(server, "dear")], max_cost=0.085)
    user.run("run", "--model", "done")
    ui = RunningUi(user, quick_sensors=True)

    # A backfill shows its cost, and its cap turns only the unfinished model red.
    assert ui.backfill(["replies", "predictions"])["status"] == "COMPLETED_FAILED"
    becomes(lambda: ui.backfills()[0]["tags"].get("emobench/cost"), "$0.0300")
    assert ui.colours("replies") == {"MOSI|done": "green", "MOSI|dear": "red"}
    becomes(lambda: ui.colours("predictions").get("MOSI|done"), "green")

    # Terminate stops a command, and a subject that a killed one had finished is green.
    user.add_dataset("SIMS", size=6)
    user.configure(models=[entry(server, "slow")])
    release, command = hold_after(server, 1), user.start("run")
    # Dagster refuses to terminate a run in the moment between its creation and its start.
    running = wait_for(lambda: [run for run in ui.evaluations()[1:] if run["status"] == "STARTED"])[0]
    ui.ask("mutation($id: String!){terminateRun(runId: $id){__typename}}", id=running["id"])
    assert command.wait(60) == 1
    release.set()
    becomes(lambda: ui.evaluations()[1]["status"], "CANCELED")
    release, command = hold_after(server, 5 + 2), user.start("run")
    wait_for(lambda: sum(call.model == "slow" for call in server.calls) == 2 + 5 + 2 + 1)
    command.kill()
    command.wait()
    release.set()
    slow = {"MOSI|slow": "green", "SIMS|slow": "red"}
    becomes(lambda: {key: colour for key, colour in ui.colours("replies").items() if "slow" in key}, slow)

    # A failure has only its message, and "From failure" takes up the entry as the message says to mend it.
    user.configure(models=[entry(server, "new", price=None)])
    config = {"resources": {"selection": {"config": {"max_cost": 1.0, "datasets": ["MOSI"]}}}}
    launch = {"selector": PLACE | {"jobName": "evaluate"}, "runConfigData": json.dumps(config)}
    ui.ask("mutation($p: ExecutionParams!){launchRun(executionParams: $p){__typename}}", p=launch)
    failed = ui.evaluation_ends(4)
    (failure,) = ui.failures(failed["id"])
    assert "price of new is unknown" in failure["description"] and failure["metadataEntries"] == []
    assert sorted(ui.evaluations()[3]["tags"]) == [
        f"emobench/{name}" for name in ("cost", "models", "rounds", "subjects", "tokens")
    ]
    user.configure(models=[entry(server, "new")])
    release = hold_after(server, 4)
    ui.execute_again(failed["id"], "FROM_FAILURE")
    becomes(lambda: ui.evaluations()[4]["tags"]["emobench/cost"], "$0.0400")
    release.set()
    assert ui.evaluation_ends(5)["status"] == "SUCCESS"
    assert ui.evaluations()[4]["tags"]["emobench/cost"] == "$0.0600"
