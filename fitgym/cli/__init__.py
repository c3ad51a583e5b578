"""The `fitgym` command: parses, calls, prints. Each command imports what it needs, so that help is quick."""

import io
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

import fitgym
from fitgym.cli import experiments, fitting
from fitgym.common.errors import SolveError
from fitgym.common.garbage import collect_rarely

app = typer.Typer(help=fitgym.__doc__, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"fitgym {fitgym.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Print the version.")] = False,
) -> None:
    _announce(f"fitgym {context.invoked_subcommand}")


def _announce(name: str) -> None:
    if "--help" not in sys.argv:  # Loading the libraries takes seconds, and more on first use.
        typer.echo(f"{name}: starting...", err=True)


for _command in (
    experiments.demo,
    fitting.fit,
    fitting.example,
    experiments.train,
    experiments.score,
    experiments.compare,
    experiments.reproduce,
    experiments.rebuild_networks,
):
    app.command()(_command)


def run_script(command: Callable[..., None]) -> None:
    """Run one function as a command of its own, with the same error messages."""
    script = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    script.command()(command)
    _announce(Path(sys.argv[0]).name)
    _without_tracebacks(script)


def main() -> None:
    collect_rarely()
    _without_tracebacks(partial(app, prog_name="fitgym"))


def _without_tracebacks(command: Callable[[], Any]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A file's name may hold letters that the terminal lacks.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        command()
    except (ValueError, OSError, SolveError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise SystemExit(2) from None
    except MemoryError as error:
        typer.echo(f"Error: there is not enough memory. {error}", err=True)
        raise SystemExit(2) from None
