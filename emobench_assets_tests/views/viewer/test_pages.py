import base64
import io
import re

import pytest
from PIL import Image

from emobench_assets.store.home import Home
from emobench_assets_tests.support.clips import number_of
from emobench_assets_tests.support.viewer import Visitor
from emobench_assets_tests.views.report.simulated import Simulation
from emobench_assets_tests.views.viewer.conftest import SCRIPT, TICKETS, A, B

BOTH = {"dataset": "MOSI", "model": [A, f"{B}@initial"]}
WITH_VIDEO = f"{A}|text+video+audio,frames=4"


def test_the_first_page_has_every_evaluation_and_each_score_leads_to_its_samples(visitor):
    page = visitor.open("/")
    links = page.links(".results td a")
    assert len(set(links)) == 2 * 5 + 2
    for link, cell in zip(links, page.html.select(".results td a"), strict=True):
        samples = visitor.open(link)
        assert samples.ids
        assert samples.texts(".score b") == [figure.text for figure in cell.select("b")]
    assert "50.0 18.8 to 81.2" in page.text  # Wilson's interval for 3 of 6.
    assert "5 of 6" in page.text


def test_the_first_page_sorts_by_a_score_with_partial_results_last(tmp_path):
    made = Simulation(tmp_path)
    made.dataset("a", "MELD")
    made.dataset("b", right=0.9, asked=10)
    made.dataset("c", right=0.05)
    made.dataset("d", right=0.4)
    page = (visitor := Visitor(made.publish())).open("/")
    assert page.texts(".model") == list("abcd")
    page = visitor.open(page.links(".results thead a")[0])
    assert (page.texts("[aria-sort]"), page.texts(".model")) == (["MOSI ↓"], list("dcba"))


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ({"model": A}, "012345"),
        ({"model": A, "show": "wrong"}, "245"),
        ({"model": A, "show": "wrong-label"}, "25"),
        ({"model": A, "show": "unread"}, "4"),
        ({"model": WITH_VIDEO.replace("+", " ")}, "01234"),
        ({"model": f"{A}|text video audio,frames=4"}, "01234"),
        ({"model": A, "label": "Negative"}, "25"),
        ({"model": A, "predicted": "positive", "show": "wrong"}, "25"),
        ({"model": A, "text": " CLOUD nine"}, "4"),
        ({"model": A, "text": "line 3"}, "3"),
        ({"model": A, "text": "%' OR 1=1 --"}, ""),
        ({"show": "wrong"}, "12345"),
        ({"show": "unread"}, "34"),
        ({"show": "differ"}, "1234"),
        ({"show": "a-right"}, "13"),
        ({"show": "a-wrong"}, "24"),
        ({"text": "it is flat"}, "0"),
        ({"model": [f"{B}@initial", f"{B}@second"], "show": "differ"}, ""),
        ({"model": [f"{A}|text", WITH_VIDEO], "show": "differ"}, "01234"),
        ({"dataset": "osa", "model": B}, "01"),
        ({"dataset": "smile", "show": "wrong"}, "1"),
    ],
)
def test_the_filters_are_in_the_address(visitor, query, ids):
    page = visitor.open("/samples", **BOTH | query)
    assert page.ids == list(ids)
    assert page.texts(".tabs [aria-current] b") == [str(len(ids))]


@pytest.mark.parametrize("names", ["ab", "ba"])
def test_names_alone_mean_the_variant_that_they_share(tmp_path, names):
    made = Simulation(tmp_path)
    made.dataset("a")
    made.dataset("a", variant="text+video", failed=1)
    made.dataset("b", variant="text+video")
    page = Visitor(made.publish()).open("/samples", dataset="MOSI", model=list(names))
    assert page.texts(".card .setup") == ["text+video"] * 2


