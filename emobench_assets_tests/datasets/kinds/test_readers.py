"""Model-written replies, each with its right reading. None means that no reading may be given."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from emobench_assets.datasets.tasks.intensities import Intensities
from emobench_assets.datasets.tasks.label_sets import LabelSet
from emobench_assets.datasets.tasks.open_vocabulary import OpenVocabulary
from emobench_assets.datasets.tasks.rating import Rating

LABELS = ("anger", "annoyance", "fear", "joy", "love", "mixed feelings", "neutral")
SETS, FIVE, WORDS = LabelSet((LABELS,)), Rating.defined((), ["1", "5"]), OpenVocabulary()
ITEM = Intensities(("Proud", "Hurt", "Calm", "Guilt"))


def read(task, reply, stop="stop", text="I love my 3 dogs, but not on Mondays."):
    return task.read(reply, stop, f"{text}\n\nWhat do you make of it?\n\n{task.instructions}")


@pytest.mark.parametrize(
    ("reply", "rating"),
    {
        "4": "4",
        "3.50": "3.5",
        "3,5": "3.5",
        "**4**.": "4",
        "3.5/5": "3.5",
        "5/5": "5",
        "1 / 5": "1",
        "4 out of 5": "4",
        "Four out of five.": "4",
        "two": "2",
        "on a scale from 1 to 5, 4": "4",
        "On a scale of 1-5, I'd say 5.": "5",
        "On a scale from 1 to 5: 1": "1",
        "On a 5-point scale this is a 2.": "2",
        "Rating (1–5): 3": "3",
        "On a scale from 1 (very negative) to 5 (very positive), I would rate it 2.": "2",
        "Between 1 and 5, where 1 is very negative and 5 is very positive, it is a 4.": "4",
        "With 5 being the happiest, I give it a 3.": "3",
        "I'd rate this a 4 (1 = sad, 3 = neutral, 5 = happy).": "4",
        "1: very negative\n5: very positive\nMy rating: 2": "2",
        "5 (very positive)": "5",
        "5 is my rating.": "5",
        "1. The text is bleak.": "1",
        "2\n\nIt mentions 3 dogs, which is not enough for a 4.": "2",
        '{"rating": 4.5}': "4.5",
        "<think>2 or 3?</think>3": "3",
        "The 3 dogs make it cheerful, so 4.": "4",
        "1. It names dogs.\n2. It is warm.\nScore: 4": "4",
        "At first I would say 2. Final answer: 4": "4",
        "The rating is 4 because it is not quite a 5.": "4",
        "\\boxed{3}": "3",
        "1. The tone is positive.\nRating: 4": "4",
        "1. The tone is positive, so 4.": "4",
        "I'd give it a 3 out of a 5": "3",
        "I would not give it a 5; it's a 3.": "3",
        "I wouldn't rate it 5. More like 3.": "3",
        "It is not sad so 4": "4",
        "Rating: 2,5/5": "2.5",
        "three and a half": "3.5",
        "4 1/2": "4.5",
        "three point five": "3.5",
        '{"valence": 4, "confidence": 0.9}': "4",
        "1 2 3 4 5": None,
        "It is a one.": "1",
        "That's a tough one! I'd go with 4.": "4",
        "3. No wait, 4.": "4",
        "Initial rating: 3. On reflection, 4.": "4",
        "Sorry, I can't help with that one.": None,
        "This is a hard one.": None,
        "It is not a 5.": None,
        "Somewhere above 3.": None,
        "The highest rating is 5, and this text is neutral.": None,
        "The scale goes up to 5.": None,
        "I'd say 4 rather than 5.": "4",
        "It's a 4 rather than a 5": "4",
        "4. Actually, no: 3.": "3",
        "Not a 5, but a 4.": "4",
        "2.5 (slightly below the midpoint of 3)": "2.5",
        "Je dirais 4 sur 5.": None,
        "Initially I'd say 4, however the sarcasm makes it a 2.": None,
        "I wouldn't go as high as 4.": None,
        "Step 1: read the text. It is neutral.": None,
        "As GPT-4, I can't rate feelings.": None,
        "The text refers to Chapter 3 and is neutral.": None,
        "1 - very negative, 3 - neutral, 5 - very positive. I cannot tell.": None,
        "On a scale from 1 to 5.": None,
        "Reply with one number from 1 to 5, which may have decimals, and nothing else.": None,
        "I cannot rate this on a scale of 1 to 5, where 1 is negative and 5 is positive.": None,
        "It is out of 5.": None,
        "I love my 3 dogs, but not on Mondays.": None,
        "3 or 4": None,
        "3-4": None,
        "Somewhere between 2 and 3.": None,
        "4/10": None,
        "On a scale from 1 to 10, 4": None,
        "7": None,
        "0": None,
        "-2": None,
        "80%": None,
        "No one knows.": None,
        "Maybe 2. Or perhaps 4.": None,
        "": None,
    }.items(),
)
def test_a_rating(reply, rating):
    assert read(FIVE, reply) == rating


@pytest.mark.parametrize(
    ("reply", "rating"),
    {
        "-2": "-2",
        "−1.5": "-1.5",
        "minus 2": "-2",
        "– 2": None,
        "+3": "3",
        "0": "0",
        "From -3 to +3, I would say -3.": "-3",
        "Score: +2": "2",
    }.items(),
)
def test_a_rating_on_a_scale_around_zero(reply, rating):
    assert read(Rating.defined((), ["-3", "3"]), reply) == rating


@given(st.integers(-5, 5), st.integers(2, 95), st.data())
def test_the_scales_own_numbers_are_never_the_rating(low, width, data):
    high, task = low + width, Rating.defined((), [str(low), str(low + width)])
    rating = data.draw(st.integers(low, high))
    for scale in (f"on a scale from {low} to {high}", f"where {low} is the worst and {high} is the best"):
        assert read(task, f"{scale}, {rating}") == read(task, f"{rating}/{high}, {scale}") == str(rating)
        assert read(task, f"It is hard to say, {scale}.") is None


@pytest.mark.parametrize(
    ("reply", "labels"),
    {
        "joy": "joy",
        "Love, JOY.": "joy, love",
        "anger; annoyance | fear": "anger, annoyance, fear",
        "joy and love": "joy, love",
        "joy, mixed feelings": "joy, mixed feelings",
        '["love", "joy", "joy"]': "joy, love",
        '```json\n{"labels": ["fear", "anger"]}\n```': "anger, fear",
        '{"anger": false, "joy": true, "love": true}': "joy, love",
        "- anger\n- annoyance": "anger, annoyance",
        "1. joy\n2. love": "joy, love",
        "Labels: joy, love\n\nThere is no anger here, though fear may come later.": "joy, love",
        "joy, love. The mention of Mondays hints at annoyance.": "joy, love",
        "**Love**: dear dogs. They come first.\n**Annoyance**: Mondays, though not anger.": "annoyance, love",
        "anger: no\njoy: yes\nfear: no": "joy",
        "joy (strong), love (mild)": "joy, love",
        "joy, happiness": "joy",
        "The text expresses joy and some annoyance.": "annoyance, joy",
        "It shows annoyance, not anger or fear.": "annoyance",
        "Anger does not fit, but annoyance does.": "annoyance",
        "It is joy because there is love for the dogs.": "joy",
        "Candidates: anger, fear.\nFinal answer: fear": "fear",
        "<think>anger? fear?</think>joy": "joy",
        "I love my 3 dogs, but not on Mondays.\n\nannoyance": "annoyance",
        "joy (not love)": "joy",
        "annoyance (not quite anger)": "annoyance",
        "joy (0.9), love (0.7), anger (0.0)": "joy, love",
        "joy: no doubt": "joy",
        "anger: no anger here\njoy: she smiles": "joy",
        "anger: 10%\njoy: 90%": "joy",
        "anger: none\njoy: strong": "joy",
        "anger - unlikely\njoy - likely": "joy",
        "- [x] joy\n- [ ] anger": "joy",
        "Labels that do not fit: anger, fear\nLabels that fit: joy": "joy",
        "Absent:\n- anger\n- fear\nPresent:\n- joy": "joy",
        "I am not sure, but the labels are: joy": "joy",
        "I'd love to help, but I need the text.": None,
        "I fear I cannot answer.": None,
        "Labels: anger": "anger",
        "Labels: anger, annoyance, joy": "anger, annoyance, joy",
        "joy. Also love.": "joy, love",
        "✅ joy\n❌ anger": "joy",
        "anger. Wait, no: annoyance": "annoyance",
        "Apologies for the confusion, love. The text shows anger.": "anger",
        "It shows not only joy but also love.": "joy, love",
        "joy, love\n\nReasons:\n- joy: the dogs\n- anger: hardly any": "joy, love",
        "Primary emotion: joy\nSecondary emotions: love, fear": None,
        "Considered: joy, love, fear\nSelected: joy": None,
        '{"labels":["joy"],"rejected":["anger"]}': None,
        "joy\n\nText: I hate you\nLabels: anger": None,
        "None of the labels fit.": "(none)",
        "none": "(none)",
        "None of the labels apply.": "(none)",
        "[]": "(none)",
        '{"labels": []}': "(none)",
        "joy or love": None,
        "happiness": None,
        "I love my 3 dogs, but not on Mondays.": None,
        "\n".join(f"- {label}" for label in LABELS): None,
        "I cannot help with that.": None,
        "...": None,
        "": None,
    }.items(),
)
def test_a_set(reply, labels):
    assert read(SETS, reply) == labels


@given(
    st.sets(st.sampled_from(LABELS), min_size=1, max_size=6),
    st.sampled_from([", ", ";", " | ", "\n", "\n- "]),
)
def test_any_list_of_labels_is_read_whole(labels, between):
    """The prompt lists them too, and under the word that is the key of a constrained reply."""
    labels = sorted(labels)
    listed = between.join(labels).title()
    for reply in (listed, f"Labels: {listed}", f"Labels:\n- {listed}", json.dumps({"labels": labels})):
        assert read(SETS, reply) == ", ".join(labels)


@given(st.integers(10, 50))
def test_any_constrained_rating_is_read(tenths):
    assert float(read(FIVE, json.dumps({"rating": tenths / 10}))) == tenths / 10


@pytest.mark.parametrize(
    ("reply", "words"),
    {
        "Happy, good mood": "good mood, happy",
        "[worried/uneasy, thinking_deeply]": "thinking_deeply, worried/uneasy",
        "['sad', \"angry\"]": "angry, sad",
        '{"emotions": ["sad", "angry"]}': "angry, sad",
        "Emotions: sad, tired and angry.": "angry, sad, tired",
        "The person feels:\n\n- **Sad** (a little)\n- Angry\n\nThe voice shakes.": "angry, sad",
        "[**happy**, “excited”; calm and proud]\nShe laughs at [0:03].": "calm, excited, happy, proud",
        "Sure!\n\nhappy, excited": "excited, happy",
        "erratic, no words": "erratic, no words",
        "Happy - she smiles": None,
        "[]": "(none)",
        "The person seems sad, and her voice shakes.": None,
        "I'm sorry, I cannot see the clip.": None,
        "3, 4": None,
    }.items(),
)
def test_open_words(reply, words):
    assert read(WORDS, reply) == words


@pytest.mark.parametrize(
    ("reply", "scores"),
    {
        "Proud: 7\nHurt: 0\nCalm: 10\nGuilt: 2": (7, 0, 10, 2),
        "**guilt**: 2/10\n- Calm: **3.5**\nHurt - 0\nProud: <7>": (7, 0, 3.5, 2),
        '{"Proud": 7, "Hurt": "0", "Calm": 1, "Guilt": 2}': (7, 0, 1, 2),
        "First pass scores:\nProud: 1\nHurt: 2\nCalm: 3\nGuilt: 4\n\nRevised scores:\nProud: 9\nHurt: 9": (
            1,
            2,
            3,
            4,
        ),
        "Proud: 1\nHurt: 2\nCalm: 3\n\nCritique: none.\nRevised scores:\nGuilt: 4": None,
        "Proud: 1\nHurt: 2\nCalm: 3\nShame: 4": None,
        "Proud: 1\nHurt: 2\nCalm: 3\nGuilt: 4\nShame: 5": None,
        "Proud: 1\nHurt: 2\nCalm: 3\nGuilt: 4\n\nExplanation: Hurt: 3, or Shame: 5": (1, 2, 3, 4),
        "Proud: 1\nExplanation: a little.\nHurt: 2\nExplanation: some.\nCalm: 3\nGuilt: 4": (1, 2, 3, 4),
        "Proud: 1\nHurt: 2\nCalm: 3\nGuilt: 11": None,
        "Proud: 1\nHurt: 2\nCalm: 3\nGuilt: 4-6": None,
        "Proud: <score>\nHurt: <score>\nCalm: <score>\nGuilt: <score>": None,
    }.items(),
)
def test_four_intensities(reply, scores):
    assert read(ITEM, reply) == (scores and ", ".join(map("{}: {}".format, ITEM.emotions, scores)))


@pytest.mark.parametrize(
    ("task", "reply", "answer"),
    [
        (FIVE, "3.", None),
        (FIVE, "3\nThe text has 4", "3"),
        (SETS, "- joy\n- love\n- ang", None),
        (SETS, "joy, love\n\nThe dogs are dear. And the", "joy, love"),
        (WORDS, "sad, angry, disapp", None),
        (WORDS, "[sad, angry] since the voice", "angry, sad"),
        (ITEM, "Proud: 1\nHurt: 2\nCalm: 3\nGuilt: 1", None),
        (ITEM, "Proud: 1\nHurt: 2\nCalm: 3\nGuilt: 1\n\nExpl", "Proud: 1, Hurt: 2, Calm: 3, Guilt: 1"),
    ],
)
def test_a_reply_that_was_cut_off_counts_only_if_its_answer_had_ended(task, reply, answer):
    assert read(task, reply, "length") == answer


@pytest.mark.parametrize("task", [SETS, FIVE, WORDS, ITEM])
@given(
    reply=st.lists(st.sampled_from([*"15.,:-/[]()\n '\"\ue000", "joy", "not", "to", "Proud", "or"])).map(
        "".join
    )
)
def test_whatever_is_read_is_spelled_as_a_gold_answer(task, reply):
    answer = read(task, reply)
    assert answer is None or task.imported(answer) == answer


@pytest.mark.parametrize("task", [SETS, FIVE, WORDS, ITEM])
@pytest.mark.parametrize("piece", ["1", "1 ", "(", "[a", "joy ", "joy: ", "rate ", "\n", "-", "a"])
def test_a_reply_that_loops_is_read_to_its_end(task, piece):
    """With a pattern that is quadratic in its length, this would take minutes."""
    for stop in ("stop", "length"):
        assert read(task, piece * 30_000 + "x?", stop) in (None, "joy", "1") or task is WORDS
