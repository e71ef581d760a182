import av
import numpy as np
import pytest

from framewire import InvalidRequest
from framewire.enhance.enhancer import Enhancer
from framewire.enhance.options import Enhancement
from tests.support.needs import media, need_module

cv2 = need_module("cv2")


def scene(seed, height=96, width=400):
    noise = np.random.default_rng(seed).integers(0, 256, (height // 8, width // 8, 3), dtype=np.uint8)
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)


def pan(picture, offsets):
    return np.stack([picture[:, offset : offset + 128] for offset in offsets])


def enhance(*chunks, **options):
    return np.concatenate(list(Enhancer(Enhancement(**options)).filter(chunks)))


def psnr(made, real):
    return 10 * np.log10(255**2 / max(np.mean((made.astype("f4") - real) ** 2), 1e-3))


@pytest.fixture(scope="module")
def bikes():
    with av.open(media("bikes.mp4")) as container:
        return np.stack([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)])


@pytest.mark.parametrize(("exp", "scale"), [(1, 1), (2, 1), (3, 1), (2, 0.5)])
def test_new_frames_show_a_pan_where_it_really_is_at_their_moments(exp, scale):
    real = pan(scene(1), range(0, 17, 8 >> exp))
    made = enhance(real[:: 1 << exp], interpolation_exp=exp, interpolation_scale=scale)
    assert len(made) == len(real) == Enhancement(interpolation_exp=exp).frame_count(3)
    assert np.array_equal(made[:: 1 << exp], real[:: 1 << exp])
    assert min(psnr(a[:, 16:-16], b[:, 16:-16]) for a, b in zip(made, real, strict=True)) > 32


def test_chunk_borders_change_nothing():
    frames = pan(scene(2), range(0, 24, 4))
    options = {"interpolation_exp": 1, "upscale": 2}
    in_pieces = enhance(frames[:1], frames[1:1], frames[1:4], frames[4:], **options)
    assert np.array_equal(in_pieces, enhance(frames, **options))


def test_a_push_holds_nothing_back_and_survives_a_reused_buffer():
    frames = pan(scene(3), [0, 4, 8])
    enhancer, buffer, pushed = Enhancer(Enhancement(interpolation_exp=1)), np.empty_like(frames[:1]), []
    for frame in frames:
        buffer[0] = frame
        pushed.append(np.concatenate(list(enhancer.push(buffer))))
        assert np.array_equal(pushed[-1][-1], frame)
    assert np.array_equal(np.concatenate(pushed), enhance(frames, interpolation_exp=1))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (scene(4)[:, :128], scene(5)[:, :128]),
        (scene(4)[:, :128] // 4, scene(5)[:, :128] // 4),
        (np.full((64, 64, 3), (200, 0, 0), np.uint8), np.full((64, 64, 3), (0, 102, 0), np.uint8)),
    ],
    ids=["bright", "dark", "same brightness"],
)
def test_the_old_scene_is_held_until_a_cut(before, after):
    made = enhance(before[None], after[None], interpolation_exp=2)
    assert np.array_equal(made, np.stack([before] * 4 + [after]))


def test_a_fade_is_not_a_cut():
    frames = np.stack([(scene(6) * level).astype(np.uint8) for level in (1, 0.9)])
    assert enhance(frames, interpolation_exp=1)[1].mean() == pytest.approx(frames.mean(), abs=1)


@pytest.mark.parametrize("size", [(1, 1), (2, 300), (300, 2), (17, 23)])
def test_tiny_and_thin_frames_work(size):
    frames = np.stack([np.full((*size, 3), level, np.uint8) for level in (100, 102)])
    assert np.array_equal(enhance(frames, interpolation_exp=1)[1], np.full((*size, 3), 101))


def test_the_cuts_of_a_real_video_are_found_and_its_fast_motion_is_not_taken_for_one(bikes):
    enhancer = Enhancer(Enhancement(interpolation_exp=1, interpolation_scale=0.125))
    for _ in enhancer.push(bikes[:, ::2, ::2]):
        pass
    # The file's encoder put its keyframes here.
    assert enhancer.scene_cuts == [30, 76, 137, 187, 242]


def test_removed_frames_of_a_real_video_come_back_2_db_better_than_by_blending(bikes):
    gains = []
    for start in range(0, len(bikes) - 2, 10):
        first, real, second = bikes[start : start + 3]
        made = enhance(first[None], second[None], interpolation_exp=1)[1]
        gains.append(psnr(made, real) - psnr(first / 2 + second / 2, real))
    assert np.mean(gains) >= 2


def test_a_chunk_of_another_size_is_refused_and_the_stream_goes_on():
    frames = pan(scene(7), [0, 4])
    enhancer = Enhancer(Enhancement(interpolation_exp=1))
    list(enhancer.push(frames[:1]))
    with pytest.raises(InvalidRequest, match="64x96, but the video is 128x96"):
        enhancer.push(frames[1:, :, :64])
    with pytest.raises(InvalidRequest, match="uint8 RGB"):
        enhancer.push(frames / 255)
    assert len(list(enhancer.push(frames[1:]))) == 2


@pytest.fixture(scope="module")
def rife(tmp_path_factory):
    """Random weights, stored as the published ones are."""
    torch = need_module("torch")
    torch.manual_seed(0)
    network = need_module("cccv.arch.vfi.ifnet_arch").IFNet().eval()
    tensors = {f"module.{key}": tensor for key, tensor in network.state_dict().items()}
    path = tmp_path_factory.mktemp("rife") / "flownet.pkl"
    torch.save({**tensors, "module.teacher.weight": torch.zeros(1)}, path)
    return torch, network, path


def test_rife_frames_are_those_of_its_network_at_each_moment(rife):
    torch, network, path = rife
    frames = pan(scene(8, height=64), [0, 4])
    made = enhance(frames, interpolation_exp=2, interpolation_model=path.parent)
    pair = torch.from_numpy(frames).permute(0, 3, 1, 2).reshape(1, 6, 64, 128) / 255
    for index in (1, 2, 3):
        with torch.no_grad():
            expected = network(pair, index / 4)[0].permute(1, 2, 0).numpy() * 255
        assert np.abs(made[index] - expected).max() < 0.6


@pytest.mark.parametrize("scale", [0.5, 2])
def test_rife_takes_any_size(rife, scale):
    frames = pan(scene(9), [0, 2])[:, :45, :71]
    made = enhance(frames, interpolation_exp=1, interpolation_model=rife[2], interpolation_scale=scale)
    assert made.shape == (3, 45, 71, 3)
    assert made[1].mean() == pytest.approx(frames.mean(), abs=3)


def test_rife_weights_of_another_version_are_refused(rife, tmp_path):
    torch, network, _ = rife
    torch.save({**network.state_dict(), "encode.cnn3.bias": torch.zeros(4)}, tmp_path / "lite.pkl")
    with pytest.raises(InvalidRequest, match=r"not RIFE 4\.26 heavy.*encode\.cnn3\.bias"):
        Enhancer(Enhancement(interpolation_exp=1, interpolation_model=tmp_path / "lite.pkl"))
