"""Fast Vocabulary Transfer: a model gets another tokenizer, and rows for its tokens."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import mlx.core as mx

from mlxscore.checkpoints.architecture import EMBEDDING, HEAD, assemble, find_name
from mlxscore.checkpoints.checkpoint import Checkpoint, open_tokenizer, resolve
from mlxscore.checkpoints.families import Config, text_part
from mlxscore.checkpoints.sources import resolve_tokenizer
from mlxscore.checkpoints.writer import write_model
from mlxscore.errors import MlxscoreError
from mlxscore.tokens import Tokenizer, load_tokenizer
from mlxscore.tokens.mapping import Origin, Route, Rule, map_by_bytes, map_by_strings

RULES: tuple[Rule, ...] = get_args(Rule)
ROLES = ("eos_token", "bos_token", "unk_token", "pad_token")  # a token with two takes the first
BLOCK = 4096  # rows widened to float32 at a time


@dataclass(frozen=True)
class Agreement:
    """One rule's embedding against a checkpoint's."""

    text_rows: int
    equal_text_rows: int  # to within rounding
    # Left out of the verdict, since every script treats control tokens its own way.
    differing_control_tokens: tuple[str, ...]
    mean_cosine: float  # still tells which rule is nearer once training has moved every row


@dataclass(frozen=True)
class Transfer:
    folder: Path
    reused: bool  # the folder already held this very result
    rule: Rule
    routes: Mapping[Route, int]  # how many new tokens got their row each way
    comparison: Mapping[Rule, Agreement]  # empty unless asked for
    notes: tuple[str, ...]

    @property
    def reproduced_by(self) -> tuple[Rule, ...]:
        """The rules that give every text row of the compared checkpoint."""
        return tuple(
            rule
            for rule, agreement in self.comparison.items()
            if agreement.equal_text_rows == agreement.text_rows
        )


def transfer(
    source: str | Path,
    dest: str | Path,
    tokenizer: str | Path,
    rule: Rule = "bytes",
    compare: str | Path | None = None,
) -> Transfer:
    """Write `source` with the vocabulary of `tokenizer`, and hold both rules against `compare`."""
    if rule not in RULES:
        raise MlxscoreError(f"There is no rule {rule!r}. Choose {' or '.join(RULES)}.")
    new = load_tokenizer(resolve_tokenizer(tokenizer))
    checkpoint = resolve(source)
    old = open_tokenizer(checkpoint)
    names = _vocabulary_tensors(checkpoint)
    tensors = checkpoint.tensors()
    theirs = _embedding_to_compare(compare, new, tensors[names[0]]) if compare else None

    rows = min(old.size, checkpoint.vocabulary_rows)  # a control token may have no row
    origins = {
        each: [
            origin if max(origin.old_ids, default=0) < rows else Origin("mean")
            for origin in _origins(each, checkpoint, old, new)
        ]
        for each in RULES
        if compare or each == rule
    }
    comparison = {
        each: _agreement(transfer_rows(tensors[names[0]], origins[each], rows), theirs, new)
        for each in origins
        if theirs is not None
    }
    for name in names:
        tensors[name] = transfer_rows(tensors[name], origins[rule], rows)
    mx.clear_cache()
    changes = _config_changes(checkpoint.config, new)
    assemble(checkpoint.config | changes, dict(tensors), checkpoint.source)  # refuses a misfit
    written = write_model(
        checkpoint,
        Path(dest),
        tensors=tensors,
        tokenizer=new,
        recipe={"command": "transfer", "rule": rule, "source_tokenizer": old.digest},
        config_changes=changes,
    )
    counts = Counter(origin.route for origin in origins[rule])
    routes = {route: counts[route] for route in get_args(Route)}
    return Transfer(written.folder, written.reused, rule, routes, comparison, new.notes)


def transfer_rows(matrix: mx.array, origins: Sequence[Origin], real_rows: int) -> mx.array:
    """A row per origin: the float32 mean of its old rows, rounded once to the matrix's dtype."""
    by_length = defaultdict(list)
    for new_id, origin in enumerate(origins):
        by_length[len(origin.old_ids)].append(new_id)
    rows = mx.zeros((len(origins), *matrix.shape[1:]), matrix.dtype)
    if orphans := by_length.pop(0, None):
        rows[mx.array(orphans)] = _mean_row(matrix, real_rows).astype(matrix.dtype)
    for length, new_ids in by_length.items():
        for start in range(0, len(new_ids), BLOCK):
            block = new_ids[start : start + BLOCK]
            old_ids = mx.array([origins[new_id].old_ids for new_id in block])  # [block, length]
            first, *rest = (matrix[column].astype(mx.float32) for column in old_ids.T)
            rows[mx.array(block)] = (sum(rest, first) / length).astype(matrix.dtype)
            mx.eval(rows)
    return rows


