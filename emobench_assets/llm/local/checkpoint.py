"""Where a model's files are and what its configuration says, found without importing torch."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from emobench_assets.errors import InputError
from emobench_assets.llm.spec import Modality
from emobench_assets.store.digests import digest, file_digest
from emobench_assets.store.user_cache import remembered

# The sections of config.json that describe an encoder.
_ENCODERS: dict[Modality, tuple[str, ...]] = {
    "video": ("vision_config", "visual", "vision_tower"),
    "audio": ("audio_config", "audio_encoder_config", "audio_processor", "encoder_config"),
}


@dataclass(frozen=True)
class Checkpoint:
    """A model in a folder, which has no revision, or in the Hugging Face cache."""

    name: str
    folder: Path
    revision: str | None
    config: Mapping[str, Any]

    @property
    def source(self) -> str:
        """The name to give transformers."""
        return self.name if self.revision else str(self.folder)

    @property
    def version(self) -> str:
        """The Hub's revision, or a hash of a folder's weights."""
        if self.revision:
            return self.revision
        paths = sorted([*self.folder.glob("*.safetensors"), *self.folder.glob("pytorch_model*.bin")])
        return f"weights-{digest([_content(path) for path in paths])[:12]}"

    @property
    def modalities(self) -> tuple[Modality, ...]:
        # An omni model keeps its encoders in the part that writes text.
        config = self.config.get("thinker_config") or self.config
        return ("text", *(kind for kind, keys in _ENCODERS.items() if any(config.get(key) for key in keys)))


def _content(path: Path) -> str:
    """Gigabytes are hashed only when the file has been written since; a copy of it hashes the same."""
    stat = path.stat()
    state = stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
    return remembered("weights", str(path.resolve()), state, lambda: file_digest(path))


def find_checkpoint(name: str) -> Checkpoint:
    """The folder of that name, else the cached revision, else the Hub's. Only config.json is fetched."""
    folder = Path(name).expanduser()
    path = folder / "config.json" if folder.is_dir() else _hub_config(name)
    try:
        config = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path}: cannot be read ({error}). Name a folder that transformers saved."
        ) from None
    if not isinstance(config, dict):
        raise InputError(f"{path}: not a model's configuration. Name a folder that transformers saved.")
    return Checkpoint(name, path.parent, None if folder.is_dir() else path.parent.name, config)


def _hub_config(name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import HFValidationError
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        cached = try_to_load_from_cache(name, "config.json")
        if isinstance(cached, str):
            return Path(cached)
        with disable_progress_bars():
            return Path(hf_hub_download(name, "config.json"))
    except HFValidationError:
        raise InputError(
            f'Model "{name}": no such folder, and not a name of the form "owner/model".'
        ) from None
    except Exception as error:  # The Hub's client lets its HTTP library's errors through.
        raise InputError(
            f'Model "{name}": no such folder, and the Hugging Face Hub did not supply it '
            f"({type(error).__name__}). Check the name and the network; for a gated model, run: hf auth login"
        ) from None
