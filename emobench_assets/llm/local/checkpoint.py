"""Where a model's files are and what its configuration says, found without importing torch."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from emobench_assets.errors import InputError
from emobench_assets.llm.local.heads import Head, is_classifier
from emobench_assets.llm.spec import Modality
from emobench_assets.store.digests import digest, file_digest, remembered

# The sections of config.json that describe an encoder.
_ENCODERS: dict[Modality, tuple[str, ...]] = {
    "video": ("vision_config", "visual", "vision_tower"),
    "audio": ("audio_config", "audio_encoder_config", "audio_processor", "encoder_config"),
}
_CONFIG, _ADAPTER_CONFIG = "config.json", "adapter_config.json"
_BASE = "base_model_name_or_path"
# What changes an adapter's effect besides its weights.
_ADAPTER_SCALING = ("lora_alpha", "alpha_pattern", "use_rslora", "use_dora")


@dataclass(frozen=True)
class Checkpoint:
    """Weights in a folder, which has no revision, or in the Hugging Face cache."""

    name: str
    folder: Path
    revision: str | None
    config: Mapping[str, Any]
    adapter: Checkpoint | None = None
    """A PEFT adapter, of which this is the base model."""

    @property
    def source(self) -> str:
        """The name to give transformers."""
        return self.name if self.revision else str(self.folder)

    @property
    def version(self) -> str:
        """The Hub's revision, or a hash of a folder's weights; then an adapter's."""
        base = (
            self.revision or f"weights-{digest(self._contents('*.safetensors', 'pytorch_model*.bin'))[:12]}"
        )
        if (adapter := self.adapter) is None:
            return base
        scaling = [adapter.config.get(name) for name in _ADAPTER_SCALING]
        return f"{base}+adapter-{(adapter.revision or digest(adapter._contents('adapter_model.*'), scaling))[:12]}"

    @property
    def modalities(self) -> tuple[Modality, ...]:
        if head := self.head:
            return ("text", "audio") if head.takes_sound else ("text",)
        return modalities_of(self.config)

    @property
    def head(self) -> Head | None:
        """A classifier's. Raises InputError for one that cannot be run."""
        if self.adapter and (is_classifier(self.config) or self.adapter.config.get("task_type") == "SEQ_CLS"):
            raise InputError(
                f'Adapter "{self.adapter.name}" is for a classifier, and only those of chat models can be run.'
                " Merge it with merge_and_unload(), and save the model with its tokenizer."
            )
        if not is_classifier(self.config):
            return None
        head = Head(self.config)
        if self.config.get("problem_type") == "regression" or (
            len(head.labels) < 2 and not head.is_multi_label
        ):
            raise InputError(
                f'Model "{self.name}" has a regression head, which gives numbers and not labels. Use a classifier'
                " or a chat model, or run it yourself through evaluate(ask=...)."
            )
        return head

    def has_file(self, name: str) -> bool:
        from transformers.utils.hub import has_file

        return bool(has_file(self.source, name, revision=self.revision))

    def _contents(self, *patterns: str) -> list[str]:
        return [
            _content(path) for path in sorted(p for pattern in patterns for p in self.folder.glob(pattern))
        ]


def modalities_of(config: Mapping[str, Any]) -> tuple[Modality, ...]:
    # An omni model keeps its encoders in the part that writes text.
    config = config.get("thinker_config") or config
    return ("text", *(kind for kind, keys in _ENCODERS.items() if any(config.get(key) for key in keys)))


def _content(path: Path) -> str:
    """Gigabytes are hashed only when the file has been written since; a copy of it hashes the same."""
    stat = path.stat()
    state = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return remembered("weights", str(path.resolve()), state, lambda: file_digest(path))


def find_checkpoint(name: str) -> Checkpoint:
    """The folder of that name, else the cached revision, else the Hub's. Only configurations are fetched."""
    path = _config_path(name)
    found = _checkpoint(name, path)
    if path.name == _CONFIG:
        return found
    base = found.config.get(_BASE)
    try:
        if not (base and isinstance(base, str)):
            raise InputError("It names none.")
        base_path = _config_path(base, found.config.get("revision"))
        if base_path.name != _CONFIG:
            raise InputError(f'"{base}" is an adapter too.')
        return replace(_checkpoint(base, base_path), adapter=found)
    except InputError as error:
        raise InputError(
            f'{path}: the adapter\'s base model was not found. Mend "{_BASE}" there. {error}'
        ) from None


def _checkpoint(name: str, path: Path) -> Checkpoint:
    try:
        config = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path}: cannot be read ({error}). Name a folder that transformers saved."
        ) from None
    if not isinstance(config, dict):
        raise InputError(f"{path}: not a model's configuration. Name a folder that transformers saved.")
    return Checkpoint(
        name, path.parent, None if Path(name).expanduser().is_dir() else path.parent.name, config
    )


def _config_path(name: str, revision: str | None = None) -> Path:
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return _hub_config(name, revision)
    # Some trainers save the base's config.json beside an adapter, so the weights decide.
    has_weights = any(folder.glob("model*.safetensors")) or any(folder.glob("pytorch_model*.bin"))
    if not (adapter := folder / _ADAPTER_CONFIG).exists():
        return folder / _CONFIG
    if has_weights:
        # transformers would put the adapter on them, a second time if it has been merged.
        raise InputError(
            f"{folder}: holds both a model's weights and an adapter. If the adapter is merged into them,"
            f" move {_ADAPTER_CONFIG} away; if not, give the adapter a folder of its own."
        )
    return adapter


def _hub_config(name: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import EntryNotFoundError, HFValidationError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        # As in transformers, a repository with both is an adapter.
        for file in (_ADAPTER_CONFIG, _CONFIG):
            if isinstance(cached := try_to_load_from_cache(name, file, revision=revision), str):
                return Path(cached)
        with disable_progress_bars():
            # Of either kind: a mirror's 404 lacks the Hub's headers, and then passes for a failed connection.
            with suppress(EntryNotFoundError):
                return Path(hf_hub_download(name, _ADAPTER_CONFIG, revision=revision))
            return Path(hf_hub_download(name, _CONFIG, revision=revision))
    except HFValidationError:
        raise InputError(
            f'Model "{name}": no such folder, and not a name of the form "owner/model".'
        ) from None
    except Exception as error:  # The Hub's client lets its HTTP library's errors through.
        raise InputError(
            f'Model "{name}": no such folder, and the Hugging Face Hub did not supply it '
            f"({type(error).__name__}). Check the name and the network; for a gated model, run: hf auth login"
        ) from None
