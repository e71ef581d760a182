"""The docs' Python examples, run as they stand. A test finds its example by a piece of the code."""

import asyncio
import base64
import inspect
import re
import subprocess
import sys
import types
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import framewire as fw
from framewire.generate import Engine, Lora
from tests.docs.pages import python_examples
from tests.support.clips import numbered_clip, paint, painted_numbers
from tests.support.generators import PATIENCE, PLASMA, Scripted, numbered
from tests.support.loopback import NIXL_ENVIRONMENT
from tests.support.needs import need_module
from tests.support.server import Server
from tests.support.talks import talk

pytestmark = pytest.mark.usefixtures("folder")
extras = pytest.mark.extras

EXAMPLES = python_examples()
NOT_RUN = {
    "fw.RayLoader(": "It needs a Ray cluster. tests/workers/ray starts one and makes the same calls.",
    "ray.data.from_items": "It needs a Ray cluster. tests/workers/ray runs the same in ray_data.py.",
}
PIECES = list(NOT_RUN)


def example_with(piece):
    PIECES.append(piece)
    return pytest.mark.parametrize("example", [each for each in EXAMPLES if piece in each.text], ids=str)


def numbers_in(video):
    return [number for batch in fw.iter_video(video) for number in painted_numbers(batch.frames)]


def spaced(count, total=100):
    return np.linspace(0, total - 1, count).astype(int).tolist()


def data_url(name):
    """A `Loader` with its default policy refuses a loopback server."""
    return fw.to_data_url(Path(name).read_bytes())


# Reading


@example_with('"preview.mp4"')
def test_the_first_example(example, capsys):
    example.run()
    assert capsys.readouterr().out.startswith("(16, 252, 448, 3) [0.")
    assert numbers_in("preview.mp4") == spaced(16)


@example_with('info = fw.probe("talk.mp4")')
def test_probing_and_reading(example):
    names = example.run()
    clip = names["clip"]
    assert (names["info"].num_frames, clip.frames.shape) == (100, (16, 252, 448, 3))
    assert painted_numbers(clip.frames) == clip.indices.tolist() == spaced(16)
    assert clip.timestamps == pytest.approx(clip.indices / 30)


@example_with("clip.contact_sheet(")
def test_the_quickstart(example):
    frames = example.run()["frames"]
    assert painted_numbers(frames) == numbers_in("small.mp4") == list(range(0, 100, 15))
    assert fw.load_image("sheet.jpg").width // 320 == 4


@example_with("indices=[40, 7, 7]")
def test_choosing_frames(example, capsys):
    names = example.run()
    assert painted_numbers(names["span"].frames) == [30, 45, 60, 75]
    assert painted_numbers(names["exact"].frames) == [40, 7, 7]
    assert names["square"].frames.shape == (4, 224, 224, 3)
    assert capsys.readouterr().out == "64\n36\n"


@example_with("num_frames=4, exact=False")
def test_reading_by_the_seek_index(example):
    numbered_clip("talk.ts", 100, options={"g": "20"})
    clip = example.run()["clip"]
    assert painted_numbers(clip.frames) == clip.indices.tolist() == spaced(4)
    assert (clip.info.exact, clip.report.fallback) == (False, None)


@example_with("crop=(40, 0, 120, 90)")
def test_clips_of_one_shape(example):
    clip = example.run()["clip"]
    assert (clip.frames.shape, clip.indices.tolist()) == ((16, 60, 80, 3), list(range(30, 94, 4)))


@example_with("with fw.watch(")
def test_watching(example, camera, capsys):
    clip = example.run(camera)["clip"]
    assert painted_numbers(clip.frames) == [20, 25, 30, 35]
    assert capsys.readouterr().out.startswith("[0.  0.5 1.  1.5] 0 []")


@example_with("loader.awatch(")
def test_watching_in_a_loader(example, camera, capsys):
    with fw.Loader(1, access=fw.Access.untrusted(allow_hosts=["127.0.0.1"])) as loader:
        asyncio.run(example.run()["follow"](loader, *camera.values()))
    assert capsys.readouterr().out.endswith("changed at 3.9 s\n")


