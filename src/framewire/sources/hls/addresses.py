"""What a playlist may name. An address is an http(s) URL, an object store's URL or an absolute path."""

import posixpath
import re
from pathlib import Path
from urllib.parse import unquote, urljoin

from framewire._core.paths import is_path
from framewire.errors import AccessDenied, InvalidMedia
from framewire.sources.access import Access
from framewire.sources.base import path_label, store_label
from framewire.sources.opening import file_url_path, names_a_file, url_scheme

_SCHEME = re.compile(r"[a-z][a-z0-9+.:-]*:/|(data|file):", re.IGNORECASE)


def is_web(address: str) -> bool:
    return address[:8].lower().startswith(("http://", "https://"))


def is_local(address: str) -> bool:
    return address.startswith("/")


def label_of(address: str) -> str:
    if is_local(address):
        return path_label(address)
    from framewire.sources.remote.http import web_label

    return web_label(address) or store_label(address)


def address_of(source: str, *, is_path: bool = False) -> str:
    """Of a playlist that the caller gave. An upload that was saved as a video must not name other files."""
    scheme = None if is_path else url_scheme(source)
    if scheme not in (None, "file"):
        return source.strip()
    path = Path(file_url_path(source.strip()) if scheme else source)
    if path.suffix.lower() not in (".m3u8", ".m3u"):
        raise InvalidMedia(
            f"Cannot read {path_label(str(path))}: it is an HLS playlist, which names other files. "
            "To have those read, end its name in .m3u8."
        )
    return str(path.absolute())


def resolve(entry: str, base: str, access: Access, label: str) -> str:
    """The address of an `entry` of the playlist at `base`.

    No error quotes the entry, which may hold a token.
    """
    if "{$" in entry:
        raise InvalidMedia(f"{label} uses variables (EXT-X-DEFINE). Send a playlist with plain URLs.")
    if is_web(entry):
        return entry
    if is_local(base):
        return _from_folder(entry, base, access, label)
    if found := _from_web(entry, base) if is_web(base) else _from_store(entry, base):
        return found
    allowed = "http(s) URLs" if is_web(base) else "objects of its own bucket and http(s) URLs"
    raise AccessDenied(f"{label} names a file or a store that it may not. It can name only {allowed}.")


def _from_web(entry: str, base: str) -> str | None:
    try:
        address = urljoin(base, entry)
    except ValueError:
        return None
    return address if is_web(address) else None


def _from_store(entry: str, base: str) -> str | None:
    scheme, _, rest = base.partition("://")
    bucket, _, key = rest.partition("/")
    root, name = f"{scheme.lower()}://{bucket}", unquote(re.split(r"[?#]", entry)[0])
    if _SCHEME.match(entry):
        if not name.startswith(f"{root}/"):
            return None
        name = name.removeprefix(root)
    path = posixpath.normpath(posixpath.join("/", posixpath.dirname(key), name))
    # To fsspec, two colons chain one store to another, and a query may hold a store's settings.
    return None if re.search(r"::|://|[?#]", bucket + path) or "::" in base else root + path


def _from_folder(entry: str, base: str, access: Access, label: str) -> str:
    if url_scheme(entry) not in (None, "data", "file"):
        return entry
    if url_scheme(entry) == "data":
        raise InvalidMedia(f"{label} names a data URL. Send a playlist that names files or URLs.")
    folder = posixpath.dirname(base)
    path = posixpath.join(folder, file_url_path(entry) if url_scheme(entry) else entry)
    # FFmpeg writes a file's name as it is, and other packagers write it as a URL.
    if re.search(r"[%?#]", entry) and not url_scheme(entry) and not names_a_file(path, access):
        path = posixpath.join(folder, unquote(re.split(r"[?#]", entry)[0]))
    if not is_path(path):
        raise InvalidMedia(f"{label} names a file with a character such as NUL. Send an intact playlist.")
    return path
