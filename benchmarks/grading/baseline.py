"""The usual way to grade: evenly spaced frames and the whole rubric in one prompt."""

import json
import re

import av
import numpy as np

from framewire.understand.backends.base import Message, ReplyOptions

NUM_FRAMES = 32
PROMPT = """These frames come from a screen recording. For each step below, decide whether the recording \
shows it being completed.

{steps}

Reply with a JSON list that has one object for each step, with the keys "step" (its number), "completed" \
(true or false), "timestamp" (m:ss) and "notes" (a few words)."""


def even_frames(path, count):
    """Time-labelled frames, decoded without framewire so that the baseline owes it nothing."""
    wanted = set(np.linspace(0, count - 1, NUM_FRAMES).astype(int))
    with av.open(str(path)) as container:
        for index, frame in enumerate(container.decode(video=0)):
            if index in wanted:
                yield f"\nFrame at {int(frame.time) // 60}:{int(frame.time) % 60:02}:"
                yield frame.to_image()


def schema_for(count):
    def entry(number):
        properties = {
            "step": {"const": number},
            "completed": {"type": "boolean"},
            "timestamp": {"type": "string", "pattern": "^[0-9]:[0-5][0-9]$"},
            "notes": {"type": "string", "maxLength": 24},
        }
        return {
            "type": "object",
            "properties": properties,
            "required": list(properties),
            "additionalProperties": False,
        }

    return {
        "type": "array",
        "prefixItems": [entry(n + 1) for n in range(count)],
        "items": False,
        "minItems": count,
    }


def parse(text, count):
    """(completed, seconds) for each step, from whatever objects a regular expression finds."""
    results = [(None, None)] * count
    for found in re.findall(r"\{[^{}]*\}", text):
        try:
            entry = json.loads(found)
            number, completed = int(entry["step"]), entry["completed"]
        except (ValueError, KeyError, TypeError):
            continue
        time = re.fullmatch(r"(?:(\d+):)?(\d+(?:\.\d+)?)", str(entry.get("timestamp")))
        if 1 <= number <= count and isinstance(completed, bool):
            results[number - 1] = (completed, time and int(time[1] or 0) * 60 + float(time[2]))
    return results


def grade_in_one_prompt(backend, path, truth, *, held_to_schema):
    steps = [step["description"] for step in truth["steps"]]
    prompt = PROMPT.format(steps="\n".join(f"{n}. {step}" for n, step in enumerate(steps, 1)))
    message = Message([*even_frames(path, truth["frames"]), "\n" + prompt])
    schema = schema_for(len(steps)) if held_to_schema else None
    text = backend.chat([message], ReplyOptions(max_new_tokens=50 * len(steps)), schema=schema).read()
    return parse(text, len(steps))
