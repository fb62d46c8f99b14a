"""A file or a pipe as blocks of whole lines of UTF-8."""

from __future__ import annotations

import codecs
import contextlib
import io
import lzma
import sys
import zipfile
from collections.abc import Generator, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from rhohat.errors import InputError
from rhohat.samples.tables.format import STANDARD_INPUT

LONGEST_LINE = 2**20
_BLOCK_BYTES = 2**24


def file_pieces(path: Path) -> Iterator[bytes]:
    """The bytes, decompressed."""
    with _opened(path) as file:
        while piece := file.read(_next_size(file)):
            yield piece


def count_lines(block: bytes) -> int:
    """Several times as fast as bytes.count."""
    codes = np.frombuffer(block, np.uint8)
    runs = (codes[start : start + 2**18] for start in range(0, len(codes), 2**18))
    return int(sum(np.count_nonzero(run == ord("\n")) for run in runs)) or block.count(b"\r")


def _next_size(file: Any) -> int:
    """A piece that ends with a line becomes a block without being copied."""
    if not isinstance(file, io.BufferedReader) or not file.seekable():
        return _BLOCK_BYTES
    start = file.tell()
    file.seek(start + _BLOCK_BYTES)
    size = _BLOCK_BYTES + len(file.readline(LONGEST_LINE))
    file.seek(start)
    return size


def whole_lines(pieces: Iterable[bytes], encoding: str) -> Generator[bytes]:
    """No block ends inside a quoted field. An empty piece, which says that a live source is idle, is passed on."""
    decoder = codecs.getincrementaldecoder(encoding)()
    rest, is_first = b"", True
    for piece in pieces:
        rest += piece if encoding == "utf-8" else decoder.decode(piece).encode()
        if is_first and len(rest) >= len(codecs.BOM_UTF8):
            rest, is_first = rest.removeprefix(codecs.BOM_UTF8), False
        end = _end_of_last_line(rest)
        block, rest = rest[:end], rest[end:]
        if len(rest) > LONGEST_LINE:
            raise InputError(f"it has a line of over {LONGEST_LINE:,} bytes. Put each sample on a line of its own")
        yield block
    if rest := rest + decoder.decode(b"", final=True).encode():
        yield rest


def _end_of_last_line(text: bytes) -> int:
    # A carriage return at the very end may yet be followed by its line feed.
    end = last = text.rfind(b"\n") + 1 or text.rfind(b"\r", 0, -1) + 1
    inside = b'"' in text and text.count(b'"', 0, end) % 2
    while inside and end:
        before = text.rfind(b"\n", 0, end - 1) + 1
        inside, end = (inside + text.count(b'"', before, end)) % 2, before
        if len(text) - end > LONGEST_LINE:  # No field is that long: the quotation mark stands alone, as in 5".
            return last
    return end


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    suffix = path.suffix.lower()
    if path == STANDARD_INPUT:
        yield sys.stdin.buffer
    elif suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
            if len(names) != 1:
                raise InputError(f"the archive holds {len(names)} files. Unpack the one you mean")
            with archive.open(names[0]) as file:
                yield file
    else:
        compression = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}.get(suffix)
        with lzma.open(path) if suffix == ".xz" else path.open("rb") as file:
            yield pa.CompressedInputStream(file, compression) if compression else file
