"""Making `import decord` give this package.

In this process, entries in `sys.modules` do that. A spawned worker inherits none of them, but it does get
`sys.path`. So `path_entry/` goes first on the path: its `decord.py` calls `install` there, and its metadata
answers `importlib.metadata.version("decord")`.
"""

import importlib
import sys
import warnings
from pathlib import Path

_PACKAGE = __name__.rpartition(".")[0]
_PATH_ENTRY = str(Path(__file__).with_name("path_entry"))
_MODULES = ("", ".bridge", ".logging", ".ndarray", ".video_reader", "._ffi", "._ffi.base", "._ffi.ndarray")


def install() -> None:
    """Make `import decord` give this package, in this process and the workers that it starts afterwards.

    Call it before anything imports decord. Modules that hold the real one keep it, and a warning says so.
    """
    present = sys.modules.get("decord")
    if present is not sys.modules[_PACKAGE]:
        if hasattr(present, "VideoReader"):
            warnings.warn(
                "The real decord was imported already. The modules that hold it go on using it, and its "
                "bridge setting is not carried over. Call install() before importing them.",
                RuntimeWarning,
                stacklevel=2,
            )
        for name in [name for name in list(sys.modules) if name.partition(".")[0] == "decord"]:
            del sys.modules[name]
    sys.modules.update({f"decord{name}": importlib.import_module(_PACKAGE + name) for name in _MODULES})
    sys.path[:] = [_PATH_ENTRY, *(entry for entry in sys.path if entry != _PATH_ENTRY)]
