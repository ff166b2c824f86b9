import json
import os
from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import pytest

from emobench_assets import EmobenchError, InputError, compare, evaluate, query
from emobench_assets.store.home import Home
from emobench_assets_tests.support.dagster_ui import catch_up, instance
from emobench_assets_tests.support.lab import PRICE, entry

LABELS = ("neutral", "positive", "negative")


def knowing(messages):
    assert messages == [{"role": "user", "content": messages[0].content}]
    return LABELS[int(messages[-1]["content"].split()[1]) % 3]


def test_functions_in_threads_give_the_tables_that_the_command_makes(user, capsys, caplog, monkeypatch):
    user.configure()
    user.add_dataset(size=12)
    models = {"knowing": knowing, "stuck": lambda messages: "neutral"}
    with monkeypatch.context() as elsewhere, ThreadPoolExecutor() as threads:
        elsewhere.setenv("EMOBENCH_HOME", "elsewhere")
        results = list(
            threads.map(lambda n: evaluate(n, ask=models[n], datasets="MOSI", home=user.home), models)
        )
    scores = [result.metrics.filter(metric="accuracy")["value"].item() for result in results]
    assert (
        scores == [1, pytest.approx(1 / 3)] and results[0].predictions.height == results[0].new_replies == 12
    )
    printed = capsys.readouterr()
    assert printed.out == "" and "12/12" in printed.err and "reused" not in caplog.text
    catch_up()
    with instance() as dagster:
        for asset in ("replies", "metrics"):
            assert dagster.get_materialized_partitions(dg.AssetKey(asset)) == {"MOSI|knowing", "MOSI|stuck"}

    with pytest.raises(InputError, match=r'resume=True.*a new name, or a new round: round="round-2"'):
        evaluate("stuck", ask=knowing, yes=True)
    again = evaluate("stuck", ask=models["stuck"], resume=True)
    assert (again.new_replies, again.reused_replies) == (0, 12) and again.metrics.equals(results[1].metrics)

    differences, made = (
        compare("stuck", "knowing"),
        query("FROM metrics WHERE model = ? ORDER BY ALL", ["stuck"]),
    )
    assert differences.to_dicts() == json.loads(
        user.run("compare", "stuck", "knowing", "--format", "json").out
    )
    with pytest.raises(InputError):
        query("SELECT 1 AS a, 2 AS a")
    user.run("rebuild")
    assert query("FROM metrics WHERE model = 'stuck' ORDER BY ALL").equals(made)
    assert "No platform is known" in user.run("run", "--model", "stuck", status=2).err


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"datasets": "MELD", "sample": 1}, {"datasets": "MELD", "sample": 1, "seed": 5}),
        ({"control": True}, {"emotion": "Anger"}),
    ],
)
def test_an_edited_function_is_not_pooled_with_the_earlier_one(user, first, second):
    user.configure()
    evaluate("f", ask=lambda messages: "joy", edition="starter", **first)
    with pytest.raises(InputError, match="resume=True"):
        evaluate("f", ask=lambda messages: "fear", edition="starter", **second)


def test_a_platform_stops_at_its_cap_keeps_its_replies_and_is_judged(user, server):
    user.configure(models=[entry(server, "m", price=PRICE)], judge=entry(server, "judge", price=PRICE))
    user.add_dataset("smile", size=4)
    server.answer = lambda text: "Rating: 4" if "<reference>" in text else "A pun."
    with pytest.raises(EmobenchError, match="budget"):
        evaluate("m", max_cost=0.02)
    bought = len(server.calls)
    result = evaluate("m", questionnaires=[], datasets=["LR"])
    assert 0 < bought == result.reused_replies < 4 and result.cost == pytest.approx(
        0.012 * (len(server.calls) - bought)
    )
    assert result.metrics.filter(metric="judge_score")["value"].item() == pytest.approx(0.8)


def test_a_function_that_fails_for_some_samples_is_reported_and_for_all_raises(user):
    user.configure()
    user.add_dataset(size=3)
    result = evaluate("m", ask=lambda messages: "neutral" if " 0 " in messages[0].content else 1 / 0)
    assert (
        "2 of 3 ended in error" in result.problems[0]
        and f"ZeroDivisionError at {__file__}, line" in result.problems[0]
    )
    with pytest.raises(EmobenchError, match="must return the reply as a string"):
        evaluate("none", ask=lambda messages: None)


def test_a_home_is_not_given_the_keys_of_the_one_before(user):
    for name, keys in {"a": "OPENAI_API_KEY=one", "b": "OTHER=x", "c": "OPENAI_API_KEY=three"}.items():
        (user.folder / name).mkdir()
        (user.folder / name / ".env").write_text(keys)
    found = [Home.locate(name) and os.environ.get("OPENAI_API_KEY") for name in ("a", "b", "c", "none", "a")]
    assert found == ["one", None, "three", None, "one"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: evaluate("m", ask=knowing, limt=3), 'Did you mean "limit"'),
        (lambda: evaluate("m", ask=knowing, limit="many"), "limit"),
        (lambda: evaluate("m", ask=knowing, datasets=["MOSSI"]), 'Did you mean "MOSI"'),
        (lambda: evaluate("m", ask=knowing, datasets=3), "must be text"),
        (lambda: evaluate("m", ask=knowing, platform="openai"), "only one of"),
        (lambda: evaluate("m", ask=knowing, temperature=1), "would have no effect"),
        (lambda: evaluate("m", ask="neutral"), "must be a function"),
        (lambda: evaluate("m", model="owner/name"), "must be a transformers model"),
        (lambda: evaluate(knowing), "models"),
        (lambda: evaluate("m"), "No platform"),
        (lambda: query("FROM metrics", home="nowhere"), "no home"),
        (lambda: query(" "), "Give a query"),
        (lambda: compare("a", "b"), "no tables yet"),
    ],
)
def test_bad_input_raises_our_error(user, call, message):
    user.add_dataset(size=1)
    with pytest.raises(InputError, match=message):
        call()


def test_a_home_that_is_opened_meanwhile_does_not_change_the_keys_of_an_evaluation(user):
    user.configure()
    user.add_dataset(size=1)
    (other := user.folder / "other").mkdir()
    for home, key in ((user.home, "ours"), (other, "theirs")):
        (home / ".env").write_text(f"SOME_API_KEY={key}")

    def ask(messages):
        Home.open(given=other)
        with pytest.raises(InputError, match="a process for each home"):
            evaluate("m", ask=knowing, home=other)
        return f"neutral, says {os.environ['SOME_API_KEY']}"

    assert evaluate("m", ask=ask).predictions["reply"].item() == "neutral, says ours"