@example_with("with fw.open_video(")
def test_an_open_video(example):
    names = example.run()
    assert painted_numbers([names["frame"], *names["frames"]]) == [7, *range(10, 74, 4)]
    assert painted_numbers(names["clip"].frames) == [45, 48]


@extras
@example_with("class Clips(torch.utils.data.Dataset)")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_dataset(example, capsys):
    torch = need_module("torch")
    names = example.run(paths=["talk.mp4", "clip.mp4"])
    assert capsys.readouterr().out == "torch.Size([2, 3, 16, 224, 224])\n"
    long, short = names["batch"].transpose(1, 2)
    # Twelve frames give three at that stride, and the last is repeated.
    assert [len(torch.unique(clip, dim=0)) for clip in (long, short)] == [16, 3]


@example_with("fw.load_audio(")
def test_audio(example):
    samples = example.run()["audio"].samples
    assert (samples.shape, samples.dtype) == ((1, 4000), np.float32)


@example_with("except FileNotFoundError")
def test_missing_and_damaged_files(example, capsys):
    example.run()
    assert capsys.readouterr().out == "No such file\n"
    Path("upload.mp4").write_bytes(b"")
    example.run()
    assert "empty" in capsys.readouterr().out
    whole = fw.encode_video(numbered(0, 24), fps=24)
    Path("upload.mp4").write_bytes(whole[:-200])
    (damage,) = example.run()["clip"].report.damage
    assert damage.reason in capsys.readouterr().out


@example_with('"Bearer " + token')
def test_a_url_with_a_header(example, files, capsys):
    clip = example.run(url=f"{files.base}/talk.mp4", token="secret")["clip"]
    assert painted_numbers(clip.frames) == spaced(32)
    assert files.seen[-1].headers["authorization"] == "Bearer secret"
    assert int(capsys.readouterr().out) > 0


@example_with("access = fw.Access.untrusted(")
def test_an_access_policy(example, files, folder):
    access = example.run({"media.example": files.host, "/srv/videos": folder / "clips"})["access"]
    assert fw.probe(f"{files.base}/talk.mp4", access=access).num_frames == 100
    assert fw.probe("clips/first.mp4", access=access).num_frames == 12
    with pytest.raises(fw.AccessDenied):
        fw.probe("talk.mp4", access=access)


