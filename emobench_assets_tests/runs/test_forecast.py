from emobench_assets.runs.forecast import forecast
from emobench_assets_tests.support.lab import PRICE, entry


def test_a_forecast_counts_the_calls_that_the_run_then_makes(user, lab, server):
    user.configure(models=[entry(server, price=PRICE)], judge=entry(server, "judge"))
    server.answer = lambda text: f"They laughed at pun {len(server.calls)}."
    flags = {"edition": "starter", "datasets": ["smile"], "questionnaires": ["PANAS"], "repeat": 2}

    def lines():
        plan = lab.plan(**flags)
        return [(line.label, line.stored, line.calls) for line in forecast(lab.workspace, plan)]

    assert lines() == [("smile", 0, 3), ("PANAS", 0, 2 * 17), ("smile, judged by judge", 0, 6)]
    lab.ask(**flags, limit=1)
    lab.ask(**flags, limit=2, judge=False)
    assert lines() == [("smile", 2, 1), ("PANAS", 6, 28), ("smile, judged by judge", 2, 4)]
    priced, _, unpriced = forecast(lab.workspace, lab.plan(**flags))
    assert priced.estimate.cost > 0 and unpriced.estimate.cost is None
    assert lab.ask(**flags) == 1 + 28 + 4
    assert [calls for *_, calls in lines()] == [0, 0, 0]


def test_stored_replies_give_the_forecast_their_real_token_counts(user, lab, server):
    user.configure(models=[entry(server, price=PRICE)])
    for name in ("MOSI", "SIMS"):
        user.add_dataset(name, size=10)

    def tokens(**flags):
        lines = forecast(lab.workspace, lab.plan(**flags))
        return [(own.is_counted, own.estimate.input_tokens, own.estimate.output_tokens) for own in lines]

    assert all(not is_counted and tokens_in < 300 for is_counted, tokens_in, _ in tokens())
    lab.ask(datasets=["MOSI"], sample=3)
    # The server counts 100 tokens in and 10 out, and the prompts are of one length.
    assert tokens() == [(True, 700, 70), (True, 1000, 100)]
    assert tokens(datasets=["MOSI"], round="later") == [(True, 1000, 100)]


def test_a_new_variant_is_forecast_by_the_counts_of_one_with_the_same_prompts(user, lab):
    user.add_dataset(size=5)
    lab.ask(max_tokens=50, limit=2)
    (line,) = forecast(lab.workspace, lab.plan(max_tokens=60))
    assert (line.estimate.input_tokens, line.estimate.output_tokens) == (5 * 100, 5 * 10)
