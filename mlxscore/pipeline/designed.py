"""The commands that run a design file."""

import logging
from pathlib import Path

from mlxscore import runs
from mlxscore.pipeline.analysis import Results
from mlxscore.pipeline.designs import Planned, parse_design, plan_design, read_design
from mlxscore.pipeline.registering import DATA
from mlxscore.pipeline.scoring import score_plan

log = logging.getLogger(__name__)

Location = str | Path


def run(design: Location, out: Location, *, exploratory: bool = False) -> Results:
    """Score and analyse a registered design. An exploratory run needs no lock, and no verdict."""
    planned = plan_run(design)
    if exploratory:
        return score_plan(planned, Path(out), exploratory=True)
    frozen = planned.freeze()
    commit = runs.check_registration(Path(design), frozen)
    if commit is None:
        log.warning("The design is in no git repository, so no commit shows when it was frozen.")
    return score_plan(planned, Path(out), {"digest": frozen.digest, "commit": commit})


def plan_run(design: Location) -> Planned:
    return plan_design(read_design(Path(design)), Path(design).parent)


def demo(out: Location, model: str | None = None) -> Results:
    """The study that ships with the package, frozen and then run."""
    path = DATA / "demo" / "design.toml"
    design = read_design(path)
    if model:
        location = str(Path(model).resolve()) if Path(model).exists() else model
        models = {Path(location).name: {"path": location, "role": "base"}}
        design = parse_design(design.model_dump(exclude_unset=True) | {"models": models}, path)
    planned = plan_design(design, path.parent)
    return score_plan(planned, Path(out), {"digest": planned.freeze().digest, "commit": None})
