"""A video's words: from subtitles, or else from its speech."""

import io
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from framewire._core.options import field_names
from framewire.decode.options import CallOptions
from framewire.decode.reader import Reader
from framewire.decode.subtitles.cues import Cue
from framewire.decode.subtitles.options import SubtitleOptions
from framewire.errors import InvalidMedia, InvalidRequest
from framewire.limits import Deadline, Limits
from framewire.media import Clip, Report, VideoInfo
from framewire.understand.words.options import WordOptions
from framewire.understand.words.whisper import SAMPLE_RATE, Samples, load_transcriber


@dataclass
class Words:
    """`notes` say what was missing, lost or repaired. Unless `is_whole`, more may have been said."""

    cues: list[Cue] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_whole: bool = True

    def take_notes(self, what: str, report: Report) -> None:
        self.is_whole &= not report.damage
        notes = (f"In the {what}: {note}" for note in report.notes())
        self.notes += [note for note in notes if note not in self.notes]


@dataclass(frozen=True, kw_only=True)
class WordFinder:
    """`source` may be a `Clip`. `reading` holds the keywords that its frames were read with.

    `tick` is called now and then during a transcription, and may raise to stop it.
    """

    reader: Reader
    source: Any
    info: VideoInfo
    options: WordOptions
    reading: Mapping[str, Any]
    tick: Callable[[], object] = field(default=lambda: None)

    def find(self, start: float | None, end: float | None) -> Words:
        words, options, span = Words(), self.options, SubtitleOptions(start=start, end=end)
        has_audio, advice = self._has_audio, ""
        if cues := self._subtitles(words):
            words.cues = [cue for cue in cues if span.overlaps(cue.start, cue.end)]
            lack = "No subtitle falls within the frames' span"
            if late := options.are_given and sum(cue.start > self.info.duration for cue in words.cues):
                words.notes.append(f"{late:,} of the subtitles begin after the video ends. Are they its own?")
        elif options.transcribe and has_audio:
            self._transcribe(words, span.start or 0.0, span.end or math.inf)
            lack = "No speech was heard"
        elif options.transcribe:
            lack = "There is no audio to transcribe"
        else:
            lack, advice = "There are no subtitles", " Give transcribe to use the speech." * has_audio
            words.is_whole &= not has_audio
        if not words.cues:
            words.notes.append(f"{lack}, so the model got no words.{advice}")
        return words

    @property
    def _has_audio(self) -> bool:
        return bool(self.source.audio) if isinstance(self.source, Clip) else self.info.has_audio

    @property
    def _call(self) -> dict[str, Any]:
        """The keywords that hold for any stream of the video."""
        names = {*field_names(CallOptions), "strict"} - {"progress"}
        return {name: value for name, value in self.reading.items() if name in names}

    def _subtitles(self, words: Words) -> list[Cue]:
        given, call = self.options.subtitles, self._call
        if isinstance(given, tuple):
            return list(given)
        if self.options.are_given:
            # They are the video's credentials, and the file may be on another host.
            source, call = given, {**call, "headers": None}
        elif given is False or not _has_streams(self.source):
            return []
        else:
            source = self.source
        may_transcribe = self.options.transcribe and not self.options.are_given
        try:
            cues = self.reader.load_subtitles(source, language=self.options.language, **call)
        except (InvalidMedia, InvalidRequest) as exc:
            # Such as subtitles that are pictures, or in other languages only.
            if not may_transcribe:
                raise
            words.notes.append(f"The subtitles were not used. {exc}")
            return []
        if cues.partial and may_transcribe and self._has_audio:
            words.notes.append("The subtitles were not used, since they may not hold the dialogue.")
            return []
        words.is_whole = not cues.partial
        words.take_notes("subtitles", cues.report)
        return cues

    def _transcribe(self, words: Words, start: float, end: float) -> None:
        source, offset = self.source, 0.0
        if held := isinstance(source, Clip) and source.audio:
            from framewire.preview import write_wav

            write_wav(file := io.BytesIO(), held.samples, held.sample_rate)
            source, offset = file.getvalue(), held.start

        def read(start: float, end: float) -> Samples:
            start, end = max(0.0, start - offset), end - offset
            audio = self.reader.load_audio(
                source, sample_rate=SAMPLE_RATE, channels=1, start=start, end=end, **self._call
            )
            words.take_notes("audio", audio.report)
            self.tick()
            samples: Samples = audio.samples[0]
            return samples

        transcriber = load_transcriber(self.options.transcriber)
        limits = self.reading.get("limits") or getattr(self.reader, "limits", None)
        deadline = Deadline((limits if isinstance(limits, Limits) else Limits()).deadline_seconds)
        for heard in transcriber.transcribe(read, start, end, self.options.language, deadline):
            if isinstance(heard, Cue):
                words.cues.append(heard)
            else:
                words.notes.append(heard)
            self.tick()


def check_source(source: Any, options: WordOptions) -> None:
    if not isinstance(source, Clip) or options.are_given:
        return
    if not options.transcribe or (source.info.has_audio and not source.audio):
        raise InvalidRequest(
            "A Clip holds no subtitles, and audio only if it was read with audio=True. Give its video "
            "instead, or subtitles=framewire.load_subtitles(video)."
        )


def _has_streams(source: Any) -> bool:
    """Frames that are given as a list or an array have none."""
    return not isinstance(source, Clip | list | tuple) and getattr(source, "ndim", 0) < 2
