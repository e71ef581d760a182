"""The entry point: gathers the commands, and turns errors into one line."""

import importlib
import pkgutil
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from framewire.cli import commands
from framewire.errors import FramewireError, InvalidRequest


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"framewire {version('framewire')}")
        raise typer.Exit


def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Video in as the right frames with their true times; tensors out as video."""


def build_app() -> typer.Typer:
    app = typer.Typer(
        add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
    )
    app.callback()(_root)
    for module in pkgutil.iter_modules(commands.__path__):
        app.command(module.name)(importlib.import_module(f"{commands.__name__}.{module.name}").command)
    return app


def main() -> None:
    try:
        build_app()(prog_name="framewire")
    except (FramewireError, OSError) as exc:
        print(f"error: {' '.join(str(exc).split())}", file=sys.stderr)
        sys.exit(2 if isinstance(exc, InvalidRequest) else 1)
