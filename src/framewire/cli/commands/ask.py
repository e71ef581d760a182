"""`framewire ask`."""

import os
import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import framewire as fw
from framewire._core.options import field_names, pick
from framewire.cli.flags import given, with_flags
from framewire.cli.reading import print_notes, source_of, warn, with_limits
from framewire.cli.words import SubtitleFileFlag, SubtitlesFlag, word_keywords
from framewire.decode.options import Colors, with_preset
from framewire.sampling.options import Sampling, Sizing
from framewire.understand.asking import notes_of, question_about, show_all
from framewire.understand.backends.base import ReplyOptions
from framewire.understand.backends.opening import BackendOptions, open_backend
from framewire.understand.words.options import WordOptions

_HELP = "A video, an image or several of them (paths, URLs, or - for standard input), and then the question."
_SUBTITLE_SUFFIXES = (".srt", ".vtt", ".ass", ".ssa")


@with_flags(BackendOptions, ReplyOptions, WordOptions, Sampling, Sizing, Colors, fw.Limits, omit=("dtype",))
def command(
    arguments: Annotated[list[str], typer.Argument(metavar='SOURCE... "QUESTION"', help=_HELP)],
    subtitles: SubtitlesFlag = None,
    subtitle_file: SubtitleFileFlag = None,
    **flags: Any,
) -> None:
    """Ask a vision-language model about a video or images."""
    # So that `--subtitles talk.srt` means what it seems to.
    files = [it for it in arguments if it.lower().endswith(_SUBTITLE_SUFFIXES)]
    if files and len(arguments) > 2 and subtitle_file is None and (files[0] != arguments[-1] or subtitles):
        arguments.remove(subtitle_file := files[0])
    *sources, question = arguments
    if not sources or not question.strip() or os.path.isfile(question):  # noqa: PTH113 (never raises)
        raise fw.InvalidRequest(
            'Give the media and then the question: framewire ask clip.mp4 "What happens?"'
        )
    flags = given(flags)
    reply_options = pick(ReplyOptions, flags)
    reading = {
        name: flags[name] for name in field_names(Sampling, Sizing, Colors, fw.Limits) if name in flags
    }
    # Loading a model takes long, so find the mistakes that can be found without it first.
    reading = with_preset(reading) | word_keywords(subtitles, subtitle_file, flags)
    pick(Sampling, reading), pick(Sizing, reading)
    for source in sources:
        is_path = source != "-" and not re.match(r"[a-z0-9+]{2,}:", source) and len(source) < 256
        if is_path and not Path(source).exists():
            raise fw.SourceUnavailable(
                f"There is no file {source}. If it is part of the question, add quotes."
            )

    backend = open_backend(**{name: flags[name] for name in field_names(BackendOptions) if name in flags})
    shown = show_all(backend, list(map(source_of, sources)), with_limits(reading))
    for each in shown:
        if isinstance(each.media, fw.Clip):
            print_notes(each.media.report)
    for note in notes_of(shown):
        warn(note)
    piece = ""
    try:
        with backend.chat([question_about(shown, question)], reply_options) as reply:
            for piece in reply:
                # A model's text must not send control codes to the terminal.
                print(re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", piece), end="", flush=True)
    finally:
        # An error must not seem to go on from half an answer.
        if piece:
            print(flush=True)
    if reply.finish and reply.finish.reason == "length":
        print("note: the answer was cut short. Raise --max-new-tokens for the rest.", file=sys.stderr)
