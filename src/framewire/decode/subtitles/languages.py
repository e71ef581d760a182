"""Whether two language tags name one language, in whichever standard they are written."""

import re
from contextlib import suppress

from framewire.decode.subtitles.options import LANGUAGE_TAG

# Bokmål and Nynorsk, which are both asked for as Norwegian.
_WIDER = {"nb": "no", "nn": "no"}


def stated_language(tag: str | None) -> str | None:
    """None for "undetermined", and for what is no tag."""
    tag = (tag or "").strip()
    return tag if LANGUAGE_TAG.fullmatch(tag) and tag.lower() not in ("und", "unk") else None


def language_distance(wanted: str, found: str | None) -> int | None:
    """0 for the same, more for another region or script, and None for another language."""
    if found is None:
        return None
    if wanted.lower() == found.lower():
        return 0
    import langcodes

    ours, theirs = (
        langcodes.Language.get(re.split("[-_]", tag)[0]).prefer_macrolanguage() for tag in (wanted, found)
    )
    if _WIDER.get(str(ours), str(ours)) != _WIDER.get(str(theirs), str(theirs)):
        return None
    # A site's own suffix, such as YouTube's "en-j3PyPqV-e1s", may be no valid subtag.
    with suppress(ValueError):
        if not wanted.isalpha():
            return int(langcodes.tag_distance(wanted, found))
    return int(ours != theirs)
