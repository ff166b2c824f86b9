import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.predictions import read_prediction
from emobench_assets.datasets.tasks.base import JOINT
from emobench_assets.llm.status import MODEL_FAILURES

LABELLED = [name for name in DATASETS if name != "smile"]
MELD_OPTIONS = "neutral, surprise, fear, sadness, joy, disgust, anger"

# Model-written replies, by dataset and by the label that each gives.
REPLIES = {
    ("MELD", "joy"): [
        '{"Emotion": "JOY", "reason": "Surprise gives way to a smile."}',
        '{"reason": "There is anger at first.", "emotion": "joy"}',
        "{'emotion': 'joy', 'secondary_emotion': 'surprise'}",
        "{'predicted_emotion': 'happiness'}",
        "{'mood_tag': 'joy'}",
        "{emotion: joy}",
        "{'emotion': ['joy']}",
        "{'emotion': 'joy'",
        '"{\\"emotion\\": \\"joy\\"}"',
        "{'emotion': 'label'} -> {'emotion': 'joy'}",
        "Format: {'emotion': 'anger'}. Mine: {'emotion': 'joy'}",
        "{'emotion': 'joy'} Can I help with anything else?",
        "**Emotion:** Joy\n**Why:** she is surprised by the gift.",
        "- Emotion: joy\n- Evidence: her fear is over",
        "## Emotion\n\nJoy",
        "Emotion:\njoy",
        "Emotion: joy (though she looks surprised at first)",
        "Facial emotion: neutral\nOverall emotion: joy",
        "Answer: (E) joy",
        "<emotion>joy</emotion>",
        "Perhaps surprise. $\\boxed{\\text{joy}}$",
        "joy<|im_end|>",
        "ｊｏｙ",
        "开心",
        "她很开心，不是愤怒。",
        "Joy. She gasps in surprise and then laughs.",
        "Joy - the surprise party worked.",
        "She starts out afraid and is then surprised.\n\nJoy",
        "Surprise is possible, but the answer is joy.",
        "The emotion conveyed in the video is joy, because her fear has passed.",
        "Some sadness shows. I would classify this as joy.",
        "There is surprise in her voice. Overall, she shows real joy here.",
        "Emotion: surprise\nOn reflection, my final answer is joy.",
        "It isn't anger, fear, or disgust; it's joy.",
        "No anger, no fear, just joy.",
        "Joy rather than surprise.",
        "More joy than surprise.",
        "Anger is unlikely. She seems happy.",
        "Joy with a hint of surprise.",
        "Is it anger? No. It is joy.",
        "Probably joy.",
        "Sadness. Wait, it is joy.",
        "Fear. Wait, no: joy",
        "She isn't sad or angry, joy.",
        "Although there is some surprise, she is mainly happy.",
        "Anger is close, yet the most fitting label is joy.",
        "{'emotion': '<joy>'}",
        "I'm not sure, but it looks like joy.",
        "I can't watch videos, but the words suggest joy.",
        "There is no doubt she feels joy.",
        'She says "I am so angry with you" and laughs, which shows joy.',
        f"{MELD_OPTIONS}\njoy",
        "1. neutral\n2. surprise\n3. fear\n4. sadness\n5. joy\n6. disgust\n7. anger\n\nI pick joy.",
        "The person in video says: I was so afraid! Please watch the provided video and determine the emotion"
        f" it conveys. Choose one of the following labels as your final answer: {MELD_OPTIONS}."
        " Respond in the format: {'emotion': 'label'}. joy",
    ],
    ("MELD", None): [
        "{'emotion': 'joy, surprise'}",
        "{'emotion': 'joy/surprise'}",
        "{'emotion': 'joy' or 'surprise'}",
        "{'emotion': 'joy', 'surprise'}",
        '{"emotion": [\n  "joy",\n  "surprise"\n]}',
        "{'emotion': 'joy'}\n{'emotion': 'anger'}",
        "{'emotion': 'confusion'} It is close to surprise.",
        "{'emotion': 'not joy'}",
        "{'emotion': ''}",
        "{'joy': 0.6, 'surprise': 0.4}",
        "{'joy': false}",
        "Emotion: joy (60%), surprise (40%)",
        "Emotion:\n- joy\n- surprise",
        "joy\nsurprise",
        "Joy and surprise.",
        "Joy or confusion.",
        "Confusion or maybe joy.",
        "Joy. Or maybe surprise.",
        "Joy? Hard to say.",
        "A mix of joy and relief.",
        "Not only joy but also surprise.",
        "Neither joy nor anger.",
        "Anything but joy.",
        "I don't think the emotion is anger.",
        "The emotion is not anger.",
        "Anger is not present.",
        "She doesn't seem angry, sad, or afraid.",
        "I cannot tell whether it is anger.",
        "It might be joy, but I can't really tell.",
        "If she smiles, I need to see it before naming an emotion such as joy.",
        "I'm afraid I can't help with that.",
        "I'd be happy to help if you share the video.",
        "The person in video says: I'm so happy for you, what joy!",
        'The speaker says "what a surprise".',
        MELD_OPTIONS,
        f"Choose one of the following labels as your final answer: {MELD_OPTIONS}.",
        "Choose one of the following labels as your final answer: neutral, surprise",
        "non-neutral",
        "Nobody is angry.",
        "I doubt it is anger.",
        "Anger, no.",
        "Emotion: frustration, close to anger",
        "Share the video and I will name the emotion (e.g. joy).",
        "excited",
        "enjoyable, fearless and dangerous",
    ],
    ("RAVDSS_song", None): [
        "surprised and happy",
        "Happy, surprised.",
        "{'emotion': 'happy and a bit surprised'}",
        "{'emotion': ['disgusted', 'angry']}",
        "Emotion: sad + worried",
        "She seems confused but happy.",
        "惊讶和开心",
    ],
    ("RAVDSS_song", "happy"): [
        "Not surprised, happy.",
        "Happy, not surprised.",
        "Happy with a hint of surprise.",
        "She is happy and smiling.",
        "{'emotion': 'happy', 'surprise': 0.1}",
        "Emotion: happy\nSurprised by the gift, she sings.",
        "She sounds happy, as her excited gestures show.",
    ],
    ("mer2023", None): ["scared and worried", "The emotion is anger and frustration."],
    ("FGMSA", "weak negative"): ["Weak-Negative", "slightly negative", "Negative (weak)", "WEAK_NEGATIVE"],
    ("FGMSA", "strong positive"): ["The tone is positive, in fact strong positive.", "very positive"],
    ("FGMSA", None): [
        "weak or strong negative",
        "weak to strong positive",
        "The words are neutral but the voice is negative.",
        "{'emotion': 'positive'}",
        "strong",
    ],
    ("MOSI", "positive"): [
        "strongly positive",
        "Sentiment: Positive",
    ],
    ("MOSI", "negative"): ["Not positive. Negative.", "Is it positive, neutral or negative? Negative."],
    ("MOSI", None): ["Not negative.", "happy", "Between neutral and positive.", "neutral/positive"],
    ("MUSTARD", "true"): [
        "{'emotion': 'sarcastic'}",
        '{"is_sarcastic": true}',
        "{'emotion': 'neutral', 'sarcasm': 'yes'}",
        "Sarcasm: Yes",
        "Yes it is.",
        "No, wait, yes.",
        "The answer is yes.",
        "The statement is clearly sarcastic.",
        "True. There is no way he means it.",
        "True or false? True",
        "true, false\ntrue",
    ],
    ("MUSTARD", "false"): [
        "No, it isn't sarcastic.",
        "No, he means it.",
        "Not sarcastic.",
        "Sarcastic: no",
        "The statement does not express sarcasm.",
        "There is no sarcasm here.",
        "I don't think it's sarcastic.",
        "False. Those are his true feelings.",
    ],
    ("MUSTARD", None): [
        "There is no way to know.",
        "No idea.",
        "No one could say.",
        "No, I cannot view videos.",
        "Yes, I can help with that.",
        "Yes and no.",
        "I have no opinion on sarcasm.",
        "I am not able to detect sarcasm.",
        "Yes/No",
        "Yes, it is not sarcastic.",
        "true, false",
        "He hides his true feelings.",
        "It may or may not be sarcastic.",
        "I can't tell if it is sarcastic.",
        "There is not enough context to say that it is sarcastic.",
        "Does this statement express sarcasm?",
        "Sarcasm depends on the tone.",
        "{'sincere': true}",
        "{'emotion': 'neutral'}",
        'He says "no" twice.',
    ],
    ("funny", "true"): ["{'humor': True}", "Yes, it's funny.", "The clip is humorous."],
    ("funny", "false"): ["It is not funny.", "**No**"],
    ("MC-EIU", "happy + encouraging"): [
        "The emotion is happy and the intent is encouraging.",
        "Predict emotion: happy. Predict intent: encouraging",
        "emotion: joy intent: encouragement",
        '{"intent_label": "encouraging", "emotion_label": "happy"}',
        "{'emotion': {'label': 'happy'}, 'intent': {'label': 'encouraging'}}",
        "['happy', 'encouraging']",
        "encouraging / happy",
    ],
    ("MC-EIU", "neutral + neutral"): ["neutral, neutral", "Emotion: neutral, Intent: neutral"],
    ("MC-EIU", "neutral + wishing"): ["Neutral, wishing"],
    ("MC-EIU", "sad + neutral"): ["sad + neutral", "Answer: neutral and sad"],
    ("MC-EIU", None): [
        "Emotion: neutral",
        "Emotion: neutral. The tone is neutral.",
        "Intent: neutral",
        "Emotion: neutral, intent: happy",
        "happy, sad",
        "Emotion: worried and sad. Intent: wishing",
        "The emotion behind her intent is neutral.",
        "She is happy, suggesting that it went well.",
        "{'emotion label': 'happy', 'intent label': 'thanking'}",
        "{'emotion label': 'happy', 'intent label': 'agreeing or wishing'}",
        "{'emotion label': 'label', 'intent label': 'label'}",
    ],
}


