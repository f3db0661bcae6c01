"""A checkpoint, its tokenizer and an engine. It knows nothing of designs or runs."""
