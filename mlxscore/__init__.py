"""Exact, fast log-likelihood scoring on MLX, under every option order.

The names of `__init__.pyi` are imported on first use, so that analysis needs no MLX.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
