"""Text to token ids: loading and checking a tokenizer, the join, BOS and chat templates."""

from mlxscore.tokens.encoding import as_text, encode, encode_contexts
from mlxscore.tokens.loading import adopt_tokenizer, load_tokenizer
from mlxscore.tokens.tokenizer import Tokenizer

__all__ = ["Tokenizer", "adopt_tokenizer", "as_text", "encode", "encode_contexts", "load_tokenizer"]
