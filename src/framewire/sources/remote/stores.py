"""An object in S3 or any other store that fsspec can read."""

import dataclasses
import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, TypeVar

from framewire._core.extras import import_extra
from framewire.errors import FramewireError, InvalidRequest, MissingExtra, SourceUnavailable
from framewire.limits import Limits
from framewire.sources.access import Access, check_store
from framewire.sources.base import store_label
from framewire.sources.cache.cache import cache_key
from framewire.sources.remote.origin import Origin, OriginReply, Version
from framewire.sources.remote.waiting import TransientError, Waiter

T = TypeVar("T")

_CREDENTIAL_VARIABLES = ("AWS_", "AZURE_", "GOOGLE_", "GCSFS_", "FSSPEC_", "HF_")
_TAG_FIELDS = ("ETag", "etag", "generation", "blob_id", "md5Hash")
_DATE_FIELDS = ("LastModified", "last_modified", "updated", "mtime", "modify", "created")
# These have one connection or one position for all their files.
_ONE_AT_A_TIME = {"ftp", "tar", "libarchive"}


def store_origin(url: str, access: Access, limits: Limits, waiter: Waiter) -> Origin:
    scheme, _, rest = url.partition("://")
    url = f"{scheme.lower()}://{rest}"
    check_store(access, url, store_label(url))
    origin = StoreOrigin(url, waiter)
    if url.startswith("hf://") and "::" not in url and hasattr(origin.store, "endpoint"):
        from framewire.sources.remote.hub import hub_origin

        return hub_origin(url, origin.store, limits, waiter)
    return origin


class StoreOrigin(Origin):
    def __init__(self, url: str, waiter: Waiter) -> None:
        super().__init__(store_label(url))
        self._waiter = waiter
        self._fsspec = fsspec = import_extra("fsspec", extra="cloud")
        schemes = url.partition("://")[0].split("::")
        unknown = [name for name in schemes if name not in {*fsspec.available_protocols(), *fsspec.registry}]
        if unknown:
            raise InvalidRequest(
                f"{unknown[0]}: URLs cannot be read. Use http(s), file, data or an object store."
            )
        self.store, self._path = self._call(lambda: fsspec.core.url_to_fs(url))
        # Only a store that is not asynchronous may have no ranges but those of its buffered files.
        self._reads_ahead = not self.store.async_impl
        self._turn: AbstractContextManager[object] = nullcontext()
        if _ONE_AT_A_TIME & set(schemes):
            # fsspec hands the same instance to other calls.
            self._turn = vars(self.store).setdefault("_framewire_turn", threading.Lock())
        settings = sorted(item for item in os.environ.items() if item[0].startswith(_CREDENTIAL_VARIABLES))
        self.identity = cache_key("store", url, self.store.storage_options, settings)

    def open(self, known: Version | None) -> OriginReply:
        return OriginReply(self._version(), 0, ())

    def fetch(self, start: int, stop: int) -> OriginReply:
        data = self._call(lambda: self._range(start, stop))
        # fsspec gives no validator with a range, so we ask afterwards whether the object is still the same.
        version = self._version()
        if len(data) <= stop - start:
            return OriginReply(version, start, [data])
        if len(data) != version.size:
            raise SourceUnavailable(
                f"{self.label} sent more than the range that was asked for. Store it without compression."
            )
        return OriginReply(dataclasses.replace(version, ranged=False), 0, [data])

    def _range(self, start: int, stop: int) -> bytes:
        with self._turn:
            if self._reads_ahead:
                with self.store.open(self._path, "rb") as file:
                    if isinstance(file, self._fsspec.spec.AbstractBufferedFile):
                        # Its `read`, which `cat_file` uses, adds megabytes. Not all stores let that be set.
                        return self.count(file._fetch_range(start, stop))
                self._reads_ahead = False
            return self.count(self.store.cat_file(self._path, start=start, end=stop))

    def _facts(self) -> dict[str, Any]:
        with self._turn:
            # A store answers from its last listing of the parent, however old.
            for path in (self._path, self.store._parent(self._path)):
                self.store.invalidate_cache(path)
            if type(self.store).info is self._fsspec.AbstractFileSystem.info and not self.store.async_impl:
                # That would list the whole folder first. Most stores can list the one file.
                with suppress(Exception):
                    [facts] = self.store.ls(self._path, detail=True)
                    if facts["name"] == self._path:
                        return dict(facts)
            return dict(self.store.info(self._path))

    def _version(self) -> Version:
        facts = self._call(self._facts)
        if facts.get("type") == "directory" or facts.get("size") is None:
            raise SourceUnavailable(f"{self.label} is a folder, or has no size. Name a media file.")
        tag, date = (
            next((str(facts[name]) for name in names if facts.get(name)), "")
            for names in (_TAG_FIELDS, _DATE_FIELDS)
        )
        return Version(size=int(facts["size"]), ranged=True, etag=tag, modified=date)

    def _call(self, function: Callable[[], T]) -> T:
        # The stores' own messages quote URLs and keys, so only their types are passed on.
        try:
            return self._waiter.call(function)
        except FramewireError:
            raise
        except ImportError as exc:
            raise MissingExtra(
                f'{self.label} needs a package: {exc}. For S3: pip install ".[cloud]"'
            ) from exc
        except FileNotFoundError:
            raise SourceUnavailable(f"There is no object at {self.label}. Check the URL.") from None
        except (ConnectionError, TimeoutError) as exc:
            raise TransientError(f"Cannot fetch {self.label}: {type(exc).__name__}.") from None
        except Exception as exc:
            raise SourceUnavailable(
                f"Cannot read {self.label}: {type(exc).__name__}. Check the store's credentials and endpoint."
            ) from None
