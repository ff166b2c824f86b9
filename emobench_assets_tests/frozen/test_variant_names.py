"""A variant's name never changes: a home would show one evaluation as two. These are the names that d0cbada gives."""

from emobench_assets.datasets.emobench_m.judge import JudgeSpec
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.study.variants import dataset_setup, questionnaire_setup, reviewer_setup, variant_name

SERVED = {"name": "m", "platform": "openkey", "model_id": "id", "modalities": ["text", "video", "audio"]}
CHANGED = {
    "frames": 2,
    "frame_size": 64,
    "sound_in_video": True,
    "temperature": 1,
    "top_p": 0.9,
    "top_k": 5,
    "reasoning_effort": "low",
    "max_tokens": 50,
    "precision": "float16",
    "constrained": True,
    "chat_template_kwargs": {"a": 1},
    "extra_body": {"b": 2},
    "options": {"c": 3},
    "votes": 3,
    "label_order": 2,
}
OF_TEXT = (
    "temperature=1.0,top_p=0.9,top_k=5,reasoning_effort=low,max_tokens=50,precision=float16,constrained,"
    "chat_template_kwargs.a=1,extra_body.b=2,options.c=3"
)


def test_settings_are_named_in_the_order_that_they_always_had():
    spec = JudgeSpec(**SERVED, **CHANGED)
    setup = dataset_setup(spec) | {"prompt": {"name": "brief"}, "rewording": 1}
    assert variant_name(setup, "openai") == (
        f"text+video+audio,frames=2,frame_size=64,video_url,sound_in_video,{OF_TEXT},"
        "prompt=brief,votes=3,rewording=1,label_order=2,platform=openkey"
    )
    assert variant_name(questionnaire_setup(spec, True, 7)) == f"shuffled,seed=7,{OF_TEXT}"
    setup = reviewer_setup("judge", spec) | {"prompts": {"logic": "?"}}
    assert variant_name(setup) == f"m,model_id=id,{OF_TEXT},prompts@8310e9ba"


def test_the_defaults_are_those_that_names_and_keys_were_made_with():
    setup = dataset_setup(ModelSpec(**SERVED))
    assert variant_name(setup) == "text+video+audio"
    assert setup == {
        "platform": "openkey",
        "modalities": ["text", "video", "audio"],
        "frames": 8,
        "frame_size": 512,
        "video_url": False,
        "temperature": 0.0,
        "max_tokens": None,
        "precision": "auto",
        "constrained": False,
    }
