"""The tables against the installed diffusers: its video pipelines that can be built without a checkpoint."""

import inspect
import re
import typing
from types import SimpleNamespace

import pytest

from framewire.generate.diffusers import families
from tests.support.pipelines import diffusers

FAMILIES = (
    "Allegro|AnyFlow|ChronoEdit|CogVideoX|ConsisID|Helios|HunyuanSkyreels|HunyuanVideo(?!15)|Kandinsky5.2V|"
    "LTX2?(Condition|ImageToVideo|(?=Pipeline))|LucyEdit|Mochi|MotifVideo|Sana(ImageTo)?Video|SkyReelsV2|Wan"
)
NAMES = [it for it in dir(diffusers) if re.fullmatch(rf"({FAMILIES})\w*(?<!Modular)Pipeline", it)]


def without_weights(name):
    """With no autoencoder, a pipeline takes the published one's scale. The transformer is its defaults."""
    kind = getattr(diffusers, name)
    parts = list(inspect.signature(kind.__init__, eval_str=True).parameters.values())[1:]
    pipeline = kind(**{it.name: None for it in parts if it.default is it.empty})
    network = next(it.annotation for it in parts if it.name == "transformer")
    settings = inspect.signature((typing.get_args(network) or [network])[0].__init__).parameters.values()
    config = {it.name: it.default for it in settings if it.default is not it.empty}
    vars(pipeline)["transformer"] = SimpleNamespace(config=config)
    return pipeline


@pytest.mark.parametrize("name", NAMES)
def test_the_rate_is_the_examples_and_the_size_passes_the_pipelines_check(name):
    pipeline = without_weights(name)
    traits, taken = families.describe(pipeline), families.parameters(pipeline)
    assert not traits.still
    rates = {int(it) for it in re.findall(r"\bfps=(\d+)", pipeline.__call__.__doc__)}
    if name.startswith("Hunyuan") and rates == {15}:
        rates = {24}  # The rate that the model's makers save at.
    if rates and not families.first_of(families.FRAME_RATE, taken):
        assert traits.fps in rates
    # Such a pipeline checks a size of its own choice, and scales the result.
    if "use_resolution_binning" not in taken:
        for divisor in re.findall(r"height % (\d+)", inspect.getsource(pipeline.check_inputs)):
            assert traits.size_multiple % int(divisor) == 0
    assert all(hasattr(diffusers, it) for it in families.sibling_names(pipeline).values())


def test_mochis_size_is_whole_patches_of_latents():
    pipeline = without_weights("MochiPipeline")
    assert (
        families.describe(pipeline).size_multiple == pipeline.vae_spatial_scale_factor * pipeline.patch_size
    )
