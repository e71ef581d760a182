"""The "read" method: with no model, decide only what exact values on the screen can prove.

`ocr` reads the text of each state, `values` finds what a step asks to have typed, and `checks` looks for it.
"""
