"""The bytes of a pipe or a growing file, as they arrive."""

from __future__ import annotations

import os
import queue
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from rhohat.errors import InputError
from rhohat.samples.tables.format import STANDARD_INPUT

_PIECE_BYTES = 2**20
_MOST_PIECES = 8
"""When that many wait, nothing more is read, and a pipe then holds its writer back."""
_POLL_SECONDS = 0.1


class StoppedError(Exception):
    """The input was left before its end, so that an unfinished line must not be taken for a row."""


def arrivals(path: Path, follow: bool, stop: threading.Event) -> Iterator[bytes]:
    """An empty piece says that nothing is waiting. Whatever was read is given before a stop takes effect."""
    pieces: queue.Queue[bytes | Exception | None] = queue.Queue(_MOST_PIECES)
    threading.Thread(target=_read, args=(path, follow, stop, pieces), daemon=True).start()
    while True:
        try:
            waiting = [pieces.get(timeout=_POLL_SECONDS)]
        except queue.Empty:
            if stop.is_set():
                raise StoppedError from None
            continue
        while len(waiting) < _MOST_PIECES and not pieces.empty():
            waiting.append(pieces.get())
        yield b"".join(piece for piece in waiting if isinstance(piece, bytes))
        if waiting[-1] is None:
            return
        yield b""
        if isinstance(waiting[-1], Exception):
            raise waiting[-1]


def _read(path: Path, follow: bool, stop: threading.Event, pieces: queue.Queue[bytes | Exception | None]) -> None:
    try:
        # Unbuffered: a buffer's lock, held by a thread that is still waiting, would abort the interpreter's exit.
        source = sys.stdin.fileno() if path == STANDARD_INPUT else path
        with open(source, "rb", buffering=0, closefd=path != STANDARD_INPUT) as file:
            while not stop.is_set():
                if piece := file.read(_PIECE_BYTES):
                    pieces.put(piece)
                elif not follow or path == STANDARD_INPUT or not path.is_file():
                    return pieces.put(None)
                elif not os.path.samestat(now := path.stat(), os.fstat(file.fileno())) or now.st_size < file.tell():
                    raise InputError("it was replaced or cut short. Start again on the new file")
                else:
                    stop.wait(_POLL_SECONDS)
    except (OSError, InputError) as error:
        pieces.put(error)
    return None
