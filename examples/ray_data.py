"""Sample videos as one step of a Ray Data pipeline, and print how bright each is.

python examples/ray_data.py RAY_ADDRESS VIDEO...
"""

import sys
from pathlib import Path

import ray

import framewire as fw


def brightness(row):
    """A model would go here."""
    level = row["error"] or f"{row['frames'].mean():.1f} over {len(row['timestamps'])} frames"
    return {"name": Path(row["path"]).name, "brightness": level}


def main(address, *videos):
    ray.init(address=address, ignore_reinit_error=True)
    dataset = ray.data.from_items([{"path": str(Path(video).absolute())} for video in videos])
    dataset = dataset.map(fw.FrameSampler("path", num_frames=8, width=224)).map(brightness)
    for row in dataset.iter_rows():
        print(f"{row['name']}: {row['brightness']}")


if __name__ == "__main__":
    main(*sys.argv[1:])
