"""Turn a lossless capture and its log into the video, the truth and the states."""

import json
import math
import subprocess
from pathlib import Path

import numpy as np

SET = Path(__file__).parents[1]


def changed_frames(raw, width, height, rows, caret):
    """The frames whose `rows` change by more than a `caret` of columns, and the number of frames."""
    command = ["ffmpeg", "-v", "error", "-i", raw, "-f", "rawvideo", "-pix_fmt", "gray", "-"]
    changed, before, count = [], None, 0
    with subprocess.Popen(command, stdout=subprocess.PIPE) as decoder:
        while data := decoder.stdout.read(width * height):
            frame = np.frombuffer(data, np.uint8).reshape(height, width)[rows]
            if count and (np.maximum(frame, before) - np.minimum(frame, before) > 15).any(0).sum() > caret:
                changed.append(count)
            before, count = frame, count + 1
    return changed, count


def publish(home, script):
    name, raw, (width, height, fps, _) = home.name, home / ".raw.mkv", script.SCREEN
    rows, caret = getattr(script, "ROWS", slice(None)), getattr(script, "CARET", 3)
    changed, count = changed_frames(raw, width, height, rows, caret)
    states, times = [{"start": 0.0, "end": None, "what": "opening screen"}], {}
    for action in json.loads((home / ".log.json").read_text()):
        frames = [i for i in changed if math.ceil(action["begin"] * fps) <= i < action["rested"] * fps]
        if not frames:
            print("no visible effect:", action["what"])
            continue
        states[-1]["end"] = round(frames[0] / fps, 3)
        states.append({"start": round(frames[-1] / fps, 3), "end": None, "what": action["what"]})
        times |= dict.fromkeys(action["done"], states[-1]["start"])
    states[-1]["end"] = round(count / fps, 3)
    (SET / f"states/{name}.json").write_text("[\n" + ",\n".join(map(json.dumps, states)) + "\n]\n")

    truth, [rubric] = [], SET.glob(f"recordings/*/{name}.rubric.txt")
    for step, line in enumerate(rubric.read_text("utf-8").splitlines(), 1):
        if (step in times) == (step in script.NOT_DONE):
            raise ValueError(f"step {step} must be either seen done or listed in NOT_DONE")
        entry = {"step": step, "description": line.split(". ", 1)[1], "completed": step in times}
        entry |= {"timestamp": times.get(step), "wording": "literal" if step in script.LITERAL else "outcome"}
        truth.append(entry | {"why": script.NOT_DONE.get(step, "")})
    rubric.with_name(f"{name}.truth.json").write_text(json.dumps(truth, indent=1) + "\n")

    crf = str(getattr(script, "CRF", 25))
    codec = ["-c:v", "libx264", "-preset", "veryfast", "-crf", crf, "-pix_fmt", "yuv420p", "-threads", "1"]
    video = rubric.with_name(f"{name}.mp4")
    subprocess.run(["ffmpeg", "-v", "error", "-y", "-i", raw, *codec, video], check=True)
