"""`framewire probe`."""

import dataclasses
import json
from typing import Annotated, Any

import typer

import framewire as fw
from framewire.cli.flags import given, with_flags
from framewire.cli.progress import progress_bar
from framewire.cli.reading import SourceArgument, source_of, with_limits
from framewire.decode.options import Decoding
from framewire.sampling.labels import seconds_label


@with_flags(Decoding, fw.Limits, omit=("tone_map", "device", "max_output_frames", "max_output_bytes"))
def command(
    source: SourceArgument,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    exact: Annotated[
        bool, typer.Option(help="Read through a file that has no index, to count its frames.")
    ] = True,
    **flags: Any,
) -> None:
    """Describe a video as a player shows it."""
    with progress_bar("Probing"):
        info = fw.probe(source_of(source), exact=exact, **with_limits(given(flags)))
    if as_json:
        print(json.dumps(dataclasses.asdict(info)))
        return
    about = "" if info.exact else "about "
    rows = {
        "size": f"{info.width}x{info.height}",
        "frames": f"{about}{info.num_frames}",
        "duration": f"{about}{seconds_label(info.duration, 3)} s",
        "rate": f"{about}{info.fps:.5g} fps",
        "codec": f"{info.codec} in {info.container}",
        "stream": f"{info.stream} (video streams: {', '.join(map(str, info.video_streams))})",
        "hdr": "yes" if info.hdr else "no",
        "audio": "yes" if info.has_audio else "no",
        "sound": info.audio_sample_rate and _sound(info),
        "stored": info.stored_width and f"{info.stored_width}x{info.stored_height}",
        "rotation": info.rotation and f"{info.rotation} degrees counterclockwise",
        "pixels": info.pixel_format,
        "bit rate": info.bit_rate and f"{info.bit_rate / 1000:,.1f} kb/s",
    }
    for name, value in rows.items():
        if value:
            print(f"{name:<10}{value}")


def _sound(info: fw.VideoInfo) -> str:
    return f"{info.audio_sample_rate} Hz, {info.audio_channels} channel{'s' * (info.audio_channels != 1)}"
