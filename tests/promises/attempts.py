"""A cheap way to make each call whose signature hides keywords or values. An empty source ends most early."""

import asyncio
import inspect
from contextlib import contextmanager
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np

import framewire as fw
from framewire import generate
from tests.support.generators import Scripted
from tests.support.upstream import ScriptedBackend, upstream

READING = ("probe", "plan", "load_video", "iter_video", "load_image", "load_audio", "load")
# These take the keywords of other calls, which their refusals do not list.
PASSES_ON = {
    "framewire.ask": ("framewire.load", "framewire.ReplyOptions"),
    "framewire.RayLoader": ("framewire.Loader",),
    "framewire.Loader.load_video": ("framewire.load_video",),
    "framewire.Loader.aload_video": ("framewire.load_video",),
    "framewire.Loader.iter_video": ("framewire.iter_video",),
    "framewire.Loader.aiter_video": ("framewire.iter_video",),
    "framewire.Loader.probe": ("framewire.probe",),
    "framewire.Loader.aprobe": ("framewire.probe",),
    "framewire.generate.Engine.generate": ("framewire.generate.Engine.submit",),
}


@contextmanager
def attempts():
    """By the function or class, so that an inherited method is found too."""
    frames = np.zeros((1, 16, 16, 3), np.uint8)
    with (
        TemporaryDirectory() as folder,
        upstream() as server,
        fw.Loader(1) as loader,
        generate.Engine(Scripted(num_frames=1)) as engine,
    ):
        found = {
            fw.ask: _with(fw.ask, b"", "What?", backend=ScriptedBackend()),
            fw.grade: _with(fw.grade, b"", ["A step"], backend=ScriptedBackend()),
            fw.open_backend: _with(fw.open_backend, "a-model", upstream=server.url),
            fw.run_batch: _with(fw.run_batch, [], folder),
            fw.encode_image: _with(fw.encode_image, frames),
            fw.save_images: _with(fw.save_images, frames, f"{folder}/image"),
            fw.encode_video: _with(fw.encode_video, [], fps=1),
            fw.save_video: _with(fw.save_video, [], f"{folder}/video.mp4", fps=1),
            fw.StreamEncoder: _with(fw.StreamEncoder, fps=1),
            fw.FrameEncoder: fw.FrameEncoder,
            fw.FrameSampler: fw.FrameSampler,
            # It joins no cluster until it is used.
            fw.RayLoader: _with(fw.RayLoader, "auto"),
            fw.EncodeWorker: _with(fw.EncodeWorker, loader, None),
            generate.Request.of.__func__: _with(generate.Request.of, prompt="a"),
            generate.Engine: lambda **keywords: generate.Engine(Scripted(), **keywords).close(),
            generate.Engine.check: _with(engine.check, "a"),
            generate.Engine.generate: _with(engine.generate, "a", None),
            generate.Engine.submit: lambda **keywords: engine.submit("a", None, **keywords).result(),
            generate.Engine.stream: lambda **keywords: engine.stream("a", **keywords).close(),
        }
        for name in READING:
            found[getattr(fw, name)] = _with(getattr(fw, name), b"")
            for method in (name, f"a{name}"):
                found[getattr(fw.Loader, method)] = _with(getattr(loader, method), b"")
        yield found


def _with(call, *arguments, **keywords):
    return lambda **more: _finish(partial(call, *arguments, **keywords)(**more))


def _finish(result):
    """A generator or a coroutine checks nothing until it runs."""

    async def first():
        return await (anext(result) if inspect.isasyncgen(result) else result)

    if inspect.isasyncgen(result) or inspect.iscoroutine(result):
        asyncio.run(first())
    elif inspect.isgenerator(result):
        next(result)
