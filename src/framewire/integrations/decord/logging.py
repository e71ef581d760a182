"""decord's control of FFmpeg's log. Programs use it to silence FFmpeg, which is silent here already."""

QUIET, PANIC, FATAL, ERROR, WARNING, INFO, VERBOSE, DEBUG, TRACE = range(-8, 57, 8)
CRITICAL = FATAL


def set_level(lvl: int = ERROR) -> None:
    """Does nothing. Damage goes to the logger named framewire."""
