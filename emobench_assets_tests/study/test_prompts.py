"""Named prompts, from emobench.yaml to the request and back to a variant."""

import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from emobench_assets.errors import InputError
from emobench_assets.settings import load_settings
from emobench_assets.study.prompts import PromptError, render
from emobench_assets_tests.datasets.user.conftest import add  # noqa: F401
from emobench_assets_tests.support.browser import open_tab
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.user import MODEL

ROWS = [
    ("id", "text", "label", "region"),
    (1, "My train left without me again", "cross", "north"),
    (2, "{{ 7 * 7 }} {% raw", "glad", "south"),
]
PANAS = {"questionnaires": ["PANAS"], "edition": "starter", "limit": 1, "repeat": 1}
VARIANTS = "SELECT variant, count(*) FROM predictions GROUP BY ALL ORDER BY ALL"


@pytest.fixture
def prompts(user, server, add):  # noqa: F811
    add(ROWS, text="text", id="id")
    return lambda *others, **named: user.configure(
        models=[entry(server), *(entry(server, name) for name in others)], prompts=named
    )


def turns(call):
    return [(message["role"], message["content"]) for message in call.body["messages"]]


def test_the_request_has_the_system_message_the_examples_and_the_samples_words_unrun(prompts, lab, server):
    examples = [{"user": "{{ text }} Hooray", "assistant": "glad"}]
    template = "{{ text }} ({{ fields.region }}): {{ labels }}? {{ labels|join('/') }}"
    prompts(mine={"system": "Choose from {{ labels|length }}.", "template": template, "examples": examples})
    server.answer = lambda text: "glad"
    assert lab.ask(datasets=["own"], prompt="mine") == 2
    assert turns(server.calls[1]) == [
        ("system", "Choose from 2."),
        ("user", "{{ text }} Hooray"),
        ("assistant", "glad"),
        ("user", "{{ 7 * 7 }} {% raw (south): cross, glad? cross/glad"),
    ]
    assert lab.sql("SELECT variant, correct FROM predictions ORDER BY sample_id") == [
        ("text,prompt=mine", False),
        ("text,prompt=mine", True),
    ]


@pytest.mark.slow
def test_the_report_shows_a_prompt_as_it_was_written(prompts, user, tmp_path):
    prompts(
        p={
            "system": "<b>Brief</b>",
            "template": "{{ text }}\nHow?",
            "examples": [{"user": "Hi", "assistant": "glad"}],
        }
    )
    user.run("run", "--dataset", "own", "--prompt", "p")
    user.run("report", "--output", tmp_path / "shown.html")
    with open_tab() as tab:
        tab.page.goto((tmp_path / "shown.html").as_uri())
        cells = tab.page.locator("#table-prompts td").all_inner_texts()
    assert cells == ["text,prompt=p", "<b>Brief</b>", "{{ text }}\nHow?", "user: Hi\nassistant: glad"]


@given(st.text())
def test_any_words_come_through_as_they_are(words):
    assert render("<{{ text }}>", {"text": words}) == f"<{words}>"


@pytest.mark.parametrize("is_note_lost", [False, True])
def test_an_edit_is_another_variant_for_every_model_and_no_text_is_lost(prompts, lab, is_note_lost):
    own = {"datasets": ["own"], "prompt": "p", "models": [MODEL]}
    prompts(p={"template": "First: {{ prompt }}"})
    assert lab.ask(**own) == 2
    if is_note_lost:
        (lab.home.root / "journal/prompts.json").unlink()

    prompts("other", p={"template": "Second: {{ prompt }}"})
    assert lab.ask(**own | {"models": [MODEL, "other"]}) == 4
    first, (edited, count) = lab.sql(VARIANTS)
    assert first == ("text,prompt=p", 2) and edited.startswith("text,prompt=p@") and count == 4

    prompts(p={"template": "First: {{ prompt }}"}, renamed={"template": "Second: {{ prompt }}"})
    assert (lab.ask(**own), lab.ask(**own | {"prompt": "renamed"})) == (0, 0)
    prompts()
    assert lab.sql(VARIANTS) == [first, (edited, 4), ("text,prompt=renamed", 2)]
    texts = lab.sql(
        "SELECT DISTINCT settings ->> '$.prompt.template' FROM evaluations WHERE variant = ?", edited
    )
    assert texts == [("Second: {{ prompt }}",)]