@example_with("cache = fw.Cache(")
def test_a_cache(example, files, folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    before = files.bytes_sent
    names = example.run(url=f"{files.base}/long.mp4")
    assert painted_numbers(names["detail"].frames) == list(range(240, 280))
    assert files.bytes_sent - before <= Path("long.mp4").stat().st_size
    assert list(folder.glob(".cache/framewire/*/*"))


@example_with("with fw.Loader(workers=4")
def test_a_loader(example, files):
    clip = example.run({"media.example": files.host}, url=f"{files.base}/talk.mp4")["clip"]
    assert painted_numbers(clip.frames) == list(range(0, 100, 15))


@example_with("loader.aiter_video(")
def test_a_loader_in_an_event_loop(example):
    names = example.run(url=data_url("talk.mp4"))
    assert painted_numbers(names["clip"].frames) == spaced(8)
    assert painted_numbers(names["batch"].frames) == [96, 99]


@example_with("fw.run_batch(")
def test_a_batch(example):
    names = example.run()
    with names["arrays"] as arrays:
        assert (names["result"].written, painted_numbers(arrays["frames"])) == (1, spaced(8, 12))


@extras
@example_with("fw.EncodeWorker(")
def test_frames_over_nixl(example, monkeypatch):
    for name, value in NIXL_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    need_module("nixl")
    url, frames = data_url("talk.mp4"), np.zeros((16, 336, 336, 3), np.uint8)

    async def run():
        async with fw.Loader(1) as loader, fw.NixlLink() as link, fw.NixlLink() as other:
            # The example's worker serves one request and ends, so its consumer is given another.
            send = fw.EncodeWorker(loader, link, num_frames=16).handle
            offer = await other.offer_writable(first := np.zeros_like(frames))
            request = {"video_url": url, "serialized_request": offer.metadata}
            running, names = example.start(url=url, frames=frames, request=request, send=send)
            await asyncio.gather(running, offer.wait())
            return first, frames, names["received"]

    assert [painted_numbers(each) for each in asyncio.run(run())] == [spaced(16)] * 3


# Writing


@example_with("fw.encode_video(")
def test_writing_files(example):
    video = numbered(0, 24).transpose(3, 0, 1, 2) / 255
    names = example.run(
        video=video, decoded=video * 2 - 1, wave=np.zeros((2, 48000), "f4"), images=[paint(0), paint(1)]
    )
    assert numbers_in("out.mp4") == list(range(24))
    info = fw.probe(names["url"])
    assert (info.num_frames, info.has_audio) == (24, True)
    assert [path.as_posix() for path in names["paths"]] == ["out/cat-0000.png", "out/cat-0001.png"]


@example_with("for frames, wave in model")
def test_a_live_stream(example):
    sent = []
    model = [(numbered(start, 12) / 127.5 - 1, np.zeros((2, 24000), "f4")) for start in (0, 12)]
    example.run(model=model, send=sent.append)
    assert numbers_in(sent[0]) == list(range(12))
    assert numbers_in(b"".join(sent)) == list(range(24))
    assert fw.probe(b"".join(sent)).has_audio


@example_with("fw.FrameEncoder(")
def test_realtime_frames(example):
    assert np.array_equal(example.run(chunk=numbered(0, 4))["frames"], numbered(0, 4))


@extras
@example_with("fw.Enhancement(")
def test_enhancing(example):
    need_module("cv2")
    example.run(chunks=[numbered(0, 3), numbered(3, 3)])
    info = fw.probe("out.mp4")
    assert (info.width, info.height, info.fps) == (192, 128, 32)
    assert numbers_in("out.mp4")[::2] == list(range(6))


# Asking and grading, with a served model as the default one


@example_with("audio=True, sample_rate=16000")
def test_frames_with_their_audio(example):
    talk(Path("talk.mp4"), 4, "aac")
    audio = example.run()["clip"].audio
    assert (audio.start, audio.samples.shape) == (1, (1, 32000))


@example_with("fw.find_shots(")
def test_a_shot_is_read_by_its_times(example):
    names = example.run()
    shot = names["shots"][0]
    assert painted_numbers(names["clip"].frames) == list(range(shot.first_index, shot.last_index + 1))
    assert names["shots"][-1].last_index == 99


@example_with('select="shots"')
def test_frames_are_spread_over_shots(example):
    clip = example.run()["clip"]
    assert painted_numbers(clip.frames) == clip.indices.tolist()
    assert len(set(clip.indices)) == 8


@example_with('fw.cut("long.mp4"')
def test_cutting(example):
    assert example.run()["quick"].copied
    assert numbers_in("part.mp4") == numbers_in("quick.mp4") == list(range(40, 80))


@example_with('fw.load_subtitles("film.mkv"')
def test_subtitles(example, capsys):
    example.run()
    assert capsys.readouterr().out.startswith("0.5 1.25 Hello, world.\n")


@example_with("fw.ask(")
def test_asking(example, model, monkeypatch, capsys):
    monkeypatch.setattr(fw, "open_backend", partial(fw.open_backend, upstream=model.url))
    example.run()
    assert capsys.readouterr().out == "I see 16 pictures."


@example_with("fw.grade(")
def test_grading(example, model, monkeypatch, capsys):
    monkeypatch.setattr(fw, "grade", partial(fw.grade, backend=fw.open_backend(upstream=model.url)))
    example.run()
    assert re.match(r"1 True 2\.\d+ saw .*\n2 True 4\.\d+ saw .*\n3 False None ", capsys.readouterr().out)


@example_with("from framewire import EndpointHandler")
def test_the_endpoint_handler(example, model):
    handler = example.run()["EndpointHandler"](backend=fw.open_backend(upstream=model.url))
    body = {
        "inputs": base64.b64encode(Path("talk.mp4").read_bytes()).decode(),
        "parameters": {"max_frames": 3},
    }
    assert handler(body)["generated_text"] == "I see 3 pictures."


# Generating


@pytest.fixture
def pipelines(monkeypatch):
    """The tiny pipelines, with a default size and number of steps to match."""
    from tests.support import pipelines

    call = inspect.unwrap(pipelines.diffusers.WanPipeline.__call__)
    small = {"width": 32, "height": 32, "num_inference_steps": 2, "max_sequence_length": 16}
    own = list(inspect.signature(call).parameters.values())[1:]
    monkeypatch.setattr(call, "__defaults__", tuple(small.get(each.name, each.default) for each in own))
    return pipelines


@extras
@pytest.mark.filterwarnings("ignore:The model runs on the CPU")
@example_with('with Engine("Wan-AI/')
def test_a_pipeline(example, pipelines):
    result = example.run({"Wan-AI/Wan2.1-T2V-1.3B-Diffusers": pipelines.tiny_pipeline("wan")})["result"]
    assert [(path.name, fw.probe(path).num_frames) for path in result.paths] == [
        ("fox_0.mp4", 81),
        ("fox_1.mp4", 81),
    ]
    assert "81" in result.notes[0]


@example_with("engine.submit(")
def test_a_job(example):
    with Engine(Scripted(fps=8)) as engine:
        names = example.run(engine=engine)
    assert (names["job"].status, names["plan"].num_frames) == ("completed", 16)
    assert fw.probe("fox.mp4").num_frames == 16


@example_with("engine.stream(")
def test_an_endless_stream(example):
    prompts, sent = [], []

    def script(task):
        for start in range(0, task.num_frames, 2):
            prompts.extend(event.payload for event in task.events())
            yield numbered(start, 2)

    def send(data):
        sent.append(data)
        if len(sent) == 8:
            raise ConnectionResetError("The viewer has left.")

    with (
        Engine(Scripted(script, chunked=True, events=["prompt"])) as engine,
        pytest.raises(ConnectionResetError),
    ):
        example.run(engine=engine, send=send)
    assert (numbers_in(b"".join(sent)), prompts) == (list(range(16)), ["a wolf"])


@extras
@example_with("engine.set_lora(")
def test_loras(example, pipelines):
    for seed, name in enumerate(("high.safetensors", "low.safetensors"), 1):
        Path(name).write_bytes(pipelines.tiny_lora(seed).read_bytes())
    with Engine(pipelines.tiny_pipeline("wan22")) as engine:
        plain = pipelines.frames_of(engine)
        example.run({"owner/ink-style": pipelines.tiny_lora(3)}, engine=engine, Lora=Lora)
        active = {
            target: [it.nickname for it in loras] for target, loras in engine.list_loras().active.items()
        }
        assert active == {"transformer": ["fast-high"], "transformer_2": ["fast-low"]}
        assert not np.array_equal(pipelines.frames_of(engine), plain)


@example_with("class Mine:")
def test_a_generator_of_ones_own(example):
    def model(prompt, seed, start, width, height):
        return numbered(start, 9, (width, height)).transpose(3, 0, 1, 2) / 127.5 - 1

    with Engine(example.run(model=model)["Mine"]()) as engine:
        assert painted_numbers(engine.generate("a fox", size="96x64").outputs[0].frames) == list(range(81))


# The server


@pytest.fixture(scope="module")
def server(tmp_path_factory, files, model):
    need_module("fastapi")
    flags = ("--generator", PLASMA, "--upstream", model.url, "--allow-hosts", files.host, "--workers", 1)
    with Server(tmp_path_factory.mktemp("server"), *flags) as server:
        yield server


@extras
@example_with("fw.Client(")
def test_the_client(example, server):
    names = example.run({"http://127.0.0.1:8000": server.url})
    assert (painted_numbers(names["clip"].frames), names["info"].num_frames) == (spaced(8), 100)


@extras
@example_with("client.chat.completions.create(")
def test_a_chat(example, server, files):
    need_module("openai")
    names = example.run({"http://127.0.0.1:8000": server.url, "https://media.example": files.base})
    names["client"].close()
    assert names["reply"].choices[0].message.content == "I see 16 pictures."


@extras
@pytest.mark.filterwarnings("ignore:The Sora API")
@example_with("client.videos.create_and_poll(")
def test_a_generation_job(example, server):
    with need_module("openai").OpenAI(
        base_url=f"{server.url}/v1", api_key="unused", timeout=PATIENCE
    ) as client:
        example.run(client=client)
    info = fw.probe("lighthouse.mp4")
    assert (info.width, info.height, info.duration) == (832, 480, pytest.approx(4))


# Moving over


@extras
@example_with("reader = decord.VideoReader(")
def test_decord(example):
    assert painted_numbers(example.run(path="talk.mp4", decord=need_module("decord"))["frames"]) == spaced(32)


@example_with("frames = fw.load_video(path")
def test_what_replaces_decord(example):
    frames = example.run(path="talk.mp4")["frames"]
    assert (frames.shape, painted_numbers(frames)) == ((32, 252, 448, 3), spaced(32))


@example_with("video = decord.VideoReader(")
def test_the_decord_drop_in(example):
    frames = example.run(path="talk.mp4")["frames"]
    assert (frames.shape, painted_numbers(frames)) == ((10, 252, 448, 3), list(range(0, 100, 10)))


@example_with("decord.install()")
def test_standing_in_for_decord(example):
    code = f"{example.text}\nfrom decord import VideoReader; print(VideoReader.__module__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).startswith("framewire.")


@extras
@example_with("frames = decode_video_frames(")
def test_the_lerobot_drop_in(example):
    need_module("torch")
    frames = example.run(path="talk.mp4")["frames"]
    assert painted_numbers(frames.permute(0, 2, 3, 1).numpy() * 255) == [30, 33]


@example_with("dataset_reader.decode_video_frames =")
def test_patching_lerobot(example, monkeypatch):
    """tests/integrations/lerobot_dataset.py does the same to the real package."""
    reader = types.SimpleNamespace()
    monkeypatch.setitem(sys.modules, "lerobot.datasets", types.SimpleNamespace(dataset_reader=reader))
    example.run()
    assert reader.decode_video_frames.__module__ == "framewire.integrations.lerobot"


@extras
@example_with("from framewire.integrations.torchcodec import")
def test_what_replaces_torchcodec(example):
    need_module("torch")
    names = example.run()
    frame, second, clips = names["frame"], names["second"], names["clips"]
    assert painted_numbers(frame.permute(1, 2, 0)[None].numpy()) == [7]
    assert painted_numbers(second.data.permute(0, 2, 3, 1).numpy()) == list(range(30, 60))
    assert clips.data.shape == (2, 8, 3, 90, 160)
    assert clips.pts_seconds.diff().numpy() == pytest.approx(4 / 30)


@example_with("import process_vision_info")
def test_what_replaces_qwen_vl_utils(example):
    messages = [{"role": "user", "content": [{"type": "image", "image": "after.png"}]}]
    images, _ = example.run()["process_vision_info"](messages, access=fw.Access.trusted())
    assert painted_numbers([np.asarray(image) for image in images]) == [1]


@extras
@example_with("pipe(prompt).frames[0]")
def test_what_replaces_export_to_video(example, pipelines):
    pipe = pipelines.diffusers.DiffusionPipeline.from_pretrained(pipelines.tiny_pipeline("wan"))
    example.run(pipe=pipe, prompt="a fox")
    info = fw.probe("out.mp4")
    assert (info.num_frames, info.fps) == (81, 16)


# These come last, when every piece is known.


def test_every_other_example_runs_and_needs_a_test(files):
    untested = [each for each in EXAMPLES if not any(piece in each.text for piece in PIECES)]
    for example in untested:
        example.run({"https://media.example": files.base}, url=f"{files.base}/talk.mp4", path="talk.mp4")
    assert not untested, f"{', '.join(map(str, untested))} ran, but no test here checks the result."


def test_no_test_has_lost_its_example():
    assert [piece for piece in PIECES if not any(piece in each.text for each in EXAMPLES)] == []
