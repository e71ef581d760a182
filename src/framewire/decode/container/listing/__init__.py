"""Listing packets with FFmpeg's demuxers, which pass over holes, cut ends and joined files in silence.

`scan` makes one pass. `recording` checks it, where `damage` says to look, and scans again past any holes.
`joins` lists recordings that lie end to end. `blocks` spares a long, flawless Matroska file all that, by
reading its `clusters` itself.
"""
