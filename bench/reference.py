"""The torch reference: one plain transformers forward pass per request, easy to check by eye."""

import torch
from transformers import AutoModelForCausalLM


def load_reference(folder, device="cpu"):
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).to(device).eval()


@torch.no_grad()
def reference_logprob(model, context, continuation):
    """The summed log-probability of the `continuation` ids after the `context` ids."""
    ids = torch.tensor([*context, *continuation], dtype=torch.long, device=model.device)
    logits = model(ids[None, :-1]).logits[0, len(context) - 1 :]
    logprobs = logits.cpu().double().log_softmax(-1)
    return logprobs.gather(-1, ids[len(context) :, None].cpu()).sum().item()