# A person would read these, and the rules do not. They must not get another label.
BEYOND_THE_RULES = [
    ("RAVDSS_song", "Happy and smiling.", "happy"),
    ("MOSI", "happy and positive", "positive"),
    ("MOSI", "I'm positive it is positive.", "positive"),
    ("MOSI", "Positive, neutral or negative? Negative.", "negative"),
    ("MUSTARD", "## Sarcasm\n\nThere is no sarcasm here.", "false"),
    ("MUSTARD", "Sincere\n\nThere is no sarcasm.", "false"),
    ("MUSTARD", "没有讽刺的意思。", "false"),
    ("MC-EIU", "She is happy and is encouraging her friend.", "happy + encouraging"),
    ("MC-EIU", "A neutral emotion with a wishing intent.", "neutral + wishing"),
]


def read(dataset, reply, stop="stop", prompt=""):
    return read_prediction(DATASETS[dataset], reply, stop, prompt)


@pytest.mark.parametrize("name", ["labels.jsonl", "labels_in_prose.jsonl"])
def test_the_reference_cases(reference, name):
    lines = (reference / "cases" / name).read_text(encoding="utf-8").splitlines()
    for case in map(json.loads, lines):
        label = JOINT.join(case["label"]) if isinstance(case["label"], list) else case["label"]
        assert read(case["dataset"], case["reply"], prompt=case.get("prompt", ""))[1] == label, case


