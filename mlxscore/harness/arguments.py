"""`HFLM`'s arguments, as far as they mean something here."""

from collections.abc import Mapping
from typing import cast

from mlxscore.errors import MlxscoreError
from mlxscore.plans import Dtype

# These say where and how torch runs a model, and here the engine chooses. No model's code is run,
# whatever `trust_remote_code` says.
WITHOUT_EFFECT = {
    *("attn_implementation", "batch_size", "device", "device_map", "logits_cache"),
    *("low_cpu_mem_usage", "max_batch_size", "max_cpu_memory", "max_memory_per_gpu"),
    *("mixed_precision_dtype", "offload_folder", "parallelize", "softmax_dtype", "tp_plan"),
    *("truncation", "trust_remote_code", "use_fast_tokenizer"),
}
_DTYPES = {"auto": "float32", "None": "float32", "float": "float32", "half": "float16"}


def refuse_others(arguments: Mapping[str, object]) -> None:
    """An argument that would change the model, such as `load_in_4bit`, must not be passed over."""
    for name, value in arguments.items():
        is_default = not value or (name == "backend" and value in ("default", "causal"))
        if name not in WITHOUT_EFFECT and not is_default:
            raise MlxscoreError(
                f"This back end cannot honour {name}={value!r:.60}. Check the spelling, or leave "
                "it out. For a quantised model, run `mlxscore convert --bits` first."
            )


def read_dtype(dtype: object) -> Dtype:
    """From a name or a dtype of torch's. "auto" is float32, which holds any stored weights."""
    name = str(dtype).removeprefix("torch.")
    return cast(Dtype, _DTYPES.get(name, name))
