"""The command line. Nothing heavy is imported until a command runs, so that `--help` is quick."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from rhohat.cli.bayes import bayes
from rhohat.cli.hist import hist
from rhohat.cli.kde import kde
from rhohat.cli.regrid import regrid
from rhohat.cli.results import evaluate, show, verify
from rhohat.cli.terminal import printable
from rhohat.errors import InputError, RhohatError
from rhohat.version import __version__

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="markdown")
app.command()(kde)
app.command()(hist)
app.command()(bayes)
app.command()(regrid)
app.command()(show)
app.command("eval")(evaluate)
app.command()(verify)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"rhohat {__version__}")
        raise typer.Exit


@app.callback()
def rhohat(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    """Fast, checked density estimates from table files, and grids that conserve mass.

    Exit status: 0 done, 1 a check failed, 2 bad input.
    """


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="rhohat")
    except RhohatError as error:
        print(printable(f"rhohat: {error}", sys.stderr), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
