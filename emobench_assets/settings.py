"""emobench.yaml: models, judge, schedules and the rest, checked as a whole."""

import json
import re
from collections.abc import Collection, Sequence
from typing import Annotated, Any, Literal, Self, TypeVar, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from emobench_assets.datasets.datasets import find_dataset
from emobench_assets.datasets.emobench_m.datasets import DATASETS
from emobench_assets.datasets.emobench_m.judge import JudgeSpec
from emobench_assets.datasets.user import emobench_acl
from emobench_assets.datasets.user.definitions import own_datasets, removed_datasets
from emobench_assets.errors import InputError, require_name, suggest
from emobench_assets.files.text import read_text
from emobench_assets.llm.base import LLMChat
from emobench_assets.llm.registry import platform_class
from emobench_assets.llm.services import Redactor
from emobench_assets.llm.spec import ModelSpec, settings_in_key
from emobench_assets.store.home import Home, check_name
from emobench_assets.store.journal_entries import JUDGE, READER
from emobench_assets.study.prompts import Prompt, StoredPrompt
from emobench_assets.study.selection import Selection

MAX_SETTINGS_BYTES = 2**20

SENSOR_NAMES = ("home_partitions", "stale_tables", "inbox", "alerts", "open_batches")

_SECRET_IN_ADDRESS = re.compile(
    r"^(?:\w+://)?[^/?]*@|[?&][^=&]*(?:key|token|secret|sig|auth|pass|code)[^=&]*=", re.I
)

_SECRET_FIELD = re.compile(
    r'(?:authorization|password|secret|"key|"token|(?:api|access|auth|bearer|hf|private|secret).?(?:key|token))": ',
    re.I,
)

M = TypeVar("M", bound=BaseModel)
S = TypeVar("S", bound=ModelSpec)


def check_spec(spec: S) -> S:
    check_name(spec.name)
    if spec.base_url and _SECRET_IN_ADDRESS.search(spec.base_url):
        raise InputError(
            f"The base_url of {spec.name} holds a password or key, and addresses are recorded."
            " Put the key in the environment and name its variable in api_key_env."
        )
    for name, value in spec:
        text = json.dumps(value) if value and isinstance(value, dict) else ""
        if text and (_SECRET_FIELD.search(text) or Redactor(spec).reply(text) != text):
            raise InputError(
                f"The {name} of {spec.name} holds a password or key, and settings are recorded."
                " Put the key in the environment and name its variable in api_key_env."
            )
    return spec


def _check_reviewer(spec: S) -> S:
    for name in filter(spec.is_given, settings_in_key("through the question")):
        hint = ". A judge's own are under `prompts`" if name in ("prompt", "system") else ""
        raise ValueError(f"{name} is only for the entries of `models`{hint}")
    return check_spec(spec)


class _Block(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class BertScoreSettings(_Block):
    enabled: bool = True
    """Whether free text gets a BERTScore. It needs the `local` extra, a 1.4 GB download and 2 GB of memory."""
    model: str = "roberta-large"
    """The encoder that compares the texts."""
    device: str = "auto"
    """`auto`, `cpu`, `cuda`, `cuda:1` or `mps`."""
    precision: Literal["float32", "bfloat16", "float16"] = "float32"
    """`float32`, `bfloat16` or `float16`. A CPU without instructions for a lower one stays in `float32`."""


class Schedule(_Block):
    name: str = Field(pattern=r"^[A-Za-z0-9_]+$")
    """Letters, digits and underscores. Each of its rounds is named after it."""
    cron: str
    """When it runs, as a cron expression. After a change, choose "Reload definitions" in the UI."""
    timezone: str = "UTC"
    """The time zone of `cron`. A change needs the same reload."""
    enabled: bool = False
    """Nothing is asked unless this is true, even if the schedule is switched on in the UI."""
    models: tuple[str, ...] = ()
    """The models to ask. Default: all of `models`."""
    datasets: tuple[str, ...] = ()
    """As --dataset of `emobench run`."""
    questionnaires: tuple[str, ...] = ()
    """As --questionnaire."""
    edition: Literal["official", "custom", "starter"] | None = None
    """As --edition."""
    limit: int | None = Field(None, ge=1)
    """As --limit."""
    sample: Any = None
    """As --sample. Every round gets the same draw."""
    repeat: int | None = Field(None, ge=1)
    """As --repeat."""
    controls: int | None = Field(None, ge=1)
    """As --controls."""
    placebo: bool = False
    """As --placebo."""
    robustness: bool = False
    """As --robustness."""
    max_cost: float | None = Field(None, gt=0, allow_inf_nan=False)
    """The cap, in dollars, on each model's round. The file's own `max_cost` does not apply. Default: no cap."""
    batch: bool | None = None
    """As --batch. Default: each model's own setting."""
    no_wait: bool = False
    """End once the batches are submitted, and let the sensor `open_batches` collect them."""
    yes: bool = False
    """As --yes."""

    @model_validator(mode="before")
    @classmethod
    def _spelled_yes(cls, entry: object) -> object:
        """YAML reads a bare `yes` as true, also where it is a key."""
        return {"yes" if k is True else k: v for k, v in entry.items()} if isinstance(entry, dict) else entry

    @field_validator("sample")
    @classmethod
    def _drawable(cls, size: object, given: ValidationInfo) -> object:
        try:
            Selection(sample=size, limit=given.data.get("limit")).check()
        except InputError as error:
            raise ValueError(str(error).replace("--", "").rstrip(".")) from None
        return size

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f'"{name}" is no time zone; write one such as Europe/Berlin') from None
        return name


