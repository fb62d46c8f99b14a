"""Users' text on a terminal."""

from __future__ import annotations

import sys
from typing import TextIO


def printable(text: str, stream: TextIO) -> str:
    """With control characters, and whatever the stream cannot encode, spelled as escapes."""
    shown = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    encoding = stream.encoding or "utf-8"
    return shown.encode(encoding, "backslashreplace").decode(encoding)


def say(text: str) -> None:
    """On standard error."""
    print(printable(f"rhohat: {text}", sys.stderr), file=sys.stderr)
