"""Sampling many videos: as a run that resumes (run.py), or as a step of a Ray Data pipeline (rows.py).

A run expands its inputs (inputs.py, lists.py) into entries (entries.py), and works out what is left to do
(state.py) from the manifest of earlier runs (manifest.py). runners.py then samples each video, on local
workers or on Ray.
"""