class Cluster(_Block):
    """Names of variables, not addresses: these addresses hold passwords."""

    broker_env: str = "EMOBENCH_BROKER_URL"
    """The environment variable that holds the address of Redis."""
    postgres_env: str = "EMOBENCH_POSTGRES_URL"
    """The environment variable that holds the address of PostgreSQL."""

    @field_validator("broker_env", "postgres_env")
    @classmethod
    def _variable(cls, name: str) -> str:
        if not name.isidentifier():
            raise ValueError("give the name of an environment variable, and put the address in that variable")
        return name


class Settings(_Block):
    max_cost: float = Field(5.0, gt=0, allow_inf_nan=False)
    """In dollars. The UI uses it as the default cap, and a command at a terminal asks before it spends more."""
    models: tuple[Annotated[ModelSpec, AfterValidator(check_spec)], ...] = ()
    """The models that a run asks by default. Two entries with the same name are two variants of one model."""
    judge: Annotated[JudgeSpec, AfterValidator(_check_reviewer)] | None = None
    """The model that grades free-text answers. It takes a model's settings, and `prompts` of its own."""
    reader: Annotated[ModelSpec, AfterValidator(_check_reviewer)] | None = None
    """The second reader: a model that reads the replies in which the rules find no label."""
    prompts: dict[str, Prompt] = {}
    """Your own prompts, by name. A name has up to 64 letters, digits, dots, hyphens or underscores."""
    platforms: dict[str, str] = {}
    """Your own platforms: for each name, a class as `module:Class`."""
    bertscore: BertScoreSettings = BertScoreSettings()
    """How BERTScore is computed for free-text answers."""
    schedules: tuple[Schedule, ...] = ()
    """Evaluations to repeat at set times while `emobench ui` is running."""
    webhook: str | None = Field(None, pattern=r"^https?://")
    """An address that is told when a model changes or a scheduled run fails. `EMOBENCH_WEBHOOK_URL` overrides it."""
    cluster: Cluster | None = None
    """If present, even empty, model calls go to workers on other machines."""
    _classes: dict[str, type[LLMChat]] = PrivateAttr(default_factory=dict)

    @field_validator("prompts", mode="before")
    @classmethod
    def _plain_names(cls, prompts: object) -> object:
        for name in prompts if isinstance(prompts, dict) else ():
            if not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]{0,63}", name)):
                raise ValueError(
                    f'"{name}" cannot name a prompt. Give a word of up to 64 letters, digits, _, . or -'
                )
        return prompts

    def prompt_of(self, spec: ModelSpec) -> StoredPrompt | None:
        if not spec.prompt:
            return None
        require_name(spec.prompt, self.prompts, f'{spec.name}: emobench.yaml has no prompt "{spec.prompt}".')
        return self.prompts[spec.prompt].stored(spec.prompt)

    @property
    def model_names(self) -> list[str]:
        return list(dict.fromkeys(spec.name for spec in self.models))

    def entries(self, model: str) -> list[ModelSpec]:
        """A model may have several entries, one for each variant."""
        return [spec for spec in self.models if spec.name == model]

    def reviewer(self, role: str) -> ModelSpec | None:
        """The judge or the second reader."""
        return {JUDGE: self.judge, READER: self.reader}[role]

    def platform_of(self, spec: ModelSpec, home: Home) -> type[LLMChat]:
        return self._classes.get(spec.platform) or platform_class(spec.platform, self.platforms, home.root)

    def with_platform(self, model: str, name: str, platform: type[LLMChat]) -> Self:
        """With a platform that exists only in this process, in place of the model's entries."""
        changed = self.model_copy(
            update={"models": tuple(spec for spec in self.models if spec.name != model)}
        )
        changed._classes = {name: platform}
        return changed

    @property
    def all_entries(self) -> list[ModelSpec]:
        return [*self.models, *filter(None, [self.judge, self.reader])]