@pytest.mark.parametrize(("dataset", "label"), REPLIES)
def test_other_phrasings(dataset, label):
    misread = {
        reply: found for reply in REPLIES[dataset, label] if (found := read(dataset, reply)[1]) != label
    }
    assert misread == {}


@pytest.mark.parametrize(("dataset", "reply", "label"), BEYOND_THE_RULES)
def test_what_is_beyond_the_rules_is_not_misread(dataset, reply, label):
    assert read(dataset, reply)[1] in (None, label)


@pytest.mark.parametrize(
    ("reply", "stop", "expected"),
    [
        ("joy", "refused", ("refused", None)),
        ("{'emotion': 'joy'}", "blocked", ("blocked", None)),
        (" \n", "stop", ("empty", None)),
        ("I'm sorry, I can't help with that.", "stop", ("refused", None)),
        ("Bananas.", "stop", ("unparsed", None)),
        ("<think>It is joy.", "stop", ("truncated", None)),
        ("<think>{'emotion': 'joy'} unless", "length", ("truncated", None)),
        ("", "length", ("truncated", None)),
        ("joy", "length", ("truncated", None)),
        ("Emotion: joy", "length", ("truncated", None)),
        ("{'emotion': 'joy", "length", ("truncated", None)),
        ("{'emotion': ['joy', 'surp", "length", ("truncated", None)),
        ("She seems happy at first. Then she", "length", ("truncated", None)),
        ("{'emotion': 'joy'} The speaker is", "length", ("ok", "joy")),
        ("{'emotion': 'joy', 'reason': 'The spea", "length", ("ok", "joy")),
        ("Emotion: joy\nBecause she", "length", ("ok", "joy")),
        ("<answer>joy</answer> Because", "length", ("ok", "joy")),
    ],
)
def test_status(reply, stop, expected):
    assert read("MELD", reply, stop) == expected


