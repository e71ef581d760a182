"""Which of a video processor's methods are not transformers' own.

A trial cannot vouch for those. They may act at random, on a corner of the picture or only on long videos.
"""

import inspect
from functools import cached_property
from typing import Any

# framewire reads in place of these, so they never run.
_READING = frozenset({"fetch_videos", "fetch_images", "_decode_and_sample_videos"})
# These touch no pixel, and framewire calls sample_frames itself.
_HARMLESS = frozenset({"__init__", "__repr__", "to_dict", "save_pretrained", "sample_frames"})
# The second wraps methods of the first.
_PACKAGES = ("transformers", "huggingface_hub")


def pixel_overrides(processor: Any) -> list[str]:
    return sorted(_overrides(processor) - _READING - _HARMLESS)


def reading_overrides(processor: Any) -> list[str]:
    return sorted(_overrides(processor) & _READING)


def _overrides(processor: Any) -> set[str]:
    """By a subclass, on the object, or patched into transformers' classes. Helpers run only through them."""
    classes = type(processor).__mro__[:-1]
    replaceable = {name for kind in classes if _is_theirs(kind.__module__) for name in vars(kind)}
    return {
        name
        for owner in (processor, *classes)
        for name, member in vars(owner).items()
        if (name in replaceable or not replaceable) and _is_foreign(member, is_bound=owner is processor)
    }


def _is_foreign(member: Any, *, is_bound: bool) -> bool:
    if isinstance(member, property | cached_property):
        member = member.fget if isinstance(member, property) else member.func
    if inspect.isclass(member) or inspect.isdatadescriptor(member):
        return False
    if not (callable(member) or hasattr(member, "__get__")):
        return False
    function = getattr(member, "__func__", member)
    if hasattr(function, "cache_info"):
        function = function.__wrapped__
    # functools.wraps copies __module__ to a patch, but not its globals.
    return is_bound or not _is_theirs(getattr(function, "__globals__", {}).get("__name__", ""))


def _is_theirs(module: str) -> bool:
    return module.partition(".")[0] in _PACKAGES
