"""A layer that `checkpoints` puts into some families, and that `engine` has a CPU kernel for."""

from typing import Any

import mlx.core as mx
import mlx.nn as nn


class GeluMLP(nn.Module):
    """Two linear layers, by the names `first` and `second`, around an `exact` GELU or tanh's."""

    def __call__(self, x: mx.array) -> Any:
        gelu = nn.gelu if self.exact else nn.gelu_approx
        return self[self.second](gelu(self[self.first](x)))
