"""The plugin in vLLM's released registry and media reader, beside vLLM's own loaders.

vLLM is not installed: its modules are imported from its wheel, which this fetches:

    pip download --no-deps --only-binary :all: vllm==0.35.0 -d .cache/vllm
"""

import importlib
import os
import sys
import tomllib
import types
from importlib.metadata import EntryPoint
from pathlib import Path

import numpy as np
import pytest

from tests.support.clips import painted_numbers
from tests.support.needs import missing, need_module

ROOT = Path(__file__).parents[2]
# Their `__init__` files start the whole engine. Every module below them is the real one.
BARE_PACKAGES = ("vllm", "vllm.multimodal", "vllm.multimodal.media", "vllm.utils")


@pytest.fixture(scope="module")
def vllm():
    need_module("torch")
    need_module("cv2")
    folder = Path(os.environ.get("FRAMEWIRE_TEST_VLLM", ROOT / ".cache" / "vllm"))
    wheel = max(folder.glob("vllm-*.whl"), default=None) or missing(f"{folder} holds no vLLM wheel")
    group = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VLLM_CONFIGURE_LOGGING", "0")
        for name in BARE_PACKAGES:
            sys.modules[name] = package = types.ModuleType(name)
            package.__path__ = [str(wheel.joinpath(*name.split(".")))]
        try:
            plugins = importlib.import_module("vllm.plugins")
            declared = [EntryPoint(name, value, key) for key in group for name, value in group[key].items()]
            with pytest.MonkeyPatch.context() as installed:
                installed.setattr(
                    "importlib.metadata.entry_points",
                    lambda group: [entry for entry in declared if entry.group == group],
                )
                plugins.load_general_plugins()
            yield types.SimpleNamespace(
                video=importlib.import_module("vllm.multimodal.video"),
                reader=importlib.import_module("vllm.multimodal.media.video"),
                base=importlib.import_module("vllm.multimodal.media.base"),
            )
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "vllm"]:
                del sys.modules[name]


@pytest.fixture
def read(vllm):
    """What vLLM does with a video in a request, given its media_io_kwargs."""

    def read(source, video_backend="framewire", **keywords):
        images = types.SimpleNamespace(decoded_budget=vllm.base.MediaDecodedBudget())
        reader = vllm.reader.VideoMediaIO(images, video_backend=video_backend, **keywords)
        frames, metadata = reader.load_bytes(
            source if isinstance(source, bytes) else source.read_bytes()
        ).media
        assert images.decoded_budget.used == frames.nbytes
        return frames, metadata

    return read


def times_of(metadata):
    return np.array(metadata["frames_indices"]) / metadata["fps"]


def test_the_entry_point_adds_a_loader_and_takes_over_no_model(vllm):
    registry = vllm.video.VIDEO_LOADER_REGISTRY
    assert isinstance(registry.load("framewire"), vllm.video.VideoLoader)
    assert "framewire" not in registry.processor2backend.values()


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"num_frames": 5},
        {"num_frames": -1},
        {"fps": 1},
        {"fps": 9},
        {"fps": 9, "num_frames": -1},
        {"fps": 0.01},
    ],
    ids=str,
)
def test_it_gives_what_the_default_loader_gives(keywords, read, steady):
    frames, metadata = read(steady, **keywords)
    their_frames, theirs = read(steady, "opencv", **keywords)
    assert (frames.shape, frames.dtype) == (their_frames.shape, their_frames.dtype)
    assert painted_numbers(frames) == painted_numbers(their_frames)
    assert np.abs(frames.astype(np.int16) - their_frames).mean() < 3
    for key in ("total_num_frames", "fps", "duration", "frames_indices", "do_sample_frames"):
        assert metadata[key] == pytest.approx(theirs[key]), key


@pytest.mark.parametrize(("preset", "loader"), [("qwen2.5-vl", "qwen2_vl"), ("qwen3-vl", "qwen3_vl")])
@pytest.mark.parametrize("keywords", [{}, {"fps": 5}, {"max_frames": 6}], ids=str)
def test_a_preset_gives_the_frames_of_vllms_loader_for_that_model(preset, loader, keywords, read, steady):
    # vLLM adds the processor's own frame limits to every call.
    keywords = {"min_frames": 4, "max_frames": 768, **keywords}
    frames, metadata = read(steady, preset=preset, **keywords)
    _, theirs = read(steady, loader, **keywords)
    assert painted_numbers(frames) == metadata["frames_indices"] == theirs["frames_indices"]
    assert metadata["total_num_frames"] == theirs["total_num_frames"]


@pytest.mark.parametrize("preset", ["vllm", "qwen3-vl"])
def test_times_are_true_at_a_variable_rate(preset, read, variable, uneven_times):
    frames, metadata = read(variable, preset=preset, num_frames=7)
    assert len(frames) == (14 if preset == "qwen3-vl" else 7)
    assert times_of(metadata) == pytest.approx(uneven_times[painted_numbers(frames)], abs=0.001)


def test_qwen2_5_gets_what_is_on_screen_at_even_times(read, variable, uneven_times):
    frames, metadata = read(variable, preset="qwen2.5-vl", num_frames=10)
    times, gap = times_of(metadata), metadata["total_num_frames"] / len(frames) / metadata["fps"]
    assert times == pytest.approx(np.arange(10) * gap, abs=0.002)
    assert painted_numbers(frames) == (np.searchsorted(uneven_times, times + 0.001) - 1).tolist()
    with pytest.raises(ValueError, match="unevenly spaced"):
        read(variable, preset="qwen2.5-vl", select="changes")


def test_the_options_of_load_video_pass_through(read, steady):
    frames, metadata = read(steady, last=3, width=100, max_frames=768, frame_recovery=True)
    assert (painted_numbers(frames), frames.shape[1:]) == ([306, 307, 308], (60, 100, 3))
    assert metadata["do_sample_frames"] is False


@pytest.mark.parametrize(
    "keywords",
    [{"access": "any"}, {"limits": {}}, {"fpss": 2}, {"fps": "2"}, {"num_frames": 2.5}, {"preset": []}],
    ids=str,
)
def test_bad_keywords_are_the_clients_error(keywords, read, steady):
    with pytest.raises(ValueError, match=next(iter(keywords))):
        read(steady, **keywords)


def test_a_bad_file_is_the_clients_error(read):
    with pytest.raises(ValueError):
        read(b"no video at all" * 20)


@pytest.mark.parametrize(
    ("variable_name", "complaint"),
    [("VLLM_MAX_IMAGE_PIXELS", "200x120"), ("VLLM_MAX_MEDIA_REQUEST_DECODE_BYTES", "decoded media exceeds")],
)
def test_vllms_limits_hold(variable_name, complaint, read, steady, monkeypatch):
    monkeypatch.setenv(variable_name, "20000")
    with pytest.raises(ValueError, match=complaint):
        read(steady)
