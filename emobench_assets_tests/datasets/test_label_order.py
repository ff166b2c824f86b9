"""Other orders of the labels, and the built-in rewordings."""

import re
from contextlib import nullcontext

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emobench_assets.datasets.emobench_m.adding import add_emobench_m
from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.label_order import permutation
from emobench_assets.datasets.rewordings import OF_DATASETS
from emobench_assets.errors import InputError
from emobench_assets.store.catalog import Origin
from emobench_assets.store.digests import digest
from emobench_assets.study.rewording import REWORDINGS
from emobench_assets_tests.datasets.user.conftest import add  # noqa: F401
from emobench_assets_tests.support.lab import entry
from emobench_assets_tests.support.user import MODEL

CHOICES = [("text", "label", "c"), ("One", "Go", "Stay|Go"), ("Two", "Run", "Run|Hide|Wait|Shout")]


@given(st.integers(2, 40), st.integers(1, 100))
def test_each_number_is_a_permutation_and_not_the_given_order(size, number):
    order = permutation(size, number)
    assert sorted(order) == [*range(size)] != list(order)


def test_orders_differ_while_they_can_and_begin_with_other_labels():
    assert len({permutation(4, number) for number in range(24)}) == 24
    assert len({permutation(7, number)[0] for number in range(7)}) == 7


@pytest.mark.parametrize(
    "form",
    [
        "One of: {}, {}, {}.",
        "Is it {}, {} or {}?",
        "['{}', '{}', '{}']",
        "A) {}\nB) {}\nC) {}",
        "1. {}\n2. {}\n3. {}",
        "请选择：{}、{}或{}。",
        "I feel neutral, not negative. Choose {0}/{1}/{2}. Again: {0}, {1}, {2}. Example: positive",
    ],
)
def test_only_whole_lists_are_permuted(form):
    labels = ("Neutral", "positive", "negative")
    wanted = [labels[place] for place in permutation(3, 2)]
    assert DATASETS["MOSI"].task.reordered(form.format(*labels), "", 2) == form.format(*wanted)


def test_a_list_that_the_speaker_says_stays():
    words = "It is neutral, positive, negative."
    prompt = f"Says: {words} Which of neutral, positive, negative?"
    assert words in (found := DATASETS["MOSI"].task.reordered(prompt, words, 1)) and found != prompt
    assert DATASETS["MOSI"].task.reordered(prompt, prompt, 1) != prompt


def test_every_list_in_a_template_moves_alike(user, lab, server):
    user.add_dataset(size=1)
    template = "{{ prompt }} {% for own in labels %}{{ own }} is a label; {% endfor %}"
    prompt = {"template": template + "End with neutral, positive or negative.", "system": "{{ labels }}"}
    user.configure(models=[entry(server)], prompts={"p": prompt})
    lab.ask(prompt="p", label_order=1)
    wanted = [("neutral", "positive", "negative")[place] for place in permutation(3, 1)]
    assert re.findall("neutral|positive|negative", server.calls[0].text) == wanted * 4


@pytest.mark.parametrize(
    ("listing", "is_refused"),
    [
        ("{% for own in labels|sort %}{{ 'ABCD'[loop.index0] }}) {{ own|upper }} {% endfor %}", True),
        ("{% for own in labels %}{{ 'DCBA'[loop.index0] }}) {{ own }} {% endfor %}", True),
        ("{% for own in labels %}{{ loop.index }}. {{ own }} {% endfor %}", True),
        ("{% for own in labels %}({{ 'abcd'[loop.index0] }}) {{ own|upper }} {% endfor %}", False),
        ("{{ prompt }} {{ labels|reverse|join(' ') }}", True),
        ("Such as {{ labels|last }}: {{ labels }} Again: {{ labels|join(' ')|lower }}", False),
        ("{% for own in labels %}{{ {'Stay': 'Bleib', 'Go': 'Geh'}[own] }} {% endfor %}", False),
    ],
)
def test_a_template_may_not_move_a_samples_choices_itself(user, lab, server, add, listing, is_refused):  # noqa: F811
    user.configure(models=[entry(server)], prompts={"p": {"template": "{{ text }} " + listing}})
    add([CHOICES[0], ("Stay or Go?", "Go", "Stay|Go"), CHOICES[2]], text="text", choices="c")
    with (
        pytest.raises(InputError, match=r"in another order|mark `labels` A, B")
        if is_refused
        else nullcontext()
    ):
        assert lab.ask(datasets=["own"], prompt="p", limit=1) == 1


