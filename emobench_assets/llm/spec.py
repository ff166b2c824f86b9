"""A model's entry: where it is served and how it is asked.

Each setting is declared once, as a field of ModelSpec. Its flag, its part in variant names and journal keys,
and its place in a request all follow from the `Setting` in its annotation.
"""

import json
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from emobench_assets.errors import InputError

Modality = Literal["text", "video", "audio"]
MODALITIES: tuple[Modality, ...] = ("text", "video", "audio")
MAX_OBJECT_CHARACTERS = 20_000
MAX_SYSTEM_CHARACTERS = 100_000
BY_VOTES = "To estimate probabilities from several replies, give --votes 10 --temperature 1."

InKey = Literal[
    "never", "always", "if given", "for datasets", "with video", "with labels", "through the question"
]
"""When a setting is part of a request's journal key. All but "never" also name the variant.

Stored keys cannot change, so a new setting must be "if given". "through the question" is for a setting that
already shows in the messages or the repeat number: variants that send the same request then share its reply.
"""


@dataclass(frozen=True)
class Setting:
    help: str
    metavar: str | None = None
    in_key: InKey = "never"
    is_optional: bool = False
    """Refused unless the platform lists it in `takes_settings`."""
    is_parameter: bool = False
    """Handed to the platform under its own name, and recorded with each reply."""
    changes_prompt: bool = False
    """Whether it adds to what is sent, so that one variant's token counts say little of another's."""
    only_for: Literal["datasets", "questionnaires"] | None = None
    """Of a setting that goes through the question: the one kind of subject that it changes."""
    error_words: tuple[str, ...] = ()
    """What a service calls it when it rejects it, besides a parameter's own name."""


def parameter(help: str, metavar: str | None = None, error_words: tuple[str, ...] = ()) -> Setting:
    """An ordinary request setting: sent if it is given, by the platforms that list it in `takes_settings`."""
    return Setting(help, metavar, "if given", is_optional=True, is_parameter=True, error_words=error_words)


def _json_object(value: object) -> object:
    """From a flag's text or from YAML, as the journal will give it back: with text for keys."""
    try:
        text = value if isinstance(value, str) else _limited_json(value)
        if len(text) > MAX_OBJECT_CHARACTERS:
            raise ValueError(f"longer than {MAX_OBJECT_CHARACTERS:,} characters")
        found = json.loads(_limited_json(json.loads(text)))
    except (ValueError, TypeError, RecursionError) as error:
        found = error
    if isinstance(found, dict) or found is None:
        return found or {}
    cause = f" ({found})" if isinstance(found, Exception) else ""
    raise ValueError(f'give a JSON object, such as {{"seed": 1}}{cause}')


def _limited_json(value: object) -> str:
    # In pieces, since a few lines of YAML aliases can stand for gigabytes.
    text = ""
    for piece in json.JSONEncoder(allow_nan=False, ensure_ascii=False).iterencode(value):
        if len(text := text + piece) > 2 * MAX_OBJECT_CHARACTERS:
            raise ValueError(f"longer than {MAX_OBJECT_CHARACTERS:,} characters")
    return text


JsonObject = Annotated[dict[str, Any], BeforeValidator(_json_object)]


