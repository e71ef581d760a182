"""A request whose chunks are taken as they are made."""

import asyncio
import weakref
from typing import Any, Self

import numpy as np

from framewire.enhance.enhancer import Enhancer
from framewire.errors import Cancelled
from framewire.generate.protocol import Event
from framewire.generate.results import StreamChunk
from framewire.generate.runtime.execution import ConvertedChunk, Execution
from framewire.media import Pixels


class Stream:
    """Made by `Engine.stream`. Iterate over it, with `for` or `async for`, inside `with`.

    The model works on the next chunk while this one is used, and then waits. It is held until the stream
    ends or is closed. `send` and `close` never block, and any thread may call them.
    """

    def __init__(self, id: str, execution: Execution, enhancer: Enhancer) -> None:
        self.id, self.plan = id, execution.plan
        self.notes = list(execution.plan.notes)
        self._execution, self._enhancer, self._limits = execution, enhancer, execution.limits
        self._index = 0
        # A stream that is dropped without being closed must not hold the model for ever.
        weakref.finalize(self, execution.chunks.cancel)

    @property
    def progress(self) -> float:
        """How far the model is, from 0 to 1. It advances between chunks, if the model reports its steps."""
        return self._execution.fraction_done

    def send(
        self, kind: str, payload: Any = None, *, id: str | int | None = None, transition_chunks: int = 0
    ) -> Event:
        """Pass an event, such as `("prompt", "a dog")`, to the next chunk that the model begins."""
        return self._execution.events.post(kind, payload, id, transition_chunks)

    def close(self) -> None:
        """End the iteration now, and free the model at its next step."""
        self._execution.chunks.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> StreamChunk:
        if chunk := self._next():
            return chunk
        raise StopIteration

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> StreamChunk:
        try:
            chunk = await asyncio.to_thread(self._next)
        except asyncio.CancelledError:
            # The thread would go on to take a chunk that nobody receives, and leave a hole in the video.
            self.close()
            raise
        if chunk is None:
            raise StopAsyncIteration
        return chunk

    def _next(self) -> StreamChunk | None:
        try:
            while (item := self._execution.chunks.get()) is not None:
                self.notes = list(item.notes)
                if isinstance(item, ConvertedChunk):
                    return self._chunk(item)
        except Cancelled:
            pass
        except BaseException:
            self.close()
            raise
        return None

    def _chunk(self, chunk: ConvertedChunk) -> StreamChunk:
        self._index += 1
        return StreamChunk(
            index=self._index - 1,
            frames=np.empty((0, 0, 0, 3), np.uint8) if chunk.frames is None else self._enhanced(chunk.frames),
            audio=chunk.audio,
            action=chunk.action,
            started_events=chunk.events.started,
            active_events=chunk.events.active,
            completed_events=chunk.events.completed,
            generate_seconds=chunk.seconds,
        )

    def _enhanced(self, frames: Pixels) -> Pixels:
        count, height, width, _ = frames.shape
        width, height = self._enhancer.output_size(width, height)
        self._limits.check_output_bytes(count * self.plan.enhancement.rate_multiplier * width * height * 3)
        parts = []
        for part in self._enhancer.push(frames):
            self._execution.chunks.check()
            parts.append(part)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
