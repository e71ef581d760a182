"""Bounds on what all requests together may hold."""

from collections.abc import Callable

from starlette.requests import HTTPConnection

from framewire.server.http.errors import busy
from framewire.server.settings import Settings

# How many bodies of the largest size may be in memory at once.
_BODIES_IN_MEMORY = 8


class Quota:
    """An amount that requests take from, and give back when they end. For the event loop's thread."""

    def __init__(self, limit: int, when_full: str) -> None:
        self._limit, self._when_full = limit, when_full
        self.used = 0

    def take(self, connection: HTTPConnection, amount: int = 0) -> Callable[[int], None]:
        """Take `amount`, or refuse with 429. Gives a function with which the request can take more."""
        held = 0

        def take_more(more: int) -> None:
            nonlocal held
            # A request that is alone may pass the limit, since it would fare no better later.
            if self.used > held and self.used + more > self._limit:
                raise busy(self._when_full)
            held += more
            self.used += more

        def release() -> None:
            self.used -= held

        take_more(amount)
        connection.scope["cleanup"].callback(release)
        return take_more


class Quotas:
    def __init__(self, settings: Settings) -> None:
        most = settings.max_model_requests
        # Each holds a thread, and often frames, while it waits for its model.
        self.model_requests = Quota(
            most, f"{most} requests are using the models, which is all that --max-model-requests allows."
        )
        self.body_bytes = Quota(
            settings.max_json_bytes * _BODIES_IN_MEMORY,
            "Too many large bodies are in memory. Try again, or upload media as a file.",
        )
        # Frames that have left the Loader, which then does not count them.
        self.frame_bytes = Quota(
            settings.max_held_bytes, "The frames of other requests fill --max-held-bytes. Try again shortly."
        )


def quotas_of(connection: HTTPConnection) -> Quotas:
    quotas: Quotas = connection.app.state.quotas
    return quotas
