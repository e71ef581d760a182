import subprocess
import sys
import wave
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from framewire import save_video
from framewire.cli.app import main
from tests.encode import playback
from tests.encode.playback import numbered, numbers, pitches, streams, tone
from tests.support.needs import media, need_module

VIDEO = numbered(12)
OUT = Path("out.mp4")


@pytest.fixture
def encode(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder, and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(arguments):
        output = [] if " -o " in arguments else ["-o", str(OUT)]
        monkeypatch.setattr(sys, "argv", ["framewire", "encode", *arguments.split(), *output])
        with pytest.raises(SystemExit) as exit:
            main()
        return (exit.value.code or 0, *capsys.readouterr())

    return run


def shown(path=OUT):
    return numbers(playback.frames(Path(path)))


def test_the_real_command_writes_a_models_npy(tmp_path):
    np.save(tmp_path / "a.npy", np.ascontiguousarray(VIDEO.transpose(3, 0, 1, 2) / 127.5 - 1, np.float32))
    flags = "--fps 30000/1001 --value-range -1,1 --codec-options crf=30 --codec-options preset=fast"
    command = [sys.executable, "-m", "framewire", "encode", "a.npy", "-o", "new/a.mp4", *flags.split()]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "new/a.mp4\n", "")
    path = tmp_path / "new/a.mp4"
    assert shown(path) == list(range(12))
    assert streams(path)[0]["r_frame_rate"] == "30000/1001"
    assert b"crf=30.0" in path.read_bytes()


def test_an_npz_brings_its_rate_and_sound(encode):
    np.savez_compressed("a.npz", clip=VIDEO, fps=12, audio=tone(1, 16000), sample_rate=16000)
    assert encode("a.npz") == (0, "out.mp4\n", "")
    assert [float(stream["duration"]) for stream in streams(OUT)] == [1, 1]
    assert pitches(playback.sound(OUT)) == pytest.approx([440], abs=2)
    encode("a.npz --no-audio --fps 6")
    assert [float(stream["duration"]) for stream in streams(OUT)] == [2]


def test_sampled_frames_play_at_the_rate_of_their_timestamps(encode):
    np.savez("a.npz", frames=VIDEO, timestamps=3 + np.arange(12) / 2, indices=np.arange(12))
    encode("a.npz")
    assert streams(OUT)[0]["r_frame_rate"] == "2/1"


def test_key_chooses_among_arrays(encode):
    np.savez("a.npz", before=VIDEO, after=numbered(2, 50))
    assert "holds before, after" in encode("a.npz --fps 8")[2]
    encode("a.npz --fps 8 --key after")
    assert shown() == [50, 51]


def test_a_batch_gives_numbered_files(encode):
    np.save("a.npy", VIDEO.reshape(2, 6, *VIDEO.shape[1:]))
    assert encode("a.npy --fps 8") == (0, "out-0000.mp4\nout-0001.mp4\n", "")
    assert shown("out-0001.mp4") == list(range(6, 12))


def test_a_folder_plays_in_the_order_of_its_numbers(encode):
    Path("shots").mkdir()
    for number, frame in enumerate(VIDEO):
        Image.fromarray(frame).save(f"shots/shot{number}.{'JPG' if number % 2 else 'png'}")
    Path("shots/._shot1.png").write_text("left by another system")
    Path("shots/notes.txt").write_text("not a frame")
    assert encode("shots --fps 8") == (0, "out.mp4\n", "warning: Passing over notes.txt: not images.\n")
    assert shown() == list(range(12))

    Image.fromarray(VIDEO[0, :40]).save("shots/shot20.png")
    assert "shot20.png is 64x40, but shot0.png is 64x48" in encode("shots --fps 8")[2]
    Path("shots/shot20.png").write_text("not a picture")
    assert "shot20.png" in encode("shots --fps 8")[2]
    assert shown() == list(range(12))


def test_a_video_keeps_its_frames_rate_and_sound(encode):
    # Matroska rounds times to milliseconds, which must neither drop nor repeat a frame.
    save_video(numbered(60), "a.mkv", fps=29.97, audio=tone(2, 48000, (440, 880)), sample_rate=48000)
    assert encode("a.mkv") == (0, "out.mp4\n", "")
    assert shown() == list(range(60))
    assert float(Fraction(streams(OUT)[0]["r_frame_rate"])) == pytest.approx(29.97, abs=0.02)
    assert pitches(playback.sound(OUT)) == pytest.approx([440, 880], abs=2)
    status, _, errors = encode("a.mkv -o a.gif")
    assert (status, "holds no sound" in errors) == (0, True)


