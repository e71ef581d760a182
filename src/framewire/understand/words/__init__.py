"""What is said in a video, for a model that cannot hear.

`finding` takes the words from subtitles, or else from `whisper`. `quoting` makes them lines of a prompt that
fit a budget and cannot pass for instructions.
"""
