"""From the `--template` arguments to a design's templates and conditions."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from mlxscore.errors import MlxscoreError
from mlxscore.evals.arguments import Sources, by_name, listed
from mlxscore.evals.choice.design import ENGLISH, ONLY_LANGUAGE, Condition, Design, Template
from mlxscore.evals.choice.sets import ItemSet
from mlxscore.items import Continuation
from mlxscore.items.text import read_text, read_toml

OWN = "default"  # as a FILE: the prompt that the items have without `--template`


def templates_and_conditions(
    benchmarks: Mapping[str, Sequence[ItemSet]],
    given: Sources | None,
    labels: tuple[str, ...],
    continuation: Continuation | None,
) -> tuple[dict[str, Template], dict[str, Condition]]:
    """One template serves all items, and one named after some items serves those alone.

    Several others are conditions. Each is called by its name, after the language if it is paired.
    """
    languages = {each.name for sets in benchmarks.values() for each in sets}
    entries, files = listed(given), by_name(given, stems=True)
    replacing = {name: file for name, file in entries if name in languages}
    if [name for name, _ in entries] == [None]:
        replacing, files = dict.fromkeys(languages, entries[0][1]), {}
    varied = {name: file for name, file in files.items() if name not in replacing}

    templates, conditions = {}, {}
    for sets in benchmarks.values():
        for each in sets:
            own = _own(each, continuation)
            if (file := replacing.get(each.name, OWN)) != OWN:
                own = each.name if files else Path(file).stem, _read(Path(file))
            if not varied or each.name in replacing or OWN in varied.values():
                templates[own[0]] = own[1]
                conditions[each.name] = Condition(language=each.name, template=own[0])
            for name in (name for name, file in varied.items() if file != OWN):
                language = each.name if len(sets) > 1 else ONLY_LANGUAGE
                condition = f"{each.name}/{name}" if len(sets) > 1 else name
                conditions[condition] = Condition(language=language, template=name)
    for name, file in varied.items():
        if file != OWN:
            if name in templates or name in languages:
                raise MlxscoreError(f"The name {name!r} is taken. Write --template OTHER={file}.")
            templates[name] = _read(Path(file))
    if labels:
        templates = {
            n: Template.model_validate(dict(t) | {"labels": labels}) for n, t in templates.items()
        }
    return templates, conditions


def beside(stored: Design, asked: Design) -> Design:
    """The command's design, with its conditions named so that they can join a stored run's.

    A wording that the run has keeps its condition. Another, for the same items, becomes a new one.
    """
    known = {
        (each.language, stored.templates[each.template]): name
        for benchmark in stored.benchmarks
        for name, each in stored.conditions_of(benchmark).items()
    }
    conditions: dict[str, Condition] = {}
    for name, each in asked.conditions.items():
        old = stored.conditions.get(name)
        served = (asked.conditions_of(benchmark).get(name) for benchmark in asked.benchmarks)
        same = [known.get((c.language, asked.templates[c.template]), "") for c in served if c]
        if old != each and same and all(same):
            conditions |= {found: stored.conditions[found] for found in same}
        elif old and old.template != each.template:
            is_alone = len(asked.conditions) == 1 and each.template not in stored.conditions
            conditions[each.template if is_alone else f"{name}/{each.template}"] = each
        else:
            conditions[name] = each
    templates = stored.templates | asked.templates
    used = {each.template: templates[each.template] for each in conditions.values()}
    return asked.model_copy(update={"templates": used, "conditions": conditions})


def _own(items: ItemSet, continuation: Continuation | None) -> tuple[str, Template]:
    if not items.like:
        return OWN, ENGLISH
    definition = items.like.definition
    is_lettered = continuation not in (None, "text")
    return items.like.name, (is_lettered and definition.lettered) or definition.template


def _read(path: Path) -> Template:
    if path.suffix.lower() == ".toml":
        return Template.model_validate(read_toml(path))
    # Editors end a file with a newline, which would come between the cue and the answer.
    return Template(prompt=read_text(path).removesuffix("\n"))
