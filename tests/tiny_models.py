"""Tiny random models, saved by transformers as a training script would save them."""

from copy import deepcopy
from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
CORPUS = [
    "Passage: The river is long.\nQuestion: Which of the following is true?\nAnswer: A B C D",
    "Tekst: Zażółć gęślą jaźń.\nPytanie: Która z poniższych jest prawdziwa?\nOdpowiedź: A B C D",
]
ROTARY = {
    "hidden_size": 128,
    "intermediate_size": 160,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,  # heads of 64, the smallest that Metal's attention fuses
    "num_key_value_heads": 1,
    "max_position_embeddings": 4096,
    "rope_parameters": {"rope_type": "default", "rope_theta": 500.0},  # nobody's default
}
FAMILIES = {
    "qwen2": ROTARY | {"tie_word_embeddings": True},
    "llama": ROTARY | {"num_attention_heads": 4, "num_key_value_heads": 2},
    "qwen3": ROTARY | {"head_dim": 64},
    "gemma3_text": ROTARY
    | {
        "hidden_size": 96,  # its root is not exact in bfloat16
        "head_dim": 64,
        "query_pre_attn_scalar": 48,
        "sliding_window": 8,
        "layer_types": ["sliding_attention", "full_attention"],
        "rope_parameters": {
            "sliding_attention": {"rope_type": "default", "rope_theta": 200.0},
            "full_attention": {"rope_type": "default", "rope_theta": 5000.0},
        },
    },
    "gpt2": {"n_embd": 128, "n_layer": 2, "n_head": 2, "n_positions": 1024},
}


@cache
def tiny_tokenizer():
    """Byte-level BPE like Qwen's: no BOS, a chat template, and " A" to " D" as single tokens."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, eos_token="<|endoftext|>", chat_template=CHAT_TEMPLATE
    )


def save_tiny_model(folder, family="qwen2", *, seed=0, dtype="float32", **overrides):
    tokenizer = tiny_tokenizer()
    ids = {"vocab_size": len(tokenizer), "bos_token_id": 0, "eos_token_id": 0, "pad_token_id": None}
    config = transformers.AutoConfig.for_model(
        family, **deepcopy(ids | FAMILIES.get(family, ROTARY) | overrides)
    )
    torch.manual_seed(seed)
    model = transformers.AutoModelForCausalLM.from_config(config)
    # The usual 0.02 gives almost uniform attention, which hides a wrong position or mask.
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.1 * torch.randn_like(parameter))
    model.to(getattr(torch, dtype)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
