"""A real `LeRobotDataset`, written by LeRobot from a video, gives the same items with our decoder.

    python tests/integrations/lerobot_dataset.py VIDEO

It needs LeRobot installed, so `make hosts-check INSTALL_HOSTS=lerobot` runs it and pytest does not.
"""

import itertools
import os
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

import av
import numpy as np
import torch

from framewire.integrations.lerobot import decode_video_frames

FPS, EPISODES, LENGTH = 30, 2, 20
RGB, DEPTH = "observation.images.top", "observation.images.depth"


def write(datasets, video, root, keys):
    camera = {"dtype": "video", "names": ["height", "width", "channels"]}
    features = {
        RGB: {**camera, "shape": (480, 640, 3)},
        DEPTH: {**camera, "shape": (480, 640, 1), "info": {"is_depth_map": True}},
    }
    dataset = datasets.LeRobotDataset.create("local/check", FPS, {key: features[key] for key in keys}, root)
    with av.open(video) as container:
        frames = container.decode(video=0)
        for _ in range(EPISODES):
            for frame in itertools.islice(frames, LENGTH):
                pixels = frame.to_ndarray(format="rgb24", width=640, height=480)
                values = {RGB: pixels, DEPTH: pixels[..., :1].astype(np.uint16) * 40}
                dataset.add_frame({"task": "check", **{key: values[key] for key in keys}})
            dataset.save_episode(parallel_encoding=False)
    dataset.finalize()


def compare(datasets, root, keys, **keywords):
    """CPU ms for an item, with LeRobot's decoder and with ours."""
    dataset, reader = datasets.LeRobotDataset("local/check", root, **keywords), datasets.dataset_reader
    costs = {datasets.decode_video_frames: [], decode_video_frames: []}
    for index in random.Random(0).choices(range(len(dataset)), k=100):
        items = []
        for reader.decode_video_frames, seconds in costs.items():
            start = time.process_time()
            items.append(dataset[index])
            seconds.append(time.process_time() - start)
        for key in keys:
            torch.testing.assert_close(items[1][key], items[0][key], rtol=0, atol=0)
    return [round(1000 * statistics.median(seconds), 1) for seconds in costs.values()]


def main(video):
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(HF_HUB_OFFLINE="1", HF_DATASETS_OFFLINE="1", HF_HOME=folder)
        from lerobot import datasets
        from lerobot.utils.import_utils import get_safe_default_video_backend

        # As in a DataLoader's worker.
        torch.set_num_threads(1)
        for number, keys in enumerate([(RGB,), (RGB, DEPTH)]):
            write(datasets, video, root := Path(folder, str(number)), keys)
            for backend, return_uint8, count in itertools.product(
                sorted({"pyav", get_safe_default_video_backend()}), (False, True), (1, 2)
            ):
                deltas = {key: [-step / FPS for step in reversed(range(count))] for key in keys}
                theirs, ours = compare(
                    datasets,
                    root,
                    keys,
                    video_backend=backend,
                    return_uint8=return_uint8,
                    delta_timestamps=deltas,
                )
                print(
                    f"Equal for {len(keys)} x {count} frames, {backend}, {return_uint8=}: "
                    f"{theirs} CPU ms with LeRobot's decoder, {ours} with framewire's",
                    flush=True,
                )


if __name__ == "__main__":
    main(sys.argv[1])
