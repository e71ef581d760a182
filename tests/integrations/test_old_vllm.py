"""The plugin beside a vLLM that is too old for it. tests/integrations/vllm_engine starts a real one."""

import importlib
import sys
import types

import pytest

from tests.integrations.vllm_wheels import TOO_OLD, imported

COMPLAINT = rf"needs vLLM 0\.32 or newer, and this is vLLM {TOO_OLD}"


@pytest.fixture
def vllm():
    with imported(TOO_OLD) as modules:
        yield modules


@pytest.fixture
def start(vllm):
    """The step that every start goes through. vLLM's own class for it imports the whole engine."""

    class EngineArgs:
        def create_engine_config(self, usage_context=None):
            return usage_context

    def start(**video_options):
        arguments = EngineArgs()
        arguments.media_io_kwargs = {"video": video_options} if video_options else {}
        return arguments.create_engine_config(usage_context="started")

    sys.modules["vllm.engine.arg_utils"] = types.SimpleNamespace(EngineArgs=EngineArgs)
    vllm.load_plugins()
    return start


def test_an_engine_that_does_not_name_the_loader_starts_and_reads_video(vllm, start, steady):
    assert start() == start(video_backend="opencv") == "started"
    frames, _ = vllm.reader.VideoMediaIO(None).load_bytes(steady.read_bytes()).media
    assert len(frames) == 32


def test_an_engine_that_names_the_loader_does_not_start(start, monkeypatch):
    with pytest.raises(ValueError, match=COMPLAINT):
        start(video_backend="framewire")
    monkeypatch.setenv("VLLM_VIDEO_LOADER_BACKEND", "framewire")
    with pytest.raises(ValueError, match=COMPLAINT):
        start()
    assert start(video_backend="opencv") == "started"


def test_a_request_that_names_the_loader_is_refused(vllm):
    vllm.load_plugins()
    with pytest.raises(ValueError, match=COMPLAINT):
        vllm.reader.VideoMediaIO(None, video_backend="framewire")


def test_a_vllm_without_a_registry_of_loaders_still_starts(vllm):
    registry = vllm.video.VIDEO_LOADER_REGISTRY
    del vllm.video.VIDEO_LOADER_REGISTRY
    vllm.load_plugins()
    assert "framewire" not in registry.name2class


@pytest.mark.parametrize("version", ["dev", "0.1.dev1+g5df63a7", "0.32.0rc1", "0.100.0+cpu", "1.0.0"])
def test_a_build_from_source_or_a_later_release_is_not_refused(version, vllm):
    importlib.import_module("vllm.version").__version__ = version
    vllm.load_plugins()
    assert isinstance(vllm.video.VIDEO_LOADER_REGISTRY.load("framewire"), vllm.video.VideoLoader)
