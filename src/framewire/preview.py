"""Media for people to look at or hear: a contact sheet of frames, a WAV file and a notebook's player."""

import base64
import html
import io
import math
import wave
from typing import IO

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from framewire._core.arrays import Indices, Pixels, Seconds, to_images
from framewire.sampling.frames import evenly
from framewire.sampling.labels import clock_label

_WIDEST_SHEET = 4096
_TILE_SIDE = 480
_NARROWEST_CELL = 132
_GAP, _LABEL_HEIGHT, _LABEL_MARGIN = 6, 22, 12
_WAV_PART = 1 << 18
# What a notebook shows is saved in its file, so it has to stay small.
_NOTEBOOK_FRAMES, _NOTEBOOK_SIDE, _NOTEBOOK_SECONDS, _NOTEBOOK_SAMPLES = 32, 240, 60, 2_000_000


def contact_sheet(
    frames: Pixels, timestamps: Seconds, indices: Indices, columns: int | None, tile_width: int | None
) -> Image.Image:
    count, height, width, _ = frames.shape
    # Aim for the shape of a screen, and among near ties for a full last row.
    ideal = math.sqrt(count * 1.6 * height / width)
    columns = columns or min(
        range(1, count + 1), key=lambda n: abs(math.log(n / ideal)) + (-count % n) / count * 2
    )
    scale = min(1, _TILE_SIDE / max(width, height), _WIDEST_SHEET / (columns * width))
    scale = tile_width / width if tile_width else scale
    tile = max(1, round(width * scale)), max(1, round(height * scale))
    font, times = ImageFont.load_default(14), [clock_label(seconds, 3) for seconds in timestamps]
    label_width = math.ceil(font.getlength(f"{max(times, key=len)} #{indices.max()}")) + _LABEL_MARGIN
    step_x, step_y = max(tile[0], _NARROWEST_CELL, label_width) + _GAP, tile[1] + _LABEL_HEIGHT + _GAP
    sheet = Image.new("RGB", (columns * step_x + _GAP, math.ceil(count / columns) * step_y + _GAP), "#16181d")
    pen = ImageDraw.Draw(sheet)
    for slot, (frame, time, index) in enumerate(zip(frames, times, indices, strict=True)):
        x, y = _GAP + slot % columns * step_x, _GAP + slot // columns * step_y
        [picture] = to_images(frame[None])
        sheet.paste(picture.resize(tile, Image.Resampling.BICUBIC, reducing_gap=3), (x, y))
        baseline = y + tile[1] + _LABEL_HEIGHT - 5
        pen.text((x + 1, baseline), time, "white", font, anchor="ls")
        pen.text((x + 1 + font.getlength(f"{time} "), baseline), f"#{index}", "#9aa1ad", font, anchor="ls")
    return sheet


def notebook_sheet(frames: Pixels, timestamps: Seconds, indices: Indices) -> bytes:
    count, height, width, _ = frames.shape
    shown = evenly(count, min(count, _NOTEBOOK_FRAMES))
    tile_width = max(1, min(width, _NOTEBOOK_SIDE * width // max(width, height)))
    file = io.BytesIO()
    contact_sheet(frames[shown], timestamps[shown], indices[shown], None, tile_width).save(
        file, "jpeg", quality=85
    )
    return file.getvalue()


def write_wav(file: IO[bytes], samples: NDArray[np.float32], sample_rate: int) -> None:
    """In 16 bits, which every player takes. `samples` are (channels, n)."""
    with wave.open(file, "wb") as writer:
        writer.setparams((len(samples), 2, sample_rate, samples.shape[1], "NONE", ""))
        for at in range(0, samples.shape[1], _WAV_PART):
            part = np.nan_to_num(samples[:, at : at + _WAV_PART].T).clip(-1, 1)
            writer.writeframesraw(np.rint(part * 32767).astype(np.int16).tobytes())


def notebook_player(samples: NDArray[np.float32], sample_rate: int, caption: str) -> str:
    seconds = min(_NOTEBOOK_SECONDS, max(1, _NOTEBOOK_SAMPLES // (len(samples) * sample_rate)))
    played = samples[:, : seconds * sample_rate]
    if played.shape != samples.shape:
        caption += f" The player has the first {seconds} s."
    write_wav(file := io.BytesIO(), played, sample_rate)
    url = f"data:audio/wav;base64,{base64.b64encode(file.getvalue()).decode()}"
    return f'<audio controls src="{url}"></audio><div>{html.escape(caption)}</div>'
