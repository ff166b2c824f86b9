"""Puts a PEFT adapter on its base model, and refuses one whose weights would not all take effect."""

import re
from typing import Any

from emobench_assets.errors import InputError
from emobench_assets.llm.local.checkpoint import Checkpoint

# An Omni model's adapter may have been trained on the whole model, of which only this part is loaded.
_THINKER = re.compile(r"\bthinker\\?\.")


def add_adapter(model: Any, adapter: Checkpoint, tokens: int) -> None:
    """In place. It is not merged, since bfloat16 would round small changes away. `tokens` is the tokenizer's size."""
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
