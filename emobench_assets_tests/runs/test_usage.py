from dataclasses import replace

import pytest

from emobench_assets.results.usage import compute_usage
from emobench_assets_tests.support.lab import PRICE, entry
from emobench_assets_tests.support.user import MODEL


def test_a_judges_calls_have_a_row_of_their_own(user, lab, server):
    user.configure(models=[entry(server, price=PRICE)], judge=entry(server, "judge", price=PRICE))
    lab.ask(edition="starter", datasets=["smile"])
    assert lab.sql(
        "SELECT role, called_model, calls, input_tokens, round(cost, 6) FROM usage ORDER BY 1"
    ) == [
        ("judge", "judge", 6, 600, 0.072),
        ("model", MODEL, 3, 300, 0.036),
    ]


def test_an_unknown_price_is_null_until_it_is_given_for_that_platform(user, lab, server):
    user.add_dataset(size=2)
    lab.ask()
    assert lab.sql("SELECT calls, cost FROM usage") == [(2, None)]
    free_elsewhere = {"name": MODEL, "platform": "local", "price": {"input": 0, "output": 0}}
    user.configure(models=[free_elsewhere, entry(server, price=PRICE)])
    assert lab.sql("SELECT cost FROM usage") == [(pytest.approx(0.024),)]


def test_a_total_with_an_unknown_part_is_null(user, lab, server):
    user.configure(models=[entry(server, price=PRICE)])
    user.add_dataset(size=2)
    lab.ask()
    (place,) = lab.journal.places()
    *entries, last = lab.journal.read(place)
    usage = compute_usage([{place: [*entries, replace(last, output_tokens=None, cost=None)]}], {})
    assert usage["calls", "input_tokens", "output_tokens", "cost"].rows() == [(2, 200, None, None)]
