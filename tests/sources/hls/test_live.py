"""Following a playlist that the test moves on, each time the follower waits."""

import pytest

import framewire as fw
from framewire.limits import Deadline
from framewire.sampling.options import Sizing
from framewire.sources.hls.live import PlaylistFollower
from framewire.sources.remote.waiting import Waiter
from tests.support.clips import painted_numbers
from tests.support.playlists import listing, package_apart, publish


class Script(Waiter):
    """Takes the next of `steps` in place of each pause."""

    def __init__(self, steps):
        super().__init__(Deadline(20))
        self.steps = list(steps)

    def sleep(self, seconds):
        self.steps.pop(0)()


def follow(source, *steps, audio=False, access=None):
    policy = {"access": access or fw.Access.trusted(), "limits": fw.Limits(), "headers": None}
    return PlaylistFollower(str(source), **policy, waiter=Script(steps), sizing=Sizing(), audio=audio)


def window(server, first, last, *, name="a{}.ts", path="/live.m3u8", end=False):
    names = map(name.format, range(first, last + 1))
    return lambda: server.serve(path, listing(f"#EXT-X-MEDIA-SEQUENCE:{first}", *names, end=end))


def told(segment):
    """Which segment it is by its first frame, and what comes before it."""
    number = painted_numbers(fw.load_video(segment.data, first=1).frames)[0] // 50
    return number, segment.starts_anew, segment.missed_seconds


def test_it_starts_at_the_newest_and_counts_what_it_missed(server, ts):
    publish(server, ts)
    del server.resources["/a9.ts"]
    steps = [
        window(server, 1, 3),
        window(server, 1, 3),
        window(server, 6, 7),
        window(server, 7, 10, end=True),
    ]
    follower = follow(window(server, 0, 2)(), *steps)
    expected = [(2, False, 0), (3, False, 0), (6, True, 4), (7, False, 0), (8, False, 0), (10, True, 2)]
    assert list(map(told, follower.segments())) == expected and follower.is_live


def test_a_complete_playlist_is_given_from_its_start_with_its_header(fmp4):
    follower = follow(fmp4)
    assert list(map(told, follower.segments())) == [(it, False, 0) for it in range(12)]
    assert not follower.is_live


@pytest.mark.parametrize(
    ("first", "last", "name", "expected"),
    [
        (4, 7, "a{}.ts?session=2", (6, False, 0)),
        (0, 1, "a{}.ts", (1, True, 0)),
        (4, 7, "new{}.ts", (7, True, 0)),
        (4, 7, "other/a{}.ts", (3, True, 0)),
    ],
)
def test_after_a_break_it_goes_on_only_in_the_same_stream(server, ts, first, last, name, expected):
    publish(server, ts)
    for number in range(4, 8):
        server.resources[f"/new{number}.ts"] = server.resources[f"/a{number}.ts"]
        server.resources[f"/other/a{number}.ts"] = server.resources[f"/a{number - 4}.ts"]
    follower = follow(window(server, 3, 5)(), lambda: server.resources.pop("/live.m3u8"))
    segments = follower.segments()
    assert told(next(segments)) == (5, False, 0)
    with pytest.raises(fw.SourceUnavailable):
        next(segments)
    window(server, first, last, name=name)()
    assert told(next(follower.segments())) == expected


def test_an_old_copy_from_a_cache_repeats_nothing(server, ts):
    publish(server, ts)
    follower = follow(window(server, 3, 5)(), window(server, 2, 4), window(server, 4, 6, end=True))
    assert list(map(told, follower.segments())) == [(5, False, 0), (6, False, 0)]


def test_separate_audio_comes_before_its_video_even_if_it_is_published_later(server, movie, tmp_path):
    url = publish(server, package_apart(movie, tmp_path))

    def video(last, **more):
        return window(server, 0, last, name="s0{}.ts", path="/s0.m3u8", **more)

    def audio(last):
        return window(server, 0, last, name="s1{}.ts", path="/s1.m3u8")

    video(2)()
    audio(2)()
    names = {resource.content: name for name, resource in server.resources.items()}
    given = follow(url, video(3), audio(3), video(4, end=True), audio(4), audio=True).segments()
    expected = [(f"/s{stream}{number}.ts", bool(stream)) for number in (2, 3, 4) for stream in (1, 0)]
    assert [(names[it.data], it.is_audio) for it in given] == expected


@pytest.mark.parametrize("entry", ["{}/a1.ts", "file:///a1.ts", '#EXT-X-KEY:METHOD=AES-128,URI="{}/key"'])
def test_each_reload_is_judged_like_the_first(server, other_server, ts, entry):
    publish(server, ts)
    later = listing("a0.ts", entry.format(other_server.base), end=False)
    access = fw.Access.untrusted(allow_hosts=[server.host])
    follower = follow(window(server, 0, 0)(), lambda: server.serve("/live.m3u8", later), access=access)
    with pytest.raises((fw.AccessDenied, fw.InvalidMedia)):
        list(follower.segments())
    assert other_server.seen == []
