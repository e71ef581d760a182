"""The entry point: gathers the commands, and turns errors into one line."""

import importlib
import pkgutil
import sys
from typing import Annotated, Any, NoReturn

import typer

from framewire import __version__
from framewire._core.logs import escaped
from framewire._core.suggestions import probably_meant
from framewire.cli import commands
from framewire.errors import FramewireError, InvalidRequest


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"framewire {__version__}")
        raise typer.Exit


def _root(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Video in as the right frames with their true times; tensors out as video."""


def build_app() -> typer.Typer:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    app.callback()(_root)
    for module in pkgutil.iter_modules(commands.__path__):
        app.command(module.name)(importlib.import_module(f"{commands.__name__}.{module.name}").command)
    return app


def main() -> None:
    try:
        # Left to itself, typer would answer a bad flag with a usage block.
        sys.exit(build_app()(sys.argv[1:] or ["--help"], prog_name="framewire", standalone_mode=False) or 0)
    except (FramewireError, OSError) as exc:
        _fail(str(exc), 2 if isinstance(exc, InvalidRequest) else 1)
    except typer.Abort:
        _fail("Interrupted.", 130)
    except Exception as exc:
        # Typer does not export the base class of its usage errors.
        if not hasattr(exc, "format_message"):
            raise
        _fail(f"{_usage_message(exc)} See --help.", 2)


def _usage_message(error: Any) -> str:
    """Typer's own guess at an unknown flag goes by spelling alone."""
    if hasattr(error, "possibilities") and error.ctx:
        parameters = error.ctx.command.get_params(error.ctx)
        flags = [flag for each in parameters for flag in (*each.opts, *each.secondary_opts) if "--" in flag]
        name, *known = (flag.lstrip("-").replace("-", "_") for flag in (error.option_name, *flags))
        error.possibilities = [flags[known.index(meant)] for meant in probably_meant(name, known)]
    return str(error.format_message())


def _fail(message: str, status: int) -> NoReturn:
    print(f"error: {escaped(' '.join(message.split()))}", file=sys.stderr)
    sys.exit(status)
