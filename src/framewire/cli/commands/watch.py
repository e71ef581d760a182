"""`framewire watch`."""

import dataclasses
import json
import math
import sys
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer

import framewire as fw
from framewire._core.checks import Positive, checked
from framewire._core.logs import escaped
from framewire._core.options import field_names, pick
from framewire.cli.flags import given, with_flags
from framewire.cli.reading import print_notes, source_of, with_limits
from framewire.decode.live.options import WatchOptions
from framewire.encode.destination import writing
from framewire.sampling.labels import seconds_label
from framewire.sampling.options import Sizing
from framewire.understand.backends.base import Backend, ReplyOptions
from framewire.understand.backends.opening import BackendOptions, open_backend
from framewire.understand.loading import frame_pixels

_SOURCE_HELP = "An rtsp:// or http(s):// URL, a path, or - for standard input."
_FPS, _WINDOW_SECONDS, _LISTING = 2.0, 4.0, "frames.jsonl"
# A clip's facts, and the same as a line of text.
_Line = tuple[dict[str, Any], str]


@with_flags(WatchOptions, Sizing, BackendOptions, ReplyOptions, fw.Limits, omit=("batch_size",))
def command(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help=_SOURCE_HELP)],
    question: Annotated[
        str | None, typer.Argument(metavar='["QUESTION"]', help="What to ask a model, again and again.")
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            "-o", "--output", metavar="FOLDER", help="Where frames go. Default: frames, with no question."
        ),
    ] = None,
    image_format: Annotated[
        Literal["png", "jpg", "webp"], typer.Option(help="The format of the frames.")
    ] = "jpg",
    window: Annotated[
        float | None,
        typer.Option(
            metavar="NUMBER", help=f"The seconds that each question is about. Default: {_WINDOW_SECONDS:g}."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON object on each line.")] = False,
    **flags: Any,
) -> None:
    """Follow a live source: write its frames with their times, or ask a model about the last few seconds.

    It takes 2 frames a second, unless --fps or --select says otherwise, until the source ends or Ctrl-C.
    """
    flags = given(flags)
    for_model = {name: flags.pop(name) for name in field_names(BackendOptions, ReplyOptions) if name in flags}
    is_by_change = flags.get("select") == "changes"
    options = with_limits(flags if is_by_change else {"fps": _FPS, **flags})
    if question is None:
        for name in [*for_model, *["window"] * (window is not None)]:
            raise fw.InvalidRequest(
                f"--{name.replace('_', '-')} is for a question. Give one after the source."
            )
    elif not question.strip():
        raise fw.InvalidRequest("The question is empty. Say what you want to know.")
    elif is_by_change and window is not None:
        raise fw.InvalidRequest("With --select changes, each question is about one change. Drop --window.")
    else:
        pick(BackendOptions, for_model), pick(ReplyOptions, for_model)
        seconds = checked("window", _WINDOW_SECONDS if window is None else window, Positive)
        options["batch_size"] = (
            1 if is_by_change else math.ceil(seconds * (pick(WatchOptions, options).fps or _FPS))
        )
        if not options.keys() & {"width", "height", "short_side", "max_pixels", "preset"}:
            options["max_pixels"] = frame_pixels(options["batch_size"])
    save = _saver(Path(output or "frames"), image_format) if output or question is None else None

    with fw.watch(source_of(source), **options) as clips:
        # Loading a model takes long, so a source that cannot be watched is found first.
        first = [clip] if (clip := next(clips, None)) else []
        ask = None if question is None else _asker(question, for_model, is_by_change)
        for clip in chain(first, clips):
            print_notes(clip.report)
            saved = list(save(clip)) if save else []
            dropped = clip.report.frames_dropped
            gaps = [dataclasses.asdict(it) for it in clip.report.damage]
            if dropped and not as_json:
                print(f"note: dropped {dropped:,} frame{'s' * (dropped > 1)}, to keep up", file=sys.stderr)
            for facts, text in [ask(clip)] if ask else saved:
                print(
                    json.dumps({**facts, "dropped": dropped, "gaps": gaps}) if as_json else text, flush=True
                )


def _saver(folder: Path, image_format: str) -> Callable[[fw.Clip], Iterator[_Line]]:
    if (folder / _LISTING).exists():
        raise fw.InvalidRequest(
            f"{folder} holds the frames of an earlier watch. Name another folder with -o."
        )

    def save(clip: fw.Clip) -> Iterator[_Line]:
        for frame, index, seconds in zip(
            clip.frames, clip.indices.tolist(), clip.timestamps.tolist(), strict=True
        ):
            name = f"frame-{index:08}.{image_format}"
            fw.save_images(frame[None], folder / name, layout="THWC")
            facts = {"file": name, "index": index, "seconds": round(seconds, 6)}
            with writing(folder), (folder / _LISTING).open("a", encoding="utf-8") as listing:
                listing.write(json.dumps(facts) + "\n")
            yield facts, f"{seconds_label(seconds, 3)} s  {escaped(folder / name)}"

    return save


def _asker(question: str, flags: dict[str, Any], is_by_change: bool) -> Callable[[fw.Clip], _Line]:
    backend: Backend = open_backend(
        **{name: flags[name] for name in field_names(BackendOptions) if name in flags}
    )
    reply_options, before = pick(ReplyOptions, flags), list[fw.Clip]()

    def ask(clip: fw.Clip) -> _Line:
        # A change can only be seen beside the picture before it.
        shown, before[:] = [*before, clip], [clip] * is_by_change
        names = ("frames", "timestamps", "indices")
        joined: dict[str, Any] = {name: np.concatenate([getattr(it, name) for it in shown]) for name in names}
        clip = dataclasses.replace(clip, **joined)
        with backend.chat([fw.Message([clip, question])], reply_options) as reply:
            answer = reply.read().strip()
        if reply.finish and reply.finish.reason == "length":
            print("note: the answer was cut short. Raise --max-new-tokens for the rest.", file=sys.stderr)
        start, end = (round(float(clip.timestamps[at]), 6) for at in (0, -1))
        span = f"{seconds_label(start, 3)} to {seconds_label(end, 3)} s"
        return {"start": start, "end": end, "answer": answer}, f"{span}  {escaped(' '.join(answer.split()))}"

    return ask
