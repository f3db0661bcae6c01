"""Reading a tokenizer's files. AutoTokenizer is no use: it may swap the pipeline for another."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import tokenizers

from mlxscore.errors import MlxscoreError
from mlxscore.storage import read_json
from mlxscore.tokens.checks import check_against, check_round_trip
from mlxscore.tokens.control import is_control
from mlxscore.tokens.tokenizer import Tokenizer


def load_tokenizer(folder: Path, reference: Path | None = None) -> Tokenizer:
    """The folder's tokenizer, held against the one in `reference` if that is given."""
    tokenizer = _read(folder)
    if reference is not None:
        tokenizer = check_against(tokenizer, load_tokenizer(reference))
    check_round_trip(tokenizer)
    return tokenizer


def adopt_tokenizer(theirs: Any, model_type: str) -> Tokenizer:
    """A copy of a tokenizer in memory, of transformers or of mlx-lm, with any added tokens."""
    if not isinstance(getattr(theirs, "backend_tokenizer", None), tokenizers.Tokenizer):
        raise MlxscoreError(
            f"The tokenizer is a {type(theirs).__name__}. Pass the one that `mlx_lm.load` "
            "returned, or a fast tokenizer of transformers."
        )
    backend = _backend_of(theirs.backend_tokenizer.to_str())
    template = theirs.chat_template
    tokenizer = Tokenizer(
        Path(theirs.name_or_path or "memory"),
        backend,
        _roles(backend, theirs.special_tokens_map, {}),
        template.get("default") if isinstance(template, dict) else template,
        _eos_ids({"eos_token_id": getattr(theirs, "eos_token_ids", None)}),
        needs_bos=_needs_bos(model_type, backend),
    )
    check_round_trip(tokenizer)
    return tokenizer


def _needs_bos(model_type: str, backend: tokenizers.Tokenizer) -> bool:
    """Without BOS a Gemma's perplexity is in the thousands, yet some of its copies add none.

    A model of that architecture with another vocabulary was trained as its own tokenizer says.
    """
    return "gemma" in model_type and backend.token_to_id("<bos>") is not None


def _read(folder: Path) -> Tokenizer:
    backend = _read_backend(folder)
    settings = _optional_json(folder / "special_tokens_map.json")
    settings |= _optional_json(folder / "tokenizer_config.json")
    config = _optional_json(folder / "config.json")
    _add_listed_tokens(backend, settings, folder)
    roles = _roles(backend, settings, config)
    # A template may write `<s>` even if the file has it only in the model's vocabulary.
    added = {token.content for token in backend.get_added_tokens_decoder().values()}
    unlisted = sorted(set(roles.values()) - added)
    backend.add_special_tokens([t for t in unlisted if is_control(t, special=True, in_model=True)])
    eos_ids = _eos_ids(config) + _eos_ids(_optional_json(folder / "generation_config.json"))
    own_template = _chat_template(folder, settings)
    template = own_template or _optional_json(folder / "chat_template.json").get("chat_template")
    tokenizer = Tokenizer(
        folder,
        backend,
        roles,
        template or own_template,
        eos_ids,
        needs_bos=_needs_bos(str(config.get("model_type")), backend),
        template_from_processor=bool(template and not own_template),
    )

    adds_bos = bool(tokenizer.own_opening_ids)
    if settings.get("add_bos_token") in (None, adds_bos) or (tokenizer.needs_bos and not adds_bos):
        return tokenizer
    note = (
        f"In {folder}, tokenizer.json adds {'a' if adds_bos else 'no'} BOS token and "
        "tokenizer_config.json says otherwise. As in transformers, tokenizer.json decides; "
        "--bos, or `bos` in a design or in Python, overrides it."
    )
    return replace(tokenizer, notes=(note,))


def _read_backend(folder: Path) -> tokenizers.Tokenizer:
    path = folder / "tokenizer.json"
    if not path.is_file():
        raise MlxscoreError(
            f"{folder} has no tokenizer.json. Copy it from the model that this one was trained "
            "from. To make it from vocab.json and merges.txt, or from tokenizer.model, put the "
            "tokenizer's files in a folder without config.json and run "
            "`AutoTokenizer.from_pretrained(folder).save_pretrained(folder)` in transformers."
        )
    try:
        return _backend_of(path.read_text(encoding="utf-8-sig"))
    except Exception as error:  # the library raises nothing narrower
        raise MlxscoreError(f"{path} is damaged ({error}). Copy or download it again.") from error


def _backend_of(saved: str) -> tokenizers.Tokenizer:
    backend = tokenizers.Tokenizer.from_str(saved)
    # Training scripts leave these behind.
    backend.no_truncation()
    backend.no_padding()
    if isinstance(backend.model, tokenizers.models.BPE):
        backend.model.dropout = None
    return backend


def _optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.is_file() else {}


def _add_listed_tokens(
    backend: tokenizers.Tokenizer, settings: dict[str, Any], folder: Path
) -> None:
    """Add the tokens that only tokenizer_config.json lists."""
    listed = {int(i): token for i, token in settings.get("added_tokens_decoder", {}).items()}
    added = backend.get_added_tokens_decoder()
    for token_id in sorted(listed.keys() - added.keys()):
        token = tokenizers.AddedToken(**listed[token_id])
        backend.add_tokens([token])
        if backend.token_to_id(token.content) != token_id:
            raise MlxscoreError(
                f"In {folder}, tokenizer_config.json gives {token.content!r} the id {token_id} "
                "and tokenizer.json does not. Copy both files from the same tokenizer."
            )


def _roles(
    backend: tokenizers.Tokenizer, settings: dict[str, Any], config: dict[str, Any]
) -> dict[str, str]:
    named = {
        role: token.get("content") if isinstance(token, dict) else token
        for role, token in settings.items()
        if role.endswith("_token")
    }
    if "eos_token" not in named:  # GPT-2's files leave them to the model's config
        added = backend.get_added_tokens_decoder()
        for role in ("bos_token", "eos_token"):
            if isinstance(token_id := config.get(f"{role}_id"), int) and token_id in added:
                named.setdefault(role, added[token_id].content)
    return {
        role: token
        for role, token in named.items()
        if isinstance(token, str) and backend.token_to_id(token) is not None
    }


def _eos_ids(config: dict[str, Any]) -> tuple[int, ...]:
    ids = config.get("eos_token_id")
    return (ids,) if isinstance(ids, int) else tuple(ids or ())


def _chat_template(folder: Path, settings: dict[str, Any]) -> str | None:
    if (path := folder / "chat_template.jinja").is_file():
        return path.read_text(encoding="utf-8-sig")
    template = settings.get("chat_template")
    if isinstance(template, list):
        template = {entry["name"]: entry["template"] for entry in template}.get("default")
    return template
