"""What the commands that read media share."""

import sys
from typing import Annotated, Any

import typer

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


def print_notes(report: Report) -> None:
    for damage in report.damage:
        print(f"warning: {damage}", file=sys.stderr)
    for note in filter(None, [*report.repairs, report.fallback]):
        print(f"note: {note}", file=sys.stderr)
