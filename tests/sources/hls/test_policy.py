"""What a playlist may name and cost. `other_server` is the forbidden host."""

import base64
import random
import shutil
import traceback
from contextlib import suppress

import pytest

import framewire as fw
from framewire.sources.hls import playlist as parsing
from tests.support.clips import painted_numbers
from tests.support.needs import need_module
from tests.support.playlists import listing, publish

VARIANT = "#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=1{}\n{}\n"
# Each way in which a playlist can name something.
NAMINGS = {
    "segment": lambda name: listing("a0.ts", "a1.ts", name),
    "map": lambda name: listing(f'#EXT-X-MAP:URI="{name}"', "a0.ts"),
    "variant": lambda name: VARIANT.format("", name).encode(),
    "rendition": lambda name: (
        VARIANT.format(',AUDIO="a"', "a.m3u8") + f'#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",URI="{name}"'
    ).encode(),
}


def first_number(source, **options):
    return painted_numbers(fw.load_video(source, first=1, **options).frames)[0]


@pytest.mark.parametrize("way", [*NAMINGS, "redirect", "no scheme"])
def test_a_host_outside_the_policy_gets_no_request(server, other_server, ts, way):
    publish(server, ts)
    forbidden = other_server.serve("/a.ts", ts.with_name("a0.ts").read_bytes())
    server.serve("/moved.ts", redirect=forbidden)
    texts = {"redirect": listing("moved.ts"), "no scheme": listing(forbidden.removeprefix("http:"))}
    url = server.serve("/list.m3u8", texts.get(way) or NAMINGS[way](forbidden))
    with pytest.raises(fw.AccessDenied):
        first_number(url, access=fw.Access.untrusted(allow_hosts=[server.host]))
    assert other_server.seen == []


def test_a_private_address_is_refused_in_a_local_playlist_too(other_server, ts, names, tmp_path):
    names["cdn.example"] = ["127.0.0.1"]
    (path := tmp_path / "a.m3u8").write_bytes(listing(f"http://cdn.example:{other_server.port}/a0.ts"))
    for read in (first_number, lambda source, **options: next(fw.watch(source, **options))):
        with pytest.raises(fw.AccessDenied, match="public address"):
            read(path, access=fw.Access.untrusted(allow_folders=[tmp_path]))
    assert other_server.seen == []


@pytest.mark.parametrize("form", ["file://{}", "file:{}", "FILE://{}", "local://{}", "concat:{}", "s3://b{}"])
@pytest.mark.parametrize("way", NAMINGS)
def test_a_playlist_from_a_url_names_no_file_even_for_a_trusted_caller(server, ts, way, form):
    publish(server, ts)
    url = server.serve("/list.m3u8", NAMINGS[way](form.format(ts.with_name("a0.ts"))))
    with pytest.raises(fw.AccessDenied, match="only http"):
        first_number(url)


def test_a_path_in_a_playlist_from_a_url_is_the_servers(server, ts, tmp_path):
    url = server.serve("/list.m3u8", listing(str(ts.with_name("a0.ts"))))
    (tmp_path / "master.m3u8").write_text(VARIANT.format("", url))
    for source in (url, tmp_path / "master.m3u8"):
        with pytest.raises(fw.SourceUnavailable, match="404"):
            first_number(source)


def test_a_local_playlist_keeps_to_the_allowed_folders(ts, tmp_path):
    inside, access = tmp_path / "in", fw.Access.untrusted(allow_folders=[tmp_path / "in"])
    inside.mkdir()
    secret = shutil.copy(ts.with_name("a1.ts"), tmp_path)
    (inside / "link.ts").symlink_to(secret)
    for entry in ("../a1.ts", "%2e%2e/a1.ts", "link.ts", secret, f"file://{secret}"):
        (inside / "a.m3u8").write_bytes(listing(entry))
        with pytest.raises(fw.AccessDenied):
            first_number(inside / "a.m3u8", access=access)
        assert first_number(inside / "a.m3u8") == 50


def test_what_was_taken_for_a_video_names_nothing(server, ts, tmp_path):
    publish(server, ts)
    (upload := tmp_path / "upload.mp4").write_bytes(text := listing(f"{server.base}/a2.ts"))
    with ts.open("rb") as file:
        for source in (
            text,
            f"data:application/x-mpegurl;base64,{base64.b64encode(text).decode()}",
            file,
            upload,
        ):
            for read in (first_number, lambda source: next(fw.watch(source))):
                with pytest.raises(fw.InvalidMedia, match="HLS playlist"):
                    read(source)
    assert server.seen == []


@pytest.mark.extras
def test_a_playlist_from_a_store_names_only_its_own_bucket(ts, request):
    store = need_module("fsspec").filesystem("memory")
    request.addfinalizer(lambda: store.rm(["/hls", "/other"], recursive=True))
    store.pipe({name: ts.with_name("a1.ts").read_bytes() for name in ("/hls/v/a.ts", "/other/a.ts")})
    for entry in ("a.ts", "../v/a.ts?v=1", "/v/a.ts", "memory://hls/v/a.ts"):
        store.pipe("/hls/v/a.m3u8", listing(entry))
        assert first_number("memory://hls/v/a.m3u8") == 50
    local = ts.with_name("a1.ts")
    for entry in ("memory://other/a.ts", f"file://{local}", f"a::file://{local}", f"a%3A%3A{local}"):
        store.pipe("/hls/v/a.m3u8", listing(entry))
        with pytest.raises(fw.AccessDenied):
            first_number("memory://hls/v/a.m3u8")
    store.pipe("/hls/v/a.m3u8", listing("../../other/a.ts"))
    with pytest.raises(fw.SourceUnavailable, match="memory://hls/other"):
        first_number("memory://hls/v/a.m3u8")


