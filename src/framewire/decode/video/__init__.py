"""An opened video, and the reading of clips from it.

`opening` tells what a source holds and gives an `OpenedVideo` (`base`): `coded` for FFmpeg, over the track
that `indexing` opens, or `pillow`. `reading` reads from one, with frames from `selection` and memory from
`clips`. `cuts` scans one for hard cuts.

For `exact=False`, `seek_opening` gives an `estimated` video. `time_selection` chooses its frames, and
`stretches` lists them.
"""
