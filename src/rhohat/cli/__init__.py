"""The command line. Nothing heavy is imported until a command runs, so that `--help` is quick."""

from __future__ import annotations

import sys
from typing import Annotated

import typer

from rhohat.cli import bayes, hist, kde, regrid, results, stream
from rhohat.cli.terminal import say
from rhohat.errors import InputError, RhohatError
from rhohat.version import __version__

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode="markdown")
for _command in (kde.kde, hist.hist, bayes.bayes, stream.stream, regrid.regrid, results.show):
    app.command()(_command)
app.command("eval")(results.evaluate)
app.command()(results.verify)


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
        say(str(error))
        sys.exit(2 if isinstance(error, InputError) else 1)
    except MemoryError:
        say("There is not enough memory. Ask for less, or for a method that can read the rows in blocks.")
        sys.exit(2)
