"""Writing: a model's output as files, live streams, images and realtime frames.

`tensors/` turns any output into uint8 frames and float32 audio. From those, `video/` writes files, `live/`
streams, and `images` stills. `options` defines the keywords, `destination` writes files atomically, and
`text` makes base64 and data URLs. Only `video/` and `live/stream` import av.
"""
