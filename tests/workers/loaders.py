"""Loaders that also run functions which read no source, such as those in jobs.py."""

import framewire as fw
from framewire.limits import Deadline
from framewire.workers.pool import WorkItem
from framewire.workers.waiting import awaitable, wait_for


class RunsAnything:
    def _run(self, function, /, *args, **keywords):
        work = WorkItem(function, args, keywords, Deadline(self.limits.deadline_seconds))
        with self._admission() as pool:
            return wait_for(pool.submit(work))

    async def _arun(self, function, /, *args, **keywords):
        work = WorkItem(function, args, keywords, Deadline(self.limits.deadline_seconds))
        with self._admission() as pool:
            return await awaitable(pool.submit(work))


class Loader(RunsAnything, fw.Loader):
    pass


class RayLoader(RunsAnything, fw.RayLoader):
    pass
