"""Listing a stream's packets from somewhere in its middle, for `exact=False`.

`base` is what the containers have in common. `cues` is for Matroska, `fragments` for fragmented MP4, and
`bisection` for MPEG-TS, which has no index. An index only says where to look: every time that is used comes
from a packet.
"""
