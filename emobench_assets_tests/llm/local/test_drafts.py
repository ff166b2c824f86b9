"""A form's tokens are those that the tokenizer gives the whole reply."""

import pytest
import tokenizers
from hypothesis import given
from hypothesis import strategies as st

from emobench_assets.llm.base import Form, Slot
from emobench_assets.llm.local.drafts import FormDraft, FreeDraft, Vocabulary, spell_form
from emobench_assets_tests.llm.local import tiny
from emobench_assets_tests.llm.local.asking import DECIMALS, LABELS, SCORES, SET, every_reply

JSON = Form(tuple(Slot(lead, ("1", "2", "10")) for lead in ('{"1": ', ', "2": ', ', "3": ')), "}")
BYTES = Vocabulary(tiny.tokenizer(), None)


def all_drafts(steps, tokens=()):
    """Every finished draft, with the tokens that led to it."""
    draft = FormDraft(steps, BYTES.stops)
    for token in tokens:
        draft.accept(token)
    tokens += draft.forced()
    if draft.done:
        return [(draft.reply(), tokens)]
    return [found for token in draft.allowed() for found in all_drafts(steps, (*tokens, token))]


@pytest.mark.parametrize(
    "form", [LABELS, SCORES, JSON, SET, DECIMALS], ids=["labels", "lines", "json", "set", "decimals"]
)
@pytest.mark.parametrize(("prompt", "opening"), [("<|im_start|>assistant\n", ""), ("assistant:", " ")])
def test_each_reply_is_reached_by_its_natural_tokens(form, prompt, opening):
    found = all_drafts(steps := spell_form(form, BYTES.encode, prompt, opening))

    assert sorted(reply.text for reply, _ in found) == sorted(every_reply(form))
    for reply, tokens in found:
        whole = BYTES.encode(prompt + opening + reply.text + "<|im_end|>")[len(BYTES.encode(prompt)) :]
        assert list(tokens) == whole[: len(tokens)]
        assert reply.output_tokens == len(whole) <= FormDraft(steps, BYTES.stops).limit


def test_a_tokenizer_that_starts_texts_with_a_space_adds_none_inside_a_reply():
    words = Vocabulary(tiny.tokenizer(pieces=tokenizers.pre_tokenizers.Metaspace()), None)
    for reply, tokens in all_drafts(spell_form(JSON, words.encode, "user", " ")):
        whole = words.encode(f"user {reply.text}")[len(words.encode("user")) :] + words.stops
        assert len(tokens) > 3
        assert words.decode(whole).startswith(words.decode(list(tokens)).removesuffix("<|im_end|>"))


options = st.lists(st.text("ab1 0'é", min_size=1, max_size=3), min_size=1, max_size=3, unique=True).map(tuple)
slots = st.lists(st.builds(Slot, st.text("a: \n'", max_size=3), options), min_size=1, max_size=3).map(tuple)
sets = st.builds(
    lambda members, empty: Form((Slot("", members, if_empty=empty),)), options, st.sampled_from("an")
)


@given(st.builds(Form, slots, st.text("'}", max_size=2)) | sets)
def test_any_form_allows_its_replies_and_no_others(form):
    found = all_drafts(spell_form(form, BYTES.encode, "assistant\n", ""))
    assert {reply.text for reply, _ in found} == set(every_reply(form))


def test_a_free_reply_keeps_think_tags_and_drops_other_special_tokens():
    draft = FreeDraft(BYTES.decode, BYTES.stops, limit=50)
    tokens = BYTES.encode("<think>hm</think> sad<|im_start|><|im_end|>")
    for token in tokens:
        assert not draft.done
        draft.accept(token)
    reply = draft.reply()
    assert (reply.text, reply.stop, reply.output_tokens) == ("<think>hm</think> sad", "stop", len(tokens))
