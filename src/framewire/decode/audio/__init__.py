"""Audio, exact to the sample and on the same clock as the video's frames.

`reading` chooses the stream and the way through the file, where `joins` finds the files that were joined.
`span` gathers the result: `output` resamples and mixes, and `notes` fills the report. `track` finds the way
to a span, and `decoding` turns packets into blocks of samples. `clock` ties their times to the video's,
`loss` tells holes from pauses, and `placing` gives each block its place. `bare` knows streams with no times.
`soundtrack` gives a clip, or each of a video's batches, the audio that goes with its frames.
"""
