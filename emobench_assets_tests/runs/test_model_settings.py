"""A model's id and its request settings, from an entry to the tables."""

import json

import pytest

from emobench_assets.errors import InputError
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.runs.plan import Plan
from emobench_assets.settings import validated
from emobench_assets.study.variants import dataset_setup, variant_name
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.servers import ModelServer
from emobench_assets_tests.support.user import MODEL, answer_anything

OWN_PLATFORM = """
from emobench_assets.llm.base import LLMChat

class Moody(LLMChat):
    takes_settings = ("top_p", "mood")

    def __init__(self, model_name, spec):
        super().__init__(model_name)
        self.mood = spec.options.get("mood", "neutral")

    def chat(self, messages):
        return [f"{self.mood}\\n({self.model_name})"]
"""


@pytest.fixture(autouse=True)
def _data(user):
    user.add_dataset(size=3)


def name_of(**settings):
    return variant_name(dataset_setup(ModelSpec(name="m", platform="openkey", **settings)))


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"model_id": "other", "extra_body": "{}", "options": None}, "text"),
        ({"temperature": 0.6, "top_p": 0.95, "top_k": 20}, "text,temperature=0.6,top_p=0.95,top_k=20"),
        ({"reasoning_effort": "low"}, "text,reasoning_effort=low"),
        (
            {"chat_template_kwargs": {"enable_thinking": False}},
            "text,chat_template_kwargs.enable_thinking=false",
        ),
        ({"extra_body": {"b": {"c": "on"}, "a": -1.5}}, "text,extra_body.a=-1.5,extra_body.b.c=on"),
        (
            {"modalities": ["text", "video", "audio"], "sound_in_video": True},
            "text+video+audio,video_url,sound_in_video",
        ),
        ({"modalities": ["text", "video"], "sound_in_video": True}, "text+video,video_url"),
        ({"sound_in_video": True}, "text"),
    ],
)
def test_a_setting_names_the_variant(settings, name):
    assert name_of(**settings) == name


def test_objects_that_differ_never_share_a_name():
    values = [
        1,
        "1",
        True,
        "true",
        None,
        "null",
        [1],
        [],
        {},
        "a,b",
        "a",
        {"b": 1},
        "x" * 99,
        "x" * 100,
        'a"',
        "é",
    ]
    bodies = [{"a": value} for value in values] + [{"a.b": 1}, {"a": 1, "b": 1}, {"a": "1,extra_body.b=1"}]
    names = {name_of(extra_body=body) for body in bodies}
    assert len(names) == len(bodies) and max(map(len, names)) < 50


@pytest.mark.parametrize(
    "value", ["{seed: 1}", "[1]", '{"a": NaN}', '{"a":' * 5000, {"a": "x" * 50_000}, {"a": {1}}]
)
def test_what_is_no_json_object_is_refused_by_name(value):
    with pytest.raises(InputError, match="extra_body: give a JSON object"):
        validated(ModelSpec, {"name": "m", "platform": "openkey", "extra_body": value})


@pytest.mark.parametrize(
    "body",
    [
        {"auth": {"api_key": "abc"}},
        {"user": "sk-0123456789abcdef"},
        *(
            {name: "abc"}
            for name in ("key", "token", "hf_token", "apiToken", "secret_key", "aws_secret_access_key")
        ),
    ],
)
def test_a_key_in_a_setting_is_refused_and_not_repeated(lab, monkeypatch, body):
    monkeypatch.setenv("OPENKEY_API_KEY", "sk-0123456789abcdef")
    with pytest.raises(InputError, match=r"extra_body of .* holds a password or key") as refusal:
        lab.plan(extra_body=body)
    assert "abc" not in str(refusal.value)


def test_one_object_spelled_in_two_ways_is_bought_once(lab):
    assert lab.ask(extra_body='{"seed": 1, "user": "a"}') == 3
    assert lab.ask(extra_body={"user": "a", "seed": 1.0}) == 0
    assert lab.ask(extra_body={"user": "a", "seed": 2}) == 3
    assert lab.sql("SELECT count(DISTINCT variant), count(*) FROM predictions") == [(2, 6)]


def test_one_id_on_two_servers_is_two_models(user, lab, server):
    with ModelServer(lambda text: "positive") as other:
        user.configure(
            models=[entry(own, name, model_id="qwen") for name, own in (("a", server), ("b", other))]
        )
        lab.ask()
    assert {call.model for call in server.calls + other.calls} == {"qwen"}
    assert lab.sql("SELECT DISTINCT model, predicted FROM predictions ORDER BY 1") == [
        ("a", "neutral"),
        ("b", "positive"),
    ]
    assert lab.sql("SELECT DISTINCT model_id FROM evaluations") == [("qwen",)]
    with pytest.raises(InputError, match="--model-id is one model's id"):
        lab.plan(model_id="qwen")


