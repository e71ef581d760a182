"""A drop-in has to return what the original returns, so its report goes to the log."""

import logging

from framewire.media import Report

_log = logging.getLogger("framewire")


def log_notes(report: Report) -> None:
    for damage in report.damage:
        _log.warning("The video is damaged: %s", damage)
    for note in filter(None, [*report.repairs, report.fallback]):
        _log.info("Reading the video: %s", note)
