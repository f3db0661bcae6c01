"""The `mlxscore` program. The process is its own, so here it may be set up to start quickly."""

import gc
import os
import sys

from mlxscore import cli

# The commands that open models, and ask transformers for nothing but configs and chat templates.
NEED_NO_TORCH = {
    "convert",
    "demo",
    "likelihood",
    "perplexity",
    "register",
    "run",
    "score",
    "transfer",
}


def main() -> None:
    gc.set_threshold(50_000)  # by default it walks all imports and prompts, over and over
    if NEED_NO_TORCH.intersection(sys.argv[1:2]) and cli.HELP.isdisjoint(sys.argv):
        _import_transformers_without_torch()
    cli.main(prog_name="mlxscore")


def _import_transformers_without_torch() -> None:
    """It looks for torch once. If it finds it, it takes two seconds and 250 MB more."""
    os.environ["TRANSFORMERS_NO_ADVISORY_WARNINGS"] = "1"
    sys.modules["torch"] = None  # type: ignore[assignment]
    import transformers  # noqa: F401

    del sys.modules["torch"]  # a pickled checkpoint still needs it


if __name__ == "__main__":
    main()