def _mean_row(matrix: mx.array, real_rows: int) -> mx.array:
    """Rows past the last token are padding, and were never trained."""
    total = mx.zeros(matrix.shape[1:])
    for start in range(0, real_rows, BLOCK):
        total += matrix[start : min(start + BLOCK, real_rows)].astype(mx.float32).sum(axis=0)
        mx.eval(total)
    return total / real_rows


def _origins(rule: Rule, checkpoint: Checkpoint, old: Tokenizer, new: Tokenizer) -> list[Origin]:
    if rule == "strings":
        return map_by_strings(old, new)
    roles = {}
    for role in ROLES:
        # Qwen's tokenizer names no BOS, but its config does.
        for old_id in (text_part(checkpoint.config).get(f"{role}_id"), old.role_id(role)):
            if isinstance(old_id, int) and old_id in old.control.ids.values():
                roles[role] = old_id
    return map_by_bytes(old, new, roles)


def _vocabulary_tensors(checkpoint: Checkpoint) -> list[str]:
    """The names of those with a row per token: the embedding, then any head and its bias."""
    if "quantization" in checkpoint.config:
        raise MlxscoreError(
            f"{checkpoint.source} is quantised, and the transfer needs exact rows. "
            "Pass the unquantised model, and quantise the result with `mlxscore convert`."
        )
    tensors = checkpoint.tensors()
    embedding, head = find_name(tensors, EMBEDDING), find_name(tensors, HEAD)
    if embedding is None:
        raise MlxscoreError(
            f"{checkpoint.source} has no embedding under a name that the transfer knows. "
            "Pass a model with `embed_tokens` or `wte`."
        )
    heads = [head, head.removesuffix("weight") + "bias"] if head else []
    return [name for name in (embedding, *heads) if name in tensors]


def _config_changes(config: Config, new: Tokenizer) -> Config:
    ids = {f"{role}_id": new.role_id(role) for role in ("bos_token", "eos_token", "pad_token")}
    changes: Config = {"vocab_size": new.size, **ids}
    if text := config.get("text_config"):
        return changes | {"text_config": text | changes}
    return changes


def _embedding_to_compare(source: str | Path, new: Tokenizer, old_embedding: mx.array) -> mx.array:
    checkpoint = resolve(source)
    open_tokenizer(checkpoint, reference=new.folder)  # refuses another vocabulary
    embedding = checkpoint.tensors()[_vocabulary_tensors(checkpoint)[0]]
    if embedding.shape[1] != old_embedding.shape[1]:
        raise MlxscoreError(
            f"The embedding of {source} is {embedding.shape[1]} wide and the source's "
            f"{old_embedding.shape[1]}. Compare with a checkpoint made from this source."
        )
    return embedding


def _agreement(ours: mx.array, theirs: mx.array, new: Tokenizer) -> Agreement:
    # One step of the coarser dtype, or in float32 the few by which sums in another order differ.
    step = max(mx.finfo(ours.dtype).eps, mx.finfo(theirs.dtype).eps, 1e-6)
    equal, cosines = [], []
    for start in range(0, new.size, BLOCK):
        block = slice(start, min(start + BLOCK, new.size))
        a, b = ours[block].astype(mx.float32), theirs[block].astype(mx.float32)
        equal.append(mx.abs(a - b).max(axis=1) <= step * mx.abs(a).max(axis=1))
        cosine = (a * b).sum(axis=1) * mx.rsqrt((a * a).sum(axis=1) * (b * b).sum(axis=1))
        cosines.append(mx.nan_to_num(cosine))
        mx.eval(equal, cosines)
    is_equal, text = mx.concatenate(equal), mx.array(list(new.text_tokens.values()))
    return Agreement(
        text_rows=text.size,
        equal_text_rows=int(is_equal[text].sum()),
        differing_control_tokens=tuple(t for t, i in new.control.ids.items() if not is_equal[i]),
        mean_cosine=float(mx.concatenate(cosines)[text].mean()),
    )
