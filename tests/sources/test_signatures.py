"""Which formats are read, against what FFmpeg's own muxers write and a plain decode gives."""

import base64
import io
import re
import struct
import subprocess
from contextlib import suppress

import av
import numpy as np
import pillow_heif
import pytest
from PIL import Image

import framewire as fw
from framewire._core.cpus import keeping_priority
from framewire.sources.local import MemorySource
from framewire.sources.signatures import DEMUXERS, holds_video, signature_of, sniff
from tests.sources.reading import noise
from tests.support.needs import case, need_program

ALLOWED = DEMUXERS.split(",")
# By FFmpeg's source, these open files, devices or sockets that their input or its name points to.
OPEN_OTHERS = "concat dash hls image2 imf lavfi mlv rtp rtsp sap sdp vobsub avisynth vapoursynth".split()  # noqa: SIM905
# What the muxers write, and is refused all the same: games' formats, raw samples taken for one, and FITS.
KEPT_OUT = "adp adx alp apm argo_asf argo_cvg ast film_cpk fits kvag roq smjpeg wsaud".split()  # noqa: SIM905
ID3 = b"ID3\x04\0\0\0\0\x40\0" + bytes(8192)


def demuxers():
    """Those of this PyAV's FFmpeg, by the name that a whitelist takes."""
    found = {}
    for name in av.formats_available:
        with suppress(ValueError):
            format = av.format.ContainerFormat(name, "r")
            if format.is_input:
                found[name] = format
    return found


def write_video(muxer, codec=None, size=(176, 144), count=4):
    file = io.BytesIO()
    with keeping_priority(), av.open(file, "w", muxer) as container:
        stream = container.add_stream(codec or container.default_video_codec, 25)
        encoder = stream.codec_context
        names = [format.name for format in encoder.codec.video_formats]
        encoder.width, encoder.height, encoder.pix_fmt = *size, "yuv420p" if "yuv420p" in names else names[0]
        for number in range(count):
            pixels = np.full((size[1], size[0], 3), 40 * number % 200, np.uint8)
            pixels[8:40, 16 * number : 16 * number + 32] = 230
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts = number
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return file.getvalue()


