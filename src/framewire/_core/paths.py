"""Names of files and folders that a caller gives."""

import os
from contextlib import suppress
from typing import Any

from framewire.errors import InvalidRequest


def is_path(value: Any) -> bool:
    """Whether the system could take `value` as a name. Python raises plain errors for any other."""
    with suppress(TypeError, UnicodeError):
        return isinstance(value, str | os.PathLike) and b"\0" not in os.fsencode(value)
    return False


def checked_path(name: str, value: Any) -> str:
    """`value` as text, with a leading ~ expanded."""
    if not is_path(value):
        raise InvalidRequest(f"{name} must name a file or folder, which this {type(value).__name__} cannot.")
    # Path.expanduser would raise for a name such as ~draft.mp4.
    return os.path.expanduser(os.fsdecode(value))  # noqa: PTH111
