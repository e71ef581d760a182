"""The "read" method: the model only transcribes what was clicked and what appeared, and rules do the rest.

`phrases` finds text on a screen, and `actions` the click or typing at each change. `transcribe` has the model
read them. `wording` picks the words of a step to look for, and `matching` gives each step its actions.
"""
