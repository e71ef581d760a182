"""The plugin in vLLM's released registry and media reader, beside vLLM's own loaders.

vLLM is not installed: its modules are imported from its wheels. `python -m tests.integrations.vllm_engine`
runs a real engine.
"""

import types

import numpy as np
import pytest

import framewire as fw
from framewire.integrations import vllm as plugin
from tests.integrations.vllm_wheels import SUPPORTED, imported
from tests.support.clips import painted_numbers

BUDGET = "VLLM_MAX_MEDIA_REQUEST_DECODE_BYTES"


@pytest.fixture(scope="module", params=SUPPORTED)
def vllm(request):
    with imported(request.param) as modules:
        modules.load_plugins()
        yield modules


@pytest.fixture
def read(vllm):
    """What vLLM does with a video in a request, given its media_io_kwargs."""

    def read(source, video_backend="framewire", **keywords):
        budget = vllm.base.MediaDecodedBudget() if hasattr(vllm.envs, BUDGET) else None
        images = types.SimpleNamespace(decoded_budget=budget)
        reader = vllm.reader.VideoMediaIO(images, video_backend=video_backend, **keywords)
        frames, metadata = reader.load_bytes(
            source if isinstance(source, bytes) else source.read_bytes()
        ).media
        assert budget is None or budget.used == frames.nbytes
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


def test_only_the_operator_names_a_model_to_load(read, steady, tmp_path, monkeypatch):
    from tests.presets.families import small

    small("gemma4").save_pretrained(folder := tmp_path / "tuned")
    monkeypatch.setenv("FRAMEWIRE_PRESETS", str(folder))
    frames, metadata = read(steady, preset="tuned")
    assert np.array_equal(frames, fw.load_video(steady, preset=small("gemma4")).frames)
    assert times_of(metadata) * 30 == pytest.approx(painted_numbers(frames))
    with pytest.raises(ValueError, match="'vllm', 'tuned', not"):
        read(steady, preset=str(folder))


def test_a_processor_with_no_count_gets_vllms_and_one_that_enlarges_keeps_its_budget(
    read, steady, tmp_path, monkeypatch
):
    from tests.presets.families import small

    for name in ("internvl", "gemma4"):
        small(name).save_pretrained(tmp_path / name)
    monkeypatch.setenv("FRAMEWIRE_PRESETS", f"{tmp_path}/internvl,{tmp_path}/gemma4")
    counts = [len(read(steady, preset="internvl", **it)[0]) for it in ({}, {"fps": 4}, {"num_frames": -1})]
    assert counts == [32, 41, 309]
    frames, metadata = read(steady, preset="gemma4", max_visual_tokens=200)
    model, settings = small("gemma4"), {"do_sample_frames": metadata.pop("do_sample_frames")}
    inputs = model(text=model.video_token, videos=[frames], video_metadata=[metadata], **settings)
    assert 150 < inputs["input_ids"][0].count(model.video_token_id) <= 200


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


def test_a_lone_frame_is_one_that_qwen3s_processor_will_resize(read, steady):
    from tests.presets.processors import processor

    frames, metadata = read(steady, preset="qwen3-vl", last=1)
    assert painted_numbers(frames) == metadata["frames_indices"] == [308, 308]
    inputs = processor("qwen3-vl").video_processor(videos=[frames], do_sample_frames=False)
    tokens = fw.plan(steady, preset="qwen3-vl", last=1).visual_tokens
    assert np.prod(np.asarray(inputs["video_grid_thw"])) == tokens * 2 * 2


def test_the_options_of_load_video_pass_through(read, steady):
    frames, _ = read(steady, stride=100, num_frames=5, pad=True, short_side=60, color_matrix="bt709")
    assert (painted_numbers(frames), frames.shape[1:]) == ([0, 100, 200, 300, 300], (60, 100, 3))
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


def test_vllms_limit_on_pixels_holds(read, steady, monkeypatch):
    monkeypatch.setenv("VLLM_MAX_IMAGE_PIXELS", "20000")
    with pytest.raises(ValueError, match="200x120"):
        read(steady)


def test_vllms_memory_budget_holds_before_decoding_where_it_has_one(vllm, read, steady, monkeypatch):
    needed = 32 * 200 * 120 * 3
    monkeypatch.setenv(BUDGET, str(needed))
    assert read(steady)[0].nbytes == needed
    monkeypatch.setenv(BUDGET, str(needed - 1))
    if not hasattr(vllm.envs, BUDGET):
        assert read(steady)[0].nbytes == read(steady, "opencv")[0].nbytes
        return
    monkeypatch.setattr(plugin, "log_notes", lambda report: pytest.fail("the frames were decoded"))
    with pytest.raises(ValueError, match=BUDGET):
        read(steady)


def test_a_playlist_does_not_get_past_vllms_allowed_domains(read):
    with pytest.raises(Exception, match="HLS playlist"):
        read(b"#EXTM3U\n#EXTINF:2,\nhttp://127.0.0.1:1/a.ts\n#EXT-X-ENDLIST\n")
