"""Small tokenizers of the kinds that real models have, saved as their folders are."""

import json
import shutil

from tokenizers import (
    AddedToken,
    Regex,
    Tokenizer,
    decoders,
    models,
    normalizers,
    pre_tokenizers,
    processors,
    trainers,
)

from mlxscore.requests import Encoding, Prompt
from mlxscore.tokens import encode

WORDS = [
    *["Answer", "Ans", "wer", "Odpowiedź", "zażółć", "the", "The", "A", "B", "it", "'s", "'ll"],
    *[" "] * 8,
    *["\n", "\n", "\n\n", "\r\n", "\t", "  ", "    ", ":", ".", "?", "/", "<", ">", "s"],
    *["1", "23", "4567", "語", "🙂", "\u0301", "\u00a0", "\u200b"],
]
SPECIAL = ["<unk>", "<s>", "</s>", "<|user|>", "<|assistant|>", "<|end|>"]
ROLES = {"unk_token": "<unk>", "bos_token": "<s>", "eos_token": "</s>"}
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
TRAINED = ["digit-groups", "across-spaces", "unigram"]
REAL = ["qwen2.5-1.5b", "polish-32k/metaspace", "polish-32k/prepend"]


def random_text(random, most):
    return "".join(random.choices(WORDS, k=random.randint(1, most)))


def train(kind, corpus):
    if kind == "digit-groups":  # like Llama 3, with the added whitespace of GPT-NeoX
        backend = Tokenizer(models.BPE(ignore_merges=True))
        words = r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s+(?!\S)|\s+"
        backend.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(Regex(words), "isolated"),
                pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
            ]
        )
        backend.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    else:
        if kind == "across-spaces":  # like Llama 2, but that merges cross any whitespace
            backend = Tokenizer(models.BPE(unk_token="<unk>", byte_fallback=True))
            steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
            backend.normalizer = normalizers.Sequence(steps)
            trainer = trainers.BpeTrainer(max_token_length=8)
        else:
            backend = Tokenizer(models.Unigram())
            backend.pre_tokenizer = pre_tokenizers.Metaspace()
            trainer = trainers.UnigramTrainer(unk_token="<unk>")
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
        backend.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1, 0)])
    trainer.special_tokens, trainer.vocab_size, trainer.show_progress = SPECIAL, 900, False
    backend.train_from_iterator(corpus, trainer)
    if kind != "digit-groups":
        backend = with_byte_fallback(backend)
    backend.add_tokens([AddedToken(text, normalized=False) for text in ("<tool_call>", "<table>")])
    if kind == "digit-groups":
        backend.add_tokens(["    "])
    backend.post_processor = processors.TemplateProcessing(
        single="<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)]
    )
    return backend


def with_byte_fallback(backend):
    saved = json.loads(backend.to_str())
    vocabulary = saved["model"]["vocab"]
    if isinstance(vocabulary, list):
        vocabulary += [[token, -30.0] for token in BYTES]
    else:
        vocabulary |= {token: len(vocabulary) + i for i, token in enumerate(BYTES)}
    saved["model"]["byte_fallback"] = True
    return Tokenizer.from_str(json.dumps(saved))


def copy_files(source, dest):
    """A copy that can be edited, even of read-only files."""
    dest.mkdir(exist_ok=True)
    for file in source.iterdir():
        shutil.copyfile(file, dest / file.name)
    return dest


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def as_saved(folder):
    return Tokenizer.from_file(str(folder / "tokenizer.json"))


def ids_of(tokenizer, context, continuation, spans=(), **encoding):
    prompt = Prompt("item 7", context, (continuation,), spans)
    [request] = encode(tokenizer, [prompt], Encoding(**encoding))
    return request.context.tolist(), request.continuation.tolist()
