"""`emobench ui` itself, as a person uses it: the real web server and daemon, and a real browser."""

import re
from collections import Counter
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from emobench_assets_tests.support.browser import open_tab
from emobench_assets_tests.support.dagster_ui import RunningUi, entry
from emobench_assets_tests.support.user import wait_for
from emobench_assets_tests.support.viewer import is_listening

pytestmark = pytest.mark.slow
SITUATIONS = "\n".join(
    f'{{"emotion": "Anger", "factor_id": "Anger-0", "text": "Insult {n}."}}' for n in range(3)
)


@pytest.fixture
def page():
    with open_tab(1500) as tab:
        tab.page.set_default_timeout(120_000)
        expect.set_options(timeout=120_000)
        yield tab.page


def paid(server):
    return Counter(call.model for call in server.answered)


def preview(page, ui, asset):
    page.goto(f"{ui.address}/assets/{asset}")
    return page.get_by_role("row", name=re.compile("^preview")).first


def test_one_model_can_be_chosen_then_materialize_all_completes_and_the_results_can_be_read(
    user, server, page
):
    user.add_dataset("MOSI", size=6)
    user.add_dataset("smile", size=1)
    (user.folder / "situations.jsonl").write_text(SITUATIONS)
    user.configure(models=[entry(server, "alpha"), entry(server, "beta")], judge=entry(server, "judge"))
    user.run("data", "add", "emotionbench", "situations.jsonl")
    ui = RunningUi(user)
    ui.log_in(page)

    page.goto(f"{ui.address}/assets/models")
    page.get_by_role("link", name="all that follows from it").click()
    page.get_by_text("leaderboard").first.wait_for()
    page.get_by_role("button", name="Materialize all").click()
    # The dialog is drawn again once it knows the partitions' states.
    page.get_by_role("button", name="Failed and missing").wait_for()
    expect(page.get_by_text("Select a partition or create one")).to_have_count(1)
    page.get_by_text("Select a partition or create one").click()
    page.get_by_text("beta").first.click()
    page.get_by_text("Launch runs to materialize").click()
    page.get_by_role("button", name="Launch backfill").click()
    assert ui.backfill_ends(1) == "COMPLETED_SUCCESS"
    assert paid(server) == {"beta": 6 + 1 + 50 + 3 * 10, "judge": 2}

    page.goto(f"{ui.address}/asset-groups")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_role("button", name="Launch backfill").click()
    assert ui.backfill_ends(2) == "COMPLETED_SUCCESS"
    assert paid(server) == {"alpha": 87, "beta": 87, "judge": 4}

    server.answer = lambda text: "Hmm."
    user.run("run", "--model", "alpha", "--dataset", "MOSI", "--round", "second")
    expect(preview(page, ui, "leaderboard")).to_contain_text(
        re.compile(r"place.*1\s*beta\s*6\s*33\.3 \(", re.S)
    )
    expect(preview(page, ui, "comparisons")).to_contain_text(
        re.compile(r"p_situation.*overall\s*\w+ Affect", re.S)
    )
    expect(preview(page, ui, "drift")).to_contain_text(
        re.compile(r"round second.*failure_share\s*\+1\.000 \(", re.S)
    )

    page.goto(f"{ui.address}/assets/metrics?view=partitions&partition=MOSI%7Cbeta")
    link = page.get_by_role("row", name=re.compile("^samples")).get_by_role("link").first
    expect(link).to_have_attribute("href", re.compile(r"/samples\?dataset=MOSI&model=beta$"))
    page.goto(samples := link.get_attribute("href"))
    expect(page.locator(".samples tbody tr")).to_have_count(6)
    page.goto(f"{ui.address}/assets/leaderboard")
    port = urlsplit(samples).port
    page.goto(page.locator(f'a[href$=":{port}/report"]').first.get_attribute("href"))
    expect(page.locator(".findings li").first).to_contain_text("beta")
    assert "Warning" not in ui.log.read_text()

    ui.process.terminate()
    wait_for(lambda: not is_listening(port), what="the viewer's end")


def test_a_refused_key_is_red_until_from_failure_asks_again_and_a_run_shows_its_cost(user, server, page):
    server.key = "right"
    user.add_dataset("MOSI", size=6)
    schedule = {"name": "nightly", "cron": "0 3 * * *"}
    user.configure(
        models=[entry(server, "bad", api_key_env="BAD_API_KEY"), entry(server, "good")], schedules=[schedule]
    )
    (user.home / ".env").write_text("OPENKEY_API_KEY=right\nBAD_API_KEY=wrong\n")
    ui = RunningUi(user)
    ui.log_in(page)
    place = f"{ui.address}/locations/emobench_assets.definitions"

    page.goto(f"{place}/jobs/evaluate/playground")
    page.get_by_role("button", name="Launch Run").click()
    run = ui.evaluation_ends(1)
    assert (run["status"], paid(server)) == ("FAILURE", {"good": 6})
    page.goto(f"{ui.address}/assets/replies?view=partitions")
    for state in ("Failed (1)", "Materialized (1)"):
        expect(page.get_by_text(state)).to_be_visible()
    page.goto(f"{ui.address}/runs/{run['id']}")
    for state in ("Errored (1)", "Succeeded (2)"):
        expect(page.get_by_text(state)).to_be_visible()

    (user.home / ".env").write_text("OPENKEY_API_KEY=right\nBAD_API_KEY=right\n")
    page.get_by_role("button", name="Re-execute").locator("xpath=following::button[1]").click()
    page.get_by_text("From failure", exact=True).click()
    assert (ui.evaluation_ends(2)["status"], paid(server)) == ("SUCCESS", {"good": 6, "bad": 6})
    page.goto(f"{ui.address}/assets/replies?view=partitions")
    expect(page.get_by_text("Materialized (2)")).to_be_visible()
    synced = (
        '{assetNodeOrError(assetKey:{path:["replies"]}){...on AssetNode{staleStatus(partition:"MOSI|bad")}}}'
    )
    assert ui.ask(synced)["assetNodeOrError"]["staleStatus"] == "FRESH"
    page.goto(f"{ui.address}/runs")
    expect(page.get_by_text("emobench/cost: $0.0600").first).to_be_visible()

    page.goto(f"{place}/schedules/nightly")
    expect(page.get_by_text("until its entry in emobench.yaml has")).to_be_visible()

    # With no judge and no questionnaire, two kinds of partition have no key at all.
    page.goto(f"{ui.address}/asset-groups")
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_role("button", name="Launch backfill").click()
    assert (ui.backfill_ends(1), paid(server)) == ("COMPLETED_SUCCESS", {"good": 6, "bad": 6})
    wait_for(lambda: user.sql("SELECT count(*) FROM leaderboard WHERE source = 'measured'") == [(2,)])
