"""Adding a command's models, benchmarks, templates and items to the run that a folder holds."""

from math import inf

from mlxscore.errors import MlxscoreError
from mlxscore.evals.choice.design import Benchmark, Design
from mlxscore.evals.choice.wordings import beside
from mlxscore.evals.growth import merged, merged_by_path

CHANGEABLE = ("by", "exclude", "benchmarks.*.limit")


def grow(stored: Design, asked: Design) -> Design:
    # Without them, the items would come back into benchmarks that the command does not name.
    if forgotten := [each for each in stored.exclude if each not in asked.exclude]:
        raise MlxscoreError(
            f"The run in --out leaves items out. Add --exclude {','.join(forgotten)}, or choose "
            "another --out."
        )
    asked = beside(stored, asked)
    benchmarks = {
        name: _grown(name, stored.benchmarks.get(name, benchmark), benchmark)
        for name, benchmark in asked.benchmarks.items()
    }
    return asked.model_copy(
        update={
            "models": merged_by_path(stored.models, asked.models, lambda model: model.path),
            "benchmarks": merged(stored.benchmarks, benchmarks),
            "templates": merged(stored.templates, asked.templates),
            "conditions": merged(stored.conditions, asked.conditions),
        }
    )


def _grown(name: str, stored: Benchmark, asked: Benchmark) -> Benchmark:
    if (asked.limit or inf) < (stored.limit or inf):
        held, mend = "no limit", "Leave out --limit"
        if stored.limit:
            held, mend = f"a limit of {stored.limit}", f"Give --limit {stored.limit} or more"
        raise MlxscoreError(
            f"The run in --out has {held} for {name}, and no score is ever dropped. {mend}, or "
            "choose another --out."
        )
    return asked.model_copy(
        update={
            "sources": merged(stored.sources, asked.sources),
            "shots_from": merged(stored.shots_from, asked.shots_from),
            "layouts": merged(stored.layouts, asked.layouts),
        }
    )
