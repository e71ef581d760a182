"""Subtitle files, and videos that the ffmpeg program has put them into."""

from tests.support.clips import ffmpeg

CUES = [(0.5, 1.25, "Hello, world."), (1.5, 2.5, "Café au lait\nfor two"), (3.0, 3.75, "1984")]


def stamp(seconds, comma=","):
    minutes, rest = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{rest // 1000:02}{comma}{rest % 1000:03}"


def srt(cues=CUES):
    blocks = (
        f"{n}\n{stamp(start)} --> {stamp(end)}\n{text}\n\n" for n, (start, end, text) in enumerate(cues, 1)
    )
    return "".join(blocks)


def vtt(cues=CUES):
    blocks = (f"{stamp(start, '.')} --> {stamp(end, '.')}\n{text}\n\n" for start, end, text in cues)
    return "WEBVTT\n\n" + "".join(blocks)


def ass(cues=CUES):
    lines = [
        "[Script Info]\nScriptType: v4.00+\n\n[Events]",
        "Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text",
    ]
    for start, end, text in cues:
        times = ",".join(stamp(it, ".")[1:-1] for it in (start, end))
        lines.append(f"Dialogue: 0,{times},Default,,0,0,0,," + text.replace("\n", "\\N"))
    return "\n".join(lines) + "\n"


def listed(cues):
    return [(cue.start, cue.end, cue.text) for cue in cues]


def subtitled(video, path, *tracks, codec=None, flags=()):
    """A copy of `video` with a track for each list of cues."""
    inputs, maps = [], []
    for number, cues in enumerate(tracks or [CUES], 1):
        file = path.with_name(f"{path.name}.{number}.srt")
        file.write_text(srt(cues), "utf-8")
        inputs += ["-i", file]
        maps += ["-map", number]
    codec = codec or {".mkv": "srt", ".mka": "srt", ".webm": "webvtt"}.get(path.suffix, "mov_text")
    ffmpeg("-copyts", "-i", video, *inputs, "-map", 0, *maps, "-c", "copy", "-c:s", codec, *flags, path)
    return path


def in_languages(video, path, **tracks):
    tags = [it for n, tag in enumerate(tracks) for it in (f"-metadata:s:s:{n}", f"language={tag}")]
    return subtitled(video, path, *tracks.values(), flags=tags)
