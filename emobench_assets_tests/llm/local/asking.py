"""Requests for a local model, and what transformers alone makes of them."""

from itertools import permutations, product

import pytest
import torch
import transformers as tf

from emobench_assets.llm import runner
from emobench_assets.llm.base import Form, Message, Request, Slot
from emobench_assets.llm.local.chat import LocalChat
from emobench_assets.llm.spec import ModelSpec
from emobench_assets_tests.llm.local.tiny import SPECIAL

LABELS = Form((Slot("{'emotion': '", ("weak negative", "weak positive", "neutral", "sad")),), "'}")
SCORES = Form(tuple(Slot(lead, ("1", "2", "3", "10")) for lead in ("1: ", "\n2: ", "\n3: ", "\n4: ")))
SET = Form((Slot("", ("sad", "sad day", "neutral", "weak"), if_empty="none"),))
DECIMALS = Form((Slot("", tuple(f"{tenths / 10:g}" for tenths in range(10, 51)), is_number=True),))
SYSTEM = Message("system", "You rate how you feel.")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="this machine has no CUDA device")


def question(text, form=None, clip=None):
    return Request(f"{text} {form} {clip}", (SYSTEM, Message("user", text)), clip, form)


def scored(text, labels, clip=None):
    """A request for its labels' probabilities."""
    key = f"scored {text} {labels} {clip}"
    return Request(key, (Message("user", text),), clip, text=text, labels=labels, wants_probabilities=True)


def mixed_questions():
    """Short and long prompts, some with a long prefix in common, in each form and in none."""
    story = "The person in the video says: what a day this is, and what a night it was before. "
    texts = ["Hi", story + "Sad?", story + "Glad?", "Why? " + story * 3, story * 2 + "Well?"]
    return [question(text, form) for text in texts for form in (LABELS, SCORES, None)]


def spec_for(model, **settings):
    defaults = {"device": "cpu", "precision": "float32", "max_tokens": 6, "frames": 2, "constrained": True}
    spec = ModelSpec(name=str(model), platform="local", **defaults | settings)
    return spec.model_copy(update={"modalities": spec.modalities or LocalChat.modalities(spec)})


def ask(model, requests, **settings):
    """The outcomes, in the order of the requests."""
    outcomes = []
    runner.ask(LocalChat, spec_for(model, **settings), requests, lambda *pair: outcomes.append(pair))
    assert len(outcomes) == len(requests)
    by_key = {request.key: outcome for request, outcome in outcomes}
    return [by_key[request.key] for request in requests]


def texts(replies):
    return [reply.text for reply in replies]


class Reference:
    """One request at a time, with no cache of ours and nothing shared."""

    def __init__(self, model):
        self.tokenizer = tf.AutoTokenizer.from_pretrained(model)
        self.model = tf.AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32)

    def prompt(self, request):
        turns = [{"role": message.role, "content": message.content} for message in request.messages]
        return self.tokenizer.apply_chat_template(turns, add_generation_prompt=True)["input_ids"]

    def generate(self, request, **options):
        prompt = torch.tensor([self.prompt(request)])
        output = self.model.generate(
            prompt, attention_mask=torch.ones_like(prompt), do_sample=False, **options
        )
        return output[0, prompt.shape[1] :].tolist()

    def free(self, request, limit=6):
        tokens = self.generate(request, max_new_tokens=limit)
        shown = [t for t in tokens if t >= len(SPECIAL) or "think" in SPECIAL[t]]
        return self.tokenizer.decode(shown).strip()

    def among(self, request, replies):
        """Greedy decoding held to a list of whole replies, each encoded in one piece."""
        start = len(self.prompt(request))
        spellings = [[*ids, self.tokenizer.eos_token_id] for ids in self.tokenizer(replies)["input_ids"]]

        def allowed(_, tokens):
            written = tokens[start:].tolist()
            return sorted({ids[len(written)] for ids in spellings if ids[: len(written)] == written})

        tokens = self.generate(request, max_new_tokens=200, prefix_allowed_tokens_fn=allowed)
        return replies[spellings.index(tokens)]


def every_reply(form):
    if (slot := form.slots[0]).if_empty:
        sizes = range(1, len(slot.options) + 1)
        return [slot.if_empty, *(", ".join(some) for n in sizes for some in permutations(slot.options, n))]
    choices = product(*([slot.lead + option for option in slot.options] for slot in form.slots))
    return ["".join(pieces) + form.closing for pieces in choices]
