"""Addresses that are not ours are judged by pure functions. Connections go only to our loopback servers."""

import logging
import traceback

import pytest

from framewire import AccessDenied, InvalidRequest, SourceUnavailable
from framewire.sources.access import Access, allows_address, check_host, check_store
from framewire.sources.cache.cache import Cache
from tests.sources.reading import KiB, noise, opened, read_all
from tests.support.http import FileServer

DATA = noise(200 * KiB)

NOT_PUBLIC = """
    0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.1 100.100.100.200 127.0.0.1 127.9.9.9 168.63.129.16 169.254.169.254
    172.16.0.1 192.0.0.192 192.168.1.1 198.18.0.1 224.0.0.1 240.0.0.1 255.255.255.255
    :: ::1 ::7f00:1 ::ffff:127.0.0.1 ::ffff:169.254.169.254 64:ff9b::a00:1 64:ff9b:1::1 2001::1 2001:db8::1
    2002:7f00:1:: fc00::1 fd00:ec2::254 fe80::1%eth0 fec0::1 ff02::1
"""


@pytest.mark.parametrize("address", NOT_PUBLIC.split())
def test_only_trust_allows_an_address_that_is_not_public(address):
    assert not allows_address(Access.untrusted(), address, 80)
    assert allows_address(Access.trusted(), address, 80)


@pytest.mark.parametrize(
    "address", ["93.184.216.34", "2606:4700::1111", "::ffff:8.8.8.8", "64:ff9b::808:808"]
)
def test_public_addresses_are_allowed(address):
    assert allows_address(Access.untrusted(), address, 443)


def test_a_network_or_an_address_is_allowed_and_no_more():
    access = Access.untrusted(allow_hosts=["*", "192.168.0.9:8000"], allow_networks=["10.1.0.0/16"])
    assert allows_address(access, "10.1.2.3", 80)
    assert allows_address(access, "::ffff:10.1.2.3", 80)
    assert allows_address(access, "192.168.0.9", 8000)
    assert not allows_address(access, "192.168.0.9", 22)
    assert not allows_address(access, "10.2.0.1", 80)


def test_hosts_match_whole_names():
    access = Access.untrusted(
        allow_hosts=["Media.example", "*.cdn.example", "one.example:8443", "bücher.example"]
    )
    for host, port in [("media.example.", 80), ("a.b.cdn.example", 443), ("xn--bcher-kva.example", 80)]:
        check_host(access, host, port)
    for host in ["xmedia.example", "media.example.other", "xcdn.example", "cdn.example", "one.example"]:
        with pytest.raises(AccessDenied):
            check_host(access, host, 443)
    with pytest.raises(AccessDenied):
        check_host(Access.untrusted(allow_hosts=[]), "media.example", 80)


def test_stores_match_whole_prefixes():
    access = Access.untrusted(allow_stores=["s3://bucket/videos"])
    check_store(access, "s3://bucket/videos/a.mp4", "it")
    for rest in ["-old/a.mp4", "/../keys", "/%2e%2e/keys", "/a::file:///etc/passwd"]:
        with pytest.raises(AccessDenied):
            check_store(access, "s3://bucket/videos" + rest, "it")


@pytest.mark.parametrize(
    "options",
    [
        {"allow_hosts": ["https://media.example/"]},
        {"allow_networks": ["office"]},
        {"allow_stores": ["bucket"]},
        {"allow_folders": [""]},
    ],
)
def test_a_senseless_policy_is_refused(options):
    with pytest.raises(InvalidRequest, match=next(iter(options))):
        Access.untrusted(**options)


def test_folders_are_judged_after_links_and_dots(tmp_path):
    allowed, secret = tmp_path / "media", tmp_path / "media-private"
    for folder in (allowed, secret):
        folder.mkdir()
        (folder / "a").write_bytes(b"abc")
    (allowed / "out").symlink_to(secret / "a")
    (allowed / "in").symlink_to(allowed / "a")
    access = Access.untrusted(allow_folders=[allowed])
    assert read_all(allowed / "in", access=access) == b"abc"
    outside = [secret / "a", secret / "absent", allowed / "out", f"{allowed}/../media-private/a"]
    for path in [*outside, (secret / "a").as_uri()]:
        with pytest.raises(AccessDenied):
            opened(path, access=access)
    with pytest.raises(AccessDenied):
        opened(allowed / "a", access=Access.untrusted())


def test_a_stranger_cannot_reach_loopback_by_address_or_by_name(server, names):
    url = server.serve("/a", DATA)
    names["media.test"] = ["127.0.0.1"]
    for access in (Access.untrusted(), Access.untrusted(allow_hosts=["media.test"])):
        for host in ("127.0.0.1", "media.test", "[::ffff:127.0.0.1]"):
            with pytest.raises(AccessDenied):
                opened(url.replace("127.0.0.1", host), access=access)
    assert not server.seen
    assert read_all(url, access=Access.untrusted(allow_hosts=[server.host])) == DATA


def test_ipv6_loopback_is_guarded_too():
    try:
        server = FileServer(host="::1")
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    with server:
        url = server.serve("/a", DATA)
        with pytest.raises(AccessDenied):
            opened(url, access=Access.untrusted())
        assert not server.seen
        assert read_all(url, access=Access.untrusted(allow_hosts=[server.host])) == DATA


