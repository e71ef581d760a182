"""A file on the Hugging Face Hub, read by its web address.

The Hub's own file system lists the repository and the folder to learn a size, and goes through the redirect
again for each range. It is used only for its endpoint and its token.
"""

import re
from typing import Any
from urllib.parse import quote, unquote

from framewire.errors import InvalidRequest, SourceUnavailable
from framewire.limits import Limits
from framewire.sources.access import Access
from framewire.sources.base import store_label
from framewire.sources.remote.http import WebOrigin
from framewire.sources.remote.waiting import Waiter

_URL = re.compile(
    r"hf://(?:models/|(?P<kind>datasets/|spaces/|kernels/|buckets/))?+"
    r"(?P<repository>(?:\w[\w.-]*/)?\w[\w.-]*)"
    r"(?:@(?P<revision>refs/convert/[\w.-]+|refs/pr/\d+|[^/.][^/]*))?/(?P<path>.+)"
)


def hub_origin(url: str, store: Any, limits: Limits, waiter: Waiter) -> WebOrigin:
    from huggingface_hub import constants
    from huggingface_hub.utils import build_hf_headers

    label = store_label(url)
    parts = _URL.fullmatch(url)
    if parts is None:
        raise InvalidRequest(f"{label} names no file. Write it as hf://datasets/owner/name@revision/path.")
    if constants.HF_HUB_OFFLINE:
        raise SourceUnavailable(f"{label} cannot be read while HF_HUB_OFFLINE is set. Unset it.")
    kind = parts["kind"] or ""
    revision = "" if kind == "buckets/" else quote(unquote(parts["revision"] or "main"), safe="") + "/"
    address = f"{store.endpoint}/{kind}{parts['repository']}/resolve/{revision}{quote(parts['path'])}"
    try:
        token = build_hf_headers(token=store.token).get("authorization")
    except OSError:
        raise SourceUnavailable(f"{label} needs a token, and none was found. Set HF_TOKEN.") from None
    # The endpoint is the operator's own setting, and allow_stores has judged the rest.
    origin = WebOrigin(address, {"authorization": token} if token else None, Access.trusted(), limits, waiter)
    origin.label = label
    return origin
