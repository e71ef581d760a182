"""Presets that are read from a transformers processor. Nothing here knows any model by name.

loading.py finds the processor that `preset=` means, and says who may name one. learning.py tries it once on
a few small clips, for what holds for every video. rules.py asks it for each video's frames and size, and
preset.py holds all that in a value which can go to a worker or a client.
"""
