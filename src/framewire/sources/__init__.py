"""Bytes from anywhere."""

from framewire.sources.access import Access
from framewire.sources.base import ByteSource
from framewire.sources.cache.cache import Cache
from framewire.sources.opening import Source, open_source

__all__ = ["Access", "ByteSource", "Cache", "Source", "open_source"]
