"""How each model was asked, so that a page says what its figures are of."""

from collections.abc import Iterator

from mlxscore.evals.choice.design import Design
from mlxscore.evals.choice.origins import origin_of
from mlxscore.evals.choice.outputs import Record


def setups(design: Design) -> Iterator[Record]:
    """For each benchmark and condition, the models that were asked alike."""
    for benchmark in design.benchmarks:
        for condition in design.conditions_of(benchmark):
            alike: dict[str, Record] = {}
            for model in design.models:
                setup = _setup(*origin_of(design, model, benchmark, condition))
                alike.setdefault(repr(setup), setup | {"models": []})["models"].append(model)
            place = {"benchmark": benchmark, "condition": condition}
            yield from (place | setup for setup in alike.values())


def _setup(design: Design, cell: tuple[str, str, str]) -> Record:
    model, benchmark, condition = cell
    renderings = design.conditions_of(benchmark)[condition].renderings
    return {
        "templates": [design.templates[each.template].model_dump() for each in renderings],
        "continuation": design.continuation_of(benchmark),
        "orders": design.orders_of(benchmark),
        "shots": design.shots_of(benchmark),
        "chat": design.chat_of(model),
        "system": design.models[model].system,
        "dtype": design.dtype,
    }
