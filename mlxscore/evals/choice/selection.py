"""Which of a benchmark's items are scored, and why the others are not."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import polars as pl

from mlxscore.errors import MlxscoreError
from mlxscore.evals.choice.design import Benchmark, Design
from mlxscore.evals.choice.views import views_of
from mlxscore.items import Items, read_exclusions, read_items
from mlxscore.items.audit import audit, uneven_options
from mlxscore.items.pairing import pair, shuffled
from mlxscore.items.rows import with_others
from mlxscore.items.shots import Draw
from mlxscore.items.table import column_name
from mlxscore.items.templates import AS_WORDS
from mlxscore.items.text import counted, first_few
from mlxscore.plans import Input
from mlxscore.storage import json_digest


@dataclass(frozen=True)
class Selection:
    # A row per language and item. `rank` is the pair's place in the seeded shuffle, and `reason`
    # says why it is dropped, if it is.
    pairs: pl.DataFrame
    unpaired: pl.DataFrame
    spare: Mapping[str, pl.DataFrame]  # by language: the examples that shots are taken from
    draws: Mapping[str, Draw]  # by language
    exclusions: Mapping[str, str]
    inputs: Sequence[Input]
    notes: Sequence[str]

    @cached_property
    def scored(self) -> pl.DataFrame:
        return self.pairs.filter("sampled", pl.col("reason").is_null())

    @property
    def dropped(self) -> pl.DataFrame:
        dropped = self.pairs.filter("sampled", pl.col("reason").is_not_null())
        return dropped.select("id", "reason").unique(maintain_order=True)


def select(design: Design, name: str, root: Path) -> Selection:
    benchmark = design.benchmarks[name]
    fields = {
        field.removesuffix(AS_WORDS)
        for condition in design.conditions_of(name)
        for view in views_of(design, name, condition)
        for field in view.template.fields
    }

    def read_all(sources: Mapping[str, str], split: str) -> dict[str, Items]:
        return {
            language: read_items(
                *(source, root, benchmark.columns, benchmark.answer_format, split),
                layout=benchmark.layouts.get(language),
                lettered=design.continuation_of(name) != "text",
            )
            for language, source in sources.items()
        }

    languages = read_all(benchmark.sources, "test")
    examples = read_all(benchmark.shots_from if design.shots_of(name) else {}, "dev")
    exclusions = read_exclusions(root / benchmark.exclusions) if benchmark.exclusions else {}
    read = [*languages.values(), *examples.values()]
    inputs = [
        Input(f"the {kind} of {name}, {language}", items.source, _digest(items))
        for kind, by_language in (("items", languages), ("shots", examples))
        for language, items in by_language.items()
    ]
    if benchmark.exclusions:
        role = f"the exclusions of {name}"
        inputs.append(Input(role, benchmark.exclusions, json_digest(exclusions)))
    exclusions |= {
        each.removeprefix(f"{name}:"): "it is excluded by name" for each in design.exclude
    }
    notes = [note for items in read for note in items.notes]

    wanted = {*fields, *map(column_name, design.by)}
    groups = _groups(
        {language: with_others(items, wanted) for language, items in languages.items()}
    )
    if len(groups) > 1:
        unkeyed = first_few([i.source for i in languages.values() if i.frame["key"].has_nulls()])
        if design.must_pair(name):
            raise MlxscoreError(
                f"The design needs the languages of {name} paired, but there are no ids in "
                f"{unkeyed}. Add an `id` column that names an item alike in every language."
            )
        notes.append(f"{name}: not paired, as there are no ids in {unkeyed}. Add an `id` column.")
    paired, unpaired = zip(*map(pair, groups), strict=True)
    drawn = [_sample_and_drop(audit(each), benchmark, exclusions) for each in paired]
    pairs = pl.concat(drawn, how="diagonal_relaxed")

    # From the end of the shuffle, so that shots lie outside the sample where they can.
    own = pairs.filter(pl.col("reason").is_null()).sort("rank", descending=True)
    spare = {language: own.filter(language=language) for language in languages}
    spare |= {language: with_others(items, fields).frame for language, items in examples.items()}
    draws: dict[str, Draw] = {
        language: benchmark.draw if language in examples else "subject" for language in languages
    }
    selection = Selection(
        pairs, pl.concat(unpaired, how="diagonal_relaxed"), spare, draws, exclusions, inputs, notes
    )
    _require_usable(selection, name, benchmark)
    return replace(selection, notes=[*notes, *_findings(selection, name)])


def _digest(items: Items) -> str:
    return json_digest(items.frame.rows())


def _groups(languages: Mapping[str, Items]) -> list[dict[str, Items]]:
    """The languages that can be paired. One without ids stands alone, and its rows are numbered."""
    keyed = {name: items for name, items in languages.items() if not items.frame["key"].has_nulls()}
    groups = [keyed] if keyed else []
    for name, items in languages.items():
        if name not in keyed:
            prefix = f"{name}#" if len(languages) > 1 else ""
            number = pl.format("{}{}", pl.lit(prefix), pl.int_range(1, pl.len() + 1))
            groups.append({name: replace(items, frame=items.frame.with_columns(id=number))})
    return groups


def _sample_and_drop(
    pairs: pl.DataFrame, benchmark: Benchmark, exclusions: Mapping[str, str]
) -> pl.DataFrame:
    ids = pairs["id"].unique(maintain_order=True)
    ranks = ids.gather(shuffled(len(ids), benchmark.seed)).to_frame().with_row_index("rank")
    excluded = pl.col("id").replace_strict(exclusions, default=None, return_dtype=pl.String)
    pairs = pairs.join(ranks, on="id", maintain_order="left").with_columns(
        reason=pl.coalesce(excluded, "fault") if benchmark.audit else excluded
    )
    drawn = benchmark.sample or len(ids)
    kept = pairs.filter(pl.col("reason").is_null())["rank"].unique().sort()
    if benchmark.limit and benchmark.limit < len(kept):
        drawn = min(drawn, kept[benchmark.limit - 1] + 1)
    return pairs.with_columns(sampled=pl.col("rank") < drawn)


def _require_usable(selection: Selection, name: str, benchmark: Benchmark) -> None:
    scored, dropped = selection.scored, selection.dropped
    listed = "".join(f"\n  {item_id}: {reason}" for item_id, reason in dropped.head(50).rows())
    counts = [scored.filter(language=language).height for language in benchmark.sources]
    if not all(counts):
        raise MlxscoreError(f"Every item of {name} is dropped. Mend or sample more:{listed}")
    if benchmark.expected_count and set(counts) != {benchmark.expected_count}:
        raise MlxscoreError(
            f"{name} has {counted(counts[0], 'item')} left, and the design expects "
            f"{benchmark.expected_count:,}. Dropped {dropped.height:,}:{listed}\n"
            "If the study has a frozen list of exclusions, write it as a JSON object from id to "
            f"reason, name that file in benchmarks.{name}.exclusions and set audit = false: the "
            "list then replaces the audit's. Otherwise check the sources, or change expected_count."
        )
    if uneven := scored.filter(uneven_options())["id"].unique(maintain_order=True).to_list():
        raise MlxscoreError(
            f"{name}: the languages differ in the number of options of {first_few(uneven)}. "
            "Mend those items, or add them to the exclusions."
        )


def _findings(selection: Selection, name: str) -> Iterator[str]:
    for (language,), rows in selection.unpaired.group_by("language", maintain_order=True):
        yield (
            f"Left out {counted(rows.height, 'item')} of {language} that another language lacks "
            f"({first_few(rows['id'].to_list(), 3)})."
        )
    for reason, ids in selection.dropped.group_by("reason", maintain_order=True).agg("id").rows():
        yield f"Dropped {_named(ids)} from the benchmark {name}: {reason.rstrip('.')}."
    one_sided = selection.scored.filter((pl.col("passage") == "").n_unique().over("id") > 1)
    if ids := one_sided["id"].unique(maintain_order=True).to_list():
        yield f"In {name}, one language has a passage and another has none for {_named(ids)}."
    faulty = selection.scored.drop_nulls("fault").unique("id", keep="first", maintain_order=True)
    for fault, ids in faulty.group_by("fault", maintain_order=True).agg("id").rows():
        yield f"Kept {_named(ids)} in {name}, as the audit is off, though {fault}."


def _named(ids: list[str]) -> str:
    return f"{'item' if len(ids) == 1 else 'items'} {first_few(ids)}"
