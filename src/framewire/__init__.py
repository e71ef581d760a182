"""The media layer of a multimodal model server. `__all__` is the public API, which __init__.pyi lists."""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
