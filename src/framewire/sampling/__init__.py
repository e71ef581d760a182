"""Which frames, and at what size: arithmetic only.

options.py defines the keywords, and conflicts.py says which go together. frames.py chooses from a timeline,
tolerance.py moves a choice to frames that are cheaper to decode, and size.py gives the result's size and the
picture's place in it. shots.py spreads frames over shots, and labels.py writes times as text.
"""
