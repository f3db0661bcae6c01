"""A checkpoint of Qwen2.5-1.5B's shape with random weights, for timing without the real ones.

python -m bench.shapes FOLDER TOKENIZER_FOLDER
"""

import json
import shutil
import sys
from pathlib import Path

import numpy as np

HIDDEN, INNER, LAYERS, KEYS, ROWS = 1536, 8960, 28, 256, 151_936
CONFIG = {
    "architectures": ["Qwen2ForCausalLM"],
    "model_type": "qwen2",
    "hidden_size": HIDDEN,
    "intermediate_size": INNER,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 12,
    "num_key_value_heads": 2,
    "vocab_size": ROWS,
    "max_position_embeddings": 131_072,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1e6,
    "tie_word_embeddings": True,
    "bos_token_id": 151_643,
    "eos_token_id": 151_643,
    "dtype": "bfloat16",
}
LAYER = {
    "input_layernorm.weight": (HIDDEN,),
    "self_attn.q_proj.weight": (HIDDEN, HIDDEN),
    "self_attn.q_proj.bias": (HIDDEN,),
    "self_attn.k_proj.weight": (KEYS, HIDDEN),
    "self_attn.k_proj.bias": (KEYS,),
    "self_attn.v_proj.weight": (KEYS, HIDDEN),
    "self_attn.v_proj.bias": (KEYS,),
    "self_attn.o_proj.weight": (HIDDEN, HIDDEN),
    "post_attention_layernorm.weight": (HIDDEN,),
    "mlp.gate_proj.weight": (INNER, HIDDEN),
    "mlp.up_proj.weight": (INNER, HIDDEN),
    "mlp.down_proj.weight": (HIDDEN, INNER),
}
POOL = 2**24


def save_qwen_shape(folder, tokenizer_folder):
    """Write 3.1 GB of bfloat16 weights, streamed from a small pool of normal draws."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    shapes = {"model.embed_tokens.weight": (ROWS, HIDDEN), "model.norm.weight": (HIDDEN,)}
    for layer in range(LAYERS):
        shapes |= {f"model.layers.{layer}.{name}": shape for name, shape in LAYER.items()}
    rng = np.random.default_rng(0)
    pool = _bfloat16(0.02 * rng.standard_normal(2 * POOL, dtype=np.float32))
    with (folder / "model.safetensors").open("wb") as file:
        file.write(_safetensors_header(shapes))
        for name, shape in shapes.items():
            size = int(np.prod(shape))
            if name.endswith("norm.weight"):
                file.write(_bfloat16(np.ones(size, np.float32)))
                continue
            for done in range(0, size, POOL):
                file.write(pool[rng.integers(POOL) :][: min(POOL, size - done)])
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(Path(tokenizer_folder) / name, folder / name)
    (folder / "config.json").write_text(json.dumps(CONFIG, indent=2))  # last: it marks the end
    return folder


def _bfloat16(values):
    return (values.view(np.uint32) >> 16).astype(np.uint16)


def _safetensors_header(shapes):
    entries, start = {"__metadata__": {"format": "pt"}}, 0
    for name, shape in shapes.items():
        end = start + 2 * int(np.prod(shape))
        entries[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [start, end]}
        start = end
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    return len(header).to_bytes(8, "little") + header


if __name__ == "__main__":
    save_qwen_shape(*sys.argv[1:])
