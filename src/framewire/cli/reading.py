"""What the commands that read media share: the source, its limits, and notes and warnings about it."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from framewire._core.logs import escaped
from framewire._core.options import field_names, pick
from framewire.limits import Limits
from framewire.media import Report

SourceArgument = Annotated[
    str, typer.Argument(metavar="SOURCE", help="A path, a URL, or - for standard input.")
]


def source_of(argument: str) -> Any:
    return sys.stdin.buffer if argument == "-" else argument


def with_limits(flags: dict[str, Any]) -> dict[str, Any]:
    """The flags as keywords of a reading call, with those of `Limits` gathered into `limits`."""
    others = {name: value for name, value in flags.items() if name not in field_names(Limits)}
    return {**others, "limits": pick(Limits, flags)}


def same_file(output: Path, source: str) -> bool:
    try:
        return output.samefile(source)
    except (OSError, ValueError):
        return False


def warn(message: object, *_: object, **__: object) -> None:
    """Print one line. It can stand in for `warnings.showwarning`."""
    print(f"warning: {escaped(message)}", file=sys.stderr)


def print_notes(report: Report) -> None:
    for damage in report.damage:
        warn(damage)
    for note in filter(None, [*report.repairs, report.fallback]):
        print(f"note: {escaped(note)}", file=sys.stderr)
