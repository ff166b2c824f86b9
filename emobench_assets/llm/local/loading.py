"""Getting a model ready to answer: loaded from a checkpoint, or borrowed from a program that goes on using it."""

import copy
import hashlib
import logging
import re
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
import transformers

from emobench_assets.errors import InputError
from emobench_assets.llm.local.checkpoint import Checkpoint
from emobench_assets.llm.local.families import THINKERS
from emobench_assets.llm.local.hardware import choose_device, choose_precision, device_map, is_out_of_memory
from emobench_assets.llm.local.prompts import Template, template_variables
from emobench_assets.llm.spec import ModelSpec
from emobench_assets.store.digests import digest

logger = logging.getLogger(__name__)


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """Keep transformers' advice and bars from breaking up our progress bar, and restore them after."""
    log: Any = transformers.utils.logging
    level, had_bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(level)
        if had_bars:
            log.enable_progress_bar()


def load_processor(checkpoint: Checkpoint, trust_remote_code: bool) -> Any:
    """The model's processor, or its tokenizer if it takes only text."""
    # Without its configuration class a tokenizer would load, and the real fault would come up later.
    _load(transformers.AutoConfig, checkpoint, trust_remote_code)
    text_only = checkpoint.modalities == ("text",)
    # Training may have given an adapter tokens or a chat template of its own.
    saved = ("tokenizer_config.json",) if text_only else ("processor_config.json", "preprocessor_config.json")
    adapter = checkpoint.adapter
    owner = adapter if adapter and any(map(adapter.has_file, saved)) else checkpoint
    processor = _load(
        transformers.AutoTokenizer if text_only else transformers.AutoProcessor, owner, trust_remote_code
    )
    if not text_only and not isinstance(processor, transformers.ProcessorMixin):
        raise InputError(
            f'Model "{checkpoint.name}" has no transformers processor for its media. '
            'Use a copy in transformers\' own format (often named "...-hf").'
        )
    if not processor.chat_template:
        raise InputError(
            f'Model "{checkpoint.name}" has no chat template. Use its instruction-tuned version.'
        )
    return processor


def load_encoder(checkpoint: Checkpoint, trust_remote_code: bool) -> Any:
    """A classifier's feature extractor for sound, or its tokenizer."""
    if "audio" in checkpoint.modalities:
        return _load(transformers.AutoFeatureExtractor, checkpoint, trust_remote_code)
    tokenizer = _load(transformers.AutoTokenizer, checkpoint, trust_remote_code)
    if set(tokenizer.get_vocab()) <= set(tokenizer.all_special_tokens):
        # transformers makes an empty one, and the model would answer without knowing a word.
        raise InputError(f'Model "{checkpoint.name}" has no tokenizer files. Save its tokenizer beside it.')
    return tokenizer


# Many sound models are published without it, as it is used only in training.
_TRAINING_WEIGHT = "masked_spec_embed"


def load_model(checkpoint: Checkpoint, trust_remote_code: bool, device: torch.device, precision: str) -> Any:
    """The part of the model that answers, on its device, with none of its own sampling settings."""
    if checkpoint.revision and not any(
        path.suffix in (".safetensors", ".bin") for path in checkpoint.folder.iterdir()
    ):
        logger.warning("Downloading %s from the Hugging Face Hub. Later runs use the cache.", checkpoint.name)
    placement = device_map(device)
    model, report = _load(
        _model_class(checkpoint, trust_remote_code),
        checkpoint,
        trust_remote_code,
        dtype=getattr(torch, precision),
        device_map=placement,
        output_loading_info=True,
        # On a GPU transformers would fetch code from the Hub: unpinned, and an error on a machine that is offline.
        use_kernels=False,
    )
    if missing := sorted(name for name in report["missing_keys"] if not name.endswith(_TRAINING_WEIGHT)):
        # transformers fills them with random numbers, and the model would still answer.
        raise InputError(
            f'Model "{checkpoint.name}": its files lack {len(missing)} of its weights, such as {missing[0]}. '
            "Save or download it again."
        )
    model = getattr(model, "thinker", model)
    if placement is None:
        model.to(device)
    if not checkpoint.head:
        model.generation_config = plain_generation(model)
    return model


def plain_generation(model: Any) -> Any:
    """A repetition penalty or top-k of the model's own would make "temperature" mean something else."""
    return type(model.generation_config)(eos_token_id=model.generation_config.eos_token_id)


def _model_class(checkpoint: Checkpoint, trust_remote_code: bool) -> Any:
    text_only = checkpoint.modalities == ("text",)
    if checkpoint.head:
        return getattr(transformers, f"AutoModelFor{'Sequence' if text_only else 'Audio'}Classification")
    own_code = checkpoint.config.get("auto_map", {}) if trust_remote_code else {}
    for name in ("AutoModelForMultimodalLM", "AutoModelForImageTextToText", "AutoModelForCausalLM"):
        if name in own_code:
            return getattr(transformers, name)
    if thinker := THINKERS.get(checkpoint.config.get("model_type", "")):
        return getattr(transformers, thinker)
    return transformers.AutoModelForCausalLM if text_only else transformers.AutoModelForMultimodalLM


def _load(auto_class: Any, checkpoint: Checkpoint, trust_remote_code: bool, **options: Any) -> Any:
    try:
        return auto_class.from_pretrained(
            checkpoint.source, revision=checkpoint.revision, trust_remote_code=trust_remote_code, **options
        )
    except Exception as error:  # Each file format, and a model's own code, raises classes of its own.
        if "trust_remote_code" in str(error) and not trust_remote_code:
            cause = "runs code from its own repository. If you trust that code, set trust_remote_code: true."
        elif isinstance(error, ImportError):
            cause = f"needs another library: {' '.join(str(error).split())}"
        elif is_out_of_memory(error):
            cause = "does not fit in memory. Lower its precision, or use more GPUs or a smaller model."
        else:
            first_line = str(error).strip().partition("\n")[0]
            cause = f"cannot be loaded as a {'classifier' if checkpoint.head else 'chat model'}: {first_line}"
        raise InputError(f'Model "{checkpoint.name}" {cause}') from None


