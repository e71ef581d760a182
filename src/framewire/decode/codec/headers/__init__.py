"""What a packet's headers tell, without decoding it.

`bitstream` and `nal` find parameter sets, and frames that nothing refers to. `hevc` and `av1` each have a
`prune`, which also leaves out the reference frames that no wanted frame depends on. `splices` asks `h264` and
`hevc` whether a keyframe follows from the pictures before it.
"""
