"""Asking vision-language models about media, and grading recordings against rubrics.

`asking` reads as many frames and pixels as suit a model, and puts the question. `backends` holds the models.
`grading` checks a recording step by step. Decoding is left to a reader: this process, or a `Loader`.
"""
