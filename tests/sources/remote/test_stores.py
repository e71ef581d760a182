"""S3, against a moto server on loopback."""

import os
import sys

import pytest

from framewire import AccessDenied, InvalidRequest, LimitExceeded, MissingExtra, SourceUnavailable
from framewire.sources.access import Access
from framewire.sources.cache.cache import Cache
from tests.sources.reading import MiB, noise, opened, read_all
from tests.support.needs import need_module

DATA = noise(3 * MiB + 1)


@pytest.fixture(scope="module")
def s3():
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AWS_", "FSSPEC_")) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        settings = {
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        }
        for name, value in settings.items():
            patch.setenv(name, value)
        s3fs = need_module("s3fs")
        server = need_module("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        patch.setenv("AWS_ENDPOINT_URL", endpoint)
        s3fs.S3FileSystem.clear_instance_cache()
        client = need_module("boto3").client("s3", endpoint_url=endpoint)
        client.create_bucket(Bucket="media")
        yield client
        s3fs.S3FileSystem.clear_instance_cache()
        server.stop()


def put(s3, key, content):
    s3.put_object(Bucket="media", Key=key, Body=content)
    return f"s3://media/{key}"


@pytest.mark.extras
def test_only_the_ranges_asked_for_are_fetched(s3):
    with opened(put(s3, "clips/a b [1].mp4", DATA)) as data:
        data.will_read([(MiB, MiB + 1000)])
        assert (data.size, data.read_at(MiB, 1000)) == (len(DATA), DATA[MiB:][:1000])
        assert data.bytes_read < len(DATA) / 20


@pytest.mark.extras
def test_the_cache_is_revalidated(s3):
    url, cache = put(s3, "b.mp4", DATA), Cache()
    assert read_all(url, cache=cache) == DATA
    with opened(url, cache=cache) as data:
        assert (data.read_at(0, data.size), data.bytes_read) == (DATA, 0)
    assert read_all(put(s3, "b.mp4", DATA[::-1]), cache=cache) == DATA[::-1]


@pytest.mark.extras
def test_an_object_that_changes_between_ranges_is_an_error(s3):
    with opened(put(s3, "c.mp4", DATA)) as data:
        put(s3, "c.mp4", DATA[::-1])
        with pytest.raises(SourceUnavailable, match="changed"):
            data.read_at(MiB, 10)


@pytest.mark.extras
def test_strangers_read_only_where_they_are_allowed(s3):
    url = put(s3, "public/d.mp4", b"abc")
    access = Access.untrusted(allow_stores=["s3://media/public"])
    assert read_all(url, access=access) == b"abc"
    for denied, policy in [(url, Access.untrusted()), (put(s3, "private/d.mp4", b"abc"), access)]:
        with pytest.raises(AccessDenied):
            opened(denied, access=policy)


@pytest.mark.extras
def test_failures_are_typed(s3):
    url = put(s3, "folder/e.mp4", DATA)
    with pytest.raises(LimitExceeded):
        opened(url, max_source_bytes=MiB)
    with pytest.raises(SourceUnavailable, match="no object"):
        opened("s3://media/absent.mp4")
    with pytest.raises(SourceUnavailable, match="folder"):
        opened("s3://media/folder")
    with pytest.raises(InvalidRequest, match="nonesuch: URLs cannot be read"):
        opened("nonesuch://a/b")


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(MissingExtra, match=r"\[cloud\]"):
        opened("s3://media/a.mp4")
