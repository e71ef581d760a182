"""Each store's real client, against a server on loopback that counts what it is asked."""

import io
import os
import tarfile

import pytest

from framewire import Access, AccessDenied, InvalidRequest, SourceUnavailable
from framewire.sources.cache.cache import Cache
from tests.sources.reading import KiB, MiB, noise, opened, read_all
from tests.sources.remote.cloud import Cloud
from tests.support.needs import need_module

pytestmark = pytest.mark.extras
DATA = noise(6 * MiB + 1)
URLS = {
    "s3fs": "s3://media/clips/a.mp4",
    "gcsfs": "gs://media/clips/a.mp4",
    "adlfs": "az://media/clips/a.mp4",
    "huggingface_hub": "hf://datasets/owner/media/clips/a.mp4",
}


@pytest.fixture
def cloud(monkeypatch):
    """With these settings no client looks for credentials, or for any other host."""
    fsspec = need_module("fsspec")
    for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    with Cloud(DATA) as server:
        azure = f"AccountName=test;AccountKey=dGVzdA==;BlobEndpoint={server.base}/test"
        settings = {
            "s3": {"anon": True, "endpoint_url": server.base},
            "gs": {"token": "anon", "endpoint_url": server.base, "project": "test"},
            "abfs": {"connection_string": azure},
            "hf": {"endpoint": server.base, "token": "dummy"},
        }
        for protocol, values in settings.items():
            monkeypatch.setitem(fsspec.config.conf, protocol, values)
        yield server


@pytest.fixture
def hub(cloud, monkeypatch):
    monkeypatch.setattr(need_module("huggingface_hub.constants"), "HF_HUB_OFFLINE", False)
    return cloud


@pytest.fixture(params=URLS)
def url(request, hub):
    need_module(request.param)
    return URLS[request.param]


def test_ranges_are_exact_and_counted_and_nothing_is_listed(url, cloud):
    with opened(url) as data:
        for at in (MiB, 5 * MiB, 3 * MiB):
            assert data.read_at(at, 1000) == DATA[at : at + 1000]
        assert data.bytes_read == sum(cloud.sent) <= 5 * 64 * KiB
        data.will_read_all()
        assert data.read_at(0, data.size) == DATA
        assert data.bytes_read == sum(cloud.sent) == len(DATA)
    assert not cloud.listings


def test_a_changed_object_is_never_mixed_or_served_from_the_cache(url, cloud):
    cache = Cache()
    with opened(url, cache=cache) as data:
        data.read_at(0, 10)
        cloud.content = DATA[::-1]
        with pytest.raises(SourceUnavailable, match="changed"):
            data.read_at(MiB, 10)
    assert read_all(url, cache=cache) == DATA[::-1]


def test_a_store_that_ignores_the_range_gives_the_right_bytes(cloud):
    need_module("s3fs")
    cloud.ranges = False
    with opened(URLS["s3fs"]) as data:
        assert data.read_at(MiB, 1000) == DATA[MiB:][:1000]
        assert data.bytes_read == sum(cloud.sent) == len(DATA)
        assert data.read_at(0, data.size) == DATA


@pytest.mark.parametrize(
    ("path", "repository", "kind", "revision"),
    [
        ("owner/name/", "owner/name", None, None),
        ("datasets/owner/name@v1.0/", "owner/name", "dataset", "v1.0"),
        ("datasets/owner/name@refs/convert/parquet/", "owner/name", "dataset", "refs/convert/parquet"),
        ("spaces/owner/na.me@refs%2Fpr%2F3/", "owner/na.me", "space", "refs/pr/3"),
    ],
)
def test_a_hub_url_leads_where_the_hubs_own_client_would_go(hub, path, repository, kind, revision):
    name = "a b/ü@1 #2?.mp4"
    opened(f"hf://{path}{name}").close()
    hf_hub_url = need_module("huggingface_hub").hf_hub_url
    expected = hf_hub_url(repository, name, repo_type=kind, revision=revision, endpoint=hub.base)
    assert hub.requests[0] == (expected.removeprefix(hub.base), "Bearer dummy")


def test_the_hub_obeys_the_policy_and_the_offline_setting(hub, monkeypatch):
    url, access = URLS["huggingface_hub"], Access.untrusted(allow_stores=["hf://datasets/owner"])
    assert read_all(url, access=access) == DATA
    hub.requests.clear()
    with pytest.raises(AccessDenied):
        opened(url.replace("owner", "other"), access=access)
    with pytest.raises(InvalidRequest, match="names no file"):
        opened("hf://datasets/owner", access=access)
    monkeypatch.setattr(need_module("huggingface_hub.constants"), "HF_HUB_OFFLINE", True)
    with pytest.raises(SourceUnavailable, match="HF_HUB_OFFLINE"):
        opened(url)
    assert not hub.requests


def test_a_store_made_of_fsspecs_defaults_neither_reads_ahead_nor_lists_a_folder():
    fsspec, sent, listed = need_module("fsspec"), [], set()

    class File(fsspec.spec.AbstractBufferedFile):
        def _fetch_range(self, start, end):
            # Less than was asked for, as a store may give.
            sent.append(min(end - start, 50_000, len(DATA) - start))
            return DATA[start : start + sent[-1]]

    class Store(fsspec.AbstractFileSystem):
        protocol = "plain"

        def ls(self, path, detail=True, **_):
            listed.add(path)
            return [{"name": "clips/a.mp4", "size": len(DATA), "type": "file"}]

        def _open(self, path, mode="rb", **_):
            return File(self, path, size=len(DATA))

    fsspec.register_implementation("plain", Store, clobber=True)
    with opened("plain://clips/a.mp4") as data:
        assert data.read_at(MiB, 1000) == DATA[MiB:][:1000]
        assert data.bytes_read == sum(sent) == 64 * KiB
    assert listed == {"clips/a.mp4"}


def test_a_member_of_an_archive_is_read_by_several_threads(tmp_path):
    need_module("fsspec")
    content = noise(17 * MiB)
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        member = tarfile.TarInfo("a.mp4")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    assert read_all(f"tar://a.mp4::file://{tmp_path}/a.tar") == content