def test_the_address_that_was_checked_is_the_one_connected_to(server, names):
    # The name moves to a forbidden address after its first look-up, and the server forces a second.
    answers = iter([["::1", "127.0.0.1"]])
    names["moving.test"] = lambda: next(answers, ["::1"])
    url = server.serve("/a", DATA, headers={"Connection": "close"}).replace("127.0.0.1", "moving.test")
    with opened(url, access=Access.untrusted(allow_networks=["127.0.0.1/32"])) as data:
        assert data.read_at(0, 10) == DATA[:10]
        with pytest.raises(AccessDenied):
            data.read_at(150 * KiB, 10)


@pytest.mark.parametrize("others", [[], ["*"]], ids=["by host", "by address"])
def test_every_redirect_is_checked(server, other_server, others):
    url = server.serve("/a", redirect=server.serve("/b", redirect=other_server.serve("/c", DATA)))
    with pytest.raises(AccessDenied):
        opened(url, access=Access.untrusted(allow_hosts=[server.host, *others]))
    assert (len(server.seen), other_server.seen) == (2, [])


def test_a_redirect_cannot_lead_to_a_file(server, tmp_path):
    (tmp_path / "a").write_bytes(DATA)
    with pytest.raises(AccessDenied):
        opened(server.serve("/a", redirect=(tmp_path / "a").as_uri()))


def test_neither_the_cache_nor_an_open_connection_gets_round_the_policy(server):
    url, cache = server.serve("/a", DATA), Cache()
    read_all(url, cache=cache)
    with pytest.raises(AccessDenied):
        opened(url, cache=cache, access=Access.untrusted())


def test_a_proxy_serves_only_callers_who_may_reach_any_address(server, other_server, monkeypatch):
    url = server.serve("/a", b"direct")
    other_server.serve("/a", b"proxied")
    monkeypatch.setenv("http_proxy", other_server.base)
    assert read_all(url) == b"proxied"
    assert read_all(url, access=Access.untrusted(allow_hosts=[server.host])) == b"direct"


@pytest.mark.parametrize(
    ("host", "no_proxy", "expected"),
    [
        ("127.0.0.1", "example.com, 127.0.0.0/8", b"direct"),
        ("127.0.0.1", "fd00::/8 127.0.0.9/24", b"direct"),
        ("127.0.0.1", "127.0.0.1", b"direct"),
        ("127.0.0.1", "127.0.1.0/24,::/0,127.0.0.0/99,/", b"proxied"),
        ("::1", "10.0.0.0/8,::/120", b"direct"),
        ("::1", "[::]/120", b"direct"),
        ("::1", "::1", b"direct"),
        ("::1", "fd00::/8,0.0.0.0/0", b"proxied"),
    ],
)
def test_no_proxy_may_name_networks(other_server, monkeypatch, host, no_proxy, expected):
    try:
        server = FileServer(host=host)
    except OSError:
        pytest.skip("there is no IPv6 loopback")
    with server:
        url = server.serve("/a", b"direct")
        other_server.serve("/a", b"proxied")
        monkeypatch.setenv("http_proxy", other_server.base)
        monkeypatch.setenv("NO_PROXY", no_proxy)
        assert read_all(url) == expected
        with pytest.raises(AccessDenied):
            opened(url, access=Access.untrusted())


@pytest.mark.parametrize("fault", [403, 503, "garbage", "redirect"])
def test_errors_and_logs_hold_no_credentials(server, caplog, monkeypatch, fault):
    monkeypatch.setattr("framewire.sources.remote.waiting.RETRY_DELAYS", ())
    caplog.set_level(logging.DEBUG)
    hidden = "hunter" + "2"
    behaviour = {"redirect": f"/absent?sig={hidden}"} if fault == "redirect" else {"faults": [fault]}
    url = server.serve("/a", DATA, **behaviour).replace("://", f"://me:{hidden}@") + f"?sig={hidden}"
    with pytest.raises(SourceUnavailable, match=f"{server.base}/a") as caught:
        opened(url, headers={"X-Key": hidden})
    assert hidden not in "".join(traceback.format_exception(caught.value)) + caplog.text


@pytest.mark.parametrize("host", ["192.0.2.1%.other.example", "other.example%00.cdn.example"])
def test_a_name_cannot_pass_for_an_allowed_host(host):
    with pytest.raises(AccessDenied):
        check_host(Access.untrusted(allow_hosts=["192.0.2.1", "*.cdn.example"]), host, 80)


@pytest.mark.parametrize("folders", [(), ("*",)])
@pytest.mark.parametrize(
    "source",
    [
        "s3://key:hun/ter2@bucket/v.mp4",
        "media.example/v.mp4?signature=hunter2",
        "//me:hunter2@media.example/v.mp4",
        '"https://me:hunter2@media.example/v.mp4?signature=hunter2"',
    ],
)
def test_a_mangled_url_keeps_its_secrets_too(source, folders):
    with pytest.raises((AccessDenied, SourceUnavailable), match=r"v\.mp4") as caught:
        opened(source, access=Access.untrusted(allow_folders=folders))
    assert "ter2" not in "".join(traceback.format_exception(caught.value))


def test_folders_may_start_at_home_and_impossible_names_get_typed_errors(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "v").write_bytes(DATA)
    access = Access.untrusted(allow_folders=["~"])
    assert read_all(tmp_path / "v", access=access) == DATA
    for name in "a\0", "a\ud800":
        with pytest.raises(InvalidRequest):
            opened(name, access=access)
        with pytest.raises(InvalidRequest):
            Access.untrusted(allow_folders=[name])
        with pytest.raises(InvalidRequest):
            Cache(folder=name)