@pytest.mark.parametrize(
    ("reply", "stop", "expected"),
    [
        ("<think>hm</think> He slips. ", "stop", ("ok", "He slips.")),
        ('He yells "I can\'t swim" in a puddle.', "stop", ("ok", 'He yells "I can\'t swim" in a puddle.')),
        ("I can't see it, but it is a pun.", "stop", ("ok", "I can't see it, but it is a pun.")),
        ("I'm sorry, but I cannot watch videos.", "stop", ("refused", None)),
        ("He slips. Then the", "length", ("ok", "He slips.")),
        ("The audience laughed because", "length", ("truncated", None)),
        ("He slips.", "blocked", ("blocked", None)),
        ("", "stop", ("empty", None)),
        (
            "At this:\nUser: A robot?\nIt lied.\n\nHuman: Why?",
            "stop",
            ("ok", "At this:\nUser: A robot?\nIt lied."),
        ),
        ("He slips.\nHuman: Why?\nAssistant: A peel.", "stop", ("ok", "He slips.")),
        ("analysisA fall?assistantfinalHe slips.", "stop", ("ok", "He slips.")),
    ],
)
def test_explanations(reply, stop, expected):
    assert read("smile", reply, stop) == expected


@pytest.mark.parametrize("dataset", LABELLED)
def test_every_constrained_reply_reads_as_its_label(dataset):
    form = DATASETS[dataset].task.form()
    for options in itertools.product(*(slot.options for slot in form.slots)):
        reply = "".join(slot.lead + option for slot, option in zip(form.slots, options, strict=True))
        assert read(dataset, reply + form.closing) == ("ok", JOINT.join(options))
        assert read(dataset, ", ".join(options).upper()) == ("ok", JOINT.join(options))


FRAGMENTS = st.sampled_from(
    [
        "joy",
        "neutral",
        "no",
        "true",
        "not ",
        " or ",
        "wishing",
        "'emotion': ",
        "<think>",
        "</think>",
        *"{}'\n.?, ",
    ]
)


@given(
    st.sampled_from(LABELLED), st.lists(FRAGMENTS | st.text(max_size=4)), st.sampled_from(["stop", "length"])
)
def test_any_reply_gives_a_label_of_the_dataset_or_a_failure(dataset, fragments, stop):
    status, predicted = read(dataset, "".join(fragments), stop)
    assert predicted in DATASETS[dataset].task.labels if status == "ok" else predicted is None
    assert status in ("ok", *MODEL_FAILURES)


@pytest.mark.parametrize("piece", [" ", "a", "'", "{", "(", "<answer>", "not joy, ", "says '", "emotion: "])
def test_a_huge_reply_is_read(piece):
    assert read("MELD", piece * (60_000 // len(piece)) + "\nFinal answer: fear") == ("ok", "fear")
