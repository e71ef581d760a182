"""Finding the recordings in a folder."""

from pathlib import Path

from framewire.errors import InvalidRequest
from framewire.sources.signatures import sniff

# A damaged recording has no signature, and must be reported, not passed over.
_VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".wmv", ".flv", ".mpg", ".gif")


def find_videos(folder: Path) -> list[Path]:
    """The files at any depth that hold video or are named as if they did, without hidden ones."""
    videos = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and (path.suffix.lower() in _VIDEO_SUFFIXES or _holds_video(path))
    ]
    if not videos:
        raise InvalidRequest(f"There are no videos in {folder}.")
    return videos


def _holds_video(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            signature = sniff(file.read(4096))
    except OSError:
        return False
    return signature is not None and signature.kind == "video"
