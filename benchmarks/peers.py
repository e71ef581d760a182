"""Other decoders doing the same job: open a file, take evenly spaced frames, and resize them to RGB.

Each takes `(path, num_frames, **setting)` and gives a uint8 (T, H, W, 3) array. `SETTINGS` lists what is
worth trying for each; a benchmark keeps the fastest.
"""

import numpy as np

from benchmarks.workloads import HEIGHT, WIDTH


def evenly(total, count):
    return np.linspace(0, total - 1, count).astype(int).tolist()


def torchcodec(path, num_frames, *, threads=0, seek_mode="approximate", device="cpu"):
    from torchcodec.decoders import VideoDecoder
    from torchcodec.transforms import Resize

    decoder = VideoDecoder(
        path if isinstance(path, bytes) else str(path),
        dimension_order="NHWC",
        num_ffmpeg_threads=threads,
        seek_mode=seek_mode,
        device=device,
        transforms=[Resize((HEIGHT, WIDTH))],
    )
    return decoder.get_frames_at(evenly(len(decoder), num_frames)).data.cpu().numpy()


def decord(path, num_frames, *, threads=0):
    from decord import VideoReader

    reader = VideoReader(str(path), width=WIDTH, height=HEIGHT, num_threads=threads)
    return reader.get_batch(evenly(len(reader), num_frames)).asnumpy()


def opencv(path, num_frames, *, seek=True):
    import cv2

    capture = cv2.VideoCapture(str(path))
    frames, position, total = [], 0, int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    if total < 1:
        raise RuntimeError("OpenCV does not know how many frames there are")
    for index in evenly(total, num_frames):
        if seek and index != position:
            capture.set(cv2.CAP_PROP_POS_FRAMES, index)
        else:
            for _ in range(index - position):
                capture.grab()
        found, frame = capture.read()
        if not found:
            raise RuntimeError(f"OpenCV gave no frame {index}")
        frames.append(cv2.cvtColor(cv2.resize(frame, (WIDTH, HEIGHT)), cv2.COLOR_BGR2RGB))
        position = index + 1
    capture.release()
    return np.stack(frames)


PEERS = {"torchcodec": torchcodec, "decord": decord, "opencv": opencv}
SETTINGS = {
    "torchcodec": [{"threads": n, "seek_mode": mode} for n in (0, 2, 1) for mode in ("approximate", "exact")],
    "decord": [{"threads": n} for n in (0, 2, 1)],
    "opencv": [{"seek": True}, {"seek": False}],
}
