import pytest

from emobench_assets.errors import InputError
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.study.variants import (
    dataset_setup,
    find_variant,
    is_same_setup,
    questionnaire_setup,
    variant_name,
)


def spec(**settings):
    return ModelSpec(**{"name": "m", "platform": "openkey", "modalities": ("text", "video"), **settings})


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({}, "text+video"),
        ({"frames": 4, "constrained": True}, "text+video,frames=4,constrained"),
        ({"modalities": ("text",), "frames": 4, "temperature": 0.5}, "text,temperature=0.5"),
        ({"platform": "openai"}, "text+video,platform=openai"),
    ],
)
def test_a_variant_is_named_by_what_is_unusual_and_can_change_an_answer(settings, name):
    assert variant_name(dataset_setup(spec(**settings)), "openkey") == name


def test_how_the_work_is_done_is_no_part_of_a_setup():
    other = spec(base_url="http://127.0.0.1:1/v1", max_workers=8, retries=0, device="cpu", batch_size=2)
    assert dataset_setup(other) == dataset_setup(spec())


def test_a_seed_counts_only_where_items_are_shuffled():
    names = [variant_name(questionnaire_setup(spec(frames=2), shuffle, 7)) for shuffle in (True, False)]
    assert names == ["shuffled,seed=7", "ordered"]


@pytest.mark.parametrize(
    ("stored", "is_same"),
    [
        ({"modalities": ("video",)}, True),
        ({"modalities": ("video", "text")}, True),
        ({"modalities": ("video", "audio")}, False),
        ({"modalities": ("video",), "frames": 2}, False),
    ],
)
def test_stored_modalities_match_in_any_order_and_without_text(stored, is_same):
    assert is_same_setup(dataset_setup(spec(**stored)), dataset_setup(spec())) == is_same


VARIANTS = [
    "text",
    "text,prompt=cot",
    "text+video,frames=4",
    "text+video,frames=48",
    "text,prompt=brief@1a2b",
    "text,prompt=cot,rewording=1",
    "text,prompt=cot,label_order=1",
    "text,system=9d2e016a",
]


@pytest.mark.parametrize(
    ("word", "variant"),
    [
        ("text", "text"),
        ("prompt=cot", "text,prompt=cot"),
        ("cot", "text,prompt=cot"),
        ("frames=4", "text+video,frames=4"),
        ("frames=48,video", "text+video,frames=48"),
        ("prompt=brief", "text,prompt=brief@1a2b"),
        ("prompt=cot,rewording", "text,prompt=cot,rewording=1"),
        ("label_order=1", "text,prompt=cot,label_order=1"),
        *((word, "text,system=9d2e016a") for word in ("system", "system=9d", "9d2e", "9d2e016a")),
    ],
)
def test_a_variant_is_found_by_its_name_or_a_part_that_only_it_has(word, variant):
    assert find_variant(word, VARIANTS, "None.") == variant


@pytest.mark.parametrize(
    ("word", "variants", "message"),
    [
        ("video", VARIANTS, "\n  text+video,frames=4\n  text+video,frames=48"),
        ("prompt=cto", VARIANTS, 'None. Did you mean "prompt=cot"?'),
        ("text", ["text+video"], "None. Choose from: text+video."),
        ("text", ["text,system=9d2e016a"], 'None. Did you mean "text,system=9d2e016a"?'),
        ("text,prompt=brief", VARIANTS, 'None. Did you mean "text,prompt=brief@1a2b"?'),
        ("text,prompt=cot", ["text,votes=3,prompt=cot"], 'None. Did you mean "text,votes=3,prompt=cot"?'),
        ("text+video", VARIANTS, 'Did you mean "text+video,frames=4" or "text+video,frames=48"?'),
        ("", ["text", "ordered"], "None. Choose from: text, ordered."),
    ],
)
def test_any_other_word_is_refused_with_what_it_may_mean(word, variants, message):
    with pytest.raises(InputError) as refusal:
        find_variant(word, variants, "None.")
    assert str(refusal.value).endswith(message)
