"""Random LoRA adapters, made by PEFT."""

import peft
import torch


@torch.no_grad()
def save_adapter(folder, base, targets="all-linear", spread=0.1, **options):
    """Returns the adapted model."""
    config = peft.LoraConfig(
        **{"r": 5, "lora_alpha": 7} | options, target_modules=targets, task_type="CAUSAL_LM"
    )
    model = peft.get_peft_model(base, config).eval()
    for name, tensor in model.named_parameters():
        if "lora_" in name:
            tensor.normal_(0, spread)
    model.save_pretrained(folder)
    return model
