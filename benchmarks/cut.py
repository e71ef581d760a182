"""What a copied cut fetches from a long MP4 over HTTP, beside the bytes of the span's own packets.

python -m benchmarks.cut long.mp4
"""

import argparse
import tempfile
from pathlib import Path

import av

import framewire as fw
from tests.support.http import FileServer


def own_bytes(path: Path, start: float, end: float) -> int:
    with av.open(str(path)) as file:
        packets = (packet for packet in file.demux() if packet.pts is not None and packet.time_base)
        return sum(it.size for it in packets if start <= (it.pts or 0) * it.time_base < end)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    path = parser.parse_args().video
    start, content = fw.probe(path).duration / 2 + 1, path.read_bytes()
    for seconds in (10, 60, 300):
        with FileServer() as server, tempfile.TemporaryDirectory() as folder:
            url = server.serve("/long.mp4", content, etag='"1"')
            cut = fw.cut(url, Path(folder, "part.mp4"), start=start, end=start + seconds, copy=True)
            fetched, own = server.bytes_sent, own_bytes(path, cut.start, cut.end)
        print(
            f"{seconds} s: {fetched / 1e6:.2f} MB for a span of {own / 1e6:.2f} MB ({fetched / own:.2f}x), "
            f"{fetched / len(content):.1%} of the file"
        )


if __name__ == "__main__":
    main()
