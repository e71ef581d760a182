"""Which files, hosts, addresses and object stores a request may read."""

import ipaddress
import os
import re
import reprlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from framewire._core.options import field_names, option, shows_fields
from framewire._core.paths import checked_path
from framewire.errors import AccessDenied, InvalidRequest

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
ANY = "*"

_GLOBAL_UNICAST = ipaddress.ip_network("2000::/3")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Which of these `is_global` refuses varies between Python's patch releases. The last is Azure's
# host agent, a private service at a public address.
_NEVER_PUBLIC = tuple(
    map(ipaddress.ip_network, ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "2002::/16", "168.63.129.16"))
)


@shows_fields
@dataclass(frozen=True, kw_only=True)
class Access:
    """Where sources may come from. Start from `Access.trusted()` or `Access.untrusted()`."""

    allow_hosts: tuple[str, ...] = option(
        (ANY,),
        "The only hosts that URLs may name: a name, *.domain or an address, with an optional :port. "
        "* is any public host. An address listed here, or localhost, is allowed even if it is not public.",
    )
    allow_networks: tuple[str, ...] = option(
        (), "Private networks that the allowed hosts may be in, such as 10.0.0.0/8."
    )
    allow_folders: tuple[str, ...] = option((), "Local folders whose files may be read.")
    allow_stores: tuple[str, ...] = option(
        (), "Object-store locations that may be read, such as s3://bucket/videos."
    )

    def __post_init__(self) -> None:
        for name in field_names(Access):
            object.__setattr__(self, name, _texts(name, getattr(self, name)))
        # Fixed now, so that neither a later chdir nor another process reads them differently.
        folders = tuple(
            name if name == ANY else os.path.realpath(checked_path("allow_folders", name))
            for name in self.allow_folders
        )
        object.__setattr__(self, "allow_folders", folders)
        for entry in self.allow_hosts:
            _split_host(entry)
        for entry in self.allow_networks:
            try:
                if entry != ANY:
                    ipaddress.ip_network(entry, strict=False)
            except ValueError:
                raise InvalidRequest(
                    f"allow_networks takes networks such as 10.0.0.0/8, not {entry!r}."
                ) from None
        for entry in self.allow_stores:
            if entry != ANY and not re.match(r"[a-z][a-z0-9+]*://", entry):
                raise InvalidRequest(f"allow_stores takes locations such as s3://bucket, not {entry!r}.")

    @classmethod
    def trusted(cls) -> Self:
        """For a program's own user: any path, any host, any object store."""
        return cls(allow_networks=(ANY,), allow_folders=(ANY,), allow_stores=(ANY,))

    @classmethod
    def untrusted(
        cls,
        *,
        allow_hosts: Iterable[str] | None = None,
        allow_networks: Iterable[str] = (),
        allow_folders: Iterable[str | os.PathLike[str]] = (),
        allow_stores: Iterable[str] = (),
    ) -> Self:
        """For untrusted input: inline data and public hosts, and whatever else is allowed here."""
        return cls(
            allow_hosts=(ANY,) if allow_hosts is None else _texts("allow_hosts", allow_hosts),
            allow_networks=_texts("allow_networks", allow_networks),
            allow_folders=_texts("allow_folders", allow_folders),
            allow_stores=_texts("allow_stores", allow_stores),
        )


def allows_path(access: Access, path: str) -> bool:
    if ANY in access.allow_folders:
        return True
    if not access.allow_folders:
        return False
    real = Path(os.path.realpath(path))
    return any(real.is_relative_to(folder) for folder in access.allow_folders)


def check_path(access: Access, path: str, label: str) -> None:
    """The answer is the same whether or not the file exists, so it reveals nothing."""
    if not allows_path(access, path):
        raise AccessDenied(
            f"{label} is a local path outside the allowed folders. "
            "Send the file's content, or add its folder to allow_folders."
        )


def check_store(access: Access, url: str, label: str) -> None:
    if ANY in access.allow_stores:
        return
    # Stores differ in what they make of dot segments, chains and escapes, so none is let through.
    plain = not re.search(r"::|\\|%2[ef]|%5c|/\.\.?([/?#]|$)", url, re.IGNORECASE)
    prefixes = (entry if entry.endswith("/") else entry + "/" for entry in access.allow_stores)
    if not (plain and (url + "/").startswith(tuple(prefixes))):
        raise AccessDenied(f"{label} is not in an allowed object store. Add its bucket to allow_stores.")


def check_host(access: Access, host: str, port: int) -> None:
    """Judge the name in a URL, before it is looked up."""
    host = _normal_host(host)
    # A proxy or a resolver might end a name at an odd character, before the domain that was matched.
    is_plain = re.fullmatch(r"[\w.-]+", host) is not None
    for name in _names_on_port(access, port):
        if name in (ANY, host) or (is_plain and name.startswith("*.") and host.endswith(name[1:])):
            return
    raise AccessDenied(f"{host} (port {port}) is not an allowed host. Use one that is in allow_hosts.")


def allows_address(access: Access, text: str, port: int) -> bool:
    """Judge an address that is about to be connected to."""
    address = _parse_address(text)
    if is_public(address) or ANY in access.allow_networks:
        return True
    names = _names_on_port(access, port)
    return (
        str(address) in names
        or (address.is_loopback and "localhost" in names)
        or any(address in ipaddress.ip_network(entry, strict=False) for entry in access.allow_networks)
    )


def is_public(address: Address) -> bool:
    if address in _NAT64:
        return is_public(ipaddress.IPv4Address(int(address) & 0xFFFFFFFF))
    if address.version == 6 and address not in _GLOBAL_UNICAST:
        return False
    return address.is_global and not address.is_multicast and not any(address in net for net in _NEVER_PUBLIC)


def _parse_address(text: str) -> Address:
    # Only IPv6 has zones. 192.0.2.1%.other.example is a name, which other.example answers for.
    address = ipaddress.ip_address(text.partition("%")[0] if ":" in text else text)
    return getattr(address, "ipv4_mapped", None) or address


def _names_on_port(access: Access, port: int) -> list[str]:
    return [name for name, only in map(_split_host, access.allow_hosts) if only in (None, port)]


def _normal_host(host: str) -> str:
    try:
        return str(_parse_address(host))
    except ValueError:
        return host.lower().removesuffix(".")


def _split_host(entry: str) -> tuple[str, int | None]:
    match = re.fullmatch(r"(\*|(?:\*\.)?[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::(\d{1,5}))?", entry)
    try:
        if match is None:
            return str(_parse_address(entry)), None
        name = match[1].strip("[]").encode("idna").decode()
    except ValueError:
        raise InvalidRequest(
            f"allow_hosts takes hosts such as media.example, *.example or 127.0.0.1:8000, not {entry!r}."
        ) from None
    return _normal_host(name), int(match[2]) if match[2] else None


def _texts(name: str, entries: object) -> tuple[str, ...]:
    if isinstance(entries, str | os.PathLike):
        entries = [entries]
    if isinstance(entries, Iterable):
        texts = tuple(os.fspath(entry) if isinstance(entry, os.PathLike) else entry for entry in entries)
        if all(isinstance(text, str) and text for text in texts):
            return texts
    raise InvalidRequest(f"{name} must be a list of non-empty strings, not {reprlib.repr(entries)}.")