def test_with_one_round_variant_and_edition_no_page_names_them(tmp_path):
    made = Simulation(tmp_path)
    for model in "ab":
        made.dataset(model)
    visitor = Visitor(made.publish())
    pages = [visitor.open("/"), visitor.open("/samples", dataset="MOSI", model="a")]
    for page in (*pages, visitor.open(pages[1].links(".samples th a")[0])):
        assert not page.html.select(".setup")
        assert not re.search("round|initial|variant|edition|official|custom", page.texts("main")[0])


def test_a_misspelt_parameter_is_named_and_a_situation_opens_by_the_name_it_shows(visitor):
    assert 'Did you mean "label"' in visitor.open("/samples", 400, **BOTH, lable="sad").text
    page = visitor.open("/samples", dataset="PANAS", model=A)
    by_name = visitor.open("/sample", dataset="PANAS", model=A, id=page.ids[1])
    assert by_name.text == visitor.open(page.links(".samples th a")[1]).text


def test_a_row_has_the_samples_words_and_each_reply_as_text(visitor):
    page = visitor.open("/samples", **BOTH)
    assert "Line 4" in page.texts(".samples tbody th")[4]
    assert page.texts(".samples tbody tr:nth-child(5) blockquote") == [SCRIPT, "positive"]
    for seen in (page, visitor.open("/"), visitor.open("/sample", **BOTH, id="4")):
        assert B in seen.texts(".model")
        assert not seen.html.select("main script, [onerror]")


@pytest.mark.parametrize("dataset", ["MOSI", "MC-EIU", "tickets"])
def test_each_cell_of_a_matrix_leads_to_as_many_samples_as_it_counts(visitor, dataset):
    page = visitor.open("/samples", **BOTH | {"dataset": dataset}, text="no such words")
    cells = list(zip(page.links(".matrix a"), page.texts(".matrix a"), strict=True))
    assert (
        sum(int(count) for _, count in cells) == 2 * {"MOSI": 6, "MC-EIU": 2 * 3, "tickets": TICKETS}[dataset]
    )
    for link, count in cells:
        assert visitor.open(link).texts(".tabs [aria-current] b") == [count]


def test_a_slice_leads_to_its_samples_however_its_value_was_spelled(visitor):
    page = visitor.open("/samples", dataset="tickets", model=A)
    named = ".breakdown:not(#slices) > .scroll a"
    links = dict(zip(page.texts(named), page.links(named), strict=True))
    found = {value.lower(): visitor.open(link).ids[:3] for value, link in links.items()}
    assert found == {"email": ["0", "1", "4"], "phone": ["2", "6", "10"], "(blank)": ["3", "7", "11"]}


def test_pages_hold_every_sample_once_and_steps_keep_to_the_filter(visitor):
    pages = [visitor.open("/samples", dataset="tickets", model=A, show="wrong")]
    while following := pages[-1].links("[rel=next]"):
        pages.append(visitor.open(following[0]))
    assert [id_ for page in pages for id_ in page.ids] == [str(n) for n in range(TICKETS) if n % 3]
    first = visitor.open(pages[1].links(".samples th a")[0])
    assert "51 of 80" in first.text
    assert "sample 74" in visitor.open(first.links("[rel=prev]")[0]).text
    assert visitor.open(first.links(".steps a")[0]).ids == pages[1].ids


def test_the_prompt_and_frames_are_those_that_the_server_received(visitor, made):
    page = visitor.open("/sample", dataset="MOSI", model=WITH_VIDEO, id="0")
    (call,) = (call for call in made.calls if call.pictures and "Line 0" in call.text)
    assert page.texts(".sample blockquote")[0] in " ".join(call.text.split())
    jpegs = [base64.b64decode(own["src"].partition(",")[2]) for own in page.html.select(".frames img")]
    frames = [Image.open(io.BytesIO(own)) for own in jpegs]
    assert [own.tobytes() for own in frames] == [own.tobytes() for own in call.pictures]
    # Four seconds at ten frames a second.
    assert list(map(number_of, frames)) == [5, 15, 25, 35]
    assert "Sent: text, 4 frames of 96 × 32, sound." in page.text
    assert not visitor.open("/sample", dataset="MOSI", model=A, id="0").html.select(".frames")


