"""Long work in steps, between which Ctrl-C is heard and progress can be shown."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

from rhohat.engine.threads import in_shares

Report = Callable[[int, int], None]

_REPORT: contextvars.ContextVar[Report | None] = contextvars.ContextVar("report", default=None)


@contextlib.contextmanager
def progress(report: Report | None = None) -> Iterator[None]:
    """Within this block, each long sum calls `report(done, total)` as it goes.

    By default it draws a bar on standard error, if that is a terminal.
    """
    with contextlib.ExitStack() as stack:
        token = _REPORT.set(report or _bar(stack))
        stack.callback(_REPORT.reset, token)
        yield


def steps(size: int, step: int) -> Iterator[slice]:
    """range(size) in slices, with the progress reported after each."""
    report = _REPORT.get() if size > step else None
    for first in range(0, size, step):
        yield slice(first, last := min(first + step, size))
        if report:
            report(last, size)


def in_steps(work: Callable[[int, int], None], size: int, step: int, least: int) -> None:
    """work(start, stop) over range(size): `step` items at a time, each shared among the threads."""
    for part in steps(size, step):
        in_shares(lambda start, stop: work(part.start + start, part.start + stop), part.stop - part.start, least)  # noqa: B023


def _bar(stack: contextlib.ExitStack) -> Report:
    bars: list[Any] = []

    def report(done: int, total: int) -> None:
        if not bars:
            from rich.console import Console
            from rich.progress import Progress

            console = Console(stderr=True)
            bar = Progress(console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False)
            bars.append((stack.enter_context(bar), bar.add_task("Summing kernels")))
        bar, task = bars[0]
        bar.update(task, completed=done, total=total, visible=done < total)

    return report
