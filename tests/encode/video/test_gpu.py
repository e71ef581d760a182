"""The choice of device runs everywhere. Tests that need a GPU skip without one, in CI too."""

import dataclasses
from types import SimpleNamespace

import av
import numpy as np
import pytest

from framewire import InvalidRequest, load_audio
from framewire.encode.live.stream import StreamEncoder
from framewire.encode.options import EncodeOptions
from framewire.encode.tensors.pixels import iter_pixels
from framewire.encode.video.codecs import CODECS
from framewire.encode.video.encoder import EncoderSetup
from framewire.encode.video.files import encode_video, save_video
from tests.encode import playback
from tests.encode.playback import colour_bars, numbered, numbers, tone
from tests.support.clips import plain_decode
from tests.support.needs import need_gpu, need_module

# NVENC refuses small pictures.
SIZE = 320, 256
X264_SIGNATURE = b"x264 - core"


def can_run(encoder):
    """Asks FFmpeg directly, so that a fault in framewire's own trial fails a test and does not skip it."""
    try:
        context = av.CodecContext.create(encoder, "w")
        context.width, context.height, context.pix_fmt = *SIZE, "yuv420p"
        context.open()
    except (av.FFmpegError, ValueError):
        return False
    return True


def need_nvenc(codec="h264"):
    if not can_run(f"{codec}_nvenc"):
        pytest.skip(f"no GPU here runs {codec}_nvenc")


@pytest.fixture
def no_nvenc():
    if can_run("h264_nvenc"):
        pytest.skip("this machine has NVENC")


@pytest.fixture
def stand_in(monkeypatch):
    """x264 in NVENC's place, told from the CPU's own by its preset."""
    gpu = dataclasses.replace(CODECS["h264"], options={"preset": "ultrafast"})
    monkeypatch.setitem(CODECS, "h264", dataclasses.replace(CODECS["h264"], nvenc=gpu))


def test_cuda_without_a_gpu_is_a_clear_error_before_any_frame(no_nvenc, tmp_path):
    video = iter(numbered(3))
    with pytest.raises(InvalidRequest, match=r'h264_nvenc.*device="cpu"'):
        save_video(video, tmp_path / "a.mp4", fps=8, device="cuda")
    assert (len(list(video)), list(tmp_path.iterdir())) == (3, [])
    with pytest.raises(InvalidRequest, match="h264_nvenc"):
        StreamEncoder(fps=8, device="cuda")


def test_auto_without_a_gpu_uses_the_cpu_and_says_so(no_nvenc):
    with pytest.warns(RuntimeWarning, match="Encoding on the CPU.*h264_nvenc"):
        assert encode_video(numbered(3), fps=8, device="auto") == encode_video(numbered(3), fps=8)
    with pytest.warns(RuntimeWarning, match="Encoding on the CPU"):
        data = StreamEncoder(fps=8, device="auto").write(numbered(3))
    assert numbers(playback.frames(data)) == [0, 1, 2]


def test_a_codec_that_nvenc_lacks():
    with pytest.raises(InvalidRequest, match="no match for libvpx-vp9"):
        encode_video(numbered(1), fps=8, codec="vp9", device="cuda")
    with pytest.warns(RuntimeWarning, match="Encoding on the CPU"):
        encode_video(numbered(1), fps=8, codec="vp9", device="auto")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("device", [None, "cpu", "cuda", "auto"])
def test_a_working_gpu_encoder_is_used_only_on_request(stand_in, device):
    data = encode_video(numbered(3), fps=8, device=device)
    assert (b"cabac=0" in data) == (device in ("cuda", "auto"))


def test_auto_falls_back_from_a_size_that_only_the_gpu_refuses(monkeypatch):
    # x265 refuses tiny frames, as NVENC does.
    monkeypatch.setitem(CODECS, "h264", dataclasses.replace(CODECS["h264"], nvenc=CODECS["hevc"]))
    tiny = numbered(2, size=(8, 8))
    with pytest.warns(RuntimeWarning, match="8x8"):
        assert X264_SIGNATURE in encode_video(tiny, fps=8, device="auto")
    with pytest.raises(InvalidRequest, match="8x8"):
        encode_video(tiny, fps=8, device="cuda")


