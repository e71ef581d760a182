"""Sources that may never end, and are read once, as they arrive.

opening.py turns what a caller passes into parts for a demuxer. A pipe, a file object or an HTTP response
(http.py) is a `ByteStream` (streams.py), which fragments.py splits if it is a fragmented MP4, and jpegs.py if
it is a run of JPEGs.
"""
