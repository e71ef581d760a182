"""What a file's own bytes tell of its holes and joins, without FFmpeg.

`units` follows a file by its format's `layouts`, and `mending` gets a demuxer past the holes that this finds.
`programmes` finds where the video of an MPEG-TS or MPEG-PS changes its id.
"""
