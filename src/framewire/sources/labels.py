"""How a source is named in errors and logs when it cannot be parsed as a web URL."""

import re

_LONGEST = 200


def store_label(url: str) -> str:
    # A secret key may hold slashes, so a password runs to the last @.
    bare = re.sub(r"(://)(?:[^/@:]*:.*|[^/]*)@", r"\1", url[:4096], flags=re.DOTALL)
    return ascii(re.split(r"[?#]", bare)[0][:_LONGEST])[1:-1]


def path_label(path: str) -> str:
    """A URL that has lost its scheme, or gained a quote, arrives as a path with its secrets still in it."""
    bare = re.sub(r"\?[^/]*=.*", "", path[:4096], flags=re.DOTALL)
    bare = re.sub(r"(^|/)[^/:@]*:[^/@]+@", r"\1", bare)
    return bare if bare.isprintable() else ascii(bare)
