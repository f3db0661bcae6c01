"""Documents for perplexity, read piece by piece, so text and JSONL are never held whole."""

import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from mlxscore.errors import MlxscoreError
from mlxscore.items import wikitext
from mlxscore.items.fields import require_known_fields, text_column
from mlxscore.items.formats import json_table, read_table
from mlxscore.items.sources import find_files, is_table
from mlxscore.items.splits import rows_of_split
from mlxscore.items.table import Table, column_name, uncompressed
from mlxscore.items.text import NOT_UTF8, counted, json_values

# A piece is this share of the text before it, within these numbers of characters. So a short
# text still has many pieces, a long one not too many, and the cuts depend on the text alone.
PIECE_SHARE, SHORTEST_PIECE, LONGEST_PIECE = 1 / 64, 64, 16_384
PART_CHARACTERS = 1 << 20
_ABOUT_A_FOLDER = re.compile(r"(readme|licen[cs]e)(\..*)?", re.IGNORECASE)


class Piece(NamedTuple):
    """A stretch of a document. It is the same for every tokenizer, so models pair up on it."""

    document: int  # from 1
    text: str


class Document(NamedTuple):
    name: str  # its file, and its row in a table
    read: Callable[[int], str]  # so many more characters
    original: str | None = None  # what bytes and words are counted on, if not the text itself


@dataclass(frozen=True)
class Texts:
    files: Sequence[Path]
    column: str | None  # of a table, if the user named it
    notes: list[str] = field(default_factory=list)  # reading adds to them

    def pieces(self) -> Iterator[tuple[Document, Piece]]:
        """Read the files anew. An empty document has no piece, and gets no number."""
        characters = number = 0
        for path in self.files:
            for document in self._rows(path) if is_table(path) else _whole_file(path):
                number, before = number + 1, characters
                while text := document.read(_piece_length(characters)):
                    characters += len(text)
                    yield document, Piece(number, text)
                if characters == before:
                    number -= 1
                    self._note(f"{document.name} is empty, and was left out.")

    def _rows(self, path: Path) -> Iterator[Document]:
        name, empty = self.column or "text", 0
        for part in _table_in_parts(path, name):
            table = rows_of_split(part.respelt([name]), "test")
            self._note(*table.notes)
            if is_wikitext := not self.column and table.frame.columns == [wikitext.COLUMN]:
                self._note(f"{path} is read as WikiText: {wikitext.TREATMENT}")
            column = wikitext.COLUMN if is_wikitext else column_name(name)
            for index, text in enumerate(text_column(table, "text", column)):
                if not text:
                    empty += 1
                elif is_wikitext:
                    yield Document(table.place(index), _reader(wikitext.detokenise(text)), text)
                else:
                    yield Document(table.place(index), _reader(text))
        if empty:
            self._note(f"{path}: left out {counted(empty, 'row')} without text.")

    def _note(self, *notes: str) -> None:
        self.notes.extend(note for note in notes if note not in self.notes)


def find_texts(source: str, root: Path, columns: Mapping[str, str]) -> Texts:
    """A file that is no table is one document, and so is each row of a table."""
    require_known_fields(columns, ["text"])
    if source == "wikitext" and not (root / source).exists():
        source = wikitext.SOURCE
    files, notes = find_files(source, root, wanted=_holds_text, described="text")
    return Texts(files, columns.get("text"), notes)


def _holds_text(path: Path) -> bool:
    return not _ABOUT_A_FOLDER.fullmatch(path.name)


def _piece_length(characters_before: int) -> int:
    return min(max(int(characters_before * PIECE_SHARE), SHORTEST_PIECE), LONGEST_PIECE)


def _reader(text: str) -> Callable[[int], str]:
    return io.StringIO(text, newline="").read


def _table_in_parts(path: Path, column: str) -> Iterator[Table]:
    """JSONL comes a few lines at a time, unless all its rows are needed to choose a split."""
    line = 1
    if uncompressed(path).suffix.lower() in (".jsonl", ".ndjson"):
        with _opened(path) as file:
            while text := _read(path, lambda n: "".join(file.readlines(n)), PART_CHARACTERS):
                part = json_table(path, list(json_values(text, path, line)))
                if line == 1 and "split" in part.frame.columns:
                    break
                line += text.count("\n")
                if part.rows:
                    yield part
            else:
                return
    yield read_table(path, [column])


def _whole_file(path: Path) -> Iterator[Document]:
    with _opened(path) as file:
        yield Document(str(path), partial(_read, path, file.read))


def _opened(path: Path) -> IO[str]:
    if path.suffix.lower() == ".gz":
        return gzip.open(path, "rt", encoding="utf-8-sig")
    return path.open(encoding="utf-8-sig")


def _read(path: Path, read: Callable[[int], str], characters: int) -> str:
    try:
        if "\0" not in (text := read(characters)):
            return text
    except UnicodeDecodeError:
        pass
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise MlxscoreError(f"{path} is damaged: {error}. Compress it again.") from error
    raise MlxscoreError(f"{path}: {NOT_UTF8} If it is no text at all, leave it out.")
