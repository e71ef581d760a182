"""Times as text that leads back: given as `timestamps` or `start`, a frame's label selects that frame.

Rounded down, a time would fall on the frame before, and rounded up it would be too late as a `start`. So it
is kept to the microsecond, as ffprobe prints it, and only zeros are left off. The web page does the same.
"""

import re
from decimal import Decimal

# How far a label can be from its time, with room for the error of floats.
LABEL_ERROR = 0.51e-6


def seconds_label(seconds: float, min_decimals: int = 2) -> str:
    """Such as 0.04 or 0.033367."""
    whole, _, decimals = f"{seconds:.6f}".partition(".")
    return f"{whole}.{decimals.rstrip('0').ljust(min_decimals, '0')}".rstrip(".")


def clock_label(seconds: float, min_decimals: int = 0) -> str:
    """Such as 0:07, 1:02.5 or 1:00:00.033367."""
    whole, point, decimals = seconds_label(seconds, min_decimals).partition(".")
    minutes, rest = divmod(int(whole), 60)
    head = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{head}:{rest:02}{point}{decimals}"


def parse_time(text: str) -> float:
    """Seconds, from a number or from what `clock_label` gives. Raises ValueError for anything else."""
    clock = re.fullmatch(r"(?:(\d+):(?=[0-5]?\d:))?(\d+):([0-5]?\d(?:\.\d*)?)", text.strip())
    if clock is None:
        return float(text)
    return float(3600 * int(clock[1] or 0) + 60 * int(clock[2]) + Decimal(clock[3]))
