"""Videos with speech, made by the system's FFmpeg, whose voices are Flite's."""

import framewire as fw
from framewire.understand.words.whisper import load_transcriber
from tests.support.clips import ffmpeg
from tests.support.needs import missing, need_module

WHISPER = "openai/whisper-tiny"


def need_whisper():
    need_module("transformers")
    try:
        load_transcriber(WHISPER)
    except (fw.ModelError, fw.MissingExtra) as exc:
        missing(str(exc))


def spoken(video, path, phrases):
    """`video` with the `phrases`, each from its second on, and silence to its end."""
    if b"flite" not in ffmpeg("-filters"):
        missing("this FFmpeg has no Flite")
    voices = [
        f"flite=text='{text}':voice=rms,adelay={round(1000 * at)}[v{n}]"
        for n, (at, text) in enumerate(phrases.items())
    ]
    labels = "".join(f"[v{n}]" for n in range(len(voices)))
    mixed = f"{labels}amix={len(voices)}:normalize=0,apad=whole_dur={fw.probe(video).duration}"
    ffmpeg("-i", video, "-filter_complex", ";".join([*voices, mixed]), "-c:v", "copy", path)
    return path
