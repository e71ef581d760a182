"""A model's output, in any layout and range, as uint8 frames and float32 audio.

`pixels` is the way in: it asks `shapes` what the axes mean, and `quantize` converts the values. `audio` does
both for samples. For the encode command, `saved` reads output from disk and `retime` evens out frame times.
"""