@pytest.mark.parametrize(("first", "second"), [("v1", "v2"), (None, "v2"), ("v1", MODEL)])
def test_another_id_is_refused_in_a_round_that_has_replies(user, lab, server, first, second):
    user.add_dataset("MOSEI")
    earlier = lab.plan(model_id=second)
    lab.ask(model_id=first, datasets=["MOSI"])
    for attempt in (
        lambda: lab.plan(model_id=second, datasets=["MOSEI"], top_p=0.5),
        lambda: lab.ask(Plan(earlier.model_runs)),
    ):
        with pytest.raises(InputError, match=f'has replies from the id "{first or MODEL}"'):
            attempt()
    assert lab.ask(model_id=second, datasets=["MOSI"], round="next") == 3
    assert [call.model for call in server.calls] == [first or MODEL] * 3 + [second] * 3


def test_two_entries_of_one_name_need_one_id(user, lab, server):
    user.configure(models=[entry(server, model_id="v1"), entry(server, model_id="v2", top_p=0.5)])
    with pytest.raises(InputError, match="Give each id a name of its own"):
        lab.plan()


def test_an_id_is_remembered_and_finds_the_price(user, lab, server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789abcdef")
    user.configure()
    where = {"platform": "openai", "base_url": server.url, "model_id": "gpt-5.4"}
    lab.ask(models=["ours"], **where, modalities=["text"], limit=1, max_cost=1, extra_body={"seed": 1})
    assert lab.ask(lab.plan_partitions(("ours", "MOSI"))) == 2
    assert lab.ask(models=["ours"], modalities=["text"]) == 3
    assert {call.model for call in server.calls} == {"gpt-5.4"}
    assert lab.sql("SELECT bool_and(cost > 0) FROM usage") == [(True,)]


def test_two_ids_under_one_name_are_two_judges(user, lab, server):
    server.answer = lambda text: "Rating: 4" if "<explanation>" in text else "They laughed at a pun."
    for model, judge in (("a", "judge"), ("b", "v1"), ("c", "v2")):
        user.configure(models=[entry(server, model)], judge=entry(server, "judge", model_id=judge))
        assert lab.ask(edition="starter", datasets=["smile"], limit=1) == 3
    assert lab.sql("SELECT model, judge FROM judgments WHERE total IS NOT NULL ORDER BY model") == [
        ("a", "judge"),
        ("b", "judge,model_id=v1"),
        ("c", "judge,model_id=v2"),
    ]


def test_a_partition_goes_on_with_the_models_last_id_and_not_its_subjects(user, lab, server):
    user.configure()
    user.add_dataset("MOSEI", size=3)
    own = {"models": ["ours"], "platform": "openkey", "base_url": server.url, "modalities": ["text"]}
    lab.ask(**own, model_id="v1", datasets=["MOSI", "MOSEI"])
    lab.ask(**own, model_id="v2", datasets=["MOSI"], round="next")
    assert lab.ask(lab.plan_partitions(("ours", "MOSI"), ("ours", "MOSEI"))) == 3
    assert [call.model for call in server.calls] == ["v1"] * 6 + ["v2"] * 6


def test_a_platform_of_ones_own_declares_the_settings_that_name_its_variants(user, lab):
    (user.home / "moody.py").write_text(OWN_PLATFORM)
    own = {"name": "m", "model_id": "inner", "platform": "moody:Moody"}
    user.configure(models=[own, own | {"options": {"mood": "positive"}, "top_p": 0.5}])
    lab.ask()
    assert lab.sql("SELECT DISTINCT variant, reply FROM predictions ORDER BY 1") == [
        ("text", "neutral\n(inner)"),
        ("text,top_p=0.5,options.mood=positive", "positive\n(inner)"),
    ]
    with pytest.raises(InputError, match='Did you mean "mood"'):
        lab.plan(options={"mod": "sad"})
    with pytest.raises(InputError, match="list it in the class's takes_settings"):
        lab.plan(constrained=True)


def test_structured_replies_are_read_for_every_dataset_and_questionnaire(lab, server):
    def last_choices(call):
        if held := call.body.get("response_format"):
            fields = held["json_schema"]["schema"]["properties"]
            server.answer = lambda _: json.dumps({name: own["enum"][-1] for name, own in fields.items()})
        else:
            server.answer = answer_anything

    server.fault = last_choices
    lab.ask(edition="starter", constrained=True, limit=1, repeat=1)
    found = dict(
        lab.sql("SELECT dataset, predicted FROM predictions WHERE sent LIKE '%\"constrained\": true%'")
    )
    assert len(found) == 12 and None not in found.values()
    assert (found["MELD"], found["FGMSA"], found["MUSTARD"]) == ("anger", "strong positive", "false")
    assert lab.sql("SELECT DISTINCT variant, score FROM scores") == [("shuffled,constrained", 50)]


def test_figures_say_so_when_a_server_ignored_the_form(user, lab):
    lab.ask(constrained=True)
    lab.ask(constrained=True, edition="starter", questionnaires=["PANAS"], limit=2, repeat=2)
    assert lab.sql("SELECT DISTINCT note FROM metrics") == [
        ("The server did not hold 3 of 3 replies to the form.",)
    ]
    assert "did not hold" not in str(lab.sql("SELECT note FROM comparisons"))
    lab.server.answer = lambda text: "\n".join(f"{n}: 2" for n in range(1, 21))
    lab.ask(constrained=True, edition="starter", questionnaires=["PANAS"], limit=2, repeat=3)
    assert "did not hold 3 of 9" in str(lab.sql("SELECT note FROM comparisons"))
