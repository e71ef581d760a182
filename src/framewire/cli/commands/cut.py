"""`framewire cut`."""

import signal
from typing import Annotated, Any

import typer

import framewire as fw
from framewire._core.logs import escaped
from framewire._core.options import field_names
from framewire.cli.commands.encode import CodecOptionsFlag, named_values
from framewire.cli.flags import given, with_flags
from framewire.cli.progress import progress_bar
from framewire.cli.reading import SourceArgument, print_notes, source_of
from framewire.cutting.options import AUTO, CutOptions
from framewire.sampling.labels import seconds_label

# Frames pass through one at a time, and the command's user can stop it.
_UNLIMITED = {"max_output_frames": None, "max_output_bytes": None, "deadline_seconds": None}


@with_flags(CutOptions, fw.Limits, omit=("max_output_frames", "max_output_bytes"))
def command(
    source: SourceArgument,
    output: Annotated[
        str,
        typer.Option("--output", "-o", metavar="FILE", help="The file to write: .mp4, .mov, .mkv or .webm."),
    ],
    copy: Annotated[
        bool, typer.Option("--copy", help="Copy the frames without re-encoding, or refuse.")
    ] = False,
    prefer_copy: Annotated[
        bool, typer.Option("--prefer-copy", help="Copy the frames where the span allows, or else re-encode.")
    ] = False,
    codec_options: CodecOptionsFlag = None,
    deadline_seconds: Annotated[
        float | None, typer.Option(metavar="NUMBER", help="Longest time for the whole cut. Default: none.")
    ] = None,
    **flags: Any,
) -> None:
    """Write exactly the frames from --start to --end, with their audio, times, rotation and colour."""
    if copy and prefer_copy:
        raise fw.InvalidRequest("--copy and --prefer-copy contradict each other. Give only one.")
    options = given(flags | {"deadline_seconds": deadline_seconds})
    bounds: dict[str, Any] = {name: options.pop(name) for name in field_names(fw.Limits) if name in options}
    # A scheduler's SIGTERM should remove the unfinished file, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with progress_bar("Cutting") as progress:
            cut = fw.cut(
                source_of(source),
                output,
                copy="auto" if prefer_copy else copy,
                codec_options=named_values("--codec-options", codec_options),
                limits=fw.Limits(**_UNLIMITED | bounds),
                progress=progress,
                **options,
            )
    except fw.InvalidRequest as exc:
        raise fw.InvalidRequest(str(exc).replace(AUTO, "--prefer-copy")) from exc
    print_notes(cut.report)
    frames = f"{cut.num_frames} frame{'s' * (cut.num_frames != 1)}"
    span = f"from {seconds_label(cut.start)} s to {seconds_label(cut.end)} s"
    print(f"{escaped(cut.path)}: {frames} {span}, {'copied' if cut.copied else 're-encoded'}")
