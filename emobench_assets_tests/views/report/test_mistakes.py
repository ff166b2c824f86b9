"""The report shows why a model fails, and where to see the rest."""

import html
import re
from collections import Counter
from dataclasses import replace
from urllib.parse import parse_qs, urlsplit

import pytest

from emobench_assets.datasets.datasets import OWN
from emobench_assets.views.report.blocks import Quotes
from emobench_assets.views.report.data import read_report
from emobench_assets.views.report.page import render
from emobench_assets_tests.support.viewer import Visitor
from emobench_assets_tests.views.report.reading import blocks, tables_of
from emobench_assets_tests.views.report.simulated import Simulation

THOUGHT = (
    "<think>" + "The tone could mean many things. " * 100 + "So it is rage.</think>\nFinal answer: anger"
)


@pytest.fixture(scope="module")
def simulation(tmp_path_factory):
    simulation = Simulation(tmp_path_factory.mktemp("mistakes") / "home")
    simulation.dataset("thinks & errs", "MELD", 0.6, 500, unreadable=40, reply=THOUGHT)
    simulation.publish()
    return simulation


def test_counts_commonest_mistakes_and_whole_answers(simulation):
    ((group,),) = (own.groups for own in blocks(read_report(simulation.home), Quotes))
    read = [row for row in simulation.rows["predictions"] if row["status"] == "ok" and not row["correct"]]
    mistakes = Counter((row["expected"], row["predicted"]) for row in read)
    named = re.findall(r"(\w+) taken for (\w+) \((\d+)\)", group.summary)

    assert "500 replies: 160 wrong and 40 unreadable" in group.summary
    assert "Shown: 3 of the 160 wrong and 2 of the 40 unreadable." in group.summary
    assert [mistakes[gold, given] for gold, given, _ in named] == [int(n) for *_, n in named]
    assert [int(n) for *_, n in named] == [n for _, n in mistakes.most_common(3)]
    assert [quote.verdict for quote in group.quotes] == ["wrong"] * 3 + ["unparsed"] * 2 + ["right"]
    for quote in group.quotes:
        assert quote.text == "Final answer: anger" and quote.reasoning.endswith("So it is rage.")
        assert quote.words == f"Words of sample {quote.about.split()[1]}."


def test_each_count_leads_to_as_many_samples(tmp_path):
    simulation = Simulation(tmp_path / "home")
    simulation.dataset("a", right=0.5, failed=3, unreadable=7)
    table, visitor = tables_of(read_report(simulation.publish()))["mistakes"], Visitor(simulation.home)

    cells = dict(zip(table.header, table.whole().rows[0], strict=True))
    found = {name: len(visitor.open(cell.link).ids) for name, cell in cells.items() if cell.link}
    assert found == {"Replies": 37, "Wrong": 10, "Unreadable": 7}
    assert all(cells[name].text == str(n) for name, n in found.items())


def test_the_words_of_a_users_own_dataset_stay_out(simulation):
    results = read_report(simulation.home)
    own = replace(results, datasets={"MELD": replace(results.datasets["MELD"], benchmark=OWN)})

    assert "Words of sample" in repr(blocks(results, Quotes))
    assert "Words of sample" not in repr(blocks(own, Quotes))


@pytest.mark.parametrize(("viewer", "origin"), [(None, "127.0.0.1:3001"), ("", "")])
def test_links_lead_to_the_viewer(simulation, viewer, origin):
    page = render(read_report(simulation.home), viewer)
    link = urlsplit(html.unescape(re.search(r'href="([^"]*)">the wrong ones', page)[1]))

    assert (link.netloc, link.path) == (origin, "/samples")
    assert parse_qs(link.query) == {
        "dataset": ["MELD"],
        "model": ["thinks & errs@initial|text"],
        "edition": ["custom"],
        "show": ["wrong-label"],
    }
    assert ("emobench view" in page) == (viewer is None)
    assert ('href="/"' in page.partition("</header>")[0]) == (viewer == "")
