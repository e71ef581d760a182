"""Importing optional dependencies, with an error that says how to get them."""

import importlib
from typing import Any

from framewire.errors import MissingExtra


def import_extra(module: str, *, extra: str) -> Any:
    """Import `module`, which the optional dependency group `extra` installs."""
    try:
        return importlib.import_module(module)
    except ImportError as exc:
        raise MissingExtra(
            f"This needs {module}, which could not be imported ({exc}). "
            f'Install it from a framewire checkout with: pip install ".[{extra}]"'
        ) from exc
