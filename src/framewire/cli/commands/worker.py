"""`framewire worker`."""

import dataclasses
import sys
from typing import Annotated, Any

import typer

from framewire._core.options import field_names, pick
from framewire.cli.flags import given, with_flags
from framewire.decode.options import Colors
from framewire.errors import InvalidRequest
from framewire.limits import Limits
from framewire.sampling.options import Sampling, Sizing
from framewire.sources.access import Access
from framewire.workers.pool import PoolOptions


@with_flags(Sampling, Sizing, Colors, Access, Limits, PoolOptions, omit=("indices", "timestamps", "match"))
def command(
    dynamo: Annotated[bool, typer.Option("--dynamo", help="Serve as an endpoint of NVIDIA Dynamo.")] = False,
    endpoint: Annotated[
        str, typer.Option(metavar="NAME", help="As namespace.component.endpoint.")
    ] = "framewire.decoder.generate",
    pad: Annotated[bool, typer.Option(help="Repeat the last frame of a video that is too short.")] = True,
    transfer_seconds: Annotated[
        float, typer.Option(metavar="NUMBER", help="How long a consumer has to take its frames.")
    ] = 30.0,
    ray: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Decode on this Ray cluster: HOST:PORT, or auto.")
    ] = None,
    num_frames: Annotated[
        int | None,
        typer.Option(metavar="N", help="Take this many evenly spaced frames (8 if nothing else is given)."),
    ] = None,
    **flags: Any,
) -> None:
    """Decode for other processes, and put the frames in their memory over NIXL.

    A request gets 8 frames of 336x336 unless these flags, or its own options, say otherwise.
    Dynamo's variables, such as DYN_DISCOVERY_BACKEND, say how the worker is found.
    """
    if not dynamo:
        raise InvalidRequest("Say how to serve: framewire worker --dynamo.")
    import asyncio

    from framewire.integrations.dynamo.endpoint import serve
    from framewire.integrations.dynamo.nixl_link import NixlLink
    from framewire.workers.loader import Loader
    from framewire.workers.ray.loader import RayLoader

    flags = given(flags | {"num_frames": num_frames})
    # An empty list is written as an empty value, as in --allow-hosts "".
    flags = {name: () if value == ("",) else value for name, value in flags.items()}
    loading: dict[str, Any] = {"access": pick(Access, flags), "limits": pick(Limits, flags)}
    loading |= dataclasses.asdict(pick(PoolOptions, flags))
    loader = Loader(**loading) if ray is None else RayLoader(ray, **loading)
    defaults = {name: flags[name] for name in field_names(Sampling, Sizing, Colors) if name in flags}

    def announce() -> None:
        print(f"Serving {endpoint}", file=sys.stderr, flush=True)

    link = NixlLink(timeout_seconds=transfer_seconds)
    asyncio.run(serve(endpoint, loader, link, {**defaults, "pad": pad}, announce))
