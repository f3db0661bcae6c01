"""The commands that run a design file."""

import logging
from pathlib import Path

from mlxscore.errors import MlxscoreError
from mlxscore.pipeline.analysis import Results
from mlxscore.pipeline.designs import Planned, plan_design, read_design
from mlxscore.pipeline.kinds import kind_of
from mlxscore.pipeline.locks import plan_registered
from mlxscore.pipeline.scoring import check_out, score_plan

log = logging.getLogger(__name__)

Location = str | Path


def run(
    design: Location, out: Location, *, exploratory: bool = False, trial: bool = False
) -> Results:
    """Score and analyse a registered design. An exploratory run needs no lock, and no verdict.

    A trial is an exploratory run of the design's first model on a few items.
    """
    check_out(out)
    if exploratory or trial:
        return score_plan(plan_run(design, trial), Path(out), exploratory=True)
    planned, registration = plan_registered(Path(design))
    if registration.commit is None:
        log.warning("The design is in no git repository, so no commit shows when it was frozen.")
    return score_plan(planned, Path(out), registration)


def plan_run(path: Location, trial: bool = False) -> Planned:
    design = read_design(Path(path))
    if trial:
        if not (cut_down := kind_of(design.study).trial):
            raise MlxscoreError("Only an option-order design has a trial. Use --exploratory.")
        design = cut_down(design)
    return plan_design(design, Path(path).parent)
