"""Frames to a viewer as they are made.

`stream` gives fragmented MP4, whose boxes `fragments` builds. `realtime` gives the frame batches of SGLang's
realtime socket, and `realtime_decoder` reads them back.
"""
