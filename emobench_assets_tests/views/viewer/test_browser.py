"""The viewer's real server, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from emobench_assets import add_dataset, compare, correct, evaluate
from emobench_assets.store.home import Home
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


def test_two_sides_open_with_the_difference_that_compare_gives(tab, origin, made):
    row = compare(f"{A}|text", f"{B}@initial", datasets="MOSI", home=made.home.root).row(0, named=True)
    tab.page.goto(origin + samples_link("MOSI", [f"{A}|text", f"{B}@initial"]))
    said = f"No clear difference: B - A is {row['diff']:+.1f} ({row['ci_low']:+.1f} to {row['ci_high']:+.1f})"
    expect(tab.page.locator("h1 + .difference")).to_contain_text(said)


def test_a_score_is_a_bar_with_its_interval_and_baselines_and_a_partial_run_is_named(tab, origin):
    page = tab.page
    page.goto(origin + samples_link("tickets", [A]))
    whole = page.locator(".bar").bounding_box()
    bar, chance, usual = (
        page.locator(f".bar {part}").bounding_box() for part in ("rect", ".chance", ".usual")
    )
    places = bar["width"], chance["x"] - whole["x"], usual["x"] - whole["x"]
    # The model always says "calm", which a third of the tickets are.
    assert [place / whole["width"] for place in places] == pytest.approx([1 / 3, 1 / 2, 2 / 3], abs=0.01)
    assert page.locator(".bar line").count() == 3
    page.goto(origin)
    page.locator(".partly").get_by_role("link", name=f"{B} on MOSI").click()
    expect(page.get_by_text("2 of 6 answered")).to_be_visible()
    assert tab.errors == []


def test_situations_sort_by_their_change_and_show_their_items_words(tab, origin):
    page = tab.page
    page.goto(origin + samples_link("PANAS", [A]))
    for order, first in (("fall in Negative Affect", "fridge"), ("largest change", "seat")):
        page.get_by_role("link", name=order).click()
        expect(page.locator(".samples tbody tr").first).to_contain_text(first)
    expect(page.locator(".samples tbody tr").first).to_contain_text("Upset\u00a0+3.0")
    page.locator(".samples th a").first.click()
    page.get_by_text("Response 1").click()
    expect(page.locator("details[open] .answers tr", has_text="Upset")).to_have_text(
        re.compile(r"2\.0\s*5\s*\+3\.0")
    )


def test_two_readings_on_one_page_are_both_saved_and_a_stale_undo_erases_none(tab, user, own_home):
    page, corrected = tab.page, "SELECT model, predicted FROM predictions WHERE read_by = 'person' ORDER BY 2"
    with serving(own_home, page) as origin:
        page.goto(origin + samples_link("MOSI", [f"{A}|text", f"{B}@initial"], "/sample", id="1"))
        for choice, label in zip(
            page.locator(".correction select").all(), ("negative", "neutral"), strict=True
        ):
            choice.select_option(label)
        page.get_by_role("button", name="Save the reading").first.click()
        expect(page.get_by_role("button", name="Undo")).to_have_count(2)
        assert user.sql(corrected) == [(A, "negative"), (B, "neutral")]

        correct([{"model": A, "variant": "text", "dataset": "MOSI", "sample_id": 1, "label": "(no label)"}])
        page.get_by_role("button", name="Undo").first.click()
        expect(page.get_by_text("has meanwhile been corrected")).to_be_visible()
        assert user.sql(corrected) == [(B, "neutral"), (A, None)]


def test_an_unread_vote_and_a_curly_apostrophe_are_found(tab, user):
    add_dataset(
        [{"text": text, "label": text} for text in ("I don’t mind", "fine")], name="own", label="label"
    )
    replies = iter(["fine", "Who knows?", "fine", "fine", "fine", "fine"])
    evaluate("m", ask=lambda _: next(replies), datasets="own", votes=3)
    page = tab.page
    with serving(Home.open(), page) as origin:
        page.goto(origin + samples_link("own", ["m"]))
        page.get_by_role("link", name="Unread 1", exact=True).click()
        expect(page.locator(".samples tbody th p")).to_have_text(["I don’t mind"])
        for text in ("DON'T", "who knows?"):
            page.goto(origin + samples_link("own", ["m"], text=text))
            expect(page.locator(".samples tbody th p")).to_have_text(["I don’t mind"])


@pytest.mark.parametrize(
    ("table", "more"), [(".samples", {}), ("#slices .scroll:last-of-type table", {"by": "n"})]
)
def test_a_long_tables_header_stays_in_view(tab, user, table, more):
    add_dataset(
        [{"text": f"Line {n}", "n": f"n{n}", "label": "ab"[n % 2]} for n in range(80)],
        name="own",
        label="label",
    )
    for name in "wxyz":
        evaluate(name, ask=lambda _: "a", datasets="own")
    page = tab.page
    with serving(Home.open(), page) as origin:
        for models in ("w", "wxyz"):
            page.goto(origin + samples_link("own", models, **more))
            page.locator(f"{table} tbody tr").nth(45).evaluate("row => row.scrollIntoView({block: 'end'})")
            expect(page.locator(f"{table} thead th").first).to_be_in_viewport()
