import subprocess

import numpy as np
import pytest

from framewire import InvalidRequest, LimitExceeded, Limits, SourceUnavailable
from framewire.enhance.enhancer import Enhancer
from framewire.enhance.options import Enhancement
from tests.support.needs import need_module, need_program

FRAME = np.random.default_rng(0).integers(40, 216, (45, 70, 3), dtype=np.uint8)


def upscale(frame=FRAME, **options):
    (chunk,) = Enhancer(Enhancement(**options)).push(frame[None])
    return chunk[0]


@pytest.fixture(scope="module")
def torch():
    return need_module("torch")


@pytest.fixture(scope="module")
def network(torch):
    """Real-ESRGAN's compact architecture, small and random."""
    torch.manual_seed(0)
    return need_module("spandrel.architectures.Compact").Compact(num_feat=8, num_conv=3, upscale=4).eval()


@pytest.fixture
def weights(torch, network, tmp_path):
    torch.save({"params": network.state_dict()}, tmp_path / "model.pth")
    return tmp_path / "model.pth"


def test_lanczos_agrees_with_ffmpeg():
    grey = FRAME[..., :1].repeat(3, axis=2)
    raw = ["-f", "rawvideo", "-pix_fmt", "gray"]
    command = [need_program("ffmpeg"), *raw, "-s", "70x45", "-i", "-", "-vf", "scale=210:135:flags=lanczos"]
    output = subprocess.run(
        [*command, *raw, "-"], input=grey[..., 0].tobytes(), capture_output=True, check=True
    )
    expected = np.frombuffer(output.stdout, np.uint8).reshape(135, 210)
    assert np.abs(upscale(grey, upscale=3)[..., 1].astype(int) - expected)[9:-9, 9:-9].max() <= 2


def test_the_defaults_change_nothing():
    assert np.array_equal(upscale(), FRAME)


@pytest.mark.parametrize("tile", [0, 16, 33])
def test_tiles_give_what_the_model_gives_for_the_whole_frame(torch, network, weights, tile):
    with torch.no_grad():
        whole = network(torch.from_numpy(FRAME).permute(2, 0, 1)[None] / 255).clamp(0, 1)
    made = upscale(upscale_model=weights, upscale_tile=tile)
    assert np.abs(made - whole[0].permute(1, 2, 0).numpy() * 255).max() < 0.6


def test_a_model_serves_other_factors_than_its_own(weights):
    assert upscale(upscale_model=weights, upscale=2).shape == (90, 140, 3)


def test_a_folder_gives_its_safetensors_file(network, weights):
    expected = upscale(upscale_model=weights)
    weights.write_bytes(b"damaged")
    need_module("safetensors.torch").save_file(network.state_dict(), weights.with_suffix(".safetensors"))
    assert np.array_equal(upscale(upscale_model=weights.parent), expected)
    with pytest.raises(InvalidRequest, match="not a file of plain tensors"):
        upscale(upscale_model=weights)


def test_a_hub_id_is_found_in_the_hub_cache_when_offline(weights, tmp_path, monkeypatch):
    repo, commit = tmp_path / "hub" / "models--someone--sharp", "0" * 40
    (repo / "snapshots" / commit).mkdir(parents=True)
    (repo / "snapshots" / commit / "x4.pth").write_bytes(weights.read_bytes())
    (repo / "refs").mkdir()
    (repo / "refs" / "main").write_text(commit)
    constants = need_module("huggingface_hub.constants")
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(repo.parent))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    for name in ("someone/sharp", "someone/sharp/x4.pth"):
        assert np.array_equal(upscale(upscale_model=name), upscale(upscale_model=weights))
    with pytest.raises(SourceUnavailable, match="someone/absent"):
        upscale(upscale_model="someone/absent")


def test_pickled_code_is_not_run(torch, tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"params": Payload()}, tmp_path / "model.pth")
    with pytest.raises(InvalidRequest, match="never run"):
        upscale(upscale_model=tmp_path / "model.pth")
    assert not (tmp_path / "ran").exists()


def test_weights_that_are_absent_ambiguous_or_foreign_are_refused_by_name(torch, weights):
    with pytest.raises(SourceUnavailable, match=r"no weights at models/x4\.pth"):
        upscale(upscale_model="models/x4.pth")
    torch.save({"weight": torch.zeros(2)}, weights.with_name("other.pth"))
    with pytest.raises(InvalidRequest, match=r"holds model\.pth, other\.pth\. Name one"):
        upscale(upscale_model=weights.parent)
    with pytest.raises(InvalidRequest, match=r"other\.pth is not a model that spandrel knows"):
        upscale(upscale_model=weights.with_name("other.pth"))
    with pytest.raises(InvalidRequest, match="cannot use the device 'abacus'"):
        upscale(upscale_model=weights, enhance_device="abacus")


def test_a_result_past_the_limits_is_refused_before_it_is_made():
    with pytest.raises(LimitExceeded, match="280x180"):
        Enhancer(Enhancement(upscale=4), limits=Limits(max_frame_pixels=10_000)).push(FRAME[None])


@pytest.mark.parametrize(
    "options",
    [
        {"interpolation_exp": -1},
        {"interpolation_exp": 40},
        {"interpolation_exp": None},
        {"interpolation_scale": 0},
        {"interpolation_model": "flownet.pkl"},
        {"upscale": 0.5},
        {"upscale": float("nan")},
        {"upscale_tile": 3},
        {"upscale_model": 4},
    ],
)
def test_senseless_options_are_refused_by_name(options):
    with pytest.raises(InvalidRequest, match=next(iter(options))):
        Enhancement(**options)


@pytest.mark.parametrize("name", ["x" * 5000, "~no-such-user/model.pth"], ids=["long", "home"])
def test_a_name_that_the_file_system_refuses_is_an_unavailable_source(name):
    with pytest.raises(SourceUnavailable, match="cannot be read"):
        Enhancer(Enhancement(upscale_model=name))


def test_a_whole_array_is_one_chunk_and_other_things_are_refused():
    enhancer = Enhancer(Enhancement(upscale=2))
    assert np.concatenate(list(enhancer.filter(np.zeros((3, 8, 6, 3), np.uint8)))).shape == (3, 16, 12, 3)
    with pytest.raises(InvalidRequest, match="NoneType"):
        list(enhancer.filter(None))
    with pytest.raises(InvalidRequest, match="takes an Enhancement"):
        Enhancer({"upscale": 2})