def test_reasoning_is_folded_and_each_vote_and_verdict_is_shown(visitor):
    page = visitor.open("/sample", **BOTH, id="0")
    assert page.texts("details.reasoning:not([open]) blockquote") == ["It is flat."]
    assert page.texts(".reply") == ["neutral", "neutral"]
    assert "<think>It is flat.</think>neutral" in page.texts("details blockquote")
    assert "The model refused" in visitor.open("/sample", **BOTH, id="3").text
    assert visitor.open("/sample", dataset="MOSI", model=B, id="1").texts(".reply") == ["negative"] * 3
    assert "4 of 10 from the judge" in visitor.open("/sample", dataset="smile", id="1").text


@pytest.mark.parametrize(
    ("id_", "words"),
    [("2", "no such clip"), ("3", "This file has changed"), ("4", "damaged, cut off or not a clip")],
)
def test_a_clip_that_is_missing_changed_or_broken_says_so_and_shows_no_frames(visitor, id_, words):
    page = visitor.open("/sample", dataset="MOSI", model=WITH_VIDEO, id=id_)
    assert words in page.text
    assert not page.html.select(".frames")


def test_a_situation_shows_its_answers_against_the_controls(visitor):
    query = BOTH | {"dataset": "PANAS"}
    assert len(visitor.open("/samples", **query).ids) == 3
    assert "fridge" in visitor.open("/samples", **query, show="unread").texts(".samples tbody")[0]
    (link,) = visitor.open("/samples", **query, show="differ").links(".samples th a")
    page = visitor.open(link)
    rows = page.texts(".card > .scroll .answers tr")
    assert [row for row in page.texts("details .answers tr") if "Upset" in row] == [
        *["4 Upset 2.0 5 +3.0"] * 2,
        *["4 Upset 2.0 1 -1.0"] * 2,
    ]
    assert [row for row in rows if "Upset" in row] == ["4 Upset 2.0 5.0 +3.0", "4 Upset 2.0 1.0 -1.0"]
    assert {"Negative Affect 20.0 23.0 +3.0", "Negative Affect 20.0 19.0 -1.0"} <= set(rows)
    assert sum("A stranger takes your seat." in prompt for prompt in page.texts("details blockquote")) == 4


@pytest.mark.parametrize(
    ("address", "status", "words"),
    [
        ("/samples?dataset=MOSY", 404, 'Did you mean "MOSI"?'),
        ("/samples?dataset=MOSI&model=acme/omni:7b", 404, f'Did you mean "{A}"?'),
        ("/samples?dataset=MOSI&edition=official", 404, "Choose from: custom"),
        ("/samples?dataset=MOSI&show=kept", 400, "Choose from: all, answered, wrong"),
        ("/samples?dataset=MOSI&page=two", 400, "is no page number"),
        ("/samples?dataset=MOSI&slice=channel", 400, "has no column"),
        ("/sample?dataset=MOSI&id=77", 404, 'nothing with the id "77"'),
        ("/nowhere", 404, "There is no such page."),
    ],
)
def test_a_wrong_address_is_told_what_is_wrong(visitor, address, status, words):
    assert words in visitor.open(address, status).text


def test_an_empty_home_says_how_to_fill_it(user):
    visitor = Visitor(Home.open(create=True))
    assert "emobench demo" in visitor.open("/").text
    for address in ("/report", "/samples?dataset=MELD"):
        assert "has no tables yet" in visitor.open(address, 400).text


def test_the_report_is_made_on_demand_and_leads_back_to_the_samples(visitor, made):
    page = visitor.open("/report")
    assert not made.home.report.exists()
    assert visitor.open(page.links('a[href^="/samples"]')[0]).ids
