"""The viewer's real server, in a real browser."""

import pytest
from playwright.sync_api import expect

from emobench_assets.views.viewer_links import samples_link
from emobench_assets_tests.support.browser import PHONE, open_tab
from emobench_assets_tests.support.viewer import serving
from emobench_assets_tests.views.viewer.conftest import A, B


@pytest.fixture(scope="module")
def shared_tab():
    with open_tab() as tab:
        expect.set_options(timeout=60_000)
        yield tab


@pytest.fixture
def tab(shared_tab):
    shared_tab.errors.clear()
    shared_tab.requests.clear()
    return shared_tab


@pytest.fixture(scope="module")
def origin(made, shared_tab):
    with serving(made.home, shared_tab.page) as own:
        yield own


def test_a_clip_plays_with_sound_and_can_be_sought_and_one_that_cannot_says_so(tab, origin):
    page = tab.page
    page.goto(origin + samples_link("MOSI", [f"{A}|text+video+audio,frames=4"], "/sample", id="0"))
    page.keyboard.press("p")
    page.wait_for_function(
        "() => clip.currentTime > 0.2 && clip.webkitAudioDecodedByteCount > 0 && !clip.muted"
    )
    page.keyboard.press("p")
    page.get_by_role("button", name="3.50 s").click()
    page.wait_for_function("() => clip.currentTime === 3.5 && !clip.seeking && clip.videoWidth === 96")
    expect(page.locator("#unplayable")).to_be_hidden()
    assert tab.errors == []
    assert all(address.startswith((origin, "data:")) for address in tab.requests)
    page.locator("#clip").click()
    expect(page.locator("#clip")).to_be_focused()
    page.keyboard.press("ArrowRight")
    expect(page.get_by_text("This browser cannot play")).to_be_visible()


def test_from_a_score_by_a_confusion_cell_to_its_samples_and_through_them(tab, origin):
    page = tab.page
    page.goto(origin)
    page.get_by_role("row", name=f"{A} text ·").get_by_role("link", name="50.0").first.click()
    page.get_by_role("link", name="2: negative read as positive").click()
    expect(page.locator(".samples th a")).to_have_text(["2", "5"])
    page.locator(".samples th a").first.click()
    for key, id_ in (("ArrowRight", 5), ("ArrowLeft", 2)):
        page.wait_for_load_state()
        page.keyboard.press(key)
        expect(page.locator("h1")).to_contain_text(f"sample {id_}")


def test_two_models_side_by_side_also_on_a_phone(tab, origin):
    page = tab.page
    page.goto(origin)
    for model in (A, B):
        page.get_by_role("checkbox", name=f"{model} text · round initial").check()
    page.get_by_role("combobox", name="side by side").first.select_option("MOSI")
    page.get_by_role("button", name="Compare").first.click()
    page.get_by_role("link", name="Where they differ").click()
    expect(page.locator(".samples th a")).to_have_text(["1", "2", "3", "4"])
    # The first page is in the order of the names, so B comes first.
    page.get_by_role("link", name="A right, B wrong").click()
    expect(page.locator(".samples th a")).to_have_text(["2", "4"])
    page.locator(".samples th a").last.click()
    expect(page.locator(".card .tag")).to_have_text(["right", "unread"])
    first, second = (card.bounding_box() for card in page.locator(".card").all())
    assert first["y"] == second["y"]
    assert tab.errors == []
    size = page.viewport_size
    page.set_viewport_size({"width": PHONE, "height": 800})
    for address in (
        page.url,
        origin,
        *(origin + samples_link(name, [A, f"{B}@initial"]) for name in ("MC-EIU", "PANAS")),
    ):
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE
    page.set_viewport_size(size)


def test_with_the_keyboard_alone_a_reading_is_corrected_and_undone_and_the_score_follows(tab, user, own_home):
    page = tab.page

    def tab_to(selector):
        page.wait_for_load_state()
        for _ in range(60):
            page.keyboard.press("Tab")
            if page.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab does not reach {selector}")

    with serving(own_home, page) as origin:
        page.goto(origin + samples_link("MOSI", [A], show="unread"))
        tab_to(".samples th a")
        page.keyboard.press("Enter")
        expect(page.locator("footer .score b")).to_have_text("50.0")
        tab_to(".correction select")
        page.keyboard.type("pos")
        tab_to(".correction button")
        page.keyboard.press("Enter")
        expect(page.locator("footer .score b")).to_have_text("66.7")
        expect(page.locator("footer")).to_contain_text(
            "A person has corrected the reading of 1 of 6 replies."
        )
        assert user.sql("SELECT model, sample_id, correct FROM predictions WHERE read_by = 'person'") == [
            (A, "4", True)
        ]
        tab_to("[name=undo]")
        page.keyboard.press("Enter")
        expect(page.locator("footer .score b")).to_have_text("50.0")
        expect(page.locator("footer")).not_to_contain_text("corrected")
