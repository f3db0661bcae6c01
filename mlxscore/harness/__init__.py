"""A back end for lm-eval. The harness decides the token ids, and this engine runs them."""

import json
import sys
from collections.abc import Sequence

from lm_eval.__main__ import cli_evaluate

from mlxscore.awake import staying_awake
from mlxscore.harness.backend import MlxscoreLM

__all__ = ["MlxscoreLM", "run_harness"]


@staying_awake()
def run_harness(model: str, arguments: Sequence[str]) -> None:
    """`lm-eval run` with this back end. It merges the user's --model_args with ours."""
    ours = ["--model", "mlxscore", "--model_args", json.dumps({"pretrained": model})]
    sys.argv = ["lm-eval", "run", *ours, *arguments]
    cli_evaluate()
