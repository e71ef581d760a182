import av
import pytest


@pytest.fixture(scope="session")
def damaged(clip, tmp_path_factory):
    """`clip`, of which frames 25 to 35 are lost."""
    data = bytearray(clip.read_bytes())
    with av.open(clip) as container:
        packet = list(container.demux(video=0))[25]
        data[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    (path := tmp_path_factory.mktemp("damaged") / "damaged.mp4").write_bytes(data)
    return path
