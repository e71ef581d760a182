"""The "read" method: with no model, decide only what exact values on the screen can prove.

`ocr` reads the text of each state, `values` finds what a step asks to have typed, `fields` tells where a line
stands, and `checks` gives the verdict.
"""
