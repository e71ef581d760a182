"""Running a generation model: requests in; videos, images and live chunks out.

The `engine` checks a `request` (with its `lora`s) against the model's traits to make a `plan`, and `runtime/`
turns that into `results`. `protocol` is what a model implements. `loading` finds one by name, and
`diffusers/` implements it for pipelines.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
