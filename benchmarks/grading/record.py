"""Record the evaluation's videos: a script drives Chromium through four apps and logs what it did.

    python -m benchmarks.grading.record [NAME...]

The script keeps the clock. Every picture is Chromium's own screenshot after real mouse and key events, and is
held for as long as the script says, so the log is exact to the frame on any machine. Screenshots have no
pointer, so it is drawn on, as screen recorders do.
"""

import base64
import io
import json
import os
import random
import shutil
import sys
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

from benchmarks.grading.tasks import APPS, TAKES, TOAST_ENDS, plan_take

CACHE = Path(os.environ.get("FRAMEWIRE_GRADING_CACHE", Path.home() / ".cache" / "framewire-grading"))
NAMES = [f"{app}-{take}" for app in APPS for take in range(1, TAKES + 1)]
WIDTH, HEIGHT, FPS = 1920, 1080, 15
BLINK_FRAMES = 8
BROWSER_FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]


def draw_pointer():
    outline = [(0, 0), (0, 17), (4, 13), (7, 20), (10, 19), (7, 12), (12, 12)]
    large = Image.new("LA", (64, 96))
    ImageDraw.Draw(large).polygon([(4 * x + 4, 4 * y + 4) for x, y in outline], (16, 255), (235, 255), 4)
    sprite = np.asarray(large.reduce(4), np.float32)
    return sprite[..., 0], sprite[..., 1] / 255


class Recorder:
    def __init__(self, page, container, rng):
        self.page, self.container, self.rng = page, container, rng
        self.devtools = page.context.new_cdp_session(page)
        self.stream = container.add_stream("libx264", FPS, {"crf": "23", "preset": "superfast", "g": "150"})
        self.stream.width, self.stream.height = WIDTH, HEIGHT
        self.sprite = draw_pointer()
        self.pointer = np.array([1300.0, 700.0])
        self.frames = 0
        self.states = []
        self.look()

    def look(self):
        """Take the page as it is now. The caret shows first after every event, as it does on a desktop."""
        self.pictures = [self.screenshot()]
        self.looked_at = self.frames

    def screenshot(self):
        png = self.devtools.send("Page.captureScreenshot", {"optimizeForSpeed": True})["data"]
        image = Image.open(io.BytesIO(base64.b64decode(png))).convert("RGB")
        return av.VideoFrame.from_ndarray(np.asarray(image)).to_ndarray(format="yuv420p")

    def without_caret(self):
        if not self.page.evaluate("document.activeElement.type === 'text'"):
            return self.pictures[0]
        self.page.evaluate("document.body.classList.add('blink')")
        picture = self.screenshot()
        self.page.evaluate("document.body.classList.remove('blink')")
        return picture

    def hold(self, frames):
        for _ in range(frames):
            phase = (self.frames - self.looked_at) // BLINK_FRAMES % 2
            if phase == len(self.pictures):
                self.pictures.append(self.without_caret())
            planes = self.pictures[phase].copy()
            (x, y), (luma, alpha) = self.pointer.astype(int), self.sprite
            under = planes[y : min(y + 24, HEIGHT), x : x + 16]
            under[:] = under + alpha[: len(under)] * (luma[: len(under)] - under)
            frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")
            frame.pts = self.frames
            self.container.mux(self.stream.encode(frame))
            self.frames += 1

    def glide(self, target, frames):
        origin = self.pointer
        for share in np.linspace(0, 1, frames + 1)[1:]:
            self.pointer = origin + (np.array(target) - origin) * (3 * share**2 - 2 * share**3)
            self.hold(1)
        self.page.mouse.move(*target)
        self.look()

    def idle(self):
        self.hold(self.rng.randint(20, 45))
        self.glide((self.rng.uniform(1000, 1800), self.rng.uniform(780, 980)), 14)
        self.hold(self.rng.randint(30, 60))

    def act(self, kind, what):
        """Do one action, and log the state that it leaves. The state before it ends at its first effect."""
        if kind == "click":
            box = self.page.locator(what).bounding_box()
            self.glide(
                (box["x"] + box["width"] * 0.6, box["y"] + box["height"] * 0.55), self.rng.randint(4, 7)
            )
            self.hold(self.rng.randint(0, 2))
        self.states[-1]["end"] = self.frames
        if kind == "click":
            self.page.mouse.down()
            self.page.mouse.up()
        elif kind == "script":
            self.page.evaluate(what)
        else:
            keys = {"type": list(what), "erase": ["Backspace"] * len(what), "press": [what]}[kind]
            for key in keys[:-1]:
                self.page.keyboard.press(key)
                self.look()
                self.hold(self.rng.randint(1, 4))
            self.page.keyboard.press(keys[-1])
        self.look()
        self.states.append({"action": f"{kind} {what}", "start": self.frames})
        brief = self.rng.random() < 0.4
        self.hold(self.rng.randint(4, 7) if brief else self.rng.randint(10, 22))


def record(browser, name):
    app, take = name.split("-")
    steps, outcomes, order = plan_take(app, take)
    rng = random.Random(name)
    page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
    page.goto((Path(__file__).parent / "apps" / f"{app}.html").resolve().as_uri())
    log = [
        {"description": step.description, "outcome": how} for step, how in zip(steps, outcomes, strict=True)
    ]
    with av.open(CACHE / f"{name}.mp4", "w") as container:
        recorder = Recorder(page, container, rng)
        recorder.states.append({"action": "open", "start": 0})
        recorder.hold(FPS)
        pauses = rng.sample(order, 3)
        for n in order:
            step = steps[n]
            for action in {"omitted": [], "wrong": step.wrong}.get(outcomes[n], step.right):
                recorder.act(*action)
                if action != TOAST_ENDS:
                    log[n]["seconds"] = recorder.states[-1]["start"] / FPS
            for action in step.undo if outcomes[n] == "undone" else []:
                recorder.act(*action)
            if n in pauses:
                recorder.idle()
        recorder.hold(FPS)
        recorder.states[-1]["end"] = recorder.frames
        container.mux(recorder.stream.encode())
    page.close()
    truth = {"frames": recorder.frames, "states": recorder.states, "steps": log, "order": order}
    (CACHE / f"{name}.json").write_text(json.dumps(truth, indent=1))
    print(f"{name}: {recorder.frames / FPS:.0f} s, {len(recorder.states)} states")


def main(names):
    from playwright.sync_api import sync_playwright

    CACHE.mkdir(parents=True, exist_ok=True)
    with sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("google-chrome")
        browser = playwright.chromium.launch(executable_path=program, args=BROWSER_FLAGS)
        for name in names:
            if not (CACHE / f"{name}.json").exists():
                record(browser, name)


if __name__ == "__main__":
    main(sys.argv[1:] or NAMES)
