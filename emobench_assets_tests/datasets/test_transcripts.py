"""`text`: the speaker's words within an EmoBench-M prompt."""

import json

import pytest

from emobench_assets.datasets.annotations import transcripts
from emobench_assets.datasets.emobench_m.adding import add_emobench_m
from emobench_assets.store.catalog import Origin

WORDS = ["Oh: great. Just great!", "Why would you do that?", "no"]
TEXTS = "SELECT text FROM annotations ORDER BY sample_id"


@pytest.mark.parametrize(
    "form",
    [
        "The person in video says: {} Please watch the provided video and determine the emotion it conveys.",
        "The person in video says: {} Does this statement express sarcasm? Answer true or false.",
        'She said: "{}" How does she feel?',
        "How does the speaker feel? One of: joy, anger.\nTranscript: {}",
        "{}\nPositive or negative?",
        "他说：{}\n他感觉如何？",
    ],
)
def test_the_words_are_found_in_the_papers_wording_and_in_others(form):
    assert transcripts(map(form.format, WORDS)) == {form.format(words): words for words in WORDS}


def test_one_prompt_in_other_words_does_not_spoil_the_rest():
    lines = [f"{word} said so." for word in ("Mum", "Dad", "He", "She", "Nobody")]
    prompts = [f"Speech: {line} Is it glad or sad?" for line in lines]
    assert list(transcripts([*prompts[:4], f"{prompts[4]} Be brief."]).values()) == lines


def test_a_context_and_its_punchline_are_one_transcript():
    prompt = (
        "The context sentences in the video is: A man walks in. The punchline sentence in the video is: Ouch."
        " Does this statement express humor?"
    )
    assert transcripts([prompt]) == {prompt: "A man walks in. Ouch."}


@pytest.mark.parametrize("prompt", ["Please watch the provided video.", "How does the speaker feel?"])
def test_a_prompt_without_words_has_none(prompt):
    assert transcripts([prompt] * 3) == {prompt: ""}


def test_the_real_prompts_give_their_transcripts_and_none_of_the_question(lab, reference):
    add_emobench_m(lab.catalog, reference / "data/emobench-m", "custom", Origin("test"))
    rows = lab.sql("SELECT prompt, text FROM annotations WHERE dataset = 'MELD'")
    assert len(rows) == 500
    for prompt, text in rows:
        assert text == prompt.partition("says:")[2].partition("Please watch")[0].strip()


def test_it_stays_as_it_was_when_other_samples_come(user, lab):
    def add(*prompts, first=0, append=False):
        path = user.write_dataset(size=first + len(prompts)) / "benchmark_json/MOSI.json"
        records = json.loads(path.read_text())[first:]
        for record, prompt in zip(records, prompts, strict=True):
            record["conversations"][0]["value"] = prompt
        path.write_text(json.dumps(records))
        add_emobench_m(lab.catalog, user.folder / "bench", "custom", Origin("test"), append=append)

    known = "Says: Well. I won. Which?", "Says: Well. I lost. Which?"
    add(*known)
    before = lab.sql(TEXTS)
    add("Says: Hello. Which?", first=2, append=True)
    assert lab.sql(TEXTS) == [*before, ("Hello.",)]
    add(*known, "Says: Goodbye. Which?")
    assert lab.sql(TEXTS) == [*before, ("Goodbye.",)]
