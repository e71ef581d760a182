"""The "read" method: with no model, decide only what exact values on the screen can prove.

`ocr` reads the text of each state, `values` picks a step's exact values, and `checks` looks for them. Nothing
here knows what a step means, so whatever rests on that is "cannot tell".
"""