@pytest.mark.parametrize("cache", [None, fw.Cache()])
def test_headers_and_credentials_go_only_to_the_same_origin(server, other_server, ts, cache):
    publish(server, ts)
    publish(other_server, ts)
    url = server.serve("/list.m3u8", listing("a0.ts", f"{other_server.base}/a1.ts", f"{server.base}/a2.ts"))
    assert fw.probe(url.replace("//", "//me:pw@"), headers={"X-Key": "k"}, cache=cache).num_frames == 150
    assert all({"x-key", "authorization"} <= set(it.headers) for it in server.seen)
    assert [{"x-key", "authorization"} & set(it.headers) for it in other_server.seen] == [set()]


@pytest.mark.parametrize(
    "tag", ['#EXT-X-KEY:METHOD=AES-128,URI="key"', '#EXT-X-SESSION-KEY:URI="key",METHOD=SAMPLE-AES']
)
def test_an_encrypted_stream_is_refused_before_anything_is_fetched(server, ts, tag):
    publish(server, ts)
    with pytest.raises(fw.InvalidMedia, match="encrypted"):
        first_number(server.serve("/list.m3u8", listing("a0.ts", tag, "a1.ts")))
    assert len(server.seen) == 1
    assert first_number(server.serve("/list.m3u8", listing("#EXT-X-KEY:METHOD=NONE", "a1.ts"))) == 50


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (listing("a.ts?token=secret", end=False), "live HLS playlist.*watch"),
        (listing(), "no segments"),
        (listing("gone.ts?token=secret"), "gone.ts answered 404"),
        (listing("list.m3u8?token=me@secret"), "is an HLS playlist"),
        (VARIANT.format("", "list.m3u8?token=secret").encode(), "further master playlists"),
        (b"#EXTM3U\nsong.mp3?token=secret\n", "no #EXTINF"),
        (b"#EXTM3U\n#EXTINF:secret,\na.ts\n", "#EXTINF on line 2 is malformed"),
        (b"#EXTM3U\n#EXTINF:nan,\na.ts\n", "of entry 1 is malformed"),
        (listing("#EXT-X-BYTERANGE:-5@secret", "a.ts"), "malformed"),
        (listing("#EXT-X-I-FRAMES-ONLY", "a.ts"), "only keyframes"),
        (listing("{$base}/a.ts"), "variables"),
        (listing("http://host:secret/a.ts"), "not a valid URL"),
    ],
)
def test_a_playlist_that_cannot_be_read_says_why_without_its_secrets(server, text, message):
    url = server.serve("/list.m3u8", text) + "?key=secret"
    with pytest.raises(fw.FramewireError, match=message) as caught:
        fw.load_video(url)
    assert not isinstance(caught.value, fw.InvalidRequest)
    assert "secret" not in "".join(traceback.format_exception(caught.value, limit=0))
    assert len(server.seen) <= 4


def test_the_limits_hold_for_the_whole_stream(server, ts, monkeypatch):
    url, size = publish(server, ts), ts.with_name("a0.ts").stat().st_size
    limits = fw.Limits(max_source_bytes=3 * size)
    assert first_number(url, limits=limits) == 0
    for source in (url, server.serve("/same.m3u8", listing(*["a0.ts"] * 9))):
        with pytest.raises(fw.LimitExceeded, match="max_source_bytes"):
            fw.load_video(source, limits=limits)
    with pytest.raises(fw.LimitExceeded, match="bytes"):
        fw.load_video(server.serve("/long.m3u8", listing("#" * (parsing.MAX_PLAYLIST_BYTES + 1))))
    server.resources["/a7.ts"].faults = ["drip"]
    with pytest.raises(fw.DeadlineExceeded):
        fw.load_video(url, limits=fw.Limits(deadline_seconds=0.3))
    monkeypatch.setattr(parsing, "MAX_SEGMENTS", 5)
    with pytest.raises(fw.LimitExceeded, match="entries"):
        first_number(url)


def test_an_altered_playlist_gives_frames_or_one_of_our_errors(fmp4, tmp_path):
    shutil.copytree(fmp4.parent, tmp_path, dirs_exist_ok=True)
    chance, access, read = random.Random(0), fw.Access.untrusted(allow_hosts=[], allow_folders=[tmp_path]), 0
    words = [
        b"#EXT-X-DISCONTINUITY\n",
        b"#EXT-X-BYTERANGE:900\n",
        b"#EXT-X-GAP\n",
        b"#EXT-X-MAP:",
        b"9",
        b"\0",
    ]
    for _ in range(60):
        text = bytearray(fmp4.read_bytes())
        at = chance.choice([at + 1 for at, byte in enumerate(text) if byte in b"\n:"])
        text[at : at + chance.choice([0, 0, 3])] = chance.choice(words)
        (tmp_path / "a.m3u8").write_bytes(text)
        with suppress(fw.FramewireError):
            read += len(fw.load_video(tmp_path / "a.m3u8", num_frames=1, exact=False, access=access))
    assert read > 10
