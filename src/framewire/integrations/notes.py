"""A drop-in has to return what the original returns, so its report goes to the log."""

import logging

from framewire.decode.reuse.handle import REPLACED
from framewire.media import Report

_log = logging.getLogger("framewire")


def log_notes(report: Report, video: str = "The video") -> None:
    for damage in report.damage:
        _log.warning("%s is damaged: %s", video, damage)
    for note in filter(None, [*report.repairs, report.fallback]):
        _log.info("Reading the video: %s", note)


class NoteLog:
    """Logs each note about one video once, though every later report repeats it."""

    def __init__(self, video: str = "The video") -> None:
        self._video = video
        self._known: set[float | str] = set()

    def after_read(self, report: Report) -> None:
        log_notes(self._news(report), self._video)

    def after_indexing(self, report: Report) -> None:
        """Indexing a reader logs damage and a replaced source itself."""
        if report.damage or report.repairs or report.fallback:
            log_notes(Report(repairs=[note for note in self._news(report).repairs if note != REPLACED]))

    def _news(self, report: Report) -> Report:
        notes = filter(None, [*report.repairs, report.fallback])
        news = Report(
            damage=[damage for damage in report.damage if damage.start not in self._known],
            # Only one report tells of each replacement.
            repairs=[note for note in notes if note not in self._known or note == REPLACED],
        )
        self._known.update([damage.start for damage in news.damage], news.repairs)
        return news
