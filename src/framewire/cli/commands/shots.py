"""`framewire shots`."""

import dataclasses
import json
from typing import Annotated, Any

import typer

import framewire as fw
from framewire.cli.flags import given, with_flags
from framewire.cli.progress import progress_bar
from framewire.cli.reading import SourceArgument, print_notes, source_of, with_limits
from framewire.decode.options import Decoding
from framewire.sampling.labels import seconds_label
from framewire.sampling.options import ShotOptions


@with_flags(ShotOptions, Decoding, fw.Limits, omit=("tone_map", "max_output_frames", "max_output_bytes"))
def command(
    source: SourceArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    **flags: Any,
) -> None:
    """List the shots between a video's hard cuts."""
    with progress_bar("Scanning") as progress:
        shots = fw.find_shots(source_of(source), progress=progress, **with_limits(given(flags)))
    print_notes(shots.report)
    if as_json:
        print(json.dumps([dataclasses.asdict(shot) for shot in shots]))
        return
    rows = [("shot", "start", "end", "first", "last", "frames")]
    for number, shot in enumerate(shots, 1):
        first, last = shot.first_index, shot.last_index
        times = seconds_label(shot.start, 3), seconds_label(shot.end, 3)
        rows.append((str(number), *times, str(first), str(last), str(last - first + 1)))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)))
