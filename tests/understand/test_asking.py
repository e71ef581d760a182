import pytest
from PIL import Image

import framewire as fw
from tests.support.upstream import ScriptedBackend


@pytest.mark.parametrize("keywords", [{"sample_rate": 16_000}, {"channels": 1}, {"num_frames": 3}], ids=str)
def test_a_large_image_ignores_the_keywords_of_other_media(keywords):
    backend = ScriptedBackend()
    fw.ask(Image.new("RGB", (1600, 1200)), "What?", backend=backend, **keywords).read()
    assert backend.calls[0][0][0].parts[0].size == (1600, 1200)