@pytest.mark.parametrize(("fps", "due"), [(6, range(0, 12, 2)), (24, np.arange(12).repeat(2))])
def test_another_rate_keeps_a_videos_speed(encode, fps, due):
    save_video(VIDEO, "a.mp4", fps=12)
    encode(f"a.mp4 --fps {fps}")
    assert shown() == list(due)


def test_a_pause_in_a_video_of_varying_rate_keeps_its_length(encode):
    with av.open("a.mkv", "w") as container:
        stream = container.add_stream("libx264", rate=10, width=64, height=48)
        for pixels, tenth in zip(VIDEO, [0, 1, 5, 6], strict=False):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts = tenth
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    encode("a.mkv --fps 10")
    assert shown()[:7] == [0, 1, 1, 1, 1, 2, 3]
    assert "no room for 1 of its frames" in encode("a.mkv")[2]


def test_a_real_video_of_odd_size(encode):
    Path("bear.webm").symlink_to(media("bear-vp9-odd-dimensions.webm"))
    assert encode("bear.webm")[0] == 0
    assert playback.frames(OUT).shape == (30, 122, 162, 3)


@pytest.mark.parametrize("flags", ["--audio a.wav", "--audio samples.npy --sample-rate 8000"])
def test_audio_replaces_the_sources_own(encode, flags):
    save_video(VIDEO, "a.mp4", fps=12, audio=tone(1, 8000), sample_rate=8000)
    samples = (tone(3, 8000, [700]) * 32767).astype(np.int16)
    np.save("samples.npy", samples)
    with wave.open("a.wav", "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    assert encode(f"a.mp4 {flags}")[0] == 0
    assert pitches(playback.sound(OUT)) == pytest.approx([700], abs=2)


@pytest.mark.extras
def test_interpolation_and_upscaling(encode):
    need_module("cv2")
    np.save("a.npy", VIDEO)
    assert encode("a.npy --fps 12 --interpolation-exp 1 --upscale 2")[0] == 0
    (video,) = streams(OUT)
    assert (video["width"], video["height"], video["r_frame_rate"]) == (128, 96, "24/1")
    assert shown()[::2] == list(range(12))


def test_a_warning_is_one_line(encode):
    np.save("a.npy", np.where(VIDEO, 1, np.nan))
    status, _, errors = encode("a.npy --fps 8")
    assert (status, errors.count("\n")) == (0, 1)
    assert errors.startswith(f"warning: The frames hold {(VIDEO == 0).sum()} NaN values")


@pytest.mark.parametrize(
    ("arguments", "status", "advice"),
    [
        ("a.npy", 2, "Add --fps"),
        ("a.npy --fps fast", 2, "fps must be"),
        ("a.npy --fps 8 --key frames", 2, "single array"),
        ("a.npy --fps 8 --codec-options crf", 2, "NAME=VALUE"),
        ("a.npy --fps 8 --audio a.npy --no-audio", 2, "only one"),
        ("a.npy --fps 8 -o a.avi", 2, "Use one of .mp4"),
        ("a.npy --fps 8 --audio absent.wav", 1, "absent.wav"),
        ("absent.npy --fps 8 --layout CTHW", 1, "absent.npy"),
        ("cut.npy --fps 8", 1, "damaged"),
        ("cut.npz --fps 8", 1, "damaged"),
        ("pickled.npy --fps 8", 1, "other than arrays of numbers"),
        ("pickled.npz --fps 8", 1, "other than arrays of numbers"),
        (". --fps 8", 2, "no images"),
        ("a.mp4 -o a.mp4", 2, "the source itself"),
        ("a.mp4 --layout CTHW", 2, "describe arrays"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(encode, arguments, status, advice):
    save_video(VIDEO[:1], "a.mp4", fps=8)
    for save, suffix in [(np.save, "npy"), (np.savez, "npz")]:
        save(f"a.{suffix}", VIDEO)
        save(f"pickled.{suffix}", np.array([{}], object))
        Path(f"cut.{suffix}").write_bytes(Path(f"a.{suffix}").read_bytes()[:5000])
    before = set(Path().iterdir())
    found, output, errors = encode(arguments)
    assert (found, output, errors.count("\n")) == (status, "", 1)
    assert advice in errors
    assert set(Path().iterdir()) == before


def test_the_flags_of_encode_and_generate_need_no_av():
    code = "import sys, framewire.cli.commands.generate; assert 'av' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, timeout=60)
