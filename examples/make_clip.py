"""Write a short clip that shows its own clock, to try framewire on: python examples/make_clip.py clip.mp4"""

import colorsys
import math
import sys

from PIL import Image, ImageDraw, ImageFont

import framewire as fw

FPS, SECONDS = 25, 10


def frames():
    font = ImageFont.load_default(96)
    for number in range(FPS * SECONDS):
        seconds = number / FPS
        colour = tuple(int(255 * part) for part in colorsys.hsv_to_rgb(seconds / SECONDS, 0.6, 0.55))
        frame = Image.new("RGB", (640, 360), colour)
        pen = ImageDraw.Draw(frame)
        pen.circle((40 + 56 * seconds, 330 - 110 * abs(math.sin(2.5 * seconds))), 24, "white")
        pen.text((320, 110), f"{seconds:.2f} s", "white", font, anchor="mm")
        yield frame


if __name__ == "__main__":
    path = sys.argv[1] if len(sys.argv) > 1 else "clip.mp4"
    fw.save_video(frames(), path, fps=FPS)
    print(f"wrote {path}")
