"""What `mlxscore benchmarks` prints."""

from mlxscore.evals.choice.catalogue import catalogue
from mlxscore.report import terminal


def listing() -> terminal.Stack:
    rows = []
    for name, each in catalogue().items():
        rows += [[name, each.continuation, each.about], ["", "", each.repository]]
    subsets = [
        f"{name}:{each.default} is the default, of {', '.join(each.aliases or each.subsets)}"
        + (f", or any name such as {each.aliases[each.default]}." if each.aliases else ".")
        for name, each in catalogue().items()
        if each.default
    ]
    return terminal.stack(
        terminal.Table("Benchmarks", ["Name", "Scores", "Content and data set"], rows, labels=3),
        *subsets,
        "Score one with `mlxscore score -m MODEL NAME`, or a local file with `FILE --as NAME`.",
    )
