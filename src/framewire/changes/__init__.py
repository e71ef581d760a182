"""Where the picture changes.

finder.py follows a video from state to state. regions.py compares two frames, pointer.py follows the pointer,
motion.py finds what never rests, and rules.py tells hovers, tooltips and typing from what they look like.
moments.py spends a budget on what was found.

cuts.py finds hard cuts, by the measures in likeness.py, and shots.py has the shots between them.
"""
