"""The bytes that a token stands for, under either way of writing a vocabulary."""

import re

SPACE_MARKER = "▁"
BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")

# A byte-level vocabulary writes printable bytes as themselves and the rest from U+0100 on.
_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_UNPRINTABLE = [byte for byte in range(256) if byte not in _PRINTABLE]
BYTE_SYMBOLS = {byte: chr(byte) for byte in _PRINTABLE} | {
    byte: chr(0x100 + rank) for rank, byte in enumerate(_UNPRINTABLE)
}
_TO_LATIN_1 = {ord(symbol): byte for byte, symbol in BYTE_SYMBOLS.items()}


def byte_level_bytes(token: str) -> bytes:
    try:
        return token.translate(_TO_LATIN_1).encode("latin-1")
    except UnicodeEncodeError:  # an added token, which is written as plain text
        return token.encode()


def sentencepiece_bytes(token: str) -> bytes:
    if byte := BYTE_TOKEN.fullmatch(token):
        return bytes.fromhex(byte[1])
    return token.replace(SPACE_MARKER, " ").encode()
