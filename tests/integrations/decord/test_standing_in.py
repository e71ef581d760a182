"""`install`, under code that was written for decord."""

import importlib
import os
import subprocess
import sys

import numpy as np
import pytest

import framewire as fw
from framewire.integrations import decord
from tests.support.needs import media, need_module

original = need_module("decord")
PROGRAM = """
import importlib.metadata, importlib.util, multiprocessing, sys, warnings


def work(path):
    assert importlib.util.find_spec("decord")
    import decord.bridge
    from decord import AudioReader, VideoReader, cpu
    from decord._ffi.base import DECORDError
    from decord._ffi.ndarray import DECORDContext
    from decord.ndarray import NDArray
    from decord.video_reader import VideoReader as Same

    decord.logging.set_level(decord.logging.QUIET)
    reader = VideoReader(path, ctx=cpu(0))
    assert Same is VideoReader and DECORDError is decord.DECORDError and isinstance(reader[0], NDArray)
    assert isinstance(cpu(0), DECORDContext)
    metadata = importlib.metadata.metadata("decord")
    owners = VideoReader.__module__[:9], metadata["Summary"][:9]
    return *owners, metadata["Version"], decord.__version__, len(reader), "torch" in sys.modules


if __name__ == "__main__":
    search_path = list(sys.path)
    from framewire.integrations import decord, lerobot, torchcodec

    assert sys.path == search_path and "decord" not in sys.modules
    with warnings.catch_warnings(action="error"):
        decord.install()
        decord.install()
    print(*work(sys.argv[1]))
    for method in ("spawn", "forkserver"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            print(*pool.apply(work, sys.argv[1:]))
"""


def decord_modules():
    return {name: module for name, module in sys.modules.items() if name.partition(".")[0] == "decord"}


@pytest.fixture
def install(monkeypatch):
    """Installs over the real one until the test ends."""
    real = decord_modules()
    monkeypatch.setattr(sys, "path", list(sys.path))

    def install():
        with pytest.warns(RuntimeWarning, match="imported already"):
            decord.install()
        assert importlib.import_module("decord") is decord
        assert not set(decord_modules().values()) & set(real.values())

    yield install
    for name in decord_modules():
        del sys.modules[name]
    sys.modules.update(real)


def test_it_reaches_spawned_workers_only_when_asked_and_no_drop_in_loads_torch(clip, tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    said = subprocess.check_output(
        [sys.executable, tmp_path / "program.py", clip], text=True, env=environment
    )
    assert said.splitlines() == ["framewire framewire 0.6.0 0.6.0 60 False"] * 3


def test_whoever_holds_the_real_one_can_go_on_using_it(install, clip):
    install()
    assert original.VideoReader(str(clip))[3].asnumpy().shape == (64, 96, 3)


def test_qwen_vl_utils_gives_the_same(install, monkeypatch):
    qwen = need_module("qwen_vl_utils.vision_process")
    monkeypatch.setattr(qwen, "get_video_reader_backend", lambda: "decord")
    part = {"video": str(media("nasa_13013.mp4")), "video_start": 7.5, "video_end": 10}

    def fetch():
        (frames, metadata), fps = qwen.fetch_video(
            part, return_video_sample_fps=True, return_video_metadata=True
        )
        return frames.numpy().tobytes(), metadata, fps

    theirs = fetch()
    install()
    assert qwen.is_decord_available()
    assert fetch() == theirs
    assert theirs[1]["video_backend"] == "decord"


def test_transformers_gives_the_same(install):
    load_video = need_module("transformers.video_utils").load_video
    path = str(media("partly-fragmented.mp4"))
    theirs, their_metadata = load_video(path, fps=5, backend="decord")
    install()
    ours, metadata = load_video(path, fps=5, backend="decord")
    assert np.array_equal(ours, theirs)
    assert repr(metadata) == repr(their_metadata)


@pytest.mark.parametrize("name", ["AudioReader", "AVReader", "VideoLoader"])
def test_the_other_classes_say_what_to_use_instead(name, clip):
    with pytest.raises(fw.InvalidRequest, match=rf"has no {name}\. Use .*framewire\.load_"):
        getattr(decord, name)(str(clip), ctx=decord.cpu())
