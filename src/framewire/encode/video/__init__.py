"""Frames and audio to a video file.

`files` holds the calls, and feeds a `muxer`, which interleaves a `video_track` and an `audio_track`.
`codecs` is the table of encoders and formats, and `encoder` opens one on the CPU or a GPU.
"""
