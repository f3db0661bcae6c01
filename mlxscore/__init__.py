"""Exact, fast log-likelihood scoring on MLX, under every option order.

Each name is imported on first use, so `import mlxscore` costs nothing and analysis needs no MLX.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from mlxscore.errors import MlxscoreError as MlxscoreError

if TYPE_CHECKING:
    from mlxscore.checkpoints import convert as convert
    from mlxscore.checkpoints.transfer import transfer as transfer
    from mlxscore.pipeline.analysis import Results as Results
    from mlxscore.pipeline.analysis import analyze as analyze
    from mlxscore.pipeline.analysis import sesoi as sesoi
    from mlxscore.pipeline.commands import likelihood as likelihood
    from mlxscore.pipeline.commands import perplexity as perplexity
    from mlxscore.pipeline.commands import score as score
    from mlxscore.pipeline.comparing import compare as compare
    from mlxscore.pipeline.comparing import show as show
    from mlxscore.pipeline.designed import run as run
    from mlxscore.pipeline.registering import init as init
    from mlxscore.pipeline.registering import register as register
    from mlxscore.requests import Score as Score
    from mlxscore.scorer.scorer import Scorer as Scorer
    from mlxscore.scorer.scorer import load as load
    from mlxscore.scorer.verification import verify as verify
    from mlxscore.scorer.wrapping import wrap as wrap

_HOMES = {
    "checkpoints": ("convert",),
    "checkpoints.transfer": ("transfer",),
    "pipeline.analysis": ("Results", "analyze", "sesoi"),
    "pipeline.commands": ("likelihood", "perplexity", "score"),
    "pipeline.comparing": ("compare", "show"),
    "pipeline.designed": ("run",),
    "pipeline.registering": ("init", "register"),
    "scorer.scorer": ("Scorer", "load"),
    "scorer.verification": ("verify",),
    "scorer.wrapping": ("wrap",),
    "requests": ("Score",),
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names}


def __getattr__(name: str) -> object:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'mlxscore' has no attribute {name!r}")
    return getattr(import_module(f"mlxscore.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted(["MlxscoreError", *_HOME_OF])
