"""An opened video, and the reading of clips from it."""
