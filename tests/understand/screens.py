"""Drawn screen recordings, at ten frames a second."""

import json
import re

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

FONT = ImageFont.load_default(15)
ARROW = np.array([(0, 0), (0, 17), (4, 13), (7, 20), (10, 19), (7, 12), (12, 12)])
FIELD, TICK, SORT, BY_DATE, ASIDE = (330, 60), (48, 128), (70, 190), (150, 265), (520, 300)


def write_video(path, frames, fps=10):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", fps, {"crf": "18", "preset": "ultrafast"})
        stream.codec_context.height, stream.codec_context.width, _ = frames[0].shape
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        container.mux(stream.encode())
    return path


def card(text, colour="white", size=(320, 180)):
    image = Image.new("RGB", size, colour)
    ImageDraw.Draw(image).text((size[0] / 2, size[1] / 2), text, "black", ImageFont.load_default(48), "mm")
    return np.asarray(image)


class App:
    """A text field, a check box and a menu, with a pointer. `dark` inverts the colours."""

    def __init__(self, dark=False):
        self.state = {"text": "", "focus": False, "ticked": False, "menu": False}
        self.pointer, self.frames, self.dark = np.array(ASIDE), [], dark
        self.hold(5)

    def hold(self, count):
        image = Image.new("RGB", (640, 360), "white")
        draw = ImageDraw.Draw(image)
        draw.rectangle(
            (40, 40, 400, 76), None, "blue" if self.state["focus"] else "grey", 1 + self.state["focus"]
        )
        draw.text((54, 50), self.state["text"], "black", FONT)
        draw.rectangle((40, 120, 56, 136), "blue" if self.state["ticked"] else "white", "grey")
        draw.text((76, 119), "Weekly summary", "black", FONT)
        draw.text((54, 180), "Sort", "black", FONT)
        if self.state["menu"]:
            draw.rectangle((40, 210, 220, 330), "white", "grey")
            for n, item in enumerate(["By name", "By date", "By size"]):
                draw.text((58, 222 + 34 * n), item, "black", FONT)
        draw.polygon([tuple(point) for point in ARROW + self.pointer], "black", "white")
        self.frames += [255 - np.asarray(image) if self.dark else np.asarray(image)] * count

    def click(self, at, **changes):
        for point in np.linspace(self.pointer, at, 4)[1:].astype(int):
            self.pointer = point
            self.hold(1)
        return self.keys(**changes)

    def keys(self, **changes):
        self.state |= changes
        self.hold(12)
        return self


def session(dark=False):
    """Types 1250, ticks the box, sorts by date, and unticks the box: six changes."""
    app = App(dark).click(FIELD, focus=True).keys(text="1250").click(TICK, ticked=True, focus=False)
    return app.click(SORT, menu=True).click(BY_DATE, menu=False).click(TICK, ticked=False).click(ASIDE).frames


def text_of(messages):
    return "".join(part for message in messages for part in message.parts if isinstance(part, str))


def judge(verdicts):
    """A model that gives `verdicts[(description, "m:ss")]` for the change at that time, and no other."""

    def answer(prompt):
        times = {time: int(n) for n, time in re.findall(r"After change (\d+), at (\d+:\d\d)", prompt)}
        reply = {}
        for number, line in re.findall(r"(?m)^(\d+)\. (.*)$", prompt):
            reply[number] = {"notes": "", "status": "not_seen", "change": 0}
            for (description, time), status in verdicts.items():
                if line.split(" (done")[0] == description and time in times:
                    reply[number] = {"notes": f"saw {description}", "status": status, "change": times[time]}
        return json.dumps(reply)

    return answer


def counting(count):
    """A number that changes at 2 s, 4 s and so on, `count` times."""
    return [frame for n in range(count + 1) for frame in [card(str(7919 * n % 1000), size=(640, 360))] * 20]
