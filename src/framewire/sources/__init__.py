"""Bytes from anywhere, under an access policy.

opening.py turns what a caller passes into a `ByteSource` (base.py): from this machine (local.py), from inside
a string (inline.py), or from a URL (remote/). access.py decides what may be read, and cache/ keeps what was.
Where those bytes are an HLS playlist, hls/ gets the segments that it names.
"""
