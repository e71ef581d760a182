"""Models by hub id and folder: in commands, workers and the server, and who may name one."""

import asyncio
import json
import pickle
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import numpy as np
import pytest

import framewire as fw
from framewire.client.arrays import unpack
from framewire.presets.processors.loading import load_offered
from tests.presets.families import family, small
from tests.presets.processors import processor, prompt_for, transformers
from tests.support.needs import need_module


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    small("glm-4v").save_pretrained(path := tmp_path_factory.mktemp("models") / "tuned")
    return path


@pytest.fixture(scope="module")
def loader():
    with fw.Loader(1) as workers:
        yield workers


@pytest.fixture(scope="module")
def expected(steady):
    return fw.load_video(steady, preset=small("glm-4v"), fps=0.5)


def assert_same(clip, expected):
    model = small("glm-4v")
    ours, theirs = (
        model(text=prompt_for(model, each.chat_content()), **each.to_transformers(), return_tensors="pt")
        for each in (clip, expected)
    )
    assert all(np.array_equal(ours[key], theirs[key]) for key in theirs)
    # Its processor repeats the last of five frames, which must not make the clip an uneven one.
    assert (clip.indices.tolist(), clip.form) == ([0, 60, 120, 180, 240, 240], "video")
    assert clip.visual_tokens == expected.visual_tokens == ours["mm_token_type_ids"].count_nonzero()


def test_a_folder_gives_what_its_processor_gives(folder, steady, expected, monkeypatch):
    monkeypatch.chdir(folder.parent)
    for name in (folder, str(folder), "tuned"):
        assert_same(clip := fw.load_video(steady, preset=name, fps=0.5), expected)
        assert (str(clip.preset), clip.preset.key) == ("tuned", expected.preset.key)
    assert_same(pickle.loads(pickle.dumps(clip)), expected)


def test_threads_load_a_folder_once_and_a_cache_keeps_its_versions_apart(tmp_path, steady, monkeypatch):
    cache, load = fw.Cache(), Mock(wraps=transformers.AutoProcessor.from_pretrained)
    monkeypatch.setattr(transformers.AutoProcessor, "from_pretrained", load)
    for count, side in ((2, 56), (3, 84)):
        limits = {"num_frames": count, "size": {"shortest_edge": side}, "crop_size": side}
        family("llava-next-video", **limits).save_pretrained(tmp_path)
        with ThreadPoolExecutor(3) as threads:
            clips = list(threads.map(lambda _: fw.load_video(steady, preset=tmp_path, cache=cache), range(3)))
        assert {clip.frames.shape[:2] for clip in clips} == {(count, side)}
    assert load.call_count == 2


def test_a_hub_id_gives_what_the_named_preset_gives(steady):
    processor("smolvlm2")
    ours, named = (
        fw.plan(steady, preset=name) for name in ("HuggingFaceTB/SmolVLM2-500M-Video-Instruct", "smolvlm2")
    )
    assert ours.indices.tolist() == named.indices.tolist()
    assert (ours.width, ours.height, ours.visual_tokens) == (named.width, named.height, named.visual_tokens)


def test_a_models_own_code_is_never_run(tmp_path, clip):
    own = {"processor_class": "Own", "auto_map": {"AutoProcessor": "own.Own"}}
    (tmp_path / "processor_config.json").write_text(json.dumps(own))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(fw.ModelError, match="own code is never run"):
        fw.load_video(clip, preset=tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "advice"),
    [("Qwen3VL", "Did you mean qwen3-vl?"), ("./no/such", "neither a folder nor a hub id"), (3, "one of")],
)
def test_a_mistaken_name_is_refused_before_the_source_is_opened(name, advice):
    with pytest.raises(fw.InvalidRequest, match=advice):
        fw.load_video("missing.mp4", preset=name)


def test_a_worker_outlives_a_deadline_that_is_shorter_than_its_imports(loader, steady, expected):
    data, model, hurry = steady.read_bytes(), small("glm-4v"), fw.Limits(deadline_seconds=0.3)
    loader.probe(data)
    with pytest.raises(fw.DeadlineExceeded):
        loader.load_video(data, preset=model, limits=hurry)
    assert_same(loader.load_video(data, preset=model, fps=0.5), expected)
    assert loader.stats().restarts == 0


def test_a_loader_takes_a_processor_but_no_name_from_an_untrusted_caller(loader, folder, steady, expected):
    data = steady.read_bytes()
    assert_same(loader.load_video(data, preset=small("glm-4v"), fps=0.5), expected)
    assert_same(asyncio.run(loader.aload_video(data, preset=folder, fps=0.5)), expected)
    assert_same(loader.load_video(data, preset=str(folder), fps=0.5, access=fw.Access.trusted()), expected)
    for read in (loader.load_video, lambda *args, **keywords: asyncio.run(loader.aplan(*args, **keywords))):
        with pytest.raises(fw.InvalidRequest, match="names no model to load"):
            read(data, preset=str(folder))
    with pytest.raises(fw.InvalidRequest, match="names no model to load"):
        fw.load_video(data, preset=str(folder), access=fw.Access.untrusted())


def test_a_batch_resumes_only_under_the_same_rules(tmp_path, clip):
    model, out = small("gemma4"), tmp_path / "out"
    assert fw.run_batch(clip, out, preset=model, workers=1).written == 1
    assert np.array_equal(
        np.load(next(out.rglob("*.npz")))["frames"], fw.load_video(clip, preset=model).frames
    )
    model.save_pretrained(folder := tmp_path / "saved")
    assert fw.run_batch(clip, out, preset=folder).kept == 1
    family("gemma4", patch_size=4, num_frames=3).save_pretrained(folder)
    with pytest.raises(fw.InvalidRequest, match="Repeat those options"):
        fw.run_batch(clip, out, preset=folder)


def test_the_server_takes_only_the_models_that_its_operator_offers(
    loader, folder, steady, expected, tmp_path
):
    need_module("fastapi")
    from starlette.testclient import TestClient

    from framewire.server.app import create_app
    from framewire.server.jobs.store import Store
    from framewire.server.services import Services
    from framewire.server.settings import Settings

    store = Store(tmp_path, keep_seconds=60, max_bytes=1 << 20, max_jobs=1)
    app = create_app(Services(Settings(), loader, store, None, None, load_offered([str(folder)])))
    http = TestClient(app, "http://127.0.0.1")

    def frames(**fields):
        return http.post("/v1/media/frames", files={"file": steady.read_bytes()}, data={"fps": 0.5, **fields})

    assert_same(unpack(bytearray(frames(preset="tuned", format="safetensors").content)), expected)
    reply = frames(preset="tuned").json()
    assert (reply["preset"], reply["visual_tokens"]) == ("tuned", expected.visual_tokens)
    refusal = frames(preset=str(folder))
    assert refusal.status_code == 400
    assert "'vllm', 'tuned', not" in refusal.json()["error"]["message"]
    assert '"vllm","tuned"]' in http.get("/openapi.json").text
    store.close()


def test_a_request_to_the_encode_worker_names_no_model(loader, folder):
    from framewire.integrations.dynamo.encode_worker import EncodeWorker

    worker = EncodeWorker(loader, None, preset=str(folder))
    with pytest.raises(fw.InvalidRequest, match="preset must be one of"):
        asyncio.run(worker.handle({"video_url": "data:,", "options": {"preset": str(folder)}}))
