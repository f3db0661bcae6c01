"""RoPE as transformers computes it, in any family.

Many of mlx-lm's classes ignore `rope_scaling`, and its YaRN and LongRoPE lack some settings.
"""

import math

import mlx.core as mx
import mlx.nn as nn

from mlxscore.checkpoints.families.family import Config, unsupported


class ScaledRope(nn.Module):
    """Turns each pair of features by its own frequency, and multiplies it by `scale`."""

    def __init__(self, dims: int, traditional: bool, periods: mx.array, scale: float) -> None:
        super().__init__()
        self.dims, self.traditional, self.scale = dims, traditional, scale
        self._periods = periods  # in positions a radian

    def __call__(self, x: mx.array, offset: int | mx.array = 0) -> mx.array:
        if self.scale != 1:
            x = x.at[..., : self.dims].multiply(self.scale)
        return mx.fast.rope(
            x,
            self.dims,
            traditional=self.traditional,
            base=None,
            scale=1.0,
            offset=offset,
            freqs=self._periods_for(x, offset),
        )

    def _periods_for(self, x: mx.array, offset: int | mx.array) -> mx.array:
        return self._periods


class LongRope(ScaledRope):
    """A request of more than `switches_at` tokens takes the long factors, at every position."""

    def __init__(self, dims: int, traditional: bool, rope: Config, factor: float) -> None:
        self.switches_at = int(rope["original_max_position_embeddings"])
        scale = math.sqrt(1 + math.log(max(factor, 1)) / math.log(self.switches_at))
        factors = mx.array([rope["short_factor"], rope["long_factor"]], mx.float32)
        periods = factors * _periods(dims, rope)
        super().__init__(dims, traditional, periods, rope.get("attention_factor") or scale)
        self._long: bool | None = None

    def set_long(self, long: bool | None) -> None:
        """Choose the factors. With None, the last position of each call decides."""
        self._long = long

    def _periods_for(self, x: mx.array, offset: int | mx.array) -> mx.array:
        if self._long is not None:
            return self._periods[int(self._long)]
        long = mx.array(offset).max() + x.shape[-2] > self.switches_at
        return mx.where(long, self._periods[1], self._periods[0])


def correct_rope(model: nn.Module, text: Config) -> None:
    """Give each layer the RoPE that the config asks for, over the features that mlx-lm turns."""
    for index, layer in enumerate(model.layers):
        rope = rope_of_layer(text, index)
        for module in layer.modules():
            for name, stock in list(module.items()):
                if rope and name.endswith("rope") and _needs_replacing(stock, rope):
                    module[name] = _build(stock, rope, text)


def rope_of_layer(text: Config, index: int) -> Config:
    ropes: Config = text.get("rope_parameters") or {}
    if not ropes or "rope_type" in ropes:
        return ropes
    rope: Config = ropes.get(text["layer_types"][index]) or {}
    return rope and rope | {"truncate": True}  # transformers does not look for that key here


def _needs_replacing(stock: object, rope: Config) -> bool:
    if not (hasattr(stock, "dims") or hasattr(stock, "dim")):  # a layer without positions
        return False
    return not (rope["rope_type"] == "dynamic" and rope.get("alpha"))  # Hunyuan's own kind


def _build(stock: nn.Module, rope: Config, text: Config) -> nn.Module:
    from mlx_lm.models.rope_utils import initialize_rope

    dims = stock.dims if hasattr(stock, "dims") else stock.dim
    traditional = getattr(stock, "traditional", False)
    kind, base = rope["rope_type"], rope["rope_theta"]
    if kind in ("yarn", "longrope"):
        longest = text["max_position_embeddings"]
        factor = rope.get("factor") or longest / rope["original_max_position_embeddings"]
        return (_yarn if kind == "yarn" else LongRope)(dims, traditional, rope, factor)
    if kind in ("default", "dynamic"):  # the second departs only past the longest context
        return nn.RoPE(dims, traditional, base)
    if kind in ("linear", "llama3", "proportional"):
        return initialize_rope(dims, base, traditional, rope | {"type": kind})
    raise unsupported(text, f"{kind} RoPE")


def _periods(dims: int, rope: Config) -> mx.array:
    periods: mx.array = float(rope["rope_theta"]) ** (mx.arange(0, dims, 2) / dims)
    return periods


def _yarn(dims: int, traditional: bool, rope: Config, factor: float) -> ScaledRope:
    """Fast pairs keep their frequency, slow ones are slowed by `factor`, and the rest blend."""

    def pair_that_turns(times: float) -> float:
        period = rope["original_max_position_embeddings"] / (2 * math.pi * times)
        return dims / 2 * math.log(period, rope["rope_theta"])

    def gain(weight: float) -> float:
        return 1 + 0.1 * weight * math.log(max(factor, 1))

    first = pair_that_turns(rope.get("beta_fast") or 32)
    last = pair_that_turns(rope.get("beta_slow") or 1)
    if rope.get("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, dims - 1)
    slowed = mx.clip((mx.arange(dims // 2) - first) / (last - first or 0.001), 0, 1)
    periods = _periods(dims, rope) / (1 - slowed + slowed / factor)

    scale = gain(1)
    if rope.get("mscale") and rope.get("mscale_all_dim"):
        scale = gain(rope["mscale"]) / gain(rope["mscale_all_dim"])
    return ScaledRope(dims, traditional, periods, rope.get("attention_factor") or scale)