@pytest.mark.parametrize(
    ("prompt", "flags", "said"),
    [
        ({"template": "{{ fields.age }}"}, {}, "own, sample \"1\": the sample has no field 'age'"),
        ({"template": "{{ situation }}"}, {}, '"situation", which only questionnaires have'),
        ({"template": "{{ text }}"}, PANAS, '"text", which only datasets have'),
        ({"template": "{{ items }}"}, PANAS, "both `situation` and `items`"),
        ({"template": "{{ situation }}{{ items|sort|join(' ')|lower }}"}, PANAS, "`items` in another order"),
        (
            {"template": "{{ situation }}{% for i in items %} {{ loop.index0 }}. {{ i }}{% endfor %}"},
            PANAS,
            "1, 2, 3",
        ),
        ({"template": "{% if false %}x{% endif %}"}, {}, "gives no text"),
        ({"template": "{{ text.upper }}"}, {}, "and not text"),
        ({"template": "{{ text.__class__.__mro__ }}"}, {}, "unsafe"),
        ({"template": "{{ labels.append(1) }}"}, {}, "unsafe"),
        ({"template": "{{ text * 10**9 }}"}, {}, "too large"),
        (
            {"examples": [{"user": "Say: my train left, without me again!", "assistant": "x"}]},
            {},
            "example 1",
        ),
        ({"examples": [{"user": 'Text: "7 7 raw"', "assistant": "x"}]}, {}, 'sample "2": its example 1'),
        ({"system": "Hello."}, {"prompt": "q"}, 'has no prompt "q"'),
    ],
)
def test_a_prompt_that_cannot_be_put_is_refused_before_any_call(prompts, lab, server, prompt, flags, said):
    prompts(p=prompt)
    with pytest.raises(InputError) as refusal:
        lab.ask(**{"prompt": "p"} | ({} if flags is PANAS else {"datasets": ["own"]}) | flags)
    assert said in str(refusal.value) and not server.calls


def test_an_entrys_prompt_can_be_turned_off(user, prompts, lab, server):
    user.configure(models=[entry(server, prompt="p")], prompts={"p": {"system": "Be brief."}})
    user.run("run", "--dataset", "own", "--prompt", "")
    assert user.sql(VARIANTS) == [("text", 2)]


def test_compare_says_that_a_prompt_has_been_edited_and_takes_only_the_named_variant(prompts, user, lab):
    for system in ("First.", "Second."):
        prompts(p={"system": system})
        lab.ask(datasets=["own"], prompt="p")
        lab.ask(**PANAS, prompt="p")
    user.run("run", "--dataset", "own", "--yes")
    said = user.run("compare", f"{MODEL}|text", f"{MODEL}|text,prompt=p").err
    assert "is the prompt's first text. An edited one is \"text,prompt=p@" in said


