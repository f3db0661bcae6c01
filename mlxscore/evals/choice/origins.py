"""The design of a comparison of runs, which remembers how each of its models was asked."""

from mlxscore.evals.choice.design import Design
from mlxscore.plans import Section


class Origin(Section):
    run: str
    model: str  # its name there
    design: Design


class Comparison(Design):
    study: str = "comparison"
    origins: dict[str, Origin]  # by model


def origin_of(
    design: Design, model: str, benchmark: str, condition: str
) -> tuple[Design, tuple[str, str, str]]:
    """The design under which a cell was scored, and what the cell is called there."""
    if not isinstance(design, Comparison):
        return design, (model, benchmark, condition)
    origin = design.origins[model]
    # Runs of one file each are compared whatever they called it.
    if benchmark not in origin.design.benchmarks:
        benchmark = next(iter(origin.design.benchmarks))
    if condition not in (conditions := origin.design.conditions_of(benchmark)):
        condition = next(iter(conditions))
    return origin.design, (origin.model, benchmark, condition)
