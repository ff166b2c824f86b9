"""Adapters for the tiny models."""

import peft
import torch


def trained(model, folder, **settings):
    """With random changes in place of training."""
    torch.manual_seed(1)
    settings = {"r": 2, "target_modules": ["q_proj", "v_proj"], "init_lora_weights": False, **settings}
    adapted = peft.get_peft_model(model, peft.LoraConfig(**settings))
    adapted.save_pretrained(folder)
    return adapted