# An Omni model's adapter may have been trained on the whole model, of which only this part is loaded.
_THINKER = re.compile(r"\bthinker\\?\.")


def add_adapter(model: Any, adapter: Checkpoint, tokens: int) -> None:
    """Put a PEFT adapter on the model in place, unmerged, since bfloat16 would round small changes away.

    An adapter whose weights would not all take effect is refused. `tokens` is the tokenizer's size.
    """
    from peft import PeftConfig, PeftModel

    try:
        config: Any = PeftConfig.from_pretrained(adapter.source, revision=adapter.revision)
        if config.is_prompt_learning or getattr(config, "alora_invocation_tokens", None):
            raise ValueError(
                "it acts on the prompt, and only adapters that change weights, such as LoRA, can be run"
            )
        if isinstance(targets := getattr(config, "target_modules", None), str):
            config.target_modules = _THINKER.sub("", targets)
        elif targets:
            config.target_modules = {_THINKER.sub("", name) for name in targets}
        if tokens > model.get_input_embeddings().num_embeddings:
            model.resize_token_embeddings(tokens, mean_resizing=False)
        report = PeftModel(model, config).load_adapter(
            adapter.source,
            "default",
            torch_device="cpu",
            key_mapping={"^thinker\\.": ""},
            strict_adapter_check="ignore",
            revision=adapter.revision,
        )
    except Exception as error:  # PEFT and the file formats raise classes of their own.
        cause = " ".join(str(error).split())[:300].rstrip(".")
        raise InputError(f'Adapter "{adapter.name}" cannot be put on its base model: {cause}.') from None
    # With a resized embedding, PEFT saves a second copy of each whole module.
    unused = (
        name
        for name in report.unexpected_keys
        if not re.search(r"\.(modules_to_save|original_module)\.", name)
    )
    # PEFT only warns of these, and the base model would answer under the adapter's name.
    if unfit := sorted({*report.missing_keys, *unused}):
        raise InputError(
            f'Adapter "{adapter.name}": {len(unfit)} of its weights do not fit its base model, such as {unfit[0]}. '
            "Check the base's name in adapter_config.json, or merge the adapter where it was trained."
        )


# Two threads that borrowed one model would each give back the other's changes.
_BORROWING = threading.Lock()


@dataclass
class Held:
    model: Any
    processor: Any
    device: torch.device
    precision: str
    version: str | None = None


@contextmanager
def loaded(checkpoint: Checkpoint, spec: ModelSpec) -> Iterator[Held]:
    device = choose_device(spec.device)
    if checkpoint.head:
        # A classifier is small, and bfloat16 would move its probabilities in the second decimal place.
        precision: str = "float32" if spec.precision == "auto" else spec.precision
        processor = load_encoder(checkpoint, spec.trust_remote_code)
    else:
        precision = choose_precision(spec.precision, device)
        processor = load_processor(checkpoint, spec.trust_remote_code)
        # A template's faults show before the weights have taken minutes to load.
        Template(processor, template_variables(processor, spec), spec.id)
    held = Held(
        load_model(checkpoint, spec.trust_remote_code, device, precision),
        processor,
        device,
        precision,
        checkpoint.version,
    )
    try:
        if checkpoint.adapter:
            add_adapter(held.model, checkpoint.adapter, len(getattr(processor, "tokenizer", processor)))
        yield held
    finally:
        del held.model


@contextmanager
def borrowed(whole: Any, processor: Any, version: str | None) -> Iterator[Held]:
    """Use a program's model where it is, in evaluation mode. Each module's mode is restored afterwards."""
    # PEFT puts a LoRA's layers into the base model itself.
    model = (
        whole.get_base_model()
        if hasattr(whole, "peft_config") and hasattr(whole, "get_base_model")
        else whole
    )
    if model is not whole and whole.active_peft_config.is_prompt_learning:
        raise InputError("The adapter acts on the prompt, and only adapters that change weights can be run.")
    model = getattr(model, "thinker", model)
    with _BORROWING, ExitStack() as restoring:
        for module in whole.modules():
            restoring.callback(setattr, module, "training", module.training)
        restoring.callback(setattr, model, "generation_config", model.generation_config)
        whole.eval()
        model.generation_config = plain_generation(model)
        precision = str(model.dtype).removeprefix("torch.")
        yield Held(model, copy.deepcopy(processor), model.device, precision, version)


_THREADS = 4
# What changes the effect of PEFT's layers besides their weights.
_ADAPTER_STATE = ("active_adapters", "disable_adapters", "scaling")


def weights_version(model: Any) -> str | None:
    """A hash of a loaded model's weights, the same on any device. None if they are offloaded or sharded."""
    tensors = [tensor for tensor in model.state_dict().values() if isinstance(tensor, torch.Tensor)]
    if any(type(tensor) is not torch.Tensor or tensor.is_meta for tensor in tensors):
        return None
    layers = (module for module in model.modules() if hasattr(module, "adapter_layer_names"))
    adapters = [[str(getattr(layer, name, None)) for name in _ADAPTER_STATE] for layer in layers]
    with ThreadPoolExecutor(_THREADS) as pool:
        return f"weights-{digest(list(pool.map(_content, tensors)), adapters)[:12]}"


def _content(tensor: torch.Tensor) -> str:
    return hashlib.sha256(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data).hexdigest()