def test_orders_that_most_samples_cannot_tell_apart_are_not_setups(lab, add):  # noqa: F811
    add([CHOICES[0], CHOICES[2], CHOICES[1], ("Three", "Go", "Go|Wait")], text="text", choices="c")
    assert lab.ask(datasets=["own"], robustness=True, limit=1) == 5


@pytest.mark.parametrize("prompt", [None, "p"])
def test_a_letter_is_read_as_the_choice_that_was_shown_beside_it(user, lab, server, add, prompt):  # noqa: F811
    user.configure(models=[entry(server)], prompts={"p": {"template": "{{ text }}\n{{ labels }}"}})
    add(CHOICES, text="text", choices="c")
    server.answer = lambda text: re.search(r"([A-D])\) (Go|Run)", text)[1]
    for order in range(4):
        lab.ask(datasets=["own"], label_order=order, prompt=prompt)
    assert {server.answer(call.text) for call in server.calls} == set("ABCD")
    assert len(server.calls) == 2 + 4
    assert lab.sql("SELECT count(*), bool_and(correct) FROM predictions") == [(8, True)]


def test_both_lists_of_a_joint_task_are_permuted(lab, server):
    for order in (0, 1):
        lab.ask(edition="starter", datasets=["MC-EIU"], limit=1, label_order=order)
    task = DATASETS["MC-EIU"].task
    for labels in (task.emotions, task.intents):
        first, second = (
            re.search(rf"(?:(?:{'|'.join(labels)})\W+){{{len(labels)}}}", c.text)[0] for c in server.calls
        )
        assert first != second and sorted(re.findall(r"\w+", first)) == sorted(re.findall(r"\w+", second))


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"datasets": ["MOSI"]}, 'MOSI, sample "0": its prompt does not list the labels'),
        ({"datasets": ["MOSEI"], "prompt": "bare"}, "does not list the labels"),
        ({"datasets": ["smile"]}, "smile has no labels"),
        ({"questionnaires": ["PANAS"], "edition": "starter"}, "PANAS has no labels"),
        ({"datasets": ["MOSEI"], "robustness": True}, "chooses the label orders itself"),
    ],
)
def test_it_is_refused_where_it_would_change_nothing(user, lab, server, flags, said):
    user.configure(models=[entry(server)], prompts={"bare": {"template": "{{ text }} How do they feel?"}})
    user.add_dataset("smile")
    user.add_dataset("MOSEI")
    user.add_dataset(labels=("neutral", "positive"))
    with pytest.raises(InputError, match=said):
        lab.ask(label_order=1, **flags)
    assert not server.calls


def test_a_backfill_skips_what_has_no_labels(user, lab, server):
    user.configure(models=[entry(server, label_order=1)])
    user.add_dataset("smile")
    user.add_dataset()
    plan = lab.plan_partitions((MODEL, "smile"), (MODEL, "MOSI"))
    assert list(plan.skipped) == [(MODEL, "smile")] and lab.ask(plan) == 6


def test_rewordings_change_the_instructions_and_keep_the_words_the_labels_and_the_form(lab, reference):
    add_emobench_m(lab.catalog, reference / "data/emobench-m", "custom", Origin("test"))
    for dataset, prompt, words in lab.sql("SELECT dataset, prompt, text FROM annotations"):
        found = {OF_DATASETS.of(prompt, words, number) for number in REWORDINGS}
        kept = [words, *re.findall(r"\{.*\}", prompt), *DATASETS[dataset].task.labels]
        assert len(found) == 3 and all(part in own for own in found for part in kept)
        assert not any("video says" in own for own in found)


def test_an_instruction_that_the_speaker_says_is_not_reworded():
    words = "Respond in the format: mine."
    assert OF_DATASETS.of(f"{words} Respond in the format: x", words, 2).count(words) == 1


def test_orders_and_rewordings_are_as_released_since_keys_hold_them(lab, server):
    lab.ask(edition="starter", datasets=list(DATASETS), limit=1, robustness=True)
    assert digest(sorted(call.text for call in server.calls))[:12] == "3b16226e1899"
    assert (
        digest([permutation(size, number) for size in range(2, 30) for number in range(101)])[:12]
        == "9ff844fedba9"
    )