def test_a_gpu_is_named_by_its_number():
    def settings(device):
        return EncoderSetup.settings(
            SimpleNamespace(codec=codec, options=EncodeOptions(device=device), live=False), codec.nvenc
        )

    codec = CODECS["h264"]
    assert settings("cuda:1")["gpu"] == "1"
    assert "gpu" not in settings("cuda")
    with pytest.raises(InvalidRequest, match="No GPU here"):
        encode_video(numbered(2, size=SIZE), fps=8, device="cuda:99")


@pytest.mark.skipif(not hasattr(av.CodecContext, "supported_options"), reason="this PyAV lists no options")
@pytest.mark.parametrize("codec", ["h264", "hevc", "av1"])
def test_ffmpeg_knows_every_nvenc_setting(codec):
    gpu = CODECS[codec].nvenc
    if gpu.encoder not in av.codecs_available:
        pytest.skip(f"this FFmpeg has no {gpu.encoder}")
    known = {option.name for option in av.CodecContext.create(gpu.encoder, "w").supported_options.private}
    assert {*gpu.options, *gpu.live_options, gpu.quality_option, "gpu"} - known <= {"bf"}


@pytest.mark.parametrize("codec", ["h264", "hevc", "av1"])
def test_nvenc_writes_true_colours(codec):
    need_nvenc(codec)
    data = encode_video(iter(colour_bars(9, 256)), fps=24, codec=codec, device="cuda")
    (video,) = playback.streams(data)
    assert (video["codec_name"], video["color_space"], video["nb_read_packets"]) == (codec, "bt709", "9")
    assert playback.bar_error(playback.frames(data)) <= 3


@pytest.mark.filterwarnings("error")
def test_auto_takes_nvenc_and_keeps_every_frame():
    need_nvenc()
    data = encode_video(
        numbered(40, size=SIZE), fps=24, device="auto", audio=tone(1, 48000), sample_rate=48000
    )
    assert X264_SIGNATURE not in data
    assert numbers(playback.frames(data)) == list(range(40))


def test_nvenc_streams_without_holding_a_frame_back():
    need_nvenc()
    stream = StreamEncoder(fps=24, device="cuda")
    first, second = (stream.write(numbered(5, start, SIZE)) for start in (0, 5))
    assert numbers(playback.frames(first)) == [0, 1, 2, 3, 4]
    assert numbers(playback.frames(stream.init_segment + second)) == [5, 6, 7, 8, 9]


@pytest.mark.extras
@pytest.mark.parametrize("kind", ["float32", "float16", "bfloat16", "uint8"])
def test_a_gpu_tensor_gives_the_cpus_pixels_in_little_memory(kind):
    torch, gpu = need_module("torch"), need_gpu()
    video = torch.rand(3, 60, 720, 1280, device=gpu, generator=torch.Generator(gpu).manual_seed(0))
    video = (video * 255 if kind == "uint8" else video).to(getattr(torch, kind))
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    pixels = np.concatenate(list(iter_pixels(video)))
    assert torch.cuda.max_memory_allocated() - before < 150e6
    assert np.array_equal(pixels, np.concatenate(list(iter_pixels(video.cpu()))))


@pytest.mark.extras
@pytest.mark.parametrize("kind", ["float64", "bfloat16", "uint16", "int32"])
def test_gpu_frames_and_sound_make_the_file_that_their_copies_make(kind, tmp_path):
    torch, gpu = need_module("torch"), need_gpu()
    video = torch.from_numpy(numbered(12, size=SIZE)).permute(3, 0, 1, 2)[None] / 255
    span = {"uint16": (0, 65535), "int32": (0, 255)}.get(kind, (-1, 1))
    video = (span[0] + video * (span[1] - span[0])).to(getattr(torch, kind))
    sound = torch.as_tensor(tone(0.5, 48000))
    settings = {"fps": 24, "sample_rate": 48000, "value_range": span}
    save_video(video.to(gpu), tmp_path / "a.mp4", audio=sound.to(gpu), **settings)
    save_video(video, tmp_path / "b.mp4", audio=sound, **settings)
    ours, copied = (plain_decode(tmp_path / name)[0] for name in ("a.mp4", "b.mp4"))
    assert numbers(ours) == list(range(12))
    assert np.array_equal(ours, copied)
    assert np.array_equal(*(load_audio(tmp_path / name).samples for name in ("a.mp4", "b.mp4")))
