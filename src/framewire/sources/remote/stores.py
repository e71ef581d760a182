"""An object in S3 or any other store that fsspec can read."""

import os
from collections.abc import Callable
from typing import Any, TypeVar

from framewire._core.extras import import_extra
from framewire.errors import FramewireError, InvalidRequest, MissingExtra, SourceUnavailable
from framewire.sources.access import Access, check_store
from framewire.sources.base import store_label
from framewire.sources.cache.cache import cache_key
from framewire.sources.remote.origin import Origin, OriginReply, Version
from framewire.sources.remote.waiting import TransientError, Waiter

T = TypeVar("T")

_CREDENTIAL_VARIABLES = ("AWS_", "AZURE_", "GOOGLE_", "GCSFS_", "FSSPEC_", "HF_")
_TAG_FIELDS = ("ETag", "etag", "generation", "blob_id", "md5Hash")
_DATE_FIELDS = ("LastModified", "last_modified", "updated", "mtime", "created")


class StoreOrigin(Origin):
    def __init__(self, url: str, access: Access, waiter: Waiter) -> None:
        scheme, _, rest = url.partition("://")
        url = f"{scheme.lower()}://{rest}"
        self.label = store_label(url)
        check_store(access, url, self.label)
        self._waiter = waiter
        fsspec = import_extra("fsspec", extra="cloud")
        unknown = [name for name in scheme.lower().split("::") if name not in fsspec.available_protocols()]
        if unknown:
            raise InvalidRequest(
                f"{unknown[0]}: URLs cannot be read. Use http(s), file, data or an object store."
            )
        self._store, self._path = self._call(lambda: fsspec.core.url_to_fs(url))
        settings = sorted(item for item in os.environ.items() if item[0].startswith(_CREDENTIAL_VARIABLES))
        self.identity = cache_key("store", url, self._store.storage_options, settings)

    def open(self, known: Version | None) -> OriginReply:
        return OriginReply(self._version(), 0, ())

    def fetch(self, start: int, stop: int) -> OriginReply:
        data: bytes = self._call(lambda: self._store.cat_file(self._path, start=start, end=stop))
        self.bytes_read += len(data)
        # fsspec gives no validator with a range, so we ask afterwards whether the object is still the same.
        return OriginReply(self._version(), start, [data])

    def _version(self) -> Version:
        self._store.invalidate_cache(self._path)
        facts: dict[str, Any] = self._call(lambda: self._store.info(self._path))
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
