"""Writing a span of a video to a new file.

`calls` opens the source and the destination, and `writer` leads the rest. `span` tells the frames meant.
`copying` takes their packets as they are, where it can. Otherwise `encoding` decodes them and encodes them
again, in the form that `pictures` gives them. Either hands its packets to `output`, which adds the audio
from `sound`. `mp4_header` then writes what FFmpeg's muxer cannot be told.
"""
