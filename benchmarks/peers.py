"""Other decoders doing the same job: open a file, take evenly spaced frames, and resize them to RGB.

Each takes `(path, num_frames, first=None, **setting)` and gives a uint8 (T, H, W, 3) array. With `first` it
stops after that many of the frames. `SETTINGS` lists what is worth trying for each; a benchmark keeps the
fastest.
"""

import functools

import numpy as np

from benchmarks.workloads import HEIGHT, WIDTH


def evenly(total, count, first=None):
    return np.linspace(0, total - 1, count).astype(int).tolist()[:first]


def torchcodec(path, num_frames, first=None, *, threads=0, seek_mode="approximate", device="cpu"):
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
    return decoder.get_frames_at(evenly(len(decoder), num_frames, first)).data.cpu().numpy()


def tensorcodec(path, num_frames, first=None, *, threads=0, seek_mode="approximate"):
    from tensorcodec.decoders import VideoDecoder
    from tensorcodec.transforms import Resize

    decoder = VideoDecoder(
        str(path),
        dimension_order="NHWC",
        num_ffmpeg_threads=threads,
        seek_mode=seek_mode,
        transforms=[Resize((HEIGHT, WIDTH))],
    )
    return decoder.get_frames_at(evenly(len(decoder), num_frames, first)).data


def decord(path, num_frames, first=None, *, threads=0):
    from decord import VideoReader

    reader = VideoReader(str(path), width=WIDTH, height=HEIGHT, num_threads=threads)
    return reader.get_batch(evenly(len(reader), num_frames, first)).asnumpy()


def opencv(path, num_frames, first=None, *, seek=True):
    import cv2

    capture = cv2.VideoCapture(str(path))
    frames, position, total = [], 0, int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
    if total < 1:
        raise RuntimeError("OpenCV does not know how many frames there are")
    for index in evenly(total, num_frames, first):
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


def video_reader_rs(path, num_frames, first=None, *, threads=0, sequential=None):
    from video_reader import PyVideoReader

    reader = PyVideoReader(str(path), threads=threads, target_width=WIDTH, target_height=HEIGHT)
    return reader.get_batch(evenly(len(reader), num_frames, first), with_fallback=sequential)


@functools.cache
def frame_count(path):
    import framewire as fw

    return fw.probe(path).num_frames


def iterframes(path, num_frames, first=None):
    from iterframes import read_batches

    # It has no call that counts frames, so it is told, in a call that is not timed.
    wanted = evenly(frame_count(path), num_frames, first)
    (batch,) = read_batches(path, len(wanted), height=HEIGHT, width=WIDTH, frames=wanted)
    return batch


def spdl(path, num_frames, first=None, *, threads=0):
    import spdl.io

    packets = spdl.io.demux_video(str(path))
    frames = spdl.io.sample_decode_video(
        packets,
        evenly(len(packets), num_frames, first),
        decode_config=spdl.io.decode_config(decoder_options={"threads": str(threads)}),
        filter_desc=spdl.io.get_video_filter_desc(
            scale_width=WIDTH, scale_height=HEIGHT, scale_algo="bilinear", scale_mode=None
        ),
    )
    return spdl.io.to_numpy(spdl.io.convert_frames(frames))


def nelux(path, num_frames, first=None, *, threads=0):
    import torch  # noqa: F401  (nelux insists that it comes first)

    # isort: split
    from nelux import VideoReader

    reader = VideoReader(str(path), num_threads=threads, force_8bit=True, resize=(WIDTH, HEIGHT))
    return np.asarray(reader.get_batch(evenly(len(reader), num_frames, first)))


# By the name of the package on PyPI.
PEERS = {
    "torchcodec": torchcodec,
    "tensorcodec": tensorcodec,
    "decord": decord,
    "decord2": decord,
    "opencv-python-headless": opencv,
    "video-reader-rs": video_reader_rs,
    "iterframes": iterframes,
    "spdl-io": spdl,
    "nelux": nelux,
}
# In an environment of their own: the first is also imported as `decord`, the second needs Python 3.13.
APART = ("decord2", "nelux")
_THREADS = [{"threads": n} for n in (0, 2, 1)]
_SEEK_MODES = [{**threads, "seek_mode": mode} for mode in ("approximate", "exact") for threads in _THREADS]
SETTINGS = {
    "torchcodec": _SEEK_MODES,
    "tensorcodec": _SEEK_MODES,
    "decord": _THREADS,
    "decord2": _THREADS,
    "opencv-python-headless": [{"seek": True}, {"seek": False}],
    "video-reader-rs": [*_THREADS, {"sequential": False}, {"sequential": True}],
    "iterframes": [{}],
    "spdl-io": _THREADS,
    "nelux": _THREADS,
}
