"""Model output that was saved to disk: as numpy arrays, or as a folder of images."""

import re
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from framewire.errors import InvalidMedia, InvalidRequest

_NPY_SIGNATURE, _NPZ_SIGNATURE = b"\x93NUMPY", b"PK\x03\x04"
_IMAGE_SUFFIX = re.compile(r"\.(avif|bmp|gif|hei[cf]|jpe?g|png|tiff?|webp)")
_VIDEO_NAMES = ("frames", "video")
# numpy parses a header as Python, and zipfile has a RuntimeError for a password or an unknown method.
_DAMAGE = (
    ValueError,
    TypeError,
    OverflowError,
    EOFError,
    SyntaxError,
    TokenError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True)
class SavedOutput:
    """An array of frames, and whatever was stored beside it."""

    video: Any
    audio: Any = None
    sample_rate: int | None = None
    fps: float | None = None


def is_array_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_NPY_SIGNATURE)).startswith((_NPY_SIGNATURE, _NPZ_SIGNATURE))


def load_saved(path: Path, key: str | None = None) -> SavedOutput:
    """Read a .npy, which stays on disk, or a .npz. Pickled objects are refused, never run."""
    try:
        loaded = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            if key is not None:
                raise InvalidRequest(f"{path} holds a single array, so key does not apply. Leave it out.")
            return SavedOutput(loaded)
        with loaded:
            return _from_archive(loaded, path, key)
    except InvalidRequest:
        raise
    except _DAMAGE as exc:
        raise InvalidMedia(
            f"{path} is damaged, or holds something other than arrays of numbers ({exc}). "
            "Write it with numpy.save or numpy.savez."
        ) from exc


def _from_archive(archive: Any, path: Path, key: str | None) -> SavedOutput:
    if key is None:
        others = [name for name in archive if name not in ("audio", "sample_rate", "fps", "timestamps")]
        candidates = [name for name in others if name in _VIDEO_NAMES] or others
        key = candidates[0] if len(candidates) == 1 else None
    if key is None or key not in archive:
        raise InvalidRequest(f"{path} holds {', '.join(archive) or 'nothing'}. Name the video with key.")
    video = archive[key]
    if not isinstance(video, np.ndarray):
        raise ValueError(f"{key} is not an array")
    fps, sample_rate = (
        float(np.asarray(archive[name]).item()) if name in archive else None
        for name in ("fps", "sample_rate")
    )
    if fps is None and "timestamps" in archive:
        times = np.asarray(archive["timestamps"], np.float64).ravel()
        if len(times) > 1 and times[-1] > times[0]:
            fps = float((len(times) - 1) / (times[-1] - times[0]))
    return SavedOutput(video, archive.get("audio"), round(sample_rate) if sample_rate else None, fps)


def list_images(folder: Path) -> tuple[list[Path], list[str]]:
    """The images in `folder`, in order, and the names of its other files. Hidden files are neither."""
    files = [file for file in folder.iterdir() if file.is_file() and not file.name.startswith(".")]
    images = [file for file in files if _IMAGE_SUFFIX.fullmatch(file.suffix.lower())]
    if not images:
        raise InvalidRequest(f"{folder} holds no images. It needs files such as 0001.png or 0001.jpg.")
    return sorted(images, key=_natural_order), sorted(file.name for file in set(files) - set(images))


def _natural_order(file: Path) -> tuple[list[Any], str]:
    """Puts 2.png before 10.png."""
    parts = re.split(r"(\d+)", file.stem.casefold())
    return [int(part) if position % 2 else part for position, part in enumerate(parts)], file.name
