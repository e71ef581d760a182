import pytest

import framewire as fw
from tests.support.clips import numbered_clip
from tests.support.playlists import package

SIZES = [(480, 270), (160, 90), (1280, 720)]
OTHERS = """#EXTM3U
#EXT-X-STREAM-INF:BANDWIDTH=90000000,CODECS="mp4a.40.2"
sound.m3u8
#EXT-X-I-FRAME-STREAM-INF:BANDWIDTH=1,RESOLUTION=3840x2160,URI="keyframes.m3u8"
#EXT-X-STREAM-INF:BANDWIDTH=9000000,RESOLUTION=3840x2160,CODECS="xyz1.2,mp4a.40.2"
unknown.m3u8
"""


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    folder, text = tmp_path_factory.mktemp("variants"), OTHERS
    for width, height in SIZES:
        clip = numbered_clip(folder / "clip.mp4", 4, size=(width, height), options={"preset": "ultrafast"})
        package(clip, folder / str(width))
        facts = f'BANDWIDTH={width},RESOLUTION={width}x{height},CODECS="avc1.64001f"'
        text += f"#EXT-X-STREAM-INF:{facts}\n{width}/a.m3u8\n"
    (folder / "master.m3u8").write_text(text)
    return folder / "master.m3u8"


@pytest.mark.parametrize(
    ("options", "width"),
    [
        ({}, 1280),
        ({"width": 160}, 160),
        ({"width": 161}, 480),
        ({"height": 1000}, 1280),
        ({"short_side": 224}, 480),
        ({"max_pixels": 14_000}, 160),
        ({"width": 128, "height": 128}, 480),
        ({"width": 128, "height": 128, "fit": "pad"}, 160),
        ({"crop": (0, 0, 64, 64), "width": 32}, 1280),
        ({"preset": "qwen3-vl"}, 1280),
        ({"preset": "qwen3-vl", "max_visual_tokens": 128}, 480),
    ],
)
def test_the_smallest_variant_that_is_large_enough_is_read(master, options, width):
    clip = fw.load_video(master, **options)
    assert clip.info.width == fw.plan(master, **options).info.width == width
    assert f"read the {width}x{clip.info.height} variant, of the playlist's 3" in clip.report.fallback
    assert clip.frames.shape == fw.load_video(master.parent / "1280/a.m3u8", **options).frames.shape


def test_an_open_video_keeps_the_variant_of_its_own_keywords(master):
    with fw.open_video(master, width=100) as video:
        assert video.read(width=400, strict=True).info.width == video.info.width == 160


@pytest.mark.parametrize(("options", "width"), [({}, 1280), ({"width": 160}, 160), ({"width": 161}, 1280)])
def test_the_best_variant_need_not_state_its_size_nor_unused_numbers_be_plain(master, options, width):
    master.with_name("loose.m3u8").write_text(
        "#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=900.5,AVERAGE-BANDWIDTH=800.5,FRAME-RATE=30000/1001\n"
        "1280/a.m3u8\n#EXT-X-STREAM-INF:PROGRAM-ID=a, BANDWIDTH=100, RESOLUTION=160x90\n160/a.m3u8\n"
    )
    assert fw.plan(master.with_name("loose.m3u8"), **options).info.width == width


def test_a_stream_with_no_codec_that_we_know_is_refused(master):
    master.with_name("others.m3u8").write_text(OTHERS)
    with pytest.raises(fw.InvalidMedia, match="cannot be decoded: xyz1"):
        fw.load_video(master.with_name("others.m3u8"))
