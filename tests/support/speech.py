"""Videos with speech and subtitles, made by the system's FFmpeg, whose voices are Flite's."""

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


def subrip(cues):
    def clock(seconds):
        return f"00:{int(seconds) // 60:02}:{int(seconds) % 60:02},{round(seconds % 1 * 1000):03}"

    return "".join(
        f"{n}\n{clock(start)} --> {clock(end)}\n{text}\n\n" for n, (start, end, text) in enumerate(cues, 1)
    )


def subtitled(video, path, **tracks):
    """`video` with a track for each language, from (start, end, text)."""
    inputs, maps = [], ["-map", "0"]
    for n, (language, cues) in enumerate(tracks.items()):
        (file := path.with_suffix(f".{language}.srt")).write_text(subrip(cues), "utf-8")
        inputs += ["-i", file]
        maps += ["-map", str(n + 1), f"-metadata:s:s:{n}", f"language={language}"]
    ffmpeg(
        "-i",
        video,
        *inputs,
        *maps,
        "-c",
        "copy",
        "-c:s",
        "mov_text" if path.suffix == ".mp4" else "srt",
        path,
    )
    return path
