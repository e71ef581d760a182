"""Asking vision-language models about media, and grading recordings against rubrics.

`loading` reads as many frames and pixels as suit a model, `words` finds what is said, `showing` puts the two
together, and `asking` adds the question. `backends` holds the models. `grading` checks a recording step by
step. Decoding is left to a reader: this process, or a `Loader`.
"""
