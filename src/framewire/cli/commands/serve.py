"""`framewire serve`."""

import copy
import dataclasses
import inspect
import typing
from typing import Any

from framewire._core.extras import import_extra
from framewire._core.options import field_names, pick
from framewire.cli.flags import Command, given, with_flags
from framewire.errors import InvalidRequest
from framewire.generate import ModelOptions
from framewire.limits import Limits
from framewire.server.settings import ServerLimits, Settings
from framewire.sources.access import Access
from framewire.sources.cache.cache import Cache
from framewire.understand.backends.opening import BackendOptions
from framewire.workers.pool import PoolOptions

# The two models have options of the same names, so each flag says whose it is.
_BACKEND_FLAGS = {
    "vlm_device": "device",
    "trust_remote_code": "trust_remote_code",
    "upstream_key": "api_key",
    "upstream_transport": "transport",
    "upstream_extra_body": "extra_body",
}
_ENGINE_FLAGS = {f"generator_{name}": name for name in field_names(ModelOptions)}
_SERVER_MODULES = (
    *("fastapi", "uvicorn", "python_multipart", "websockets"),
    *("msgpack", "prometheus_client", "opentelemetry.trace"),
)


def _renamed(group: type[Any], flags: dict[str, str]) -> type[Any]:
    hints, fields = typing.get_type_hints(group), group.__dataclass_fields__
    renamed = [(flag, hints[name], copy.copy(fields[name])) for flag, name in flags.items()]
    return dataclasses.make_dataclass(group.__name__, renamed)


def _with_variables(command: Command) -> Command:
    for name, parameter in inspect.signature(command).parameters.items():
        flag = typing.get_args(parameter.annotation)[1]
        flag.envvar, flag.show_envvar = f"FRAMEWIRE_{name.upper()}", False
    return command


@_with_variables
@with_flags(
    Settings,
    _renamed(BackendOptions, _BACKEND_FLAGS),
    _renamed(ModelOptions, _ENGINE_FLAGS),
    Access,
    ServerLimits,
    PoolOptions,
)
def command(**flags: Any) -> None:
    """Serve the media routes and the page; with a model, also chat, grading or generation.

    Every flag is also an environment variable: --api-key is FRAMEWIRE_API_KEY, and so on.
    """
    # An empty list is written as an empty value, as in --allow-hosts "".
    flags = {name: () if value == ("",) else value for name, value in given(flags).items()}
    settings = pick(Settings, flags)
    backend_options = {name: flags[flag] for flag, name in _BACKEND_FLAGS.items() if flag in flags}
    engine_options = {name: flags[flag] for flag, name in _ENGINE_FLAGS.items() if flag in flags}
    if not settings.upstream:
        # The other commands read the same variable, so it may be set for their sake.
        backend_options.pop("api_key", None)
    if engine_options and not settings.generator:
        raise InvalidRequest(f"--generator-{next(iter(engine_options))} needs --generator.")
    loading = {
        "access": Access.untrusted(**{name: flags[name] for name in field_names(Access) if name in flags}),
        "limits": Limits(**dataclasses.asdict(pick(ServerLimits, flags))),
        "cache": Cache(settings.cache_bytes) if settings.cache_bytes else None,
        **dataclasses.asdict(pick(PoolOptions, flags)),
    }
    for module in _SERVER_MODULES:
        import_extra(module, extra="server")
    from framewire.server.lifecycle import serve
    from framewire.workers.loader import Loader
    from framewire.workers.ray.loader import RayLoader

    loader = RayLoader(settings.ray, **loading) if settings.ray else Loader(**loading)
    serve(settings, loader, backend_options, engine_options)
