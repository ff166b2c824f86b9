"""Finds a platform by its name, and checks that it can do what a model's entry asks."""

import inspect
import sys
from collections.abc import Mapping
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name

from emobench_assets.errors import EmobenchError, InputError, nearest, suggest
from emobench_assets.llm.base import BatchChat, LLMChat, VideoForm
from emobench_assets.llm.services import SERVICES, Redactor, address, check_access
from emobench_assets.llm.spec import BY_VOTES, MODALITIES, SETTINGS, Modality, ModelSpec, refuse_settings

ENTRY_POINT_GROUP = "emobench.platforms"
BUILT_IN = {
    "openai": "emobench_assets.llm.hosted.openai_api:OpenAIChat",
    "anthropic": "emobench_assets.llm.hosted.anthropic_api:AnthropicChat",
    "gemini": "emobench_assets.llm.hosted.gemini_api:GeminiChat",
    "deepinfra": "emobench_assets.llm.hosted.openai_api:DeepInfraChat",
    "togetherai": "emobench_assets.llm.hosted.openai_api:CompatibleChat",
    "openkey": "emobench_assets.llm.hosted.own_server:OwnServerChat",
    "local": "emobench_assets.llm.local.chat:LocalChat",
}
_PURPOSES = {
    "openkey": "any OpenAI-compatible server, such as vLLM, Ollama or llama.cpp; give --base-url too",
    "local": "a Hugging Face model that emobench loads on this machine",
}
KEY_VARIABLES = {name: service.key_variables for name, service in SERVICES.items()}
_IDLE_SETTINGS: dict[VideoForm, tuple[str, ...]] = {
    "frames": ("video_url",),
    "clip": ("video_url", "frame_size"),
    "clip without sound": ("frames", "frame_size"),
    "clip with sound": ("frames", "frame_size"),
}


def platform_names(custom: Mapping[str, str] = {}) -> list[str]:
    return list(dict.fromkeys([*BUILT_IN, *_installed(), *custom]))


def platform_choices(custom: Mapping[str, str] = {}) -> str:
    """For a message: the names, and what those are for whose name does not say."""
    own = [name for name in platform_names(custom) if name not in BUILT_IN]
    hosted = [name for name in BUILT_IN if name not in _PURPOSES]
    lines = [f"{', '.join(hosted)}: that provider's API", *(f"{n}: {use}" for n, use in _PURPOSES.items())]
    return "".join(f"\n  {line}" for line in [*lines, *[f"{', '.join(own)}: added by you"] * bool(own)])


def platform_class(name: str, custom: Mapping[str, str] = {}, search: Path | None = None) -> type[LLMChat]:
    """The class behind a name, or behind "module:Class". `search` is a further folder to import from."""
    if name in BUILT_IN and name in custom:
        raise InputError(f'emobench.yaml, platforms: "{name}" is built in. Give yours another name.')
    target = BUILT_IN.get(name) or custom.get(name) or (name if ":" in name else _installed().get(name))
    if target is None:
        near = nearest(name, platform_names(custom))
        advice = f'Did you mean "{near}"?' if near else f"Choose from:{platform_choices(custom)}"
        raise InputError(f'There is no platform "{name}". {advice}')
    # It stays on the path, as the user's module may import its neighbours later.
    if search is not None and name not in BUILT_IN and str(search) not in sys.path:
        sys.path.append(str(search))
    try:
        found = resolve_name(target)
    except Exception as error:
        raise InputError(
            f'Platform "{name}": cannot load "{target}" ({type(error).__name__}: {error}). '
            f'Name it as "module:Class", and install the module{f" or put it in {search}" if search else ""}.'
        ) from None
    if not (isinstance(found, type) and issubclass(found, LLMChat)):
        raise InputError(f'Platform "{name}": "{target}" must subclass emobench_assets.llm.base.LLMChat.')
    if found.chat is LLMChat.chat and found.complete is LLMChat.complete and not issubclass(found, BatchChat):
        raise InputError(f'Platform "{name}": "{target}" needs a method chat(self, messages).')
    return found


def possible_modalities(cls: type[LLMChat], spec: ModelSpec) -> tuple[Modality, ...]:
    """A platform that loads the model knows what it takes; a service is only known to carry a modality."""
    known = cls.modalities(spec)
    return tuple(m for m in MODALITIES if m in known or (m in cls.takes and not issubclass(cls, BatchChat)))


def resolve_modalities(cls: type[LLMChat], spec: ModelSpec) -> tuple[Modality, ...]:
    """What will be sent: the platform's default, or those named, if it can send them."""
    default, possible = cls.modalities(spec), possible_modalities(cls, spec)
    named = default if spec.modalities is None else spec.modalities
    if refused := [m for m in named if m != "text" and m not in possible]:
        raise InputError(
            f"{spec.name}: {spec.platform} cannot send {' or '.join(refused)} to this model. "
            f"Use --modalities {','.join(default)}."
        )
    return tuple(m for m in MODALITIES if m == "text" or m in named)


def check_settings(cls: type[LLMChat], spec: ModelSpec) -> None:
    """Refuse a setting that would name a variant though the platform knows nothing of it."""
    optional = [name for name, setting in SETTINGS.items() if setting.is_optional]
    for name in optional:
        if name == "probabilities" and spec.votes > 1:
            continue
        if spec.is_given(name) and name not in cls.takes_settings:
            takers = [other for other in BUILT_IN if name in platform_class(other).takes_settings]
            way_out = (
                f"Leave it out, or use {' or '.join(takers)}."
                if spec.platform in BUILT_IN
                else f"Leave it out or, if {cls.__name__} honours it, list it in the class's takes_settings."
            )
            way_out += f" {BY_VOTES}" * (name == "probabilities")
            raise InputError(f"{spec.name}: {spec.platform} does not take the setting {name}. {way_out}")
    declared = [name for name in cls.takes_settings if name not in optional]
    for name in spec.options:
        if name not in declared:
            hint = (
                suggest(name, declared)
                if declared
                else "Options are for a class of your own that declares them."
            )
            raise InputError(f'{spec.name}: {spec.platform} has no option "{name}". {hint}')


def check_ready(cls: type[LLMChat], spec: ModelSpec) -> None:
    """Refuse a model that lacks its key, address or extra, or has a setting that cannot be honoured."""
    address(spec)
    check_settings(cls, spec)
    modalities = resolve_modalities(cls, spec)
    cls.check(spec.model_copy(update={"modalities": modalities}))
    if "video" in modalities:
        form = cls.video_form(spec)
        refuse_settings(spec, *_IDLE_SETTINGS[form], sent="frames" if form == "frames" else "the clip itself")
    if spec.platform in SERVICES:
        check_access(spec)


def make_platform(cls: type[LLMChat], spec: ModelSpec) -> LLMChat:
    """An instance, given `spec` if its constructor takes it."""
    parameters = inspect.signature(cls).parameters.values()
    takes_spec = any(p.name == "spec" or p.kind is p.VAR_KEYWORD for p in parameters)
    try:
        return cls(spec.id, spec=spec) if takes_spec else cls(spec.id)
    except EmobenchError:
        raise
    except Exception as error:
        cause = Redactor(spec).message(f"{type(error).__name__}: {error}")
    # Raised out here, so that it carries no unredacted error as its context.
    raise InputError(f"{spec.name}: {cls.__name__} could not be started. {cause}")


def _installed() -> dict[str, str]:
    return {point.name: point.value for point in entry_points(group=ENTRY_POINT_GROUP)}
