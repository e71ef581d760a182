"""Reading: from a source's bytes to clips, images and audio.

`calls` has the public calls, `options` their keywords, `reader` their protocol, and `context` the state of
one call. `audio` reads audio, `subtitles` has `load_subtitles`, `shots` has `find_shots`, and `live` has
`watch`. `video/` drives a read through four stages: `container/` (bytes to packets), `index/` (packets to
frames and times), `codec/` (decoding) and `pixels/` (RGB at the size asked for).
"""