def write_audio(muxer, codec=None, rate=48000, layout="stereo"):
    file = io.BytesIO()
    with av.open(file, "w", muxer) as container:
        stream = container.add_stream(codec or container.default_audio_codec, rate, layout=layout)
        tone = np.sin(np.arange(rate // 2) ** 1.2 / 50) * 9000
        frame = av.AudioFrame.from_ndarray(tone.astype(np.int16)[None], "s16", "mono")
        frame.sample_rate, frame.pts = rate, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


def plain_decode(data, kind, demuxer=None):
    """The demuxer's name, and the frames' green or the first channel's samples, as far as they decode."""
    name, parts = None, []
    with (
        suppress(av.FFmpegError, IndexError, ValueError),
        av.open(io.BytesIO(data), "r", demuxer) as container,
    ):
        name, resampler = container.format.name, av.AudioResampler("fltp")
        for frame in container.decode(**{kind: 0}):
            if kind == "video":
                parts.append(frame.to_ndarray(format="rgb24")[None, ..., 1])
            else:
                parts += [each.to_ndarray()[0] for each in resampler.resample(frame)]
    return name, np.concatenate(parts) if parts else None


def check_video(data, expected, tmp_path, name, strict=True):
    count, height, width = expected.shape
    clip = fw.load_video(data, first=count + 1, width=width, height=height, fit="stretch", strict=strict)
    assert len(clip.frames) == len(expected), name
    assert np.allclose(np.diff(clip.timestamps), 0.04, atol=0.03), name
    assert np.abs(clip.frames[..., 1].astype(int) - expected).mean() < 2, name
    (tmp_path / "nameless").write_bytes(data)
    assert holds_video(tmp_path / "nameless") or sniff(data).kind == "image", name


def check_audio(data, expected, name):
    """Where the ends lie is the audio tests' matter. Here the same sound must come."""
    samples = fw.load(data).samples[0]
    assert abs(len(samples) - len(expected)) <= 4096, name
    middle = expected[len(expected) // 2 :][:64]
    windows = np.lib.stride_tricks.sliding_window_view(samples, 64)
    assert np.abs(windows - middle).max(axis=1).min() < 1e-3, name


@pytest.mark.parametrize("kind", ["video", "audio"])
def test_what_each_bundled_muxer_writes_is_read_as_a_plain_decode_reads_it(kind, tmp_path):
    write, attempts = {
        "video": (write_video, [(), ("mpeg4",), ("libx264",)]),
        "audio": (write_audio, [(), (None, 8000, "mono"), ("pcm_s16le",), ("aac",), ("libopus",)]),
    }[kind]
    read = []
    # Animations have tests of their own. RTP is not a file, and GXF needs a video to time its audio by.
    for muxer in sorted(av.formats_available - {"avif", "webp", "rtp", "gxf"}):
        data = None
        for attempt in attempts:
            with suppress(av.FFmpegError, ValueError, TypeError):
                # A muxer with no file of its own would open others, or a device or socket.
                if not data and not av.format.ContainerFormat(muxer, "w").no_file:
                    data = write(muxer, *attempt)
        demuxer, expected = plain_decode(data or b"", kind)
        if demuxer in KEPT_OUT or (data and re.fullmatch(r"[suf]\d+([lb]e)?", muxer)):
            with pytest.raises(fw.InvalidMedia):
                fw.load(data)
        elif expected is not None:
            if kind == "video":
                check_video(data, expected, tmp_path, muxer)
            else:
                check_audio(data, expected, muxer)
            read.append(muxer)
    assert len(read) > 30


def test_what_only_the_ffmpeg_command_writes_is_read_too(tmp_path):
    videos = {
        "dirac": [],
        "dnxhd": ["-profile:v", "dnxhr_lb", "-pix_fmt", "yuv422p", "-s", "256x128"],
        "dv": ["-s", "720x576", "-pix_fmt", "yuv420p"],
        "gxf": ["-s", "720x576"],
        "mpjpeg": [],
    }
    sounds = {"dts": [], "truehd": [], "mlp": [], "gsm": ["-ar", "8000", "-ac", "1"]}
    command = [need_program("ffmpeg"), "-v", "error", "-f", "lavfi", "-i", "testsrc=176x144:d=0.12,hue=s=0"]
    command += ["-f", "lavfi", "-i", "anoisesrc=d=1:a=0.3:seed=1"]
    for muxer, options in {**videos, **sounds}.items():
        track = str(int(muxer in sounds))
        command += ["-map", track, *options, "-strict", "-2", "-f", muxer, tmp_path / muxer]
    subprocess.run(command, check=True)
    for muxer in videos:
        data = (tmp_path / muxer).read_bytes()
        check_video(data, plain_decode(data, "video")[1], tmp_path, muxer)
        if muxer in ("gxf", "mpjpeg"):
            assert fw.load_video(data[:-300]).report.damage
    for muxer in sounds:
        data = (tmp_path / muxer).read_bytes()
        check_audio(data, plain_decode(data, "audio", muxer)[1], muxer)


def test_speech_in_a_sphere_file_is_read():
    content = case("speech.sph").read_bytes()
    audio = fw.load_audio(case("speech.sph"))
    assert audio.samples.shape == (1, 16_000)
    assert np.array_equal(audio.samples[0], np.frombuffer(content[1024:], "<i2") / 32768)
    assert np.array_equal(fw.load(base64.b64encode(content).decode()).samples, audio.samples)


@pytest.mark.parametrize(
    "header",
    [
        b"NIST_1A\n   1024\nchannel_count -i 1\nsample_rate -i 8000\nsample_n_bytes -i 1\n"
        b"sample_coding -s4 ulaw\nend_head\n".ljust(1024),
        b"PVF1\n1 8000 8\n",
    ],
    ids=["sphere", "pvf"],
)
def test_a_header_of_text_before_samples_that_look_like_text_is_audio(header):
    data = header + b"quiet" * 1600
    assert np.array_equal(fw.load_audio(data).samples[0], plain_decode(data, "audio")[1])


FRONTS = {
    "an ID3 tag": ID3,
    "zeros": bytes(1000),
    "noise": noise(1001, seed=3),
    "a stream's headers": b"ICY 200 OK\r\nicy-name: radio\r\n\r\n",
    "pages of warnings": b"<br />\n<b>Warning</b>: headers were already sent<br />\n" * 80,
}


@pytest.mark.parametrize("front", FRONTS)
def test_media_is_found_behind_what_stands_in_front(front, tmp_path):
    for muxer in ("mpegts", "mpeg"):
        data = FRONTS[front] + write_video(muxer, "mpeg2video", count=50)
        check_video(data, plain_decode(data, "video")[1], tmp_path, muxer, strict=False)
    data = FRONTS[front] + write_audio("mp2")
    check_audio(data, plain_decode(data, "audio")[1], "mp2")
    (tmp_path / "sound").write_bytes(data)
    assert not holds_video(tmp_path / "sound")


def test_motion_jpeg_2000_is_not_taken_for_a_still(tmp_path):
    movie = write_video("mov", "mpeg4")
    # The new boxes take the place of ftyp and wide, so that the offsets in the index hold.
    front = b"\0\0\0\x0cjP  \r\n\x87\n\0\0\0\x10ftypmjp2\0\0\0\0"
    assert movie[len(front) + 4 :].startswith(b"mdat")
    check_video(front + movie[len(front) :], plain_decode(movie, "video")[1], tmp_path, "mj2")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "latin-1"])
def test_long_text_is_still_called_text(encoding):
    with pytest.raises(fw.InvalidMedia, match="plain text"):
        fw.load(("Good morning, this is no café.\n" * 501).encode(encoding))


def test_noise_is_not_taken_for_media():
    for seed in range(300):
        signature = signature_of(MemorySource(noise(4096, seed), ""))
        assert signature is None or signature.kind == "audio"
    for data in (*(noise(20_000, seed) for seed in range(20)), bytes(20_000), b"\x1b[31m\x01art\n" * 999):
        with pytest.raises(fw.InvalidMedia):
            fw.load(data)


@pytest.mark.filterwarnings("ignore:The demuxer did not use")
def test_no_allowed_demuxer_opens_another_file(tmp_path):
    secret, content = tmp_path / "secret.mp2", write_audio("mp2")
    secret.write_bytes(content)
    mark = content[2000:2064]
    documents = [
        f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{secret}\n#EXT-X-ENDLIST\n",
        f"ffconcat version 1.0\nfile '{secret}'\n",
    ]
    # Every safeguard but the choice of demuxer is off.
    options = {"safe": "0", "protocol_whitelist": "file", "allowed_extensions": "ALL", "extension_picky": "0"}

    def reaches_the_secret(name):
        found = b""
        for document in documents:
            with (
                suppress(av.FFmpegError, ValueError),
                av.open(io.BytesIO(document.encode()), "r", name, container_options=dict(options)) as file,
            ):
                found += b"".join(bytes(packet) for packet, _ in zip(file.demux(), range(9), strict=False))
        return mark in found

    bundled = demuxers()
    assert reaches_the_secret("hls") and reaches_the_secret("concat")
    assert set(ALLOWED) - set(bundled) <= {"apv"}
    assert not set(ALLOWED) & {*OPEN_OTHERS, *KEPT_OUT, "tty", "bin", "data", "rawvideo", "s16le"}
    for name in set(ALLOWED) & set(bundled):
        assert not bundled[name].no_file and not reaches_the_secret(name), name
    for document in documents:
        # The second form does not look like text, so only the choice of demuxer stops it.
        for data in (document.encode(), document.encode() + b"#\x01\n"):
            with pytest.raises(fw.InvalidMedia):
                fw.load(data)


def test_avif_and_heic_are_labelled_as_images():
    avif, heic = io.BytesIO(), io.BytesIO()
    Image.new("RGB", (16, 16)).save(avif, "AVIF")
    pillow_heif.from_pillow(Image.new("RGB", (16, 16))).save(heic)
    files = {
        "image/avif": avif.getvalue(),
        "image/heic": heic.getvalue(),
        "video/mp4": write_video("mp4"),
        "video/quicktime": write_video("mov"),
    }
    for kind, data in files.items():
        assert fw.to_data_url(data).startswith(f"data:{kind};base64,")


def picture():
    """Of colours that a palette holds exactly."""
    pixels = np.zeros((32, 32, 3), np.uint8)
    pixels[:, :16, 0] = pixels[:8, :, 1] = pixels[20:, 20:, 2] = 255
    return pixels


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        *((format, "RGB", {}) for format in ("ICO", "QOI", "PCX", "SGI", "DDS", "TGA")),
        ("ICO", "RGB", {"bitmap_format": "bmp"}),
        ("TGA", "RGBA", {"rle": True, "id_section": b"made by a test"}),
        ("TGA", "P", {}),
        ("TGA", "L", {}),
        ("PCX", "P", {}),
        ("XBM", "1", {}),
    ],
)
def test_stills_that_pillow_writes_are_images(format, mode, options):
    file, image = io.BytesIO(), Image.fromarray(picture()).convert(mode)
    image.save(file, format, **options)
    expected = np.asarray(image.convert("RGB"))
    # An XBM's set bits are black, but Pillow writes them for white.
    assert np.array_equal(fw.load(file.getvalue()), ~expected if format == "XBM" else expected)


