"""Which proxy the environment names for a URL. Neither urllib nor httpx knows networks in `NO_PROXY`."""

import ipaddress
import re
import urllib.request
from contextlib import suppress

import httpx


def proxy_for(url: httpx.URL) -> str | None:
    proxies = urllib.request.getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.netloc.decode()):
        return None
    if any(_is_within(url.host, entry) for entry in re.split(r"[,\s]+", proxies.get("no", ""))):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _is_within(host: str, network: str) -> bool:
    """As in curl and Go, only an address is matched against a network. A name is not looked up for it."""
    with suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(re.sub(r"[][]", "", network), strict=False)
    return False
