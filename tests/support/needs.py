"""Tools and files that tests need. A missing tool skips on a user's machine and fails in CI."""

import importlib
import os
import shutil
from pathlib import Path

import pytest

MEDIA = Path(os.environ.get("FRAMEWIRE_TEST_MEDIA", Path(__file__).parents[3] / "shared" / "media"))


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason, allow_module_level=True)


def need_program(*names):
    """The path of the first of `names` that is installed."""
    return next(filter(None, map(shutil.which, names)), None) or missing(f"{names[0]} is not installed")


def need_module(name):
    try:
        return importlib.import_module(name)
    except ImportError as exc:
        return missing(f"{name} cannot be imported: {exc}")


def need_gpu():
    """Torch's name for one. Its absence skips in CI too."""
    if not need_module("torch").cuda.is_available():
        pytest.skip("torch sees no GPU")
    return "cuda"


def media(name):
    """A real test file. These are not part of the repository, so their absence always skips."""
    if not MEDIA.is_dir():
        pytest.skip(
            "the shared/media folder is absent; FRAMEWIRE_TEST_MEDIA can name it", allow_module_level=True
        )
    return MEDIA / name


def case(name):
    """A small file that stands for a kind of fault. These lie beside the real ones."""
    return media(name).parent.with_name("cases") / name