class Price(BaseModel):
    """Dollars for a million tokens."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    input: float = Field(ge=0, allow_inf_nan=False)
    """Dollars for a million input tokens."""
    output: float = Field(ge=0, allow_inf_nan=False)
    """Dollars for a million output tokens, reasoning included."""


class ModelSpec(BaseModel):
    """One entry of `models` in emobench.yaml, or the same from the command line. It never holds a key.

    Stored variant names list the settings that differ from their defaults, in the order of these fields. So
    neither the default nor the order of a setting that names a variant may change.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    """The model's name in the tables: up to 200 printable characters, without `|` or `...`."""
    platform: Annotated[
        str,
        Setting(
            "where the model runs: openai, anthropic, gemini, deepinfra, togetherai, openkey (any server with"
            " OpenAI's API), local (on this machine), or a platform of your own (default: where it was last asked)",
            "PLATFORM",
        ),
    ]
    model_id: Annotated[
        str | None,
        Setting("the provider's name for the model, or its folder (default: the model's name)", "ID"),
    ] = Field(None, min_length=1)
    base_url: Annotated[
        str | None, Setting("the server's address, which openkey needs (default: the provider's own)", "URL")
    ] = None
    api_key_env: Annotated[
        str | None,
        Setting(
            "the environment variable that holds the key (default: the provider's usual one, such as"
            " OPENAI_API_KEY)",
            "VARIABLE",
        ),
    ] = None
    price: Price | None = None
    """Your own price, which overrides any other, also for replies that are already stored."""

    # Settings that can change an answer, and so name the variant.
    modalities: Annotated[
        tuple[Modality, ...] | None,
        Setting(
            "what to send of each sample, with commas between: text, video, audio (default: all that the model"
            " takes and the data has)",
            "LIST",
            "for datasets",
            changes_prompt=True,
        ),
    ] = None
    frames: Annotated[int, Setting("how many still frames of each video to send", "N", "with video")] = Field(
        8, ge=1, le=1024
    )
    frame_size: Annotated[int, Setting("the length of a frame's longer side", "PIXELS", "with video")] = (
        Field(512, ge=16, le=4096)
    )
    video_url: Annotated[
        bool, Setting("for openkey: send the video itself, in place of frames", in_key="with video")
    ] = False
    sound_in_video: Annotated[
        bool,
        Setting(
            "for openkey: send vLLM the video with its sound track",
            in_key="with video",
            is_optional=True,
            error_words=("mm_processor_kwargs", "use_audio_in_video"),
        ),
    ] = False
    temperature: Annotated[
        float, Setting("how random the replies are, from 0 to 2", "T", in_key="always")
    ] = Field(0.0, ge=0, le=2)
    top_p: Annotated[
        float | None,
        parameter("sample only from the likeliest tokens that make up this share (default: not sent)", "P"),
    ] = Field(None, gt=0, le=1)
    top_k: Annotated[
        int | None, parameter("sample only from the K likeliest tokens (default: not sent)", "K")
    ] = Field(None, ge=1)
    reasoning_effort: Annotated[
        str | None,
        parameter(
            "how long a reasoning model thinks: none, minimal, low, medium, high, xhigh or max (default: not sent)",
            "EFFORT",
            error_words=("effort", "thinking", "thinking_level", "thinking_budget"),
        ),
    ] = Field(None, pattern=r"^[a-z]{1,20}$")
    max_tokens: Annotated[
        int | None,
        Setting("the most tokens that a reply may have (default: the platform's limit)", "N", "always"),
    ] = Field(None, ge=1)
    precision: Annotated[
        Literal["auto", "float32", "bfloat16", "float16"],
        Setting(
            "for local: float32, bfloat16 or float16 (default: what suits the hardware)",
            "TYPE",
            in_key="always",
        ),
    ] = "auto"
    constrained: Annotated[
        bool,
        Setting(
            "let the model reply only with a valid label or score",
            in_key="always",
            is_optional=True,
            error_words=("response_format", "json_schema", "response_json_schema", "output_config", "schema"),
        ),
    ] = False
    probabilities: Annotated[
        bool,
        Setting(
            "also get a probability for each label: from a local model's likelihoods or a server's top_logprobs;"
            " with --votes, from the labels' shares of the votes",
            in_key="with labels",
            is_optional=True,
            error_words=("logprobs", "top_logprobs"),
        ),
    ] = False
    label_map: Annotated[
        JsonObject,
        Setting(
            """for a local classifier: the dataset's name for each of its labels, such as '{"LABEL_0": "sad"}'"""
            " (default: labels are matched by name)",
            "JSON",
            "if given",
            is_optional=True,
        ),
    ] = {}
    chat_template_kwargs: Annotated[
        JsonObject,
        parameter(
            """variables for the model's chat template, such as '{"enable_thinking": false}' (default: none)""",
            "JSON",
        ),
    ] = {}
    extra_body: Annotated[
        JsonObject,
        Setting(
            "more fields for each request, as the provider's API names them (default: none)",
            "JSON",
            "if given",
            is_optional=True,
        ),
    ] = {}
    options: Annotated[
        JsonObject, Setting("settings for a platform of your own (default: none)", "JSON", "if given")
    ] = {}
    prompt: Annotated[
        str | None,
        Setting(
            "ask with this entry of `prompts` in emobench.yaml (default: the data's own prompt)",
            "PROMPT",
            "through the question",
            changes_prompt=True,
        ),
    ] = None
    system: Annotated[
        str | None,
        Setting(
            "a system message, sent as it is written in place of the data's or the prompt's own; an empty one sends"
            " none. The variant is named by its hash (default: the data's own, if it has one)",
            "TEXT",
            "through the question",
            changes_prompt=True,
        ),
    ] = Field(None, max_length=MAX_SYSTEM_CHARACTERS)
    votes: Annotated[
        int,
        Setting(
            "ask each sample N times, and take the commonest label",
            "N",
            "through the question",
            only_for="datasets",
        ),
    ] = Field(1, ge=1, le=100)
    label_order: Annotated[
        int,
        Setting(
            "list the labels in the Nth other order; 0 is the dataset's own",
            "N",
            "through the question",
            only_for="datasets",
        ),
    ] = Field(0, ge=0, le=100)
    induce: Annotated[
        str | None,
        Setting(
            "ask each sample after one of this emotion's situations; placebo takes neutral ones (default: none)",
            "EMOTION",
            "through the question",
            changes_prompt=True,
            only_for="datasets",
        ),
    ] = Field(None, min_length=1, max_length=200)
    reverse_scale: Annotated[
        bool,
        Setting(
            "let a questionnaire's numbers run the other way, and turn the answers back",
            in_key="through the question",
            only_for="questionnaires",
        ),
    ] = False

    # Settings that change only how the work is done.
    batch: bool = False
    """Ask through the provider's batch API."""
    max_workers: Annotated[
        int | None,
        Setting(
            "send this many requests at a time (default: as many as the service takes; 1 for your own code)",
            "N",
        ),
    ] = Field(None, ge=1, le=1024)
    retries: Annotated[
        int, Setting("how often to try again after a rate limit, timeout or server error", "N")
    ] = Field(6, ge=0, le=100)
    timeout: Annotated[float, Setting("how long to wait for one reply", "SECONDS")] = Field(300.0, gt=0)
    device: Annotated[str, Setting("for local: cuda, cuda:1, mps or cpu (default: the best there is)")] = (
        "auto"
    )
    batch_size: Annotated[
        int | None,
        Setting("for local: how many samples to run at a time (default: what fits the device)", "N"),
    ] = Field(None, ge=1)
    trust_remote_code: Annotated[bool, Setting("for local: run code that comes with the model")] = False

    @property
    def id(self) -> str:
        return self.model_id or self.name

    @property
    def parameters(self) -> dict[str, Any]:
        """The values that were given for the settings declared with `parameter`."""
        given = filter(self.is_given, SETTINGS)
        return {name: getattr(self, name) for name in given if SETTINGS[name].is_parameter}

    @field_validator("reasoning_effort", "induce", mode="before")
    @classmethod
    def _lower_case(cls, word: object) -> object:
        return word.strip().lower() if isinstance(word, str) else word

    def is_given(self, setting: str) -> bool:
        return bool(getattr(self, setting) != ModelSpec.model_fields[setting].default)

    def __hash__(self) -> int:
        return hash((self.name, self.platform))


SETTINGS = {
    name: setting
    for name, field in ModelSpec.model_fields.items()
    for setting in field.metadata
    if isinstance(setting, Setting)
}


def settings_in_key(*when: InKey) -> list[str]:
    """The names of the settings with one of these parts in a journal key, in the order of their fields."""
    return [name for name, setting in SETTINGS.items() if setting.in_key in when]


def refuse_settings(spec: ModelSpec, *names: str, sent: str = "") -> None:
    """Refuse settings that would name a variant and change nothing in it."""
    for name in names:
        if spec.is_given(name):
            why = f", as {spec.platform} is sent {sent}" if sent else f" on what {spec.platform} is sent"
            raise InputError(f"{spec.name}: {name} would have no effect{why}. Leave it out.")
