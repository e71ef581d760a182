"""A contact sheet: a clip's frames in a grid, each labelled with its time."""

import math

from PIL import Image, ImageDraw, ImageFont

from framewire.media import Clip

_WIDEST_SHEET = 4096
_TILE_SIDE = 480
_NARROWEST_CELL = 132
_GAP, _LABEL_HEIGHT = 6, 22


def contact_sheet(clip: Clip) -> Image.Image:
    count, height, width, _ = clip.frames.shape
    # Aim for the shape of a screen, and among near ties for a full last row.
    ideal = math.sqrt(count * 1.6 * height / width)
    columns = min(range(1, count + 1), key=lambda n: abs(math.log(n / ideal)) + (-count % n) / count * 2)
    scale = min(1, _TILE_SIDE / max(width, height), _WIDEST_SHEET / (columns * width))
    tile = max(1, round(width * scale)), max(1, round(height * scale))
    step_x, step_y = max(tile[0], _NARROWEST_CELL) + _GAP, tile[1] + _LABEL_HEIGHT + _GAP
    sheet = Image.new("RGB", (columns * step_x + _GAP, math.ceil(count / columns) * step_y + _GAP), "#16181d")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(14)
    for slot, (frame, seconds, index) in enumerate(
        zip(clip.frames, clip.timestamps, clip.indices, strict=True)
    ):
        x, y = _GAP + slot % columns * step_x, _GAP + slot // columns * step_y
        sheet.paste(Image.fromarray(frame).resize(tile, Image.Resampling.BICUBIC, reducing_gap=3), (x, y))
        baseline = y + tile[1] + _LABEL_HEIGHT - 5
        pen.text((x + 1, baseline), clock_time(seconds), "white", font, anchor="ls")
        pen.text((x + step_x - _GAP - 1, baseline), f"#{index}", "#9aa1ad", font, anchor="rs")
    return sheet


def clock_time(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    whole = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else str(minutes)
    return f"{whole}:{milliseconds / 1000:06.3f}"
