"""Leaving out reference frames that no wanted frame depends on, as the frames' own headers tell.

`hevc` and `av1` each have a `prune`, which gives what to decode in place of some packets of a span.
"""
