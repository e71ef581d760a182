"""Which track is read."""

import io

import pytest

import framewire as fw
from tests.support.clips import ffmpeg, numbered_clip
from tests.support.subtitles import subtitled


@pytest.fixture(scope="module")
def with_tracks(tmp_path_factory):
    """Makes a video from a (language, disposition, title) for each track."""
    folder = tmp_path_factory.mktemp("tracks")
    video = numbered_clip(folder / "plain.mp4", 10)

    def make(*tracks, name="a.mkv"):
        flags = []
        for number, (language, disposition, title) in enumerate(tracks):
            flags += [
                f"-metadata:s:s:{number}",
                f"language={language}",
                f"-metadata:s:s:{number}",
                f"title={title}",
            ]
            flags += [f"-disposition:s:{number}", disposition or 0]
        cues = [[(0, 1, f"track {number}")] for number in range(1, len(tracks) + 1)]
        return subtitled(video, folder / name, *cues, flags=flags).read_bytes()

    return make


def chosen(data, **options):
    cues = fw.load_subtitles(data, **options)
    assert [cue.text for cue in cues] == [f"track {cues.stream}"]
    return cues.stream


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_a_language_matches_in_any_standard(with_tracks, name):
    data = with_tracks(
        *((tag, "", "") for tag in ("eng", "ger", "fra", "chi", "nob", "heb", "dan")), name=name
    )
    spellings = [
        "en eng EN en-US en_GB en-j3PyPqV-e1s",
        "de deu ger de-AT",
        "fr fre",
        "zh zho cmn zh-Hant",
        "no nb",
        "iw",
    ]
    for number, tags in enumerate(spellings, 1):
        assert {chosen(data, language=tag) for tag in tags.split()} == {number}
    with pytest.raises(fw.InvalidRequest, match=r"no 'sv' subtitles.* 1 \(eng\), 2 \(ger\), .* 7 \(dan\)"):
        fw.load_subtitles(data, language="sv")


def test_the_nearest_region_is_taken(with_tracks):
    data = with_tracks(("por", "default", "pt-PT!"), ("por", "", "pt-BR!"))
    # FFmpeg does not write the element for a full tag, so one takes the place of each title.
    for tag in (b"pt-PT", b"pt-BR"):
        data = data.replace(b"\x53\x6e\x86" + tag + b"!", b"\x22\xb5\x9d\x85" + tag)
    assert [chosen(data, language=tag) for tag in ("pt-PT", "pt-BR", "pt", "por")] == [1, 2, 1, 1]
    assert fw.load_subtitles(data).language == "pt-PT"


@pytest.mark.parametrize(
    ("tracks", "expected"),
    [
        ([("eng", "", ""), ("fre", "default", "")], 2),
        ([("eng", "default+forced", ""), ("fre", "", ""), ("eng", "", "")], 3),
        ([("eng", "default", "Signs & Songs"), ("eng", "", "Full (dialogue and signs)")], 2),
        ([("eng", "default+comment", ""), ("eng", "", "Director's commentary"), ("eng", "", "")], 3),
        ([("eng", "hearing_impaired", ""), ("eng", "", "")], 2),
    ],
)
def test_with_no_choice_the_track_is_the_one_that_a_viewer_wants(with_tracks, tracks, expected):
    assert chosen(with_tracks(*tracks)) == expected


def test_a_forced_track_is_read_when_it_is_asked_for_or_alone(with_tracks):
    data = with_tracks(("eng", "default+forced", ""), ("eng", "", ""), ("fre", "forced", ""), ("und", "", ""))
    assert [chosen(data, **asked) for asked in ({"language": "en"}, {"stream": 1}, {"language": "fr"})] == [
        2,
        1,
        3,
    ]
    assert "may not hold the dialogue" in fw.load_subtitles(data, language="fr").report.fallback
    assert chosen(data, stream=4, language="de") == 4
    with pytest.raises(fw.InvalidRequest, match="no 'de' subtitles in stream 2"):
        fw.load_subtitles(data, stream=2, language="de")
    with pytest.raises(fw.InvalidRequest, match=r"stream=0 is not subtitles.* 1 \(eng, forced\)"):
        fw.load_subtitles(data, stream=0)


def test_chapters_are_no_subtitles(clip, tmp_path):
    (marks := tmp_path / "marks").write_text(
        ";FFMETADATA1\n[CHAPTER]\nTIMEBASE=1/1\nSTART=0\nEND=1\ntitle=One\n"
    )
    ffmpeg("-i", clip, "-i", marks, "-map_chapters", 1, "-c", "copy", path := tmp_path / "a.mp4")
    assert b"chap" in path.read_bytes()
    assert fw.load_subtitles(path).stream is None


def test_media_with_no_track_has_no_cues(clip):
    fw.load_video(clip, first=1).to_pil()[0].save(picture := io.BytesIO(), "GIF")
    for source in (clip, picture.getvalue()):
        cues = fw.load_subtitles(source, language="en")
        assert (cues, cues.stream, cues.language) == ([], None, None)


@pytest.mark.parametrize(("codec", "name"), [(b"S_HDMV/PGS\0", "PGS"), (b"S_VOBSUB\0\0\0", "DVD")])
def test_picture_subtitles_are_named(with_tracks, codec, name):
    both = with_tracks(("eng", "default", ""), ("fre", "", ""))
    assert chosen(both.replace(b"S_TEXT/UTF8", codec, 1)) == 2
    for count, asked in [(2, {}), (1, {"language": "en"}), (1, {"stream": 1})]:
        with pytest.raises(fw.InvalidMedia, match=rf"they are pictures \({name}\)"):
            fw.load_subtitles(both.replace(b"S_TEXT/UTF8", codec, count), **asked)


def test_ttml_is_named(clip, tmp_path):
    with pytest.raises(fw.InvalidMedia, match="they are in TTML"):
        fw.load_subtitles(subtitled(clip, tmp_path / "a.mp4", codec="ttml"))
