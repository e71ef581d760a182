"""Subtitles as plain text on the video's clock.

`reading` drives a read. `files` gives the cues of a subtitle file, which `subrip` mends first, and `embedded`
those of the track that `tracks` chooses, with `languages`. `charsets` and `markup` make plain text of them,
`repeats` keeps each line once, and `losses` tells the report what could not be read.
"""
