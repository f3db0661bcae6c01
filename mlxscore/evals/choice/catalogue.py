"""The named benchmarks. Each is a file in `data/benchmarks`, of which nothing is executed."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from pydantic import Field

from mlxscore.errors import MlxscoreError
from mlxscore.evals.choice.design import Template
from mlxscore.items import Continuation
from mlxscore.items.published import Layout, definitions
from mlxscore.items.shots import Draw
from mlxscore.items.text import first_few
from mlxscore.plans import Section


class Definition(Section):
    about: str
    task: str  # the one in lm-eval whose figure it gives
    repository: str  # a data set on the Hub
    items: str  # a path in it
    shots_from: str | None = None
    subsets: tuple[str, ...] = ()  # mostly languages; one fills `{subset}` in the paths
    translates: str | None = None  # the benchmark whose items all subsets hold, so that they pair
    aliases: dict[str, str] = Field(default={})  # of subsets
    default: str | None = None  # the subset
    layout: Layout
    continuation: Continuation
    template: Template
    lettered: Template | None = None  # for options put as letters, if `template` shows none
    endpoints: tuple[str, ...] = ()  # for options scored as text
    shots: int | None = None  # whatever the run asks for
    draw: Draw = "subject"
    brings: tuple[str, ...] = ()  # other benchmarks, on the same file


class Named(NamedTuple):
    """A benchmark as a user names it: `piqa`, or `belebele:pl`."""

    name: str
    subset: str | None

    def __str__(self) -> str:
        return f"{self.name}:{self.subset}" if self.subset else self.name

    @property
    def definition(self) -> Definition:
        return catalogue()[self.name]

    def on_hub(self) -> tuple[str, str | None]:
        """Where its items and its shots are."""
        root, shots = f"hf://datasets/{self.definition.repository}", self.definition.shots_from
        return (
            f"{root}/{self._path(self.definition.items)}",
            shots and f"{root}/{self._path(shots)}",
        )

    def in_copy(self, source: str) -> tuple[str, str | None]:
        """As `on_hub`, if `source` is a copy of its data set, or of the file or folder in that."""
        published, given = Path(self._path(self.definition.items)), Path(source)
        # The data set may hold other benchmarks too, and splits without answers.
        places = given / published, given / published.name, given
        if not (
            found := next((p for p in places if p.name == published.name and p.is_file()), None)
        ):
            return source, None
        shots = found.parent / Path(self.definition.shots_from or "").name
        return str(found), str(shots) if shots.is_file() else None

    def _path(self, path: str) -> str:
        subset = self.subset or ""
        return path.replace("{subset}", self.definition.aliases.get(subset, subset))


@cache
def catalogue() -> dict[str, Definition]:
    return {name: Definition(**keys) for name, keys in definitions().items()}


def find(written: str) -> Named | None:
    """Also under lm-eval's spelling of a name, as `arc_easy`."""
    name, colon, subset = written.partition(":")
    name = name.lower().replace("_", "-")
    if not (definition := catalogue().get(name)):
        return None
    known = [*definition.aliases, *definition.subsets]
    if colon and subset not in known:
        mend = f"Use one of: {first_few(known, len(known))}." if known else f"Write {name} alone."
        raise MlxscoreError(f"{name} has no language or subset {subset!r}. {mend}")
    return Named(name, subset or definition.default)