def test_an_example_may_be_a_sample_that_the_run_does_not_ask(prompts, lab):
    prompts(p={"examples": [{"user": ROWS[2][1], "assistant": "glad"}]})
    assert lab.ask(datasets=["own"], prompt="p", limit=1) == 1


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("p:\n    template: '{{ txet }}'", 'no variable "txet"'),
        ("p:\n    template: '{{ text'", "in its line 1"),
        ("p:\n    template: 'Read {text}'", "Write {{ text }}"),
        ("p:\n    template: '{{ labels|random }}'", "random"),
        ("p:\n    templat: x", '"templat" is not a setting'),
        ("p:\n    examples: [{assistant: a}]", "by turns"),
        ("p: {}", "give it a system"),
        ("a,b:\n    system: x", "cannot name a prompt"),
        (f"p:\n    system: {'x' * 100_001}", "limit of 100,000"),
        (f"p:\n    system: '{{{{ {'(' * 500}1{')' * 500} }}}}'", "nested too deeply"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_in_the_settings_is_named_with_its_line(lab, text, said):
    lab.home.settings.write_text(f"prompts:\n  {text}\n")
    with pytest.raises(InputError, match=r"emobench\.yaml.*line \d") as refusal:
        load_settings(lab.home)
    assert said in str(refusal.value)


@pytest.mark.parametrize(
    "examples",
    [
        "[{user: a, assistant: 1}]",
        "[{assistant: 1, user: a}]",
        "[{user: a}, {assistant: 1}]",
        "[{role: user, content: a}, {role: assistant, content: 1}]",
    ],
)
def test_examples_are_read_as_people_write_them(prompts, lab, examples):
    prompts(p={"examples": yaml.safe_load(examples)})
    assert load_settings(lab.home).prompts["p"].stored("p")["examples"] == [{"user": "a", "assistant": "1"}]


def test_a_template_cannot_make_text_without_end():
    with pytest.raises(PromptError, match="limit of 1,000,000"):
        render(
            "{% for a in range(99999) %}{% for b in range(99999) %}{{ text }}{% endfor %}{% endfor %}",
            {"text": "x" * 99},
        )


def test_a_questionnaires_answers_are_read_by_the_numbers_that_the_template_shows(prompts, lab, server):
    prompts(p={"template": "{{ situation }}\n{{ scale|min }} to {{ scale|max }}: {{ scale }}\n{{ items }}"})
    server.answer = lambda text: json.dumps(
        {line.split(".")[0]: 5 if line.lower().endswith("proud") else 1 for line in text.split("\n")[2:]}
    )
    lab.ask(**PANAS, prompt="p")
    assert "1 to 5: 1 = very slightly or not at all, 2 = a little," in server.calls[0].text
    assert lab.sql("SELECT DISTINCT variant, category, score FROM scores ORDER BY ALL") == [
        ("shuffled,prompt=p", "Negative Affect", 10),
        ("shuffled,prompt=p", "Positive Affect", 14),
    ]


def test_the_same_template_gives_the_same_text_in_every_process():
    fields = dict.fromkeys("hgfedcba")
    assert render("{{ (fields.keys() - ['a'])|join }} {{ 3 - 1 }}", {"fields": fields}) == "bcdefgh 2"


def test_a_sample_beyond_the_limit_that_lacks_the_field_takes_no_result_away(prompts, user, lab, add):  # noqa: F811
    prompts(p={"template": "{{ prompt }} {{ fields.region }}"})
    lab.ask(datasets=["own"], prompt="p")
    Path("more.jsonl").write_text('{"id": 3, "text": "Later", "label": "glad"}\n')
    add(Path("more.jsonl"), text="text", id="id", append=True)
    user.run("run", "--dataset", "own", "--prompt", "p", "--limit", 2)
    assert user.sql(VARIANTS) == [("text,prompt=p", 2)]


def test_the_dry_run_shows_the_request_that_is_then_sent(prompts, user, lab, server):
    prompts(p={"system": "Be brief.", "examples": [{"user": "Hooray", "assistant": "glad"}]})
    shown = user.run("run", "--dataset", "own", "--prompt", "p", "--dry-run", "--verbose").out
    assert not server.calls and not (lab.home.root / "journal/prompts.json").exists()
    lab.ask(datasets=["own"], prompt="p")
    assert "\n\n".join(f"[{role}]\n{content}" for role, content in turns(server.calls[0])) in shown
    assert shown.startswith(f"First request to {MODEL} on own:")
