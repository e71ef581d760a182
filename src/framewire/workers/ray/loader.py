"""`Loader`, with its workers on a Ray cluster."""

from typing import Self

from framewire.limits import Limits
from framewire.sources.access import Access
from framewire.sources.cache.cache import Cache
from framewire.workers.loader import Loader
from framewire.workers.pool import Pool, PoolOptions
from framewire.workers.ray.cluster import check_address


class RayLoader(Loader):
    """A `Loader` whose workers are actors on a running Ray cluster: same calls, limits, policy and errors.

    `address` is HOST:PORT, or "auto" for the cluster that this process or machine belongs to. By default
    there is a worker for each CPU of the cluster. A request whose node is lost goes to another worker.
    """

    def __init__(
        self,
        address: str = "auto",
        workers: int | None = None,
        *,
        access: Access | None = None,
        limits: Limits | None = None,
        cache: Cache | bool | None = True,
        threads: int | None = None,
        max_queue: int = PoolOptions.max_queue,
        max_worker_bytes: int | None = PoolOptions.max_worker_bytes,
    ) -> None:
        check_address(address)
        self.address = address
        super().__init__(
            workers,
            access=access,
            limits=limits,
            cache=cache,
            threads=threads,
            max_queue=max_queue,
            max_worker_bytes=max_worker_bytes,
        )

    async def __aenter__(self) -> Self:
        import asyncio

        return await asyncio.to_thread(self.__enter__)

    def _open_pool(self) -> Pool:
        from framewire.workers.ray.pool import RayPool

        return RayPool(self.address, self._options, self.cache)
