"""Record what this checkout offers, and have it write the data that later releases must open.

Run it once for each release, on Linux and with the `server` extra, and commit the new folder:

    python -m tests.promises.write_release

For an earlier commit, unpack `git archive COMMIT`, copy this folder into it, and set PYTHONPATH to its src.
"""

import json
import shutil
import sqlite3
from contextlib import chdir, closing
from pathlib import Path
from tempfile import TemporaryDirectory

import framewire as fw
from framewire.generate import Lora, Request
from tests.promises import commands, package, python, record, routes, stored
from tests.promises.generator import SIZE
from tests.support.clips import numbered_clip, paint
from tests.support.server import ROOT, Server, eventually
from tests.understand.screens import card, write_video

CENTURY_SECONDS = 100 * 365 * 86400


def write_offered(release):
    earlier = record.read(record.RELEASES[-1]) if record.RELEASES else {}
    offered = {}
    for part in (python, commands, package, routes):
        offered |= part.survey(earlier | offered)
    record.write(release, {it: words for it, words in offered.items() if words or it.endswith(" requires")})


def write_jobs(folder):
    flags = ("--generator", "tests.promises.generator:Stalling", "--keep-seconds", CENTURY_SECONDS)
    with TemporaryDirectory() as scratch, Server(scratch, *flags) as server:

        def create(prompt, seed, **fields):
            picture = fw.encode_image(paint(100, SIZE), format="webp")
            data = {"prompt": prompt, "seed": seed, **fields}
            return server.http.post("/v1/videos", data=data, files={"input_reference": picture}).json()

        server.finished(create("two outputs, café", 10, n=2))
        server.finished(create("fail", 20))
        image = server.http.post(
            "/v1/images/generations", json={"prompt": "a", "output_format": "webp"}
        ).json()
        server.http.post(
            "/v1/files", files={"file": ("a.webp", fw.encode_image(paint(7, SIZE), format="webp"))}
        )
        stalled = create("stall", 30)
        eventually(lambda: server.http.get(f"/v1/videos/{stalled['id']}").json()["status"] == "in_progress")
        create("queued", 40, num_frames=4)
        videos, files = (
            server.http.get(f"/v1/{kind}?order=asc").json()["data"] for kind in ("videos", "files")
        )
        urls = [
            *videos[0]["urls"],
            f"/v1/images/{image['id']}/content",
            f"/v1/files/{files[0]['id']}/content",
        ]
        digests = {url: stored.digest(server.http.get(url).raise_for_status().content) for url in urls}
        server.kill()
        # SQLite moves its log into the database on closing. The log alone is several times all the rest.
        with closing(sqlite3.connect(server.data / "framewire.sqlite")) as database:
            database.execute("PRAGMA wal_checkpoint")
        shutil.copytree(server.data, folder / "data")
    _write_json(folder / "answers.json", {"videos": videos, "files": files, "content": digests})


def write_cache(folder):
    # Matroska has no table of packets, so the cache gets an index as well as the bytes.
    with stored.origin(numbered_clip(folder / "clip.mkv", 12, size=SIZE)):
        fw.load_video(stored.URL, cache=fw.Cache(folder=folder / "cache"))


def write_batch(folder):
    (folder / "clips").mkdir()
    numbered_clip(folder / "clips/a.mp4", 8, size=SIZE)
    (folder / "clips/broken.mp4").write_text("not a video")
    (folder / "list.csv").write_text(f"source,id,start,end\nclips/a.mp4,span,0.1,0.2\n{stored.URL},,,\n")
    stored.set_times(folder / "clips")
    inputs = [stored.BATCH_ROOT / "clips", stored.BATCH_ROOT / "list.csv"]
    with chdir(folder), stored.origin(folder / "clips/a.mp4"):
        fw.run_batch(inputs, "out", workers=1, **stored.BATCH_OPTIONS)


def write_grades(folder):
    (folder / "class").mkdir()
    frames = [card(text, size=(96, 64)) for text in "ABC" for _ in range(10)]
    write_video(folder / "class/a.mp4", frames, fps=5)
    (folder / "class/broken.mp4").write_text("not a video")
    (folder / "rubric.txt").write_text("1. Café, then save\n2. =Undo\n3. Never done\n", "utf-8")
    assert stored.grade(folder, "class/a.mp4", "grades.json") == 0
    assert stored.grade(folder, "class", "grades.csv") == 1


def write_request(folder):
    lora = Lora(path="ink.safetensors", strength=0.5)
    request = Request.of(prompt="a", size="48x32", seed=[1], image=b"image", lora=lora, upscale=2, quality=60)
    _write_json(folder / "request.json", request.to_json())


def _write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


if __name__ == "__main__":
    assert Path(fw.__file__).is_relative_to(ROOT), f"{fw.__file__} is not this checkout's"
    release = Path(__file__).parent / "releases" / package.PROJECT["version"]
    # It fails if the release has a folder already: a record is never written again.
    release.mkdir(parents=True)
    for write in (write_jobs, write_cache, write_batch, write_grades, write_request):
        part = release / write.__name__.removeprefix("write_")
        part.mkdir()
        write(part)
    write_offered(release)
