"""`framewire subtitles`."""

import dataclasses
import io
import json
import sys
from typing import Annotated, Any

import typer

import framewire as fw
from framewire._core.logs import escaped
from framewire.cli.flags import given, with_flags
from framewire.cli.progress import progress_bar
from framewire.cli.reading import SourceArgument, print_notes, source_of, with_limits
from framewire.decode.subtitles.options import SubtitleDecoding, SubtitleOptions
from framewire.sampling.labels import clock_label


@with_flags(SubtitleOptions, SubtitleDecoding, fw.Limits, omit=("max_output_frames",))
def command(
    source: SourceArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    **flags: Any,
) -> None:
    """Print a video's subtitles, or a subtitle file, as timed plain text."""
    with progress_bar("Reading") as progress:
        cues = fw.load_subtitles(source_of(source), progress=progress, **with_limits(given(flags)))
    print_notes(cues.report)
    if as_json:
        facts = {"language": cues.language, "stream": cues.stream, "notes": cues.report.notes()}
        print(json.dumps({**facts, "cues": list(map(dataclasses.asdict, cues))}))
        return
    if not cues:
        print(f"note: there are no {'subtitles' if cues.stream is None else 'cues'} to show", file=sys.stderr)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # The locale's encoding may lack the subtitles' letters.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    for cue in cues:
        text = " ".join(cue.text.splitlines())
        print(f"{clock_label(cue.start, 3)} - {clock_label(cue.end, 3)}  {escaped(text)}")
