"""`framewire sample`."""

import json
import os
import sys
import time
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer

import framewire as fw
from framewire._core.logs import escaped
from framewire.cli.flags import given, with_flags
from framewire.cli.progress import progress_bar
from framewire.cli.reading import SourceArgument, print_notes, same_file, source_of, warn, with_limits
from framewire.decode.options import Colors, Decoding, SoundOptions
from framewire.encode.destination import replacing, writing
from framewire.encode.images import png_of_uint16
from framewire.media import Plan, arrays_of
from framewire.sampling.labels import seconds_label
from framewire.sampling.options import Sampling, Sizing

_SHEET_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")
_OUTPUT_HELP = "A contact sheet (.jpg, .png, .webp), arrays (.npz), or a folder for one image a frame."
_MOST_WAV_BYTES = 2**32 - 64
_FORMS = {
    "video": "sent as a video",
    "doubled": "with each frame doubled to keep its own time",
    "images": "sent as images with their times",
    "listed": "sent as a video with a list of its times",
}


@with_flags(Sampling, Sizing, Colors, SoundOptions, Decoding, fw.Limits)
def command(
    source: SourceArgument,
    output: Annotated[str, typer.Option("-o", "--output", metavar="PATH", help=_OUTPUT_HELP)] = "sheet.jpg",
    image_format: Annotated[
        Literal["png", "jpg", "webp"], typer.Option(help="The format of the images in a folder.")
    ] = "png",
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Tell the frames, size, tokens and cost. Decode and write nothing."),
    ] = False,
    **flags: Any,
) -> None:
    """Take frames from a video, with their true times: 32, unless flags choose others.

    With --audio, a .npz holds the audio too, a folder gets audio.wav, and a sheet a .wav of its own name.
    """
    path = Path(output)
    suffix = "" if output.endswith(("/", os.sep)) or path.is_dir() else path.suffix.lower()
    if suffix not in ("", ".npz", *_SHEET_SUFFIXES):
        raise fw.InvalidRequest(f"Cannot write {suffix} files. The output is one of these: {_OUTPUT_HELP}")
    if same_file(path, source):
        raise fw.InvalidRequest(f"The output {output} is the source itself. Name another with -o.")
    wav = path.with_suffix(".wav") if suffix else path / "audio.wav"
    if flags.get("audio") and suffix != ".npz" and same_file(wav, source):
        raise fw.InvalidRequest(f"The audio would replace the source, {wav}. Name another output with -o.")
    if flags.get("dtype") == "uint16" and not suffix and image_format != "png":
        raise fw.InvalidRequest(f"{image_format} holds only 8 bits. For uint16, write png images or a .npz.")

    options = with_limits(given(flags))
    if dry_run:
        _print_plan(fw.plan(source_of(source), **options), options["limits"])
        return

    began = time.perf_counter()
    with progress_bar("Decoding") as progress:
        clip = fw.load_video(source_of(source), progress=progress, **options)
    seconds = time.perf_counter() - began
    print_notes(clip.report)

    if suffix == ".npz":
        with replacing(path) as draft, writing(path), draft.open("wb") as file:
            np.savez(file, **arrays_of(clip))
    elif suffix:
        fw.save_images(clip.contact_sheet(), path)
    else:
        _save_each(clip, path, image_format)
    if clip.audio and suffix != ".npz":
        _save_audio(clip.audio, wav)
    count, height, width, _ = clip.frames.shape
    tokens = "" if clip.visual_tokens is None else f" ({clip.visual_tokens:,} visual tokens)"
    first, last = seconds_label(clip.timestamps.min(), 3), seconds_label(clip.timestamps.max(), 3)
    about = "" if clip.info.exact else "about "
    print(
        f"{count} of {about}{clip.info.num_frames} frames at {width}x{height}{tokens}, "
        f"{first} to {last} s, read in {seconds:.2f} s -> {escaped(output)}"
    )
    if audio := clip.audio:
        span = " to ".join(seconds_label(it, 3) for it in (audio.start, audio.start + audio.duration))
        form = f"{len(audio.samples)} channel{'s' * (len(audio.samples) > 1)} at {audio.sample_rate} Hz"
        print(f"audio in {form}, {span} s -> {escaped(output if suffix == '.npz' else wav)}")
    elif flags.get("audio"):
        print("note: the video has no audio", file=sys.stderr)


def _save_audio(audio: fw.Audio, path: Path) -> None:
    from framewire.preview import write_wav

    if audio.samples.size * 2 > _MOST_WAV_BYTES:
        raise fw.LimitExceeded("A WAV file holds at most 4 GiB. Write a .npz, or lower --sample-rate.")
    with replacing(path) as draft, writing(path), draft.open("wb") as file:
        write_wav(file, audio.samples, audio.sample_rate)


def _print_plan(plan: Plan, limits: fw.Limits) -> None:
    print_notes(plan.report)
    bound, about = "" if plan.exact else "at most ", "" if plan.info.exact else "about "
    rows = {"frames": f"{bound}{plan.num_frames:,} of {about}{plan.info.num_frames:,}"}
    if plan.indices is not None and plan.timestamps is not None:
        rows["indices"] = _abridged([str(index) for index in plan.indices])
        rows["seconds"] = _abridged([seconds_label(seconds, 3) for seconds in plan.timestamps])
    rows["size"] = f"{plan.width}x{plan.height}, from {plan.info.width}x{plan.info.height}"
    is_unnamed = plan.preset in (None, "vllm")
    rows["visual tokens"] = (
        f"unknown {'without a --preset that names a model' if is_unnamed else f'for {plan.preset}'}"
        if plan.visual_tokens is None
        else f"{bound}{plan.visual_tokens:,} for {plan.preset}, {_FORMS[plan.form]}"
    )
    rows["decoding"] = f"at most {plan.frames_to_decode:,} frames"
    if plan.audio_bytes:
        rows["audio"] = f"about {plan.audio_bytes / 1e6:,.1f} MB"
    rows["memory"] = f"{bound}{plan.output_bytes / 1e6:,.1f} MB"
    for name, value in rows.items():
        print(f"{name:<15}{value}")
    try:
        limits.check_frame_size(plan.width, plan.height)
        limits.check_output_frames(plan.num_frames)
        limits.check_output_bytes(plan.output_bytes)
    except fw.LimitExceeded as exc:
        warn(exc)


def _abridged(items: list[str]) -> str:
    return ", ".join(items if len(items) <= 10 else [*items[:6], "...", *items[-3:]])


def _save_each(clip: fw.Clip, folder: Path, image_format: str) -> None:
    listed = []
    with progress_bar("Saving") as progress:
        for slot, frame in enumerate(clip.frames):
            name = f"frame-{slot:05}.{image_format}"
            if frame.dtype == np.uint16:
                with replacing(folder / name) as draft, writing(folder):
                    draft.write_bytes(png_of_uint16(frame))
            else:
                fw.save_images(frame[None], folder / name, layout="THWC")
            listed.append({"file": name, "index": int(clip.indices[slot]), "seconds": clip.timestamps[slot]})
            progress(slot + 1, len(clip))
    with replacing(folder / "frames.json") as draft, writing(folder):
        draft.write_text(json.dumps(listed, indent=1) + "\n")