@pytest.mark.parametrize(
    ("codec", "layout"),
    [
        *((codec, "rgb24") for codec in ("dpx", "pam", "xwd", "sgi", "pcx", "qoi")),
        *((codec, "gbrpf32le") for codec in ("exr", "hdr", "pfm")),
        *((codec, "bgr24") for codec in ("sunrast", "targa")),
    ],
)
def test_stills_that_ffmpeg_writes_are_images(codec, layout):
    encoder = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.pix_fmt = 32, 32, layout
    [packet] = (
        encoder.encode(av.VideoFrame.from_ndarray(picture()).reformat(format=layout)) + encoder.encode()
    )
    image = fw.load(bytes(packet))
    assert isinstance(image, Image.Image)
    assert np.abs(np.asarray(image, int) - picture()).max() <= 2


def test_audio_that_nothing_here_can_write_is_read():
    """A header by each format's description, before noise."""
    bits = noise(8192)
    described = struct.pack("<6IQ2I", 1, 0, 1, 1, 2_822_400, 1, 8 * len(bits), 4096, 0)
    sound = b"SND FS  " + struct.pack(">QI", 4, 2_822_400) + b"CHNL" + struct.pack(">QH", 6, 1) + b"C   "
    sound += b"CMPR" + struct.pack(">Q", 6) + b"DSD \0\0"
    dff = (
        b"DSD FVER"
        + struct.pack(">QI", 4, 0x01050000)
        + b"PROP"
        + struct.pack(">Q", len(sound))
        + sound
        + b"DSD "
        + struct.pack(">Q", len(bits))
        + bits
    )
    files = {
        "dsf": struct.pack("<4s3Q4sQ", b"DSD ", 28, 92 + len(bits), 0, b"fmt ", 52)
        + described
        + struct.pack("<4sQ", b"data", 12 + len(bits))
        + bits,
        "iff": b"FRM8" + struct.pack(">Q", len(dff)) + dff,
        "qoa": struct.pack(">4s2I2H", b"qoaf", 5120, 1 << 24 | 8000, 5120, 2072) + bytes(16) + bits[:2048],
        "ilbc": b"#!iLBC20\n" + bytes(byte & 0x7E for byte in bits[: 38 * 50]),
    }
    for name, data in files.items():
        demuxer, expected = plain_decode(data, "audio")
        assert (demuxer, sniff(data).kind) == (name, "audio")
        check_audio(data, expected, name)