def load_settings(home: Home, adding: Collection[str] = ()) -> Settings:
    """`adding` names datasets that are about to be added, which a schedule may already name."""
    path = home.settings
    if not path.exists() or not path.stat().st_size:
        return Settings()
    if path.stat().st_size > MAX_SETTINGS_BYTES:
        raise InputError(f"{path} is larger than the limit of 1 MB.")
    text = read_text(path)
    try:
        document = yaml.compose(text, _Loader)
        content = (document and _Loader("").construct_document(document)) or {}
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        # The parser's own message quotes the line, which may hold a key pasted there by mistake.
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else str(path)
        raise InputError(f"{place}: {getattr(error, 'problem', None) or 'this is not YAML'}.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected settings such as `models:` at the top level.")
    if "cluster" in content and content["cluster"] is None:
        content["cluster"] = {}
    try:
        settings = Settings.model_validate({k: v for k, v in content.items() if v is not None})
        _check_schedules(settings, home, adding)
    except ValidationError as error:
        location, problem = _describe(Settings, error)
        raise InputError(f"{path}, line {_line(document, location)}: {problem}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return settings


def validated(model: type[M], values: dict[str, Any]) -> M:
    """Flags or launchpad settings as `model`, or an InputError that names the wrong one."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InputError(_describe(model, error)[1]) from None


def _check_schedules(settings: Settings, home: Home, adding: Collection[str]) -> None:
    names = [*SENSOR_NAMES, *(schedule.name for schedule in settings.schedules)]
    for schedule in settings.schedules:
        if names.count(schedule.name) > 1:
            raise InputError(f'another schedule or a sensor is named "{schedule.name}". Rename this one.')
        for dataset in schedule.datasets:
            if dataset.lower() not in map(str.lower, (*adding, *removed_datasets(home))):
                find_dataset(dataset, {**DATASETS, **emobench_acl.DATASETS, **own_datasets(home)})
        for model in schedule.models:
            complaint = f'schedule "{schedule.name}" names "{model}", which is not in `models`.'
            require_name(model, settings.model_names, complaint)


def _describe(model: type[BaseModel], error: ValidationError) -> tuple[Sequence[int | str], str]:
    # A mistyped key also leaves the right one missing; the mistyped one is the cause.
    first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    location = first["loc"]
    name = next((str(part) for part in reversed(location) if isinstance(part, str)), "")
    if first["type"] == "extra_forbidden":
        for part in location[:-1]:
            # A prompt's name is no field.
            if isinstance(part, str) and part in model.model_fields:
                model = _inner_model(model.model_fields[part].annotation) or model
        return location, f'"{name}" is not a setting. {suggest(name, model.model_fields)}'
    if first["type"] == "missing":
        return location, f'"{name}" is missing.'
    if first["type"] == "literal_error":
        choices = first["ctx"]["expected"].split("'")[1::2]
        return location, f'{name} cannot be "{first["input"]}". {suggest(str(first["input"]), choices)}'
    message = first["msg"].removeprefix("Value error, ").replace("a valid tuple", "a list, such as [a, b]")
    return location, f"{name}: {message}{'' if message.endswith('?') else '.'}"


def _inner_model(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_inner_model, get_args(annotation))), None)


def _line(node: Any, location: Sequence[int | str]) -> int:
    line: int = node.start_mark.line
    for part in location:
        if isinstance(node, yaml.SequenceNode) and isinstance(part, int):
            node = node.value[part]
            line = node.start_mark.line
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if key.value == part:
                    node, line = value, key.start_mark.line
    return line + 1


class _Loader(yaml.SafeLoader):
    """YAML would keep the last of two `models:` blocks and drop the first without a word."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, keys = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in keys:
                raise yaml.MarkedYAMLError(
                    problem=f'"{key.value}" is given twice', problem_mark=key.start_mark
                )
            keys.add(str(key.value))
        return node
