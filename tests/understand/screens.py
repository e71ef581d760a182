"""Drawn screen recordings, at ten frames a second."""

import json
import re

import av
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from tests.support.upstream import ScriptedBackend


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


def text_of(messages):
    return "".join(part for message in messages for part in message.parts if isinstance(part, str))


def judge(verdicts):
    """A model that gives `verdicts[(description, "m:ss")]` where it is shown that second, and no other."""

    def answer(prompt):
        pictures = re.findall(r"Picture (\d+), at (\d+:\d\d)", prompt)
        times = {time: int(number) for number, time in reversed(pictures)}
        reply = {}
        for number, line in re.findall(r"(?m)^(\d+)\. (.*)$", prompt):
            reply[number] = {"notes": "", "status": "not_seen", "picture": 0}
            for (description, time), status in verdicts.items():
                if line == description and time in times:
                    reply[number] = {"notes": f"saw {description}", "status": status, "picture": times[time]}
        return json.dumps(reply)

    return answer


def judging(verdicts, capacity=None):
    answer = judge(verdicts)
    return ScriptedBackend(lambda messages, schema: answer(text_of(messages)), capacity)


def counting(count):
    """A number that changes at 2 s, 4 s and so on, `count` times."""
    return [frame for n in range(count + 1) for frame in [card(str(7919 * n % 1000), size=(640, 360))] * 20]
