"""Classes that a drop-in lacks. Many programs import them and read only video, so they fail when called."""

from framewire.errors import InvalidRequest


class MissingClass:
    _instead: str

    def __init__(self, *arguments: object, **keywords: object) -> None:
        raise InvalidRequest(f"framewire's drop-in has no {type(self).__name__}. Use {self._instead}.")
